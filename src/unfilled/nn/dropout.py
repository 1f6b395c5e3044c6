"""Dropout for large activations."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """`F.dropout`, but on a CPU it draws 16 bits for each entry, which is several times as fast."""
    if not training or not rate or x.device.type != "cpu":
        return F.dropout(x, rate, training)
    bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
    kept = draws.to(x.dtype).ge_(round(rate * 2**16) - 2**15)
    return x * kept.mul_(1 / (1 - rate))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
