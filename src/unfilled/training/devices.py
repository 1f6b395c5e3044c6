"""Where a network runs, on how many threads, and from which seed."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import joblib
import numpy as np
import torch

from unfilled.errors import InputError, quoted
from unfilled.fitting.launch import place

Net = TypeVar("Net", bound=torch.nn.Module)

_GENERATORS = threading.RLock()
"""Torch's are common to all threads, so these take turns."""


def choose_device(name: str) -> torch.device:
    """The named device. `"auto"` is CUDA where there is one, else the CPU; MPS must be asked for.

    Under `torchrun`, each process on a machine has a GPU of its own.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and place().size > 1:
        if 0 < (count := torch.cuda.device_count()) <= place().local_rank:
            raise InputError(f'Each process needs a GPU. Start at most {count} here, or pass device="cpu".')
        name = f"cuda:{place().local_rank}"
    kind, _, index = str(name).partition(":")
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if kind not in counts or not (index or "0").isdecimal():
        raise InputError(f'device must be "auto", "cpu", "cuda", "cuda:N" or "mps", not {quoted(name)}.')
    if int(index or 0) >= counts[kind]():
        raise InputError(f'This machine has no device {quoted(name)}. Pass device="cpu" or device="auto".')
    return torch.device(name)


def on_device(arrays: Mapping[str, np.ndarray], device: torch.device) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def copy_of(network: Net) -> Net:
    """A deep copy on the same device, with the weights of each recurrent layer in one block, as cuDNN needs them."""
    copied = copy.deepcopy(network)
    for module in copied.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.flatten_parameters()
    return copied


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run on `n_jobs` threads: torch's own choice for `None`, all cores for -1, all but one for -2."""
    before = torch.get_num_threads()
    if n_jobs is not None:
        torch.set_num_threads(n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1))
    try:
        yield
    finally:
        if n_jobs is not None:
            torch.set_num_threads(before)


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch from `rng`, and afterwards give the caller's random state back."""
    seed = int(rng.integers(2**62))
    devices = [] if device.type == "cpu" else [device]
    with _GENERATORS, torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
