"""Each variable's type, counts, range and gaps."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import sentinels
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import AGE, ELAPSED
from unfilled.features.variable_types import Variable
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

MOST_DESCRIBED = 20_000
_MOST_VALUES = 20_000_000
_QUANTILES = {"min": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "max": 1}
_SCHEMA: dict[str, Any] = {
    "variable": pl.String,
    "type": pl.String,
    "count": pl.Int64,
    "missing": pl.Float64,
    "distinct": pl.Int64,
    **dict.fromkeys(_QUANTILES, pl.Float64),
    "likely_sentinels": pl.List(pl.Float64),
    "commonest": pl.String,
    "commonest_share": pl.Float64,
}


@dataclass
class _Values:
    """One variable's values: how many there are, their extremes, and one in every `step` of them."""

    step: int
    count: int = 0
    extremes: list[float] = field(default_factory=list)
    drawn: list[np.ndarray] = field(default_factory=lambda: [np.zeros(0)])

    def add(self, values: np.ndarray) -> None:
        self.drawn.append(values[-self.count % self.step :: self.step].copy())
        self.count += len(values)
        both = [*self.extremes, values.min(), values.max()]
        self.extremes = [min(both), max(both)]


def describe(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> tuple[pl.DataFrame, int]:
    """A row for each variable, and the number of samples with nothing observed.

    Under `every=`, an observation counts once, and the gaps, the age and the time since start are those of a draw
    of the samples. Past 20 million observations, so are the quartiles, levels and distinct values.
    """
    offsets = cohort.store.offsets
    subjects = np.unique(cohort.subject)
    step = int((offsets[subjects + 1] - offsets[subjects]).sum()) // _MOST_VALUES + 1
    values = [_Values(step) for _ in vocabulary.variables]
    n_having = np.zeros(len(vocabulary), dtype=int)
    n_empty = 0
    store = cohort.store
    shared = np.full(len(vocabulary), cohort.stay is not None)
    codes = {AGE: store.birth_code, ELAPSED: store.elapsed_code}
    shared &= np.array([codes.get(name) is None for name in vocabulary.names], dtype=bool)
    for seen in vocabulary.observations(cohort, window, once=True) if shared.any() else ():
        for index, where in ragged.by_key(seen.variable):
            if shared[index]:
                values[index].add(seen.value[where])
    for seen in vocabulary.observations(cohort := cohort.spaced(MOST_DESCRIBED), window):
        n_empty += seen.n_samples - len(ragged.run_starts(seen.sample))
        for index, where in ragged.by_key(seen.variable):
            if not shared[index]:
                values[index].add(seen.value[where])
            n_having[index] += len(ragged.run_starts(seen.sample[where]))
    rows = [
        _row(replace(variable, name=name), own, 1 - n / len(cohort))
        for name, variable, own, n in zip(
            vocabulary.names, vocabulary.variables, values, n_having, strict=True
        )
    ]
    frame = pl.DataFrame(rows, schema=_SCHEMA)
    own = [each.name for each in vocabulary.variables]
    return frame if own == vocabulary.names else frame.with_columns(code=pl.Series(own)), n_empty


def _row(variable: Variable, own: _Values, missing: float) -> dict[str, Any]:
    values = np.concatenate(own.drawn)
    row: dict[str, Any] = {
        "variable": variable.name,
        "type": variable.kind,
        "count": own.count,
        "missing": missing,
        "distinct": len(np.unique(values)),
    }
    if len(values) and variable.kind == "number":
        row |= dict(zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values())), strict=True))
        row["min"], row["max"] = own.extremes
        row["likely_sentinels"] = sentinels.likely(values)
    if len(values) and variable.kind == "category":
        counts = np.bincount(values.astype(int))
        row |= {
            "commonest": variable.levels[counts.argmax()],
            "commonest_share": counts.max() / len(values),
        }
    return row
