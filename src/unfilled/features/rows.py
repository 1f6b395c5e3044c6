"""One scaled row for each sample: as a table for networks, and as the design matrix of a linear model."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.scaling import Scaling
from unfilled.features.summaries import Summaries
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window


@dataclass(frozen=True, eq=False)
class Rows:
    table: np.ndarray
    """(samples, features): a scaled number or a level's position; NaN where missing."""

    def __len__(self) -> int:
        return len(self.table)

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """`shown` marks the observed cells less a random share `hide`. A missing `value` is a 0 to be masked."""
        value = self.table[samples]
        shown = observed = ~np.isnan(value)
        if rng is not None and hide:
            # Each row has its own rate, so that training meets complete rows as well as nearly empty ones.
            rate = hide + min(hide, 1 - hide) * rng.uniform(-1, 1, (len(value), 1))
            shown = observed & (rng.random(value.shape, dtype=np.float32) >= rate)
        return {"value": np.where(observed, value, np.float32(0)), "observed": observed, "shown": shown}


@dataclass(frozen=True, eq=False)
class RowMaker:
    """The fitted way from a cohort to rows."""

    summaries: Summaries
    scaling: Scaling
    light: ClassVar[bool] = True

    @classmethod
    def fit_transform(
        cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, *, scaling: str
    ) -> tuple["RowMaker", Rows]:
        summaries = Summaries.fit(cohort, window, vocabulary)
        table = summaries.transform(cohort)
        # A summary that training never saw, such as the slope of single values, would have an untrained encoder.
        seen = ~np.isnan(table).all(axis=0) | (window.clock is None)
        if not seen.all():
            summaries = replace(summaries, features=tuple(compress(summaries.features, seen)))
            table = table[:, seen]
        columns = (column[~np.isnan(column)] for column in table.T)
        fitted = cls(summaries, Scaling.fit(enumerate(columns), summaries.n_levels == 0, scaling))
        return fitted, fitted._rows(table)

    def transform(self, cohort: CohortData) -> Rows:
        return self._rows(self.summaries.shared(cohort, np.float64))

    def _rows(self, table: np.ndarray) -> Rows:
        scaled = np.empty(table.shape, dtype=np.float32)
        for index, column in enumerate(table.T):
            scaled[:, index] = self.scaling.apply(index, column)
        return Rows(scaled)

    def state(self) -> dict[str, Any]:
        return {"summaries": self.summaries.state(), "scaling": self.scaling.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> "RowMaker":
        summaries = Summaries.from_state(state["summaries"], window, vocabulary)
        return cls(summaries, Scaling.from_state(state["scaling"], len(summaries.columns)))


class Design:
    """The design matrix of a linear model.

    A number has columns for its value, for being observed and, with a `bend`, for its distance from 0.
    A level has one for being observed. A gap is 0 in them all, so it takes part in no term.
    """

    def __init__(self, table: np.ndarray, n_levels: np.ndarray, bend: float) -> None:
        numbers, categories = table[:, n_levels == 0], table[:, n_levels > 0]
        value = np.nan_to_num(numbers)
        self._dense = np.hstack([value, ~np.isnan(numbers), *([bend * np.abs(value)] if bend else [])])
        first = ragged.offsets_of(n_levels[n_levels > 0])
        row, column = np.nonzero(~np.isnan(categories))
        level = first[column] + categories[row, column].astype(np.int64)
        self._sparse = csr_array((np.ones(len(row)), (row, level)), shape=(len(table), first[-1]))
        self.width = self._dense.shape[1] + self._sparse.shape[1]

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        dense, sparse = np.split(weights, [self._dense.shape[1]])
        return self._dense @ dense.astype(self._dense.dtype) + self._sparse @ sparse

    def transposed(self, by_row: np.ndarray) -> np.ndarray:
        """The product of this matrix's transpose with (rows, any)."""
        return np.vstack([(by_row.T.astype(self._dense.dtype) @ self._dense).T, self._sparse.T @ by_row])
