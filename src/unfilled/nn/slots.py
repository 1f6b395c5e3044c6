"""The features of a row, laid out as slots: one for a number, and one for each level of a category.

A batch holds, each as (samples, features): `value` (a number, or a level's position), `observed`, and `shown`,
the observed cells that the encoder may use.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Slots(nn.Module):
    is_category: Tensor
    first: Tensor
    """The first slot of each feature."""
    feature: Tensor
    """The feature of each slot."""

    def __init__(self, n_levels: Sequence[int]) -> None:
        super().__init__()
        # Not weights: they follow from the vocabulary, even while a network is being restored.
        sizes = torch.tensor([max(n, 1) for n in n_levels], device="cpu")
        self.n_features = len(sizes)
        self.n_slots = int(sizes.sum())
        self.register_buffer("is_category", torch.tensor(n_levels, device="cpu") > 0, persistent=False)
        self.register_buffer("first", sizes.cumsum(0) - sizes, persistent=False)
        self.register_buffer("feature", torch.repeat_interleave(sizes), persistent=False)

    def forward(self, value: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The slot of each cell and the amount in it: the number, 1 for a level, 0 if not `present`."""
        value = torch.where(present, value, 0)
        slot = self.first + (value * self.is_category).long()
        return slot, torch.where(self.is_category, present.to(value.dtype), value)

    def one_hot(self, value: Tensor, present: Tensor) -> Tensor:
        """The amount in every slot, as (samples, slots)."""
        slot, amount = self(value, present)
        return amount.new_zeros(len(value), self.n_slots).scatter_(1, slot, amount)

    def _largest(self, outputs: Tensor) -> Tensor:
        start = outputs.new_full((len(outputs), self.n_features), -torch.inf)
        return start.scatter_reduce(1, self.feature.expand_as(outputs), outputs.detach(), "amax")

    def errors(self, outputs: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """Each cell's loss under `outputs` (samples, slots): squared error, cross-entropy, or 0 if missing."""
        slot, amount = self(value, observed)
        chosen = outputs.gather(1, slot)
        largest = self._largest(outputs)
        total = torch.zeros_like(largest).index_add(
            1, self.feature, (outputs - largest[:, self.feature]).exp()
        )
        squared = F.mse_loss(chosen, amount, reduction="none")
        return torch.where(self.is_category, largest + total.log() - chosen, squared) * observed

    def squared_errors(self, outputs: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """As `errors`, but a category's loss is the squared distance from its one-hot level."""
        squared = (outputs - self.one_hot(value, observed)) ** 2
        return outputs.new_zeros(value.shape).index_add(1, self.feature, squared) * observed

    def decode(self, outputs: Tensor) -> Tensor:
        """(samples, features): each number, and the position of each likeliest level."""
        largest = self._largest(outputs)
        position = torch.arange(self.n_slots, device=outputs.device) - self.first[self.feature]
        level = self._largest((outputs == largest[:, self.feature]) * position.to(outputs.dtype))
        return torch.where(self.is_category, level, largest)
