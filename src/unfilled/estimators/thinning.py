"""Drawing from the samples of `every=`, whose neighbours are nearly copies of each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import spaced
from unfilled.features.windows import Window

_ALL_UP_TO = 100_000
"""A fit draws this many samples, or more where that would leave gaps between their windows."""


@dataclass(frozen=True, eq=False)
class Thinning:
    """A draw in which common classes lose the most. That moves the log odds, which `shift` takes back."""

    shares: np.ndarray
    """What is kept of each class."""

    @classmethod
    def fit(cls, cohort: CohortData, classes: np.ndarray, window: Any) -> "Thinning":
        """The shares for these samples, whose `classes` are from `Task.thinned_by`."""
        counts = np.bincount(classes)
        if (every := cohort.every) is None:
            return cls(np.ones(len(counts)))
        budget = max(_ALL_UP_TO, len(cohort) * every / Window.fit(cohort, window).length)
        ordered = np.sort(counts)
        most = ((budget - (ordered.cumsum() - ordered)) / np.arange(len(counts), 0, -1)).max()
        return cls(np.minimum(most / np.maximum(counts, 1), 1.0))

    def kept(self, classes: np.ndarray) -> np.ndarray:
        """The positions of the samples that are drawn, in order."""
        members = (np.flatnonzero(classes == number) for number in range(len(self.shares)))
        parts = (
            rows[spaced(len(rows), int(np.ceil(share * len(rows))))]
            for rows, share in zip(members, self.shares, strict=True)
        )
        return np.sort(np.concatenate(list(parts)))

    @property
    def shift(self) -> list[float]:
        """What to add to outputs that were calibrated on the kept samples."""
        return np.log(self.shares.max() / self.shares).tolist()
