"""A constant matrix with a few entries in each row, times a dense one, on a CPU.

Torch's own sparse products are several times slower than `embedding_bag`, which is the same sum.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True, eq=False)
class Sparse:
    column: Tensor
    """(rows, entries). Entries in the same column add up."""
    value: Tensor
    n_columns: int

    def times(self, dense: Tensor, *, transposed: bool = False) -> Tensor:
        """This matrix, or its transpose, times `dense`."""
        return _Product.apply(dense, self, transposed)

    @cached_property
    def _by_row(self) -> tuple[Tensor, Tensor, Tensor]:
        offsets = torch.arange(0, self.column.numel(), self.column.shape[1])
        return self.column.flatten(), offsets, self.value.flatten()

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor, Tensor]:
        # NumPy sorts integers of up to 16 bits by radix.
        column = self.column.numpy().ravel().astype(np.min_scalar_type(self.n_columns))
        order, counts = column.argsort(kind="stable"), np.bincount(column, minlength=self.n_columns)
        rows, offsets = (
            torch.from_numpy(x) for x in (order // self.column.shape[1], counts.cumsum() - counts)
        )
        return rows, offsets, torch.from_numpy(self.value.numpy().ravel()[order])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: Sparse, transposed: bool) -> Tensor:
        context.matrix, context.transposed = matrix, transposed
        rows, offsets, values = matrix._by_column if transposed else matrix._by_row
        return F.embedding_bag(
            rows, dense.detach().contiguous(), offsets, mode="sum", per_sample_weights=values
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.matrix.times(gradient, transposed=not context.transposed), None, None
