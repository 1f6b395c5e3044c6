"""The AnyNets encoder (Kalweit et al. 2021): a small network for each feature, summed over the observed ones.

batch   see `slots`
hidden  (features, samples, d_encoder), so that each layer of all the encoders is one batched product
result  (samples, d_model)
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.layers import Batch, EachLinear, uniform
from unfilled.nn.slots import Slots


class AnyNetEncoder(nn.Module):
    def __init__(self, n_levels: Sequence[int], *, d_encoder: int, d_model: int, n_layers: int) -> None:
        """Each feature has `n_layers` layers of its own, and after them comes the shared one."""
        super().__init__()
        self.slots = Slots(n_levels)
        self.weight = uniform(self.slots.n_slots, d_encoder, d_in=1)
        self.bias = uniform(len(n_levels), 1, d_encoder, d_in=1)
        self.layers = nn.ModuleList(
            EachLinear(len(n_levels), d_encoder, d_encoder) for _ in range(n_layers - 1)
        )
        self.shared = nn.Linear(d_encoder, d_model)

    def each(self, batch: Batch) -> Tensor:
        """What each feature adds to the sum, as (features, samples, d_model): 0 unless it is shown."""
        slot, amount = self.slots(batch["value"], batch["shown"])
        # A product with a one-hot level is the look-up of one row.
        hidden = torch.addcmul(self.bias, amount.T[..., None], F.embedding(slot.T, self.weight)).relu()
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return self.shared(hidden).relu_() * batch["shown"].T[..., None]

    def forward(self, batch: Batch) -> Tensor:
        return self.each(batch).sum(dim=0)
