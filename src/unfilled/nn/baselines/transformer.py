"""A Transformer encoder (Vaswani et al. 2017) with one token for each bin: its imputed values and its mask.

batch   `value` and `observed`, each (samples, bins, columns)
result  (samples, d_model): the mean over the bins
"""

import torch
from torch import Tensor, nn

from unfilled.nn.layers import Batch, Dropout, sinusoids


def with_mask(batch: Batch) -> Tensor:
    """The values beside their mask, as (samples, bins, 2 columns)."""
    return torch.cat([batch["value"], batch["observed"]], dim=2)


def encoder_layers(
    n_layers: int, d_model: int, n_heads: int, d_feedforward: int, dropout: float
) -> nn.ModuleList:
    """Transformer layers without dropout on attention weights, where it would take longer than the attention."""
    layers = [
        nn.TransformerEncoderLayer(d_model, n_heads, d_feedforward, 0.0, batch_first=True)
        for _ in range(n_layers)
    ]
    for layer in layers:
        layer.dropout = layer.dropout1 = layer.dropout2 = Dropout(dropout)
    return nn.ModuleList(layers)


class TransformerEncoder(nn.Module):
    positions: Tensor

    def __init__(
        self,
        n_bins: int,
        n_columns: int,
        *,
        d_model: int,
        d_feedforward: int,
        n_heads: int,
        n_layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.d_out = d_model
        self.embedding = nn.Linear(2 * n_columns, d_model)
        self.register_buffer("positions", sinusoids(n_bins, d_model))
        self.layers = encoder_layers(n_layers, d_model, n_heads, d_feedforward, dropout)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embedding(with_mask(batch)) + self.positions
        for layer in self.layers:
            x = layer(x)
        return x.mean(dim=1)
