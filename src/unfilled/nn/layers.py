"""What several networks share: the type of a batch, initial weights, positional encoding and fast dropout."""

from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Batch = dict[str, Tensor]
"""The arrays of some samples, by name. Each network's module says which it takes."""

GENERATOR: ContextVar[torch.Generator] = ContextVar("generator", default=torch.default_generator)
"""What a training step draws from on the CPU. Each fit has its own, so that several can run side by side."""


def uniform(*shape: int, d_in: int) -> nn.Parameter:
    """The start that `nn.Linear` gives a layer with `d_in` inputs."""
    return nn.Parameter(torch.empty(shape).uniform_(-(d_in**-0.5), d_in**-0.5))


class EachLinear(nn.Module):
    """A linear layer of its own for each feature."""

    def __init__(self, n_features: int, d_in: int, d_out: int) -> None:
        super().__init__()
        self.weight = uniform(n_features, d_in, d_out, d_in=d_in)
        self.bias = uniform(n_features, 1, d_out, d_in=d_in)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, hidden.expand(len(self.weight), -1, -1), self.weight)


def sinusoids(n_positions: int, d_model: int) -> Tensor:
    """The Transformer's fixed positional encoding: sines in the even columns, cosines in the odd."""
    column = torch.arange(d_model)
    angle = torch.arange(n_positions)[:, None] / 10_000 ** ((column - column % 2) / d_model)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())


def mask(shape: tuple[int, ...], rate: float, like: Tensor) -> Tensor:
    """What dropout multiplies by. It draws 16 bits for each entry, which on a CPU is several times as fast."""
    size = torch.Size(shape).numel()
    bits = like.new_empty((size + 3) // 4, dtype=torch.int64).random_(
        -(2**63), None, generator=GENERATOR.get()
    )
    draws = bits.view(torch.int16)[:size].view(shape)
    return draws.to(like.dtype).ge_(round(rate * 2**16) - 2**15).mul_(1 / (1 - rate))


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if training and rate and x.device.type == "cpu":
        return x * mask(x.shape, rate, x)
    return F.dropout(x, rate, training)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


class HeadDropout(nn.Dropout):
    """Torch's own dropout, which is quick enough for a head's few vectors, with the draws from `GENERATOR`."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.p and input.device.type == "cpu":
            return input * torch.empty_like(input).bernoulli_(1 - self.p, generator=GENERATOR.get()).div_(
                1 - self.p
            )
        return super().forward(input)
