"""GRU-D (Che et al. 2018): in a gap, an input decays from its last value to the mean, and the state towards 0.

batch   see `transformer`; where a value is not observed it is the training mean
result  (samples, d_model): the last state
"""

import torch
from torch import Tensor, nn

from unfilled.nn.layers import Batch, dropout


def _decay(rate: Tensor) -> Tensor:
    return (-rate.relu()).exp()


class GrudEncoder(nn.Module):
    def __init__(self, n_columns: int, *, d_model: int, dropout: float) -> None:
        super().__init__()
        self.d_out = d_model
        self.dropout = dropout
        # The rates start above 0, since one below it would get no gradient.
        self.input_rate = nn.Parameter(torch.rand(n_columns))
        self.input_bias = nn.Parameter(torch.zeros(n_columns))
        self.state_rate = nn.Linear(n_columns, d_model)
        self.cell = nn.GRUCell(2 * n_columns, d_model)

    def inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The decayed values, and the share of the window since each column was last observed before each bin."""
        value = batch["value"]
        observed = batch["observed"]
        bins = torch.arange(value.shape[1], device=value.device)[:, None]
        latest = (bins * observed.long()).cummax(dim=1).values
        waited = (bins - torch.cat([latest[:, :1], latest[:, :-1]], dim=1)) / len(bins)
        kept = _decay(self.input_rate * waited + self.input_bias)
        return torch.lerp(value, value.gather(1, latest), kept), waited

    def forward(self, batch: Batch) -> Tensor:
        values, waited = self.inputs(batch)
        steps = torch.cat([values, batch["observed"]], dim=2)
        kept = _decay(self.state_rate(waited))
        state = values.new_zeros(len(values), self.d_out)
        for step, share in zip(steps.unbind(1), kept.unbind(1), strict=True):
            state = self.cell(step, share * state)
        return dropout(state, self.dropout, self.training)
