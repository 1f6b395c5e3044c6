"""SAnD (Song et al. 2018): a convolution over bins, attention to the recent past, and dense interpolation.

batch   see `transformer`
states  (samples, bins, d_model), each from its own and earlier bins alone
result  (samples, n_factors d_model)
"""

import torch
from torch import Tensor, nn

from unfilled.nn.baselines.tcn import CausalConvolution
from unfilled.nn.baselines.transformer import encoder_layers, with_mask
from unfilled.nn.layers import Batch


def dense_interpolation(states: Tensor, n_factors: int) -> Tensor:
    """For m from 1 to M, the mean of the T states, the t-th weighted by (1 - |M t / T - m| / M)^2."""
    n_bins = states.shape[1]
    place = n_factors * torch.arange(1, n_bins + 1, device=states.device) / n_bins
    factor = torch.arange(1, n_factors + 1, device=states.device)[:, None]
    return (1 - (place - factor).abs() / n_factors).square() @ states / n_bins


class SandEncoder(nn.Module):
    def __init__(
        self,
        n_bins: int,
        n_columns: int,
        *,
        d_model: int,
        n_heads: int,
        n_layers: int,
        kernel_size: int,
        reach: int,
        n_factors: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.reach = reach
        self.n_factors = n_factors
        self.d_out = n_factors * d_model
        self.embedding = CausalConvolution(2 * n_columns, d_model, kernel_size)
        self.positions = nn.Parameter(0.1 * torch.randn(n_bins, d_model))
        self.layers = encoder_layers(n_layers, d_model, n_heads, 2 * d_model, dropout)

    def states(self, batch: Batch) -> Tensor:
        x = self.embedding(with_mask(batch).mT).mT + self.positions
        bins = torch.arange(x.shape[1], device=x.device)
        age = bins[:, None] - bins
        for layer in self.layers:
            x = layer(x, src_mask=(age < 0) | (age > self.reach))
        return x

    def forward(self, batch: Batch) -> Tensor:
        return dense_interpolation(self.states(batch), self.n_factors).flatten(1)
