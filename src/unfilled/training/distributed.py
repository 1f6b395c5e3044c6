"""The processes that train one network together under `torchrun`, with `DistributedDataParallel`.

Each runs the whole fit on the same data and seed, and takes its part of every batch. Wherever they might
decide differently, as by the clock, all take the first one's decision, or they would wait for each other.
"""

import atexit
import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from unfilled.fitting.team import Team
from unfilled.nn.heads import Standardise
from unfilled.training.devices import choose_device, seeded

Value = TypeVar("Value")
Loss = Callable[[Any, np.ndarray], Tensor]

_PATIENCE = timedelta(days=1)
"""A process may be busy with trees for long. One that has died is noticed at once all the same."""


def _leave() -> None:
    """End the group. A thread of gloo that still frees a tensor while Python shuts down would abort the process."""
    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()
    time.sleep(0.2)


@dataclass
class TorchrunTeam(Team):
    _is_interrupted: bool = False

    @classmethod
    def joined(cls, device: str) -> Self:
        """The team of all the processes. Each must call this."""
        if not distributed.is_initialized():
            device = choose_device(device)
            if is_cuda := device.startswith("cuda"):
                torch.cuda.set_device(device)
            distributed.init_process_group("cpu:gloo,cuda:nccl" if is_cuda else "gloo", timeout=_PATIENCE)
            atexit.register(_leave)
        return cls(distributed.get_rank(), distributed.get_world_size())

    def agreed(self, value: Value) -> Value:
        box = [value]
        distributed.broadcast_object_list(box, src=0)
        return box[0]

    def all_have(self, value: Any) -> bool:
        values = [value] * self.size
        distributed.all_gather_object(values, value)
        return all(each == value for each in values)

    def goes_on(self, in_time: bool) -> bool:
        in_time, is_interrupted = self.agreed((in_time, self._is_interrupted))
        if is_interrupted:
            self._is_interrupted = False
            raise KeyboardInterrupt
        return in_time

    @contextmanager
    def sharing(
        self, network: nn.Module, loss: Loss, rng: np.random.Generator, device: str
    ) -> Iterator[Loss]:
        share = _Share(network, loss, self, rng, device)
        together = nn.parallel.DistributedDataParallel(share)
        with ExitStack() as stack:
            for module in network.modules():
                if isinstance(module, Standardise):
                    stack.enter_context(module.register_forward_pre_hook(share.with_whole_batch))
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGINT, lambda *_: setattr(self, "_is_interrupted", True))
                stack.callback(signal.signal, signal.SIGINT, before)
            yield lambda network, samples: together(samples)


class _Share(nn.Module):
    """The loss of this process's part of a batch."""

    def __init__(
        self, network: nn.Module, loss: Loss, team: Team, rng: np.random.Generator, device: str
    ) -> None:
        super().__init__()
        self.network = network
        self.loss = loss
        self.team = team
        self.rng = rng
        self.device = device
        self.others = (0, 0)
        """How many samples of the batch come before and after this process's own."""

    def forward(self, samples: np.ndarray) -> Tensor:
        # Nothing of each parameter is added, since all processes wait for a gradient of each.
        return self._own(samples) + sum(x.flatten()[:0].sum() for x in self.network.parameters())

    def _own(self, samples: np.ndarray) -> Tensor:
        rank = self.team.rank
        size = self.team.size
        n = len(samples)
        if n < size:
            self.others = (0, 0)
            return self.loss(self.network, samples)
        begin = n * rank // size
        end = n * (rank + 1) // size
        self.others = (begin, n - end)
        # Each process hides and drops by chances of its own, and leaves the generators as all others do.
        common = self.rng.bit_generator.state
        own = np.random.SeedSequence([int(self.rng.integers(2**62)), rank, *samples.tolist()])
        self.rng.bit_generator.state = type(self.rng.bit_generator)(own).state
        with seeded(self.rng, self.device):
            loss = self.loss(self.network, samples[begin:end])
        self.rng.bit_generator.state = common
        return loss * (size * (end - begin) / n)

    def with_whole_batch(self, module: nn.Module, arguments: tuple[Tensor]) -> tuple[Tensor, Tensor]:
        (own,) = arguments
        return own, _Sum.apply(F.pad(own, (0, 0, *self.others))) if any(self.others) else own


class _Sum(torch.autograd.Function):
    """The sum of a tensor over all processes."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        total = own.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)
