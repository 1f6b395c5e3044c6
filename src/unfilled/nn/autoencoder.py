"""An encoder of rows, a bottleneck, and a decoder for each feature.

batch    see `slots`
latent   (samples, d_latent)
outputs  (samples, slots)
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unfilled.nn.heads import Standardise
from unfilled.nn.layers import Batch, EachLinear, uniform
from unfilled.nn.slots import Slots


class Decoders(nn.Module):
    """Each feature's own network from the latent vector to its slots. Without hidden layers it is linear."""

    def __init__(
        self,
        n_levels: Sequence[int],
        *,
        d_latent: int,
        d_hidden: int,
        n_layers: int,
        d_shared: int | None = None,
    ) -> None:
        """With `d_shared`, a layer of that width comes first, for all features."""
        super().__init__()
        self.slots = Slots(n_levels)
        self.shared = nn.Sequential(nn.Linear(d_latent, d_shared), nn.ReLU()) if d_shared else nn.Identity()
        widths = [d_shared or d_latent] + [d_hidden] * n_layers
        self.layers = nn.ModuleList(EachLinear(len(n_levels), d_in, d_hidden) for d_in in widths[:-1])
        self.weight = uniform(self.slots.n_slots, widths[-1], d_in=widths[-1])
        self.bias = uniform(self.slots.n_slots, d_in=widths[-1])

    def forward(self, latent: Tensor) -> Tensor:
        hidden = self.shared(latent)
        if not len(self.layers):
            return torch.addmm(self.bias, hidden, self.weight.T)
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return (hidden.index_select(0, self.slots.feature) @ self.weight[..., None])[..., 0].T + self.bias


class AutoencoderNet(nn.Module):
    def __init__(
        self,
        encoder: nn.Module,
        decoders: Decoders,
        *,
        d_model: int,
        d_latent: int,
        standardise: bool = True,
        squares_categories: bool = False,
    ) -> None:
        super().__init__()
        self.body = encoder
        self.standardise = Standardise(d_model) if standardise else nn.Identity()
        self.squares_categories = squares_categories
        self.bottleneck = nn.Sequential(nn.Linear(d_model, d_model), nn.ReLU(), nn.Linear(d_model, d_latent))
        self.decoders = decoders

    def embed(self, batch: Batch) -> Tensor:
        return self.bottleneck(self.standardise(self.body(batch)))

    def forward(self, batch: Batch) -> Tensor:
        """The reconstruction, as (samples, features) in the form of `value`."""
        return self.decoders.slots.decode(self.decoders(self.embed(batch)))

    def loss(self, latent: Tensor, batch: Batch) -> Tensor:
        """The mean error over the observed cells, with those that were hidden from the encoder."""
        slots = self.decoders.slots
        error = slots.squared_errors if self.squares_categories else slots.errors
        errors = error(self.decoders(latent), batch["value"], batch["observed"])
        return errors.sum() / batch["observed"].sum().clamp(min=1)
