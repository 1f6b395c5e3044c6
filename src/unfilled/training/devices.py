"""Where a network runs, and from which seed."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from unfilled.errors import InputError, kw, quoted
from unfilled.fitting.run import Run
from unfilled.fitting.team import place
from unfilled.nn.cores import one_thread
from unfilled.nn.layers import GENERATOR

Net = TypeVar("Net", bound=torch.nn.Module)

_GENERATORS = threading.RLock()
"""Torch's are common to all threads, so these take turns."""


def choose_device(name: str) -> str:
    """The named device. `"auto"` is CUDA where there is one, else the CPU; MPS must be asked for.

    Under `torchrun`, each process on a machine has a GPU of its own.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and place().size > 1:
        if 0 < (count := torch.cuda.device_count()) <= place().local_rank:
            raise InputError(
                f"Each process needs a GPU. Start at most {count} here, or pass {kw.device('cpu')}."
            )
        name = f"cuda:{place().local_rank}"
    kind, _, index = str(name).partition(":")
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if kind not in counts or not (index or "0").isdecimal():
        raise InputError(f'device must be "auto", "cpu", "cuda", "cuda:N" or "mps", not {quoted(name)}.')
    if int(index or 0) >= counts[kind]():
        raise InputError(
            f"This machine has no device {quoted(name)}. Pass {kw.device('cpu')} or {kw.device('auto')}."
        )
    return name


def on_device(arrays: Mapping[str, np.ndarray], device: str) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def copy_of(network: Net) -> Net:
    """A deep copy on the same device, with the weights of each recurrent layer in one block, as cuDNN needs them."""
    copied = copy.deepcopy(network)
    for module in copied.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.flatten_parameters()
    return copied


@contextmanager
def on_torch(run: Run) -> Iterator[Run]:
    """The context in which a network trains: seeded from `run`, on one thread, and with its device chosen."""
    run = replace(run, device=choose_device(run.device))
    with one_thread(), seeded(run.rng, run.device):
        yield run


@contextmanager
def seeded(rng: np.random.Generator, name: str) -> Iterator[None]:
    """Draw from a generator that `rng` seeds. A GPU has only one, whose state the caller afterwards gets back."""
    seed = int(rng.integers(2**62))
    device = torch.device(name)
    with ExitStack() as stack:
        stack.callback(GENERATOR.reset, GENERATOR.set(torch.Generator().manual_seed(seed)))
        if device.type != "cpu":
            stack.enter_context(_GENERATORS)
            stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                torch.get_device_module(device).manual_seed(seed)
        yield


def built(build: Callable[[], Net], device: str) -> Net:
    """A new network on the device. Torch's layers draw from its common generator, which is lent our state for that."""
    own = GENERATOR.get()
    with _GENERATORS, torch.random.fork_rng([]):
        torch.set_rng_state(own.get_state())
        network = build()
        own.set_state(torch.get_rng_state())
    return network.to(device)
