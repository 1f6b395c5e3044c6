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

from unfilled.nn.summit.packing import Pack


def sinusoids(n_positions: int, d_model: int) -> Tensor:
    """The Transformer's fixed positional encoding: sines in the even columns, cosines in the odd."""
    column = torch.arange(d_model)
    angle = torch.arange(n_positions)[:, None] / 10_000 ** ((column - column % 2) / d_model)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())


class Scane(nn.Module):
    positions: Tensor

    def __init__(self, *, n_rows: int, n_bins: int, d_model: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_rows, d_model))
        self.bias = nn.Parameter(torch.randn(n_rows, d_model)) if bias else None
        self.register_buffer("positions", sinusoids(n_bins, d_model))

    @property
    def rank(self) -> int:
        """Rounded up to a multiple of 8, at which matrix products are faster."""
        return -(-(len(self.weight) * (1 if self.bias is None else 2) + len(self.positions)) // 8) * 8

    def cells(self, row: Tensor, value: Tensor, observed: Tensor) -> Tensor:
        """The value of an empty cell must be 0."""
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
