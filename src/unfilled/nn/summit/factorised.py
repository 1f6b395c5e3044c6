"""The first layer's attention, for tokens that are each a combination of two or three rows of a small basis.

A logit is then a sum of two or three numbers, where it would be a product of two vectors, and the mean of the
values is a mean of their coefficients. Keys are rows and queries columns, so that each sum runs along memory.

    row, value  (samples, tokens, entries): which rows of the basis make each token, and their coefficients
    weight      (samples, keys): how many equal keys each stands for. The keys are the last of the tokens.
    result      (samples, tokens, d_model): the tokens plus their self-attention
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.summit.attention import by_head


def factorising_pays(*, rank: int, d_model: int, n_heads: int, n_tokens: float) -> bool:
    """Whether `Factorised` needs fewer multiplications for each token than `attend`."""
    return n_heads * rank * (rank + d_model) < d_model * (4 * d_model + 2 * n_tokens)


@dataclass(frozen=True)
class Factorised:
    n_bins: int
    scores: Tensor
    """(heads * rank, rank): the logit, in base 2, of each basis row as a key against each as a query."""
    residuals: Tensor
    """(rank, d_model)."""
    values: Tensor
    """(heads * rank, d_model), after the output projection."""

    @staticmethod
    def tables(attention: nn.MultiheadAttention, basis: Tensor, *, n_bins: int) -> tuple[Tensor, ...]:
        """The `scores`, `residuals` and `values`."""
        # Every token has a coefficient of 1 on exactly one of the last `n_bins` rows, which carry the biases.
        is_bin = (torch.arange(len(basis)) >= len(basis) - n_bins)[:, None]
        projected = F.linear(basis, attention.in_proj_weight) + is_bin * attention.in_proj_bias
        query, key, value = (by_head(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
        scores = key @ query.mT * (attention.head_dim**-0.5 / math.log(2))
        values = value @ attention.out_proj.weight.T.unflatten(0, (attention.num_heads, -1))
        return scores.flatten(0, 1), basis + is_bin * attention.out_proj.bias, values.flatten(0, 1)

    def __call__(self, row: Tensor, value: Tensor, weight: Tensor) -> Tensor:
        (n_samples, n_tokens, _) = row.shape
        rank = len(self.residuals)
        n_keys = weight.shape[1]
        n_heads = len(self.scores) // rank
        tokens = Sparse(row.flatten(0, 1), value.flatten(0, 1), rank)
        coefficients = value.new_zeros(len(tokens.column), rank).scatter_add_(1, tokens.column, tokens.value)
        # Rows go by head, basis row and sample, and those of the logits by head, sample and key.
        queries = (self.scores @ coefficients.T).view(-1, n_tokens)
        sample = torch.arange(n_samples)
        head = torch.arange(n_heads)
        place = (
            (head[:, None, None, None] * rank + row[:, -n_keys:]) * n_samples + sample[:, None, None]
        ).flatten(0, 2)
        own = value[:, -n_keys:].expand(n_heads, -1, -1, -1)
        keys = Sparse(place, own.flatten(0, 2), len(queries))
        summed = _Summed.apply(queries, keys, weight).view(n_heads, rank, -1)
        # Each key has a 1 on one bin's row, so those rows add up to the softmax's denominator.
        mixed = (summed * summed[:, -self.n_bins :].sum(dim=1, keepdim=True).reciprocal()).flatten(0, 1)
        return tokens.times(self.residuals).addmm_(mixed.T, self.values).view(n_samples, n_tokens, -1)


class _Summed(torch.autograd.Function):
    """The keys' coefficients, summed with the softmax's numerators. It holds one keys-by-queries matrix in all.

    A query's numerators are scaled so that the largest is 1. That cancels later, so it has no gradient.
    """

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: "Sparse", weight: Tensor) -> Tensor:
        numerators = keys.times(queries)
        logits = numerators.view(-1, *weight.shape, queries.shape[1]).add_(weight.log2()[..., None])
        logits.sub_(logits.amax(dim=2, keepdim=True)).exp2_()
        context.keys = keys
        context.save_for_backward(numerators)
        return keys.times(numerators, transposed=True)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        of_logits = context.keys.times(gradient).mul_(*context.saved_tensors)
        return context.keys.times(of_logits, transposed=True).mul_(math.log(2)), None, None


@dataclass(frozen=True, eq=False)
class Sparse:
    """A constant matrix with a few entries in each row, to multiply by dense ones on a CPU.

    Torch's own sparse products are several times slower than `embedding_bag`, which is the same sum.
    """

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
        order = column.argsort(kind="stable")
        counts = np.bincount(column, minlength=self.n_columns)
        rows, offsets = (
            torch.from_numpy(x) for x in (order // self.column.shape[1], counts.cumsum() - counts)
        )
        return rows, offsets, torch.from_numpy(self.value.numpy().ravel()[order])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: Sparse, transposed: bool) -> Tensor:
        context.matrix = matrix
        context.transposed = transposed
        rows, offsets, values = matrix._by_column if transposed else matrix._by_row
        return F.embedding_bag(
            rows, dense.detach().contiguous(), offsets, mode="sum", per_sample_weights=values
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.matrix.times(gradient, transposed=not context.transposed), None, None
