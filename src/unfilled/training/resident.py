"""Samples that stay on a GPU, so that a step sends it only their numbers."""

from collections.abc import Mapping

import numpy as np
import torch

from unfilled.nn.layers import Batch
from unfilled.training.devices import on_device


class Resident:
    """The entries of many samples, end to end from their `offsets`. Those marked `fixed` are never hidden."""

    def __init__(
        self, offsets: np.ndarray, arrays: Mapping[str, np.ndarray], fixed: np.ndarray, device: str
    ) -> None:
        self._offsets = offsets
        self._arrays = on_device(arrays, device)
        self._device = device
        self._fixed = torch.from_numpy(fixed).to(device)

    def batch(self, samples: np.ndarray, hide: float, rng: np.random.Generator) -> Batch:
        """The entries of `samples`, less a random share `hide`, which the device's own generator draws."""
        lengths = self._offsets[samples + 1] - self._offsets[samples]
        shifts = self._offsets[samples + 1] - lengths.cumsum()
        total = int(lengths.sum())
        sent = torch.from_numpy(np.stack([lengths, shifts])).to(self._device)
        sample = torch.repeat_interleave(sent[0], output_size=total)
        position = torch.arange(total, device=self._device) + sent[1][sample]
        kept = (torch.rand(total, device=self._device) >= hide) | self._fixed[position]
        position = position[kept]
        batch = {name: array[position] for name, array in self._arrays.items()}
        batch["lengths"] = torch.zeros_like(sent[0]).index_add_(0, sample, kept.long())
        return {name: x if x.is_floating_point() else x.long() for name, x in batch.items()}
