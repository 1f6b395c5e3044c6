"""SUMMIT (Huang et al. 2024): a Transformer encoder over every cell of a bins-by-variables grid.

This is the fast path. It gives the outputs and gradients of `dense.dense_summit` from the observed tokens and
one stand-in per bin (`packing`), with the first layer factorised (`attention`) where that costs less.

    batch   see `packing`
    result  (samples, d_model): the mean over all cells, the empty ones too
"""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from unfilled.nn.attention import Factorised, attend, factorising_pays
from unfilled.nn.dropout import dropout
from unfilled.nn.joined import Joined
from unfilled.nn.packing import Batch, Pack, pack
from unfilled.nn.scane import Scane

_CPU_PACK, _DEVICE_PACK = 1536, 65536
"""Tokens in a pack. On a CPU, small packs have little padding, and their memory is reused without page faults."""
_MOST_KEPT = 200_000
"""Past this many tokens times layers in a batch, activations are recomputed for the backward pass."""


class SummitEncoder(nn.Module):
    def __init__(
        self,
        *,
        n_rows: int,
        n_variables: int,
        n_bins: int,
        d_model: int,
        d_feedforward: int,
        n_heads: int,
        n_layers: int,
        dropout: float = 0.0,
        bias: bool = False,
        n_masked: int = 1,
        embedding: str = "scane",
    ) -> None:
        """Empty cells are no keys in the first `n_masked` layers. `embedding` may name a kind of `Joined`."""
        super().__init__()
        self.n_variables, self.n_bins, self.n_heads, self.d_model = n_variables, n_bins, n_heads, d_model
        self.dropout, self.n_masked = dropout, n_masked
        sizes = {"n_rows": n_rows, "n_bins": n_bins, "d_model": d_model}
        self.scane = Scane(bias=bias, **sizes) if embedding == "scane" else Joined(embedding, **sizes)
        # Torch's own layers hold the weights, so the dense reference can simply call them.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(d_model, n_heads, d_feedforward, 0.0, "gelu", batch_first=True)
            for _ in range(n_layers)
        )

    def forward(self, batch: Batch, *, factorise: bool | None = None) -> Tensor:
        """`factorise` overrides the choice by cost, which does not change the result."""
        n_tokens, n_samples = len(batch["value"]), len(batch["lengths"])
        if factorise is None and isinstance(self.scane, Scane):
            factorise = factorising_pays(
                rank=self.scane.rank,
                d_model=self.d_model,
                n_heads=self.n_heads,
                n_tokens=n_tokens / n_samples,
            )
        first = None
        if factorise and isinstance(self.scane, Scane):
            first = Factorised.of(self._layers[0].self_attn, self.scane.basis(), n_bins=self.n_bins)
        encode = self._encode
        if torch.is_grad_enabled() and n_tokens * len(self.layers) > _MOST_KEPT:
            encode = partial(checkpoint, self._encode, use_reentrant=False)
        budget = _CPU_PACK if batch["value"].device.type == "cpu" else _DEVICE_PACK
        packs, position = pack(batch, n_bins=self.n_bins, n_variables=self.n_variables, budget=budget)
        return torch.cat([encode(part, first) for part in packs])[position]

    @property
    def _layers(self) -> list[nn.TransformerEncoderLayer]:
        return [layer for layer in self.layers if isinstance(layer, nn.TransformerEncoderLayer)]

    def key_bias(self, part: Pack, depth: int) -> Tensor:
        """A stand-in for c equal keys takes c times the attention of one, so log c joins its logit."""
        return (part.observed if depth < self.n_masked else part.weight).log()

    def _encode(self, part: Pack, first: Factorised | None) -> Tensor:
        layers = self._layers
        # Masked stand-ins come first, so they are simply left out of the keys.
        biases = [
            self.key_bias(part, at)[:, self.n_bins * (at < self.n_masked) :] for at in range(len(layers))
        ]
        if first is not None and isinstance(self.scane, Scane):
            x = first(self.scane.coefficients(part), biases[0])
        else:
            x = attend(layers[0].self_attn, self.scane(part), biases[0])
        for (before, layer), bias in zip(pairwise(layers), biases[1:], strict=True):
            x = attend(layer.self_attn, before.norm2(self._feed_forward(before, x)), bias)
        # The last normalisation's gain and bias commute with the mean, so they apply once for each sample.
        last = layers[-1].norm2
        x = F.layer_norm(self._feed_forward(layers[-1], x), last.normalized_shape, eps=last.eps)
        share = part.weight / (self.n_bins * self.n_variables)
        return (x * share[..., None]).sum(dim=1) * last.weight + last.bias

    def _feed_forward(self, layer: nn.TransformerEncoderLayer, x: Tensor) -> Tensor:
        """All of a layer that lies between its attention and its second normalisation."""
        flat = layer.norm1(x).flatten(0, 1)
        hidden = dropout(F.gelu(layer.linear1(flat)), self.dropout, self.training)
        return (flat + layer.linear2.bias).addmm_(hidden, layer.linear2.weight.T).view_as(x)
