"""Rows as the matrix of a linear model: dense for numbers, and sparse for the levels of categories."""

import numpy as np
from scipy.sparse import csr_array

from unfilled.data.cohort import ragged


class Design:
    """A number has columns for its value, for being observed and, with a `bend`, for its distance from 0.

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
