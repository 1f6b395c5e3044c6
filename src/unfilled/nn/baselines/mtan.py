"""mTAN's encoder (Shukla and Marlin 2021): reference times attend to each variable's observations, then a GRU.

batch   for each observation `sample`, `time` (0 to 1), `channel` and `value`; `lengths` (samples)
result  (samples, d_model): the last state
"""

import math

import torch
from torch import Tensor, nn

from unfilled.nn.layers import Batch, dropout


class MtanEncoder(nn.Module):
    def __init__(
        self, n_channels: int, *, d_model: int, d_time: int, n_heads: int, n_references: int, dropout: float
    ) -> None:
        super().__init__()
        self.n_channels = n_channels
        self.n_references = n_references
        self.d_out = d_model
        self.dropout = dropout
        # With random phases and equal projections, attention starts as a kernel that favours near times.
        self.frequency = nn.Parameter(torch.randn(d_time) * n_references / 8)
        self.phase = nn.Parameter(torch.rand(d_time) * 2 * math.pi)
        self.query, self.key = (nn.Parameter(torch.eye(d_time).repeat(n_heads, 1, 1)) for _ in range(2))
        self.mix = nn.Linear((n_heads + 1) * n_channels, d_model)
        self.gru = nn.GRU(d_model, d_model, batch_first=True)

    def embedded(self, time: Tensor) -> Tensor:
        """The embedding of each time: one linear term, and sines."""
        angle = time[:, None] * self.frequency + self.phase
        return torch.cat([angle[:, :1] / self.n_references, angle[:, 1:].sin()], dim=1)

    def interpolated(self, batch: Batch) -> Tensor:
        """(samples, references, heads + 1, channels): each head's value, and whether the channel has any."""
        n_samples = len(batch["lengths"])
        time = batch["time"]
        references = self.embedded(torch.linspace(0, 1, self.n_references, device=time.device))
        probes = (references @ self.query @ self.key.mT).flatten(0, 1)
        scores = self.embedded(time) @ probes.T / math.sqrt(len(self.phase))
        # A softmax within each sample's channel.
        series = batch["sample"] * self.n_channels + batch["channel"]
        zeros = scores.new_zeros(n_samples * self.n_channels, scores.shape[1])
        peak = zeros.scatter_reduce(
            0, series[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
        )
        weight = (scores - peak[series]).exp()
        total = zeros.index_add(0, series, weight)
        values = zeros.index_add(0, series, weight * batch["value"][:, None]) / total.clamp(min=0.5)
        both = torch.cat([values, (total[:, : self.n_references] > 0).to(values.dtype)], dim=1)
        return both.view(n_samples, self.n_channels, -1, self.n_references).permute(0, 3, 2, 1)

    def forward(self, batch: Batch) -> Tensor:
        states = self.gru(self.mix(self.interpolated(batch).flatten(2)))[0]
        return dropout(states[:, -1], self.dropout, self.training)
