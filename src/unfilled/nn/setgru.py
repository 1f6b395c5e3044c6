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

_N_NOW = 4
_N_HELD = 5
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


def _held(flag: Tensor, last: Tensor) -> Tensor:
    """The features of a last value, along a new last axis. Without one, `flag` and `last` are 0, and so are they."""
    return torch.stack([flag, last, (-1 - last).relu(), last.relu(), (last - 1).relu()], dim=-1)


def _sources(is_own: Tensor) -> Tensor:
    """For each entry, the number among those that are marked of the last one up to it."""
    return is_own.flatten().cumsum(0).view_as(is_own) - 1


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
        shape = (len(batch["lengths"]), len(self.position), -1)
        (mean, low, high, last) = values.T
        flag = torch.ones_like(last)
        now = torch.stack([flag, mean, low, high], dim=1)
        held = _held(flag, last)
        # A value holds until the next one, so a running sum of the changes gives it at every bin.
        follows = (sample[1:] == sample[:-1]) & (channel[1:] == channel[:-1])
        change = torch.cat([held[:1], held[1:] - held[:-1] * follows[:, None]])
        place = sample * shape[1] + bin
        n_places = shape[0] * shape[1]
        own = summed(place, channel, now, self.now, n_places).view(shape)
        return own + summed(place, channel, change, self.held, n_places).view(shape).cumsum(dim=1)

    def states(self, batch: Batch) -> Tensor:
        vectors = F.gelu(self.norm(self.sets(batch) + self.position + self.bias))
        return self.gru(dropout(vectors, self.dropout / 3, self.training))[0]

    def pooled(self, states: Tensor) -> Tensor:
        vectors = torch.cat([states[:, -1], states.mean(dim=1), states.amax(dim=1)], dim=1)
        return dropout(vectors, self.dropout, self.training)

    def forward(self, batch: Batch) -> Tensor:
        batch = self.prepared(batch)
        return self._of_distinct(batch) if "distinct" in batch else self.pooled(self.states(batch))

    def prepared(self, batch: Batch) -> Batch:
        """For predicting on a CPU, the batch with the features of the bins that differ from the sample's before.

        An explanation asks for thousands of samples that each differ from the last in one observation. `is_new`
        marks those bins, as (bins, samples), and `distinct` has a row for each. No weight has a part in them.
        """
        shape = (len(self.position), len(batch["lengths"]), len(self.now))
        values = batch["values"]
        is_dense = shape[0] * shape[1] * shape[2] <= _SPARSEST_GRID * len(values)
        is_predicting = not (self.training or torch.is_grad_enabled()) and values.device.type == "cpu"
        if "distinct" in batch or not (is_dense and is_predicting and batch["shown"].all()):
            return batch
        # For each cell: whether it is observed, its mean, minimum and maximum; whether it has a last value, and that.
        grid = values.new_zeros(*shape, 6)
        flag = torch.ones_like(values[:, :1])
        place = (batch["bin"] * shape[1] + batch["sample"]) * shape[2] + batch["channel"]
        grid.view(-1, 6).index_copy_(0, place, torch.cat([flag, values[:, :3], flag, values[:, 3:]], dim=1))
        flags = grid[..., 4].clone()
        lasts = grid[..., 5].clone()
        for at in range(1, len(grid)):
            lasts[at].addcmul_(lasts[at - 1], 1 - flags[at])
            torch.maximum(flags[at], flags[at - 1], out=flags[at])
        grid[..., 4] = flags
        grid[..., 5] = lasts
        is_new = torch.ones(shape[:2], dtype=torch.bool)
        is_new[:, 1:] = (grid[:, 1:] - grid[:, :-1]).abs_().flatten(2).amax(dim=2) > 0
        own = grid.flatten(0, 1).index_select(0, is_new.flatten().nonzero()[:, 0])
        distinct = torch.cat([own[..., :4].flatten(1), _held(own[..., 4], own[..., 5]).flatten(1)], dim=1)
        return batch | {"is_new": is_new, "distinct": distinct}

    def _of_distinct(self, batch: Batch) -> Tensor:
        """`forward` of a `prepared` batch. A sample takes the states of the one before it, up to its first new bin."""
        gru = self.gru
        is_new = batch["is_new"]
        width = len(self.bias)
        weight = torch.cat([self.now.flatten(0, 1), self.held.flatten(0, 1)])
        start = (self.position + self.bias).repeat_interleave(is_new.sum(dim=1), dim=0)
        vectors = F.gelu(self.norm(start.addmm_(batch["distinct"], weight)))
        inputs = _sources(is_new)
        has_own = is_new.cummax(dim=0).values
        from_inputs = F.linear(vectors, gru.weight_ih_l0, gru.bias_ih_l0)  # type: ignore[arg-type]
        # Each row has a state, and the sum and the maximum of the states so far.
        carried = vectors.new_zeros(3, 1, width)
        row = torch.zeros_like(inputs[0])
        carried[2] = -torch.inf
        for own, input in zip(has_own, inputs, strict=True):
            from_state = F.linear(carried[0], gru.weight_hh_l0, gru.bias_hh_l0)  # type: ignore[arg-type]
            if len(earlier := row[own]) > len(from_state):
                carried = carried.index_select(1, earlier)
                from_state = from_state.index_select(0, earlier)
            given = from_inputs.index_select(0, input[own])
            (state, total, peak) = carried
            reset, update = (given[:, : 2 * width] + from_state[:, : 2 * width]).sigmoid_().chunk(2, dim=1)
            candidate = torch.addcmul(given[:, 2 * width :], reset, from_state[:, 2 * width :])
            candidate.mul_(2).sigmoid_().mul_(2).sub_(1)  # The tanh, in a third of its time.
            torch.lerp(candidate, state, update, out=state)
            total += state
            torch.maximum(peak, state, out=peak)
            row = _sources(own)
        carried[1] /= len(is_new)
        return carried.transpose(0, 1).flatten(1)[row]

    def forecast_loss(self, states: Tensor, batch: Batch) -> Tensor:
        """How badly each state foretells which cells the next bin has, and their means. Hidden cells count."""
        if states.shape[1] == 1:
            return states.new_zeros(())
        logits, means = self.forecast(states[:, :-1]).chunk(2, dim=2)
        cells = ((batch["bin"] > 0) & (batch["channel"] < logits.shape[2])).nonzero()[:, 0]
        at = (batch["sample"][cells], batch["bin"][cells] - 1, batch["channel"][cells])
        observed = torch.zeros_like(logits)
        truth = torch.zeros_like(means)
        observed[at] = 1.0
        truth[at] = batch["values"][cells, 0]
        squared = ((means - truth).square() * observed).sum() / max(len(cells), 1)
        return F.binary_cross_entropy_with_logits(logits, observed) + squared
