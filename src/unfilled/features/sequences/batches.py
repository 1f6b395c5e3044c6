"""The base of the networks' inputs in which samples differ in length."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unfilled.data.cohort.ragged import spans


@dataclass(frozen=True, eq=False)
class RaggedSamples(ABC):
    """Samples with different numbers of entries, from which a network's batches are built.

    A subclass adds arrays with one element for each entry. Sample i has those from `offsets[i]` to `offsets[i + 1]`.
    """

    offsets: np.ndarray
    keeps_hidden: ClassVar[bool] = False
    """Whether hidden entries stay in a batch, as targets. The batch then has the mask `shown`."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """The entries of `samples` end to end, with `lengths`, the number that each sample has.

        Args:
            samples: Positions, in any order. They may repeat.
            hide: The share of the entries to hide, as in training.
            rng: What draws them. Without one, nothing is hidden.
        """
        lengths = self.offsets[samples + 1] - self.offsets[samples]
        sample = np.arange(len(samples)).repeat(lengths)
        position = spans(self.offsets[samples], lengths)
        shown = None if rng is None else self._shown(sample, position, hide, rng)
        if shown is not None and not self.keeps_hidden:
            sample = sample[shown]
            position = position[shown]
            lengths = np.bincount(sample, minlength=len(samples))
        batch = {"lengths": lengths, **self._entries(sample, position)}
        if self.keeps_hidden:
            batch["shown"] = np.ones(len(position), dtype=bool) if shown is None else shown
        return batch

    def _shown(
        self, sample: np.ndarray, position: np.ndarray, hide: float, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Draw a mask of the entries that are not hidden, or give `None` for all. Arguments are as in `_entries`."""
        return rng.random(len(position)) >= hide if hide else None

    @abstractmethod
    def _entries(self, sample: np.ndarray, position: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that the network takes, by name, each with one element for each chosen entry.

        Args:
            sample: For each entry, the position of its sample in the batch.
            position: For each entry, its position in this object's arrays.
        """
