"""The embeddings that the SUMMIT paper sets against SCANE: a variable's name joined to its value, through one layer.

The name is its index or a one-hot vector. The layer is linear ("concat") or has a GELU ("fusion").
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.summit.packing import Pack
from unfilled.nn.summit.scane import sinusoids

KINDS = ("index-concat", "index-fusion", "onehot-concat", "onehot-fusion")


class Joined(nn.Module):
    positions: Tensor

    def __init__(self, kind: str, *, n_rows: int, n_bins: int, d_model: int) -> None:
        super().__init__()
        self.n_rows, self.one_hot, self.fused = n_rows, kind.startswith("onehot"), kind.endswith("fusion")
        # They start on SCANE's scale, so that one learning rate is fair to all.
        self.name = nn.Parameter(torch.randn(n_rows if self.one_hot else 1, d_model))
        self.weight = nn.Parameter(torch.randn(d_model))
        self.bias = nn.Parameter(torch.zeros(d_model))
        self.register_buffer("positions", sinusoids(n_bins, d_model))

    def cells(self, row: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """An empty cell is 0. Indices are spread from -2 to 2, so that they do not drown the values."""
        name = (
            F.embedding(row, self.name)
            if self.one_hot
            else (4 * row / self.n_rows - 2)[..., None] * self.name
        )
        x = torch.addcmul(name + self.bias, value[..., None], self.weight)
        return (F.gelu(x) if self.fused else x) * observed[..., None]

    def forward(self, pack: Pack) -> Tensor:
        return self.cells(pack.row, pack.value, pack.observed) + self.positions[pack.bin]
