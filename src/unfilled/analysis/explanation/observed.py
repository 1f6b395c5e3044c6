"""The observations that a model sees of each sample: as the user's rows, and as cohorts of parts of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from unfilled.data.cells.clock import Clock
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData, Samples
from unfilled.data.cohort.store import STATIC
from unfilled.features.view import View
from unfilled.features.vocabulary import Translation, Vocabulary


@dataclass(frozen=True, eq=False)
class Observed:
    """Observations in order of sample and time. `time` counts from the anchor, and is NaN for a static one."""

    cohort: CohortData
    view: View
    sample: np.ndarray
    time: np.ndarray
    position: np.ndarray
    """In the store."""
    number: np.ndarray
    variable: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, cohort: CohortData, view: View, *, once: bool = False) -> "Observed":
        translate = Translation(view.vocabulary, cohort.store)
        parts = []
        done = 0
        for seen in view.window.visible(cohort, once=once):
            variable, value = translate(seen)
            arrays = (seen.sample + done, seen.time, seen.position, seen.number, variable, value)
            parts.append([array[~np.isnan(value)] for array in arrays])
            done += seen.n_samples
        return cls(cohort, view, *map(np.concatenate, zip(*parts, strict=True)))

    def by_sample(self) -> Iterator[np.ndarray]:
        offsets = ragged.offsets_of(np.bincount(self.sample, minlength=len(self.cohort)))
        return map(np.arange, offsets[:-1], offsets[1:])

    def cohort_of(self, subsets: Sequence[np.ndarray]) -> CohortData:
        """A sample for each subset of one sample's observations. Their anchor is at time 0."""
        rows = np.concatenate(subsets)
        subject = np.arange(len(subsets))
        window = self.view.window
        store = replace(
            self.cohort.store,
            offsets=ragged.offsets_of(np.array([len(subset) for subset in subsets])),
            time=np.where(np.isnan(self.time[rows]), STATIC, self.time[rows]),
            code=self.cohort.store.code[self.position[rows]],
            number=self.number[rows],
            birth_code=None,
            elapsed_code=None,
        )
        zeros = np.zeros(len(subsets))
        start = None if window.clock is None else zeros - 2 * window.length * window.backward
        return CohortData(
            Samples(store, subject, subject, subject, start, zeros if window.backward else None)
        )

    def frame(self) -> pl.DataFrame:
        time = self.cohort.store.time[self.position]
        return user_rows(self.cohort, self.view.vocabulary, self.sample, time, self.variable, self.value)


def user_rows(
    cohort: CohortData,
    vocabulary: Vocabulary,
    sample: np.ndarray,
    time: np.ndarray,
    variable: np.ndarray,
    value: np.ndarray,
) -> pl.DataFrame:
    """`sample`, `time`, `variable`, and a number's `value` or a category's `level`, in the user's terms."""
    kinds = np.array([each.kind for each in vocabulary.variables])[variable]
    levels = pl.Series([level for each in vocabulary.variables for level in each.levels], dtype=pl.String)
    level = np.where(kinds == "category", ragged.offsets_of(vocabulary.n_levels)[variable] + value, np.nan)
    clock = cohort.store.clock or Clock("number")
    return pl.DataFrame(
        {
            "sample": sample.astype(np.int64),
            "time": clock.to_series(np.where(np.isfinite(time), time, np.nan)),
            "variable": pl.Series(vocabulary.names, dtype=pl.String).gather(variable),
            "value": pl.Series(np.where(kinds == "number", value, np.nan), nan_to_null=True),
            "level": levels.gather(pl.Series(level, nan_to_null=True).cast(pl.Int64)),
        }
    )
