"""SUMMIT (Huang et al. 2024): a Transformer encoder over every cell of a bins-by-variables grid.

This is the fast path. It gives the outputs and gradients of `dense.dense_summit` from the observed tokens and
one stand-in per bin (`packing`), with the first layer factorised (`factorised`) where that costs less.

    batch   see `packing`
    result  (samples, d_model): the mean over all cells, the empty ones too
"""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from unfilled.nn.cores import joined
from unfilled.nn.layers import Batch, mask
from unfilled.nn.summit.attention import LONGEST_PLAIN, attend, attention_received
from unfilled.nn.summit.embeddings import NameValueEmbedding, Scane
from unfilled.nn.summit.factorised import Factorised, factorising_pays
from unfilled.nn.summit.packing import Pack, pack

_CPU_PACK, _DEVICE_PACK = 2560, 65536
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
        mixed_precision: bool | None = None,
    ) -> None:
        """Empty cells are no keys in the first `n_masked` layers. `embedding` is "scane" or one of `KINDS`."""
        super().__init__()
        self.n_variables = n_variables
        self.n_bins = n_bins
        self.n_heads = n_heads
        self.d_model = d_model
        self.d_feedforward = d_feedforward
        self.dropout = dropout
        self.n_masked = n_masked
        self.mixed_precision = mixed_precision
        sizes = {"n_rows": n_rows, "n_bins": n_bins, "d_model": d_model}
        self.scane = (
            Scane(bias=bias, **sizes) if embedding == "scane" else NameValueEmbedding(embedding, **sizes)
        )
        # Torch's own layers hold the weights, so the dense reference can simply call them.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(d_model, n_heads, d_feedforward, 0.0, "gelu", batch_first=True)
            for _ in range(n_layers)
        )

    def forward(self, batch: Batch, *, factorise: bool | None = None) -> Tensor:
        """Each sample's vector. `factorise` overrides the choice by cost, which does not change the result."""
        n_tokens = len(batch["value"])
        n_samples = len(batch["lengths"])
        on_cpu = batch["value"].device.type == "cpu"
        if factorise is None and on_cpu and isinstance(self.scane, Scane):
            factorise = factorising_pays(
                rank=self.scane.rank,
                d_model=self.d_model,
                n_heads=self.n_heads,
                n_tokens=n_tokens / n_samples,
            )
        tables: tuple[Tensor, ...] = ()
        if factorise and isinstance(self.scane, Scane):
            tables = Factorised.tables(self._layers[0].self_attn, self.scane.basis(), n_bins=self.n_bins)
        is_large = torch.is_grad_enabled() and n_tokens * len(self.layers) > _MOST_KEPT
        encode = self._recomputed if is_large else self._encode
        budget = _CPU_PACK if on_cpu else _DEVICE_PACK
        packs, position = pack(batch, n_bins=self.n_bins, n_variables=self.n_variables, budget=budget)
        masks = None
        if self.training and self.dropout and on_cpu:
            # Drawing is dear here, so the packs of a step share their dropout masks.
            shape = len(self.layers), max(part.value.numel() for part in packs), self.d_feedforward
            masks = mask(shape, self.dropout, batch["value"])
        works = [partial(encode, part, masks) for part in packs]
        return (joined(works, self, tables) if on_cpu else torch.cat([work(*tables) for work in works]))[
            position
        ]

    @property
    def _layers(self) -> list[nn.TransformerEncoderLayer]:
        return [layer for layer in self.layers if isinstance(layer, nn.TransformerEncoderLayer)]

    def key_weight(self, part: Pack, depth: int) -> Tensor:
        """How many keys each stands for. One for c equal keys takes c times the attention, so log c joins its logit."""
        return part.observed if depth < self.n_masked else part.weight

    def _recomputed(self, part: Pack, *more: Any) -> Tensor:
        """Run a part under checkpointing. Torch replays a GPU's dropout only if an argument is a tensor on it."""
        draws = part.value.device.type != "cpu"
        return checkpoint(
            lambda _: self._encode(part, *more), part.value, use_reentrant=False, preserve_rng_state=draws
        )

    def _encode(self, part: Pack, masks: Tensor | None, *tables: Tensor) -> Tensor:
        """Each sample's vector. With the `tables` of `Factorised`, that is the first layer."""
        layers = self._layers
        # Masked stand-ins come first, so they are simply left out of the keys.
        weights = [
            self.key_weight(part, at)[:, self.n_bins * (at < self.n_masked) :] for at in range(len(layers))
        ]
        if tables and isinstance(self.scane, Scane) and weights[0].shape[1] <= LONGEST_PLAIN:
            x = Factorised(self.n_bins, *tables)(*self.scane.entries(part), weights[0])
        else:
            x = self._attend(0, self.scane(part), weights[0])
        for at, layer in enumerate(layers[:-1]):
            x = self._attend(at + 1, layer.norm2(self._feed_forward(at, x, masks)), weights[at + 1])
        # The last normalisation's gain and bias commute with the mean, so they apply once for each sample.
        last = layers[-1].norm2
        x = F.layer_norm(self._feed_forward(-1, x, masks), last.normalized_shape, eps=last.eps)
        share = part.weight / (self.n_bins * self.n_variables)
        return (share[:, None] @ x)[:, 0] * last.weight + last.bias

    def _is_mixed(self, device: torch.device) -> bool:
        """Whether products are in bfloat16. The residuals, norms and mean keep the small differences of samples."""
        if self.mixed_precision is None:
            return (
                self.training and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
            )
        return self.training and self.mixed_precision

    def _precision(self, device: torch.device) -> AbstractContextManager[Any]:
        return torch.autocast(device.type, torch.bfloat16) if self._is_mixed(device) else nullcontext()

    def _attend(self, depth: int, x: Tensor, weight: Tensor) -> Tensor:
        with self._precision(x.device):
            return attend(self._layers[depth].self_attn, x, weight.log())

    def _feed_forward(self, depth: int, x: Tensor, masks: Tensor | None = None) -> Tensor:
        """All of a layer that lies between its attention and its second normalisation."""
        layer = self._layers[depth]
        flat = layer.norm1(x).flatten(0, 1)
        with self._precision(x.device):
            hidden = F.gelu(layer.linear1(flat))
            if masks is None:
                hidden = F.dropout(hidden, self.dropout, self.training)
            else:
                hidden.mul_(masks[depth, : len(flat)])
            if hidden.dtype != flat.dtype:
                return (flat + layer.linear2(hidden)).view_as(x)
        return (flat + layer.linear2.bias).addmm_(hidden, layer.linear2.weight.T).view_as(x)


@torch.no_grad()
def rollout(encoder: SummitEncoder, part: Pack, *, n_layers: int, revised: bool) -> Tensor:
    """Attention rollout (Abnar and Zuidema 2020) for a pack of one sample, as (tokens). It sums to 1.

    It is the column means of A_n ... A_1, where A is the mean of the attention and the identity. The empty cells of a
    bin are alike, so their stand-in carries their summed share, and no matrix of all cells is made. `revised` is
    SUMMIT's form, which leaves out the identity for empty cells in the first layer, so that they get exactly 0.
    """
    layers = encoder._layers[:n_layers]
    biases = [encoder.key_weight(part, at).log() for at in range(n_layers)]
    inputs = [encoder.scane(part)]
    for depth, layer in enumerate(layers[:-1]):
        attended = attend(layer.self_attn, inputs[-1], biases[depth])
        inputs.append(layer.norm2(encoder._feed_forward(depth, attended)))
    share = part.weight[0] / part.weight.sum()
    for depth in reversed(range(n_layers)):
        kept = share * (part.observed[0] if revised and not depth else 1) / 2
        share = kept + attention_received(
            layers[depth].self_attn, inputs[depth][0], biases[depth][0], share - kept
        )
    return share
