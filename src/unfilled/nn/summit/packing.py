"""Packing: the observed tokens of a sample, and one stand-in for all the empty cells of each bin.

A batch holds `lengths` (samples) and, end to end, `bin`, `row` and `value` (tokens).
A pack holds samples of like length as (samples, n_bins + longest): stand-ins, observed tokens, padding.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unfilled.nn.layers import Batch


@dataclass(frozen=True)
class Pack:
    n_bins: int
    bin: Tensor
    row: Tensor
    value: Tensor
    observed: Tensor
    """1 for an observed token, 0 for a stand-in or padding."""
    weight: Tensor
    """How many cells of the dense grid each token is: 1, a bin's number of empty cells, or 0 for padding."""


def pack(batch: Batch, *, n_bins: int, n_variables: int, budget: int) -> tuple[list[Pack], Tensor]:
    """Packs of about `budget` tokens, and the position in them of each sample of the batch."""
    lengths = batch["lengths"]
    begin = lengths.cumsum(0) - lengths
    order = lengths.argsort(descending=True, stable=True)
    ordered = lengths[order].tolist()
    packs = []
    done = 0
    while done < len(ordered):
        members = order[done : done + max(budget // (ordered[done] + n_bins), 1)]
        place = torch.arange(ordered[done], device=lengths.device)
        observed = place < lengths[members, None]
        packs.append(_pack(batch, (begin[members, None] + place) * observed, observed, n_bins, n_variables))
        done += len(members)
    return packs, order.argsort()


def _pack(batch: Batch, position: Tensor, is_observed: Tensor, n_bins: int, n_variables: int) -> Pack:
    observed = is_observed.to(batch["value"].dtype)
    bins = batch["bin"][position]
    zeros = observed.new_zeros(len(position), n_bins)
    n_empty = n_variables - zeros.scatter_add(1, bins, observed)
    return Pack(
        n_bins=n_bins,
        bin=torch.cat([torch.arange(n_bins, device=bins.device).expand_as(zeros), bins], dim=1),
        row=torch.cat([zeros.long(), batch["row"][position]], dim=1),
        value=torch.cat([zeros, batch["value"][position] * observed], dim=1),
        observed=torch.cat([zeros, observed], dim=1),
        weight=torch.cat([n_empty, observed], dim=1),
    )
