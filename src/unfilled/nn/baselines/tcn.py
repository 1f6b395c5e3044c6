"""A temporal convolutional network (Bai et al. 2018): residual blocks of dilated causal convolutions.

batch   see `transformer`
states  (samples, bins, d_model), each from its own and earlier bins alone
result  (samples, d_model): the last state
"""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.baselines.transformer import with_mask
from unfilled.nn.layers import Batch, dropout


def covering_kernel(n_bins: int, n_layers: int) -> int:
    """The least kernel size from 3 with which the last state sees the first bin."""
    return max(math.ceil((n_bins - 1) / (2 * (2**n_layers - 1))) + 1, 3)


class CausalConvolution(nn.Conv1d):
    """A convolution over the past. Its weight normalisation is written out, since torch's cannot be pickled."""

    def __init__(self, d_in: int, d_out: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__(d_in, d_out, kernel_size, dilation=dilation)
        self.gain = nn.Parameter(self.weight.detach().norm(dim=(1, 2)))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight * (self.gain / self.weight.norm(dim=(1, 2)))[:, None, None]
        past = F.pad(x, ((self.kernel_size[0] - 1) * self.dilation[0], 0))
        return F.conv1d(past, weight, self.bias, dilation=self.dilation)


class ResidualBlock(nn.Module):
    def __init__(self, d_in: int, d_model: int, kernel_size: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            CausalConvolution(width, d_model, kernel_size, dilation) for width in (d_in, d_model)
        )
        self.shortcut = nn.Identity() if d_in == d_model else nn.Conv1d(d_in, d_model, 1)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        hidden = x
        for convolution in self.convolutions:
            hidden = dropout(convolution(hidden).relu(), self.dropout, self.training)
        return (hidden + self.shortcut(x)).relu()


class TcnEncoder(nn.Module):
    def __init__(
        self, n_columns: int, *, d_model: int, n_layers: int, kernel_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.d_out = d_model
        widths = [2 * n_columns] + [d_model] * (n_layers - 1)
        blocks = (ResidualBlock(d_in, d_model, kernel_size, 2**at, dropout) for at, d_in in enumerate(widths))
        self.blocks = nn.Sequential(*blocks)

    def states(self, batch: Batch) -> Tensor:
        return self.blocks(with_mask(batch).mT).mT

    def forward(self, batch: Batch) -> Tensor:
        return self.states(batch)[:, -1]
