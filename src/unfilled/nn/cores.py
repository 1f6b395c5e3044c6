"""Torch on several cores: each thread runs its own part of a batch, forward and backward. See `unfilled.threads`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.nn.layers import GENERATOR
from unfilled.threads import side_by_side

Work = Callable[..., Tensor]


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch's operations in this thread."""
    if (before := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def joined(works: Sequence[Work], network: nn.Module, shared: Sequence[Tensor] = ()) -> Tensor:
    """The results of `works` end to end. They run side by side, and their gradients are added in order.

    Args:
        works: Each takes the `shared` tensors, and must not draw from the generator of another.
        network: That whose parameters they use.
        shared: What has been computed from those parameters for them all.
    """
    if len(works) == 1:
        return works[0](*shared)
    if not torch.is_grad_enabled():
        return torch.cat(side_by_side(lambda work: _result(work, shared, with_gradients=False), list(works)))
    return _Joined.apply(works, len(shared), *shared, *network.parameters())


def mean_of_shards(
    loss_of: Callable[[np.ndarray], Work], samples: np.ndarray, size: int | None, network: nn.Module
) -> Tensor:
    """The mean loss of a batch, from shards of about `size` samples. `loss_of` draws the inputs of each in turn."""
    shards = np.array_split(samples, max(round(len(samples) / (size or len(samples))), 1))
    if len(shards) == 1 or next(network.parameters()).device.type != "cpu":
        return loss_of(samples)()

    def share(loss: Work, weight: float, seed: int) -> Tensor:
        token = GENERATOR.set(torch.Generator().manual_seed(seed))
        try:
            return weight * loss()[None]
        finally:
            GENERATOR.reset(token)

    seeds = torch.randint(2**62, (len(shards),), generator=GENERATOR.get()).tolist()
    pairs = zip(shards, seeds, strict=True)
    return joined(
        [partial(share, loss_of(own), len(own) / len(samples), seed) for own, seed in pairs], network
    ).sum()


def _result(work: Work, shared: Sequence[Tensor], *, with_gradients: bool) -> Tensor:
    with one_thread(), torch.set_grad_enabled(with_gradients):
        return work(*shared)


class _Joined(torch.autograd.Function):
    """Autograd runs a graph in one thread, so each work keeps a graph of its own."""

    @staticmethod
    def forward(context: Any, works: Sequence[Work], n_shared: int, *inputs: Tensor) -> Tensor:
        shared = [each.detach().requires_grad_() for each in inputs[:n_shared]]
        context.inputs = [*shared, *inputs[n_shared:]]
        context.results = side_by_side(lambda work: _result(work, shared, with_gradients=True), list(works))
        return torch.cat(context.results)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts = gradient.split([len(result) for result in context.results])

        def gradients(at: int) -> tuple[Tensor | None, ...]:
            with one_thread():
                return torch.autograd.grad(context.results[at], context.inputs, parts[at], allow_unused=True)

        by_input = zip(*side_by_side(gradients, range(len(parts))), strict=True)
        known = ([each for each in own if each is not None] for own in by_input)
        return None, None, *(sum(own[1:], own[0]) if own else None for own in known)
