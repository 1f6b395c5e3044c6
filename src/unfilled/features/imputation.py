"""Filling gaps, for the baselines that the papers compare against. Nothing else imputes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.impute import KNNImputer

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.features.rows import RowMaker, Rows
from unfilled.features.scaling import Scaling
from unfilled.features.summaries import Summaries


@dataclass(frozen=True, eq=False)
class Imputer:
    """A `RowMaker` whose rows are filled after scaling."""

    maker: RowMaker
    fill: np.ndarray
    """Each feature's constant. NaN leaves a category with no level, which is a one-hot vector of zeros."""
    neighbours: KNNImputer | None = None
    light: ClassVar[bool] = True

    @classmethod
    def fit(cls, maker: RowMaker, rows: Rows, method: str, n_neighbours: int) -> "Imputer":
        """`"zero"` is the 0 of a scale from 0 to 1, so the least value; `"mean"` is the mode of a category."""
        fill = np.full(rows.table.shape[1], np.nan, dtype=np.float32)
        for index, column in enumerate(rows.table.T):
            if not len(values := column[~np.isnan(column)]):
                continue
            if not maker.summaries.n_levels[index]:
                fill[index] = values.min() if method == "zero" else values.mean()
            elif method != "zero":
                fill[index] = np.bincount(values.astype(int)).argmax()
        neighbours = None
        if method == "knn":
            neighbours = KNNImputer(n_neighbors=n_neighbours, keep_empty_features=True)
            neighbours.fit(_one_hot(rows.table, maker.summaries.n_levels))
        return cls(maker, fill, neighbours)

    @property
    def summaries(self) -> Summaries:
        return self.maker.summaries

    @property
    def scaling(self) -> Scaling:
        return self.maker.scaling

    def transform(self, cohort: CohortData) -> Rows:
        return self.filled(self.maker.transform(cohort))

    def filled(self, rows: Rows) -> Rows:
        if self.neighbours is None:
            return Rows(np.where(np.isnan(rows.table), self.fill, rows.table))
        n_levels = self.summaries.n_levels
        slots = self.neighbours.transform(_one_hot(rows.table, n_levels))
        parts = np.split(slots, ragged.offsets_of(np.maximum(n_levels, 1))[1:-1], axis=1)
        columns = [part.argmax(axis=1) if n else part[:, 0] for part, n in zip(parts, n_levels, strict=True)]
        return Rows(np.stack(columns, axis=1).astype(np.float32))

    def state(self) -> dict[str, Any]:
        if self.neighbours is not None:
            raise InputError(
                "A model that imputes by k-NN needs its training rows, and a model file holds none. "
                'Fit it with impute="mean", or use the model "anynet".'
            )
        return self.maker.state() | {"fill": [None if np.isnan(x) else x for x in self.fill.tolist()]}

    @classmethod
    def from_state(cls, state: dict[str, Any], maker: RowMaker) -> "Imputer":
        return cls(maker, np.array(state["fill"], dtype=np.float32).reshape(len(maker.summaries.features)))


def _one_hot(table: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    columns = (column[:, None].astype(np.float64) for column in table.T)
    return np.hstack(
        [
            np.where(np.isnan(c), np.nan, c == np.arange(n)) if n else c
            for c, n in zip(columns, n_levels, strict=True)
        ]
    )
