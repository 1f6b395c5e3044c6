"""SCANE: a cell of variable j with scaled value x, in bin i, is the token x u_j + p_i.

So every token is a sparse combination of the rows of one small `basis`, which the first layer can project
once a step in place of every token.

    tokens   (samples, tokens, d_model)
    basis    (rank, d_model): the u_j, the biases b_j if any, rows of zeros, and last the p_i
    entries  (samples, tokens, 2 or 3): rows of the basis and their coefficients, which sum to the tokens
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unfilled.nn.layers import sinusoids
from unfilled.nn.summit.packing import Pack

KINDS = ("index-concat", "index-fusion", "onehot-concat", "onehot-fusion")


class Scane(nn.Module):
    positions: Tensor

    def __init__(self, *, n_rows: int, n_bins: int, d_model: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_rows, d_model))
        self.bias = nn.Parameter(torch.randn(n_rows, d_model)) if bias else None
        self.register_buffer("positions", sinusoids(n_bins, d_model))

    @property
    def rank(self) -> int:
        """The size of the basis, rounded up to a multiple of 8, at which matrix products are faster."""
        return -(-(len(self.weight) * (1 if self.bias is None else 2) + len(self.positions)) // 8) * 8

    def cells(self, row: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """The token of each cell. The value of an empty one must be 0."""
        x = value[..., None] * F.embedding(row, self.weight)
        return x if self.bias is None else x + observed[..., None] * F.embedding(row, self.bias)

    def forward(self, pack: Pack) -> Tensor:
        return self.cells(pack.row, pack.value, pack.observed) + self.positions[pack.bin]

    def basis(self) -> Tensor:
        rows = self.weight if self.bias is None else torch.cat([self.weight, self.bias])
        return torch.cat(
            [F.pad(rows, (0, 0, 0, self.rank - len(rows) - len(self.positions))), self.positions]
        )

    def entries(self, pack: Pack) -> tuple[Tensor, Tensor]:
        """The rows of the basis that make each token, and their coefficients."""
        pairs = [
            (pack.row, pack.value),
            (pack.bin + self.rank - len(self.positions), torch.ones_like(pack.value)),
        ]
        if self.bias is not None:
            pairs.append((pack.row + len(self.weight), pack.observed))
        row, value = (torch.stack(parts, dim=2) for parts in zip(*pairs, strict=True))
        return row, value


class NameValueEmbedding(nn.Module):
    """The embeddings that the paper sets against SCANE: a variable's name joined to its value, through one layer.

    The name is its index or a one-hot vector. The layer is linear ("concat") or has a GELU ("fusion").
    """

    positions: Tensor

    def __init__(self, kind: str, *, n_rows: int, n_bins: int, d_model: int) -> None:
        super().__init__()
        self.n_rows = n_rows
        self.one_hot = kind.startswith("onehot")
        self.fused = kind.endswith("fusion")
        # They start on SCANE's scale, so that one learning rate is fair to all.
        self.name = nn.Parameter(torch.randn(n_rows if self.one_hot else 1, d_model))
        self.weight = nn.Parameter(torch.randn(d_model))
        self.bias = nn.Parameter(torch.zeros(d_model))
        self.register_buffer("positions", sinusoids(n_bins, d_model))

    def cells(self, row: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """The token of each cell, or 0 if it is empty. Indices run from -2 to 2, so as not to drown the values."""
        name = (
            F.embedding(row, self.name)
            if self.one_hot
            else (4 * row / self.n_rows - 2)[..., None] * self.name
        )
        x = torch.addcmul(name + self.bias, value[..., None], self.weight)
        return (F.gelu(x) if self.fused else x) * observed[..., None]

    def forward(self, pack: Pack) -> Tensor:
        return self.cells(pack.row, pack.value, pack.observed) + self.positions[pack.bin]
