"""Torch on several cores: each thread runs its own part of a batch, forward and backward. See `unfilled.threads`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unfilled.threads import side_by_side

Work = Callable[[], Tensor]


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


def joined(works: Sequence[Work], network: nn.Module) -> Tensor:
    """The results of `works` end to end, with gradients for the parameters of `network`.

    They run side by side, so they may share no generator. Their gradients are added in order.
    """
    if len(works) == 1:
        return works[0]()
    if not torch.is_grad_enabled():
        return torch.cat(side_by_side(partial(_result, with_gradients=False), list(works)))
    return _Joined.apply(works, *network.parameters())


def _result(work: Work, *, with_gradients: bool) -> Tensor:
    with one_thread(), torch.set_grad_enabled(with_gradients):
        return work()


class _Joined(torch.autograd.Function):
    """Autograd runs a graph in one thread, so each work keeps a graph of its own."""

    @staticmethod
    def forward(context: Any, works: Sequence[Work], *parameters: Tensor) -> Tensor:
        context.results = side_by_side(partial(_result, with_gradients=True), list(works))
        context.parameters = parameters
        return torch.cat(context.results)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        results = context.results
        parts = gradient.split([len(result) for result in results])

        def gradients(at: int) -> tuple[Tensor | None, ...]:
            # The works may share the beginning of their graphs, so each is freed by letting go of it.
            result, results[at] = results[at], None
            with one_thread():
                return torch.autograd.grad(
                    result, context.parameters, parts[at], retain_graph=True, allow_unused=True
                )

        each = zip(*side_by_side(gradients, range(len(results))), strict=True)
        known = ([x for x in own if x is not None] for own in each)
        return None, *(sum(own[1:], own[0]) if own else None for own in known)
