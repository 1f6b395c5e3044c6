"""SetGRU: the set of observations in each bin is summed into one vector, and a GRU reads the bins in order.

batch   for each cell, in order of sample, channel and bin: `sample`, `channel`, `bin`, `shown`, and `values`
        (cells, 4), which are its mean, minimum, maximum and last value; `lengths` (samples)
states  (samples, bins, d_model)
result  (samples, 3 d_model)
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.layers import Batch, dropout, uniform

_N_NOW, _N_HELD = 4, 5
_MOST_FORECAST = 64
"""Only this many of the commonest channels are forecast."""
_SPARSEST_GRID = 30
"""With more places than this for each cell, look-ups are cheaper than one product with a grid."""


def summed(place: Tensor, channel: Tensor, features: Tensor, weight: Tensor, n_places: int) -> Tensor:
    """For each place, the sum over its cells of `features` (cells, f) times `weight[channel]` (f, d)."""
    n_channels, n_features, d_model = weight.shape
    if n_places * n_channels <= _SPARSEST_GRID * len(place):
        grid = features.new_zeros(n_places * n_channels, n_features)
        return grid.index_copy_(0, place * n_channels + channel, features).view(
            n_places, -1
        ) @ weight.flatten(0, 1)
    rows = channel[:, None] * n_features + torch.arange(n_features, device=channel.device)
    each = F.embedding_bag(rows, weight.flatten(0, 1), per_sample_weights=features, mode="sum")
    return each.new_zeros(n_places, d_model).index_add(0, place, each)


class SetGRUEncoder(nn.Module):
    def __init__(self, *, n_channels: int, n_bins: int, d_model: int, dropout: float) -> None:
        super().__init__()
        d_in = min(n_channels, _MOST_FORECAST) * (_N_NOW + _N_HELD)
        self.now = uniform(n_channels, _N_NOW, d_model, d_in=d_in)
        self.held = uniform(n_channels, _N_HELD, d_model, d_in=d_in)
        self.position = nn.Parameter(torch.zeros(n_bins, d_model))
        self.bias = uniform(d_model, d_in=d_in)
        self.norm = nn.LayerNorm(d_model)
        self.gru = nn.GRU(d_model, d_model, batch_first=True)
        self.forecast = nn.Linear(d_model, 2 * min(n_channels, _MOST_FORECAST))
        self.dropout = dropout

    def sets(self, batch: Batch) -> Tensor:
        """Each bin's sum: of what was observed in it, and of each channel's last value by then, if it has one."""
        shown = batch["shown"].nonzero()[:, 0]
        sample, channel, bin, values = (batch[name][shown] for name in ("sample", "channel", "bin", "values"))
        shape, (mean, low, high, last) = (len(batch["lengths"]), len(self.position), -1), values.T
        flag = torch.ones_like(last)
        now = torch.stack([flag, mean, low, high], dim=1)
        held = torch.stack([flag, last, (-1 - last).relu(), last.relu(), (last - 1).relu()], dim=1)
        # A value holds until the next one, so a running sum of the changes gives it at every bin.
        follows = (sample[1:] == sample[:-1]) & (channel[1:] == channel[:-1])
        change = torch.cat([held[:1], held[1:] - held[:-1] * follows[:, None]])
        place, n_places = sample * shape[1] + bin, shape[0] * shape[1]
        own = summed(place, channel, now, self.now, n_places).view(shape)
        return own + summed(place, channel, change, self.held, n_places).view(shape).cumsum(dim=1)

    def states(self, batch: Batch) -> Tensor:
        vectors = F.gelu(self.norm(self.sets(batch) + self.position + self.bias))
        return self.gru(dropout(vectors, self.dropout / 3, self.training))[0]

    def pooled(self, states: Tensor) -> Tensor:
        vectors = torch.cat([states[:, -1], states.mean(dim=1), states.amax(dim=1)], dim=1)
        return dropout(vectors, self.dropout, self.training)

    def forward(self, batch: Batch) -> Tensor:
        return self.pooled(self.states(batch))

    def forecast_loss(self, states: Tensor, batch: Batch) -> Tensor:
        """How badly each state foretells which cells the next bin has, and their means. Hidden cells count."""
        if states.shape[1] == 1:
            return states.new_zeros(())
        logits, means = self.forecast(states[:, :-1]).chunk(2, dim=2)
        cells = ((batch["bin"] > 0) & (batch["channel"] < logits.shape[2])).nonzero()[:, 0]
        at = (batch["sample"][cells], batch["bin"][cells] - 1, batch["channel"][cells])
        observed, truth = torch.zeros_like(logits), torch.zeros_like(means)
        observed[at], truth[at] = 1.0, batch["values"][cells, 0]
        squared = ((means - truth).square() * observed).sum() / max(len(cells), 1)
        return F.binary_cross_entropy_with_logits(logits, observed) + squared
