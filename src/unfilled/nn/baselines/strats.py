"""STraTS (Tipirneni and Reddy 2022): a Transformer over (time, variable, value) triplets, pooled by attention.

batch   see `mtan`, and `static` for each observation
result  (samples, 2 d_model): the pooled triplets, and the static variables' embedding
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.layers import Batch, dropout


def _tanh_network(d_in: int, d_hidden: int, d_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(d_in, d_hidden), nn.Tanh(), nn.Linear(d_hidden, d_out, bias=False))


class RaggedTransformerLayer(nn.Module):
    """A Transformer layer on samples that lie end to end, so that no time goes to padding."""

    def __init__(self, d_model: int, n_heads: int, dropout: float) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.dropout = dropout
        self.project = nn.Linear(d_model, 3 * d_model)
        self.output = nn.Linear(d_model, d_model)
        self.feed = nn.Sequential(nn.Linear(d_model, 2 * d_model), nn.ReLU(), nn.Linear(2 * d_model, d_model))
        self.norm1 = nn.LayerNorm(d_model)
        self.norm2 = nn.LayerNorm(d_model)

    def forward(self, x: Tensor, lengths: list[int]) -> Tensor:
        mixed = []
        for own in self.project(x).unflatten(1, (3, self.n_heads, -1)).split(lengths):
            query, key, value = (part.transpose(0, 1)[None] for part in own.unbind(1))
            mixed.append(F.scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1))
        x = self.norm1(x + dropout(self.output(torch.cat(mixed)), self.dropout, self.training))
        return self.norm2(x + dropout(self.feed(x), self.dropout, self.training))


class StratsEncoder(nn.Module):
    def __init__(self, n_channels: int, *, d_model: int, n_heads: int, n_layers: int, dropout: float) -> None:
        super().__init__()
        self.n_channels = n_channels
        self.d_out = 2 * d_model
        self.time, self.value = (_tanh_network(1, math.isqrt(d_model), d_model) for _ in range(2))
        self.variable = nn.Parameter(0.3 * torch.randn(n_channels, d_model))
        self.blocks = nn.ModuleList(
            RaggedTransformerLayer(d_model, n_heads, dropout) for _ in range(n_layers)
        )
        self.importance = _tanh_network(d_model, 2 * d_model, 1)
        self.static = nn.Sequential(_tanh_network(n_channels, 2 * d_model, d_model), nn.Tanh())
        self.forecast = nn.Linear(2 * d_model, n_channels)

    def _means(self, batch: Batch, among: Tensor) -> tuple[Tensor, Tensor]:
        """Each (samples, channels): the mean of these observations or 0, and whether there are any."""
        zeros = batch["value"].new_zeros(len(batch["lengths"]), self.n_channels)
        at = (batch["sample"][among], batch["channel"][among])
        value = batch["value"][among]
        total, count = (zeros.index_put(at, x, accumulate=True) for x in (value, torch.ones_like(value)))
        return total / count.clamp(min=1), count > 0

    def _pooled(self, batch: Batch, among: Tensor) -> Tensor:
        sample, time, channel, value = (batch[name][among] for name in ("sample", "time", "channel", "value"))
        x = self.time(2 * time[:, None] - 1) + F.embedding(channel, self.variable)
        x = x + self.value(value[:, None])
        lengths = sample.bincount(minlength=len(batch["lengths"])).tolist()
        for block in self.blocks:
            x = block(x, lengths)
        parts = zip(self.importance(x)[:, 0].split(lengths), x.split(lengths), strict=True)
        return torch.stack([logits.softmax(dim=0) @ own for logits, own in parts])

    def forward(self, batch: Batch, until: Tensor | float = math.inf) -> Tensor:
        pooled = self._pooled(batch, ~batch["static"] & (batch["time"] < until))
        return torch.cat([pooled, self.static(self._means(batch, batch["static"])[0])], dim=1)

    def forecast_loss(self, batch: Batch, cut: Tensor, horizon: float) -> Tensor:
        """The squared error in each variable's mean over `horizon` from each sample's `cut`, from what came before."""
        until = cut[batch["sample"]]
        truth, known = self._means(batch, (batch["time"] >= until) & (batch["time"] <= until + horizon))
        return ((self.forecast(self(batch, until)) - truth).square() * known).sum() / known.sum().clamp(min=1)
