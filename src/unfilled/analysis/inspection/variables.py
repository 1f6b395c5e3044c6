"""Each variable's type, counts, range and gaps."""

from dataclasses import replace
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


def describe(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> tuple[pl.DataFrame, int]:
    """A row for each variable, and the number of samples with nothing observed.

    Under `every=`, an observation counts once, and the gaps, the age and the time since start are those of a draw
    of the samples.
    """
    values: list[list[np.ndarray]] = [[np.zeros(0)] for _ in vocabulary.variables]
    n_having, n_empty = np.zeros(len(vocabulary), dtype=int), 0
    store, shared = cohort.store, np.full(len(vocabulary), cohort.stay is not None)
    codes = {AGE: store.birth_code, ELAPSED: store.elapsed_code}
    shared &= np.array([codes.get(name) is None for name in vocabulary.names], dtype=bool)
    for seen in vocabulary.observations(cohort, window, once=True) if shared.any() else ():
        for index, where in ragged.by_key(seen.variable):
            values[index] += [seen.value[where]] if shared[index] else []
    for seen in vocabulary.observations(cohort := cohort.spaced(MOST_DESCRIBED), window):
        n_empty += seen.n_samples - len(ragged.run_starts(seen.sample))
        for index, where in ragged.by_key(seen.variable):
            values[index] += [] if shared[index] else [seen.value[where]]
            n_having[index] += len(ragged.run_starts(seen.sample[where]))
    rows = [
        _row(replace(variable, name=name), np.concatenate(parts), 1 - n / len(cohort))
        for name, variable, parts, n in zip(
            vocabulary.names, vocabulary.variables, values, n_having, strict=True
        )
    ]
    frame, own = pl.DataFrame(rows, schema=_SCHEMA), [each.name for each in vocabulary.variables]
    return frame if own == vocabulary.names else frame.with_columns(code=pl.Series(own)), n_empty


def _row(variable: Variable, values: np.ndarray, missing: float) -> dict[str, Any]:
    row: dict[str, Any] = {
        "variable": variable.name,
        "type": variable.kind,
        "count": len(values),
        "missing": missing,
        "distinct": len(np.unique(values)),
    }
    if len(values) and variable.kind == "number":
        row |= dict(zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values())), strict=True))
        row["likely_sentinels"] = sentinels.likely(values)
    if len(values) and variable.kind == "category":
        counts = np.bincount(values.astype(int))
        row |= {
            "commonest": variable.levels[counts.argmax()],
            "commonest_share": counts.max() / len(values),
        }
    return row
