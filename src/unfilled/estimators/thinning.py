"""Drawing from the samples of `every=`, whose neighbours are nearly copies of each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import spaced
from unfilled.features.windows import Window
from unfilled.tasks import Classification, Task

_ALL_UP_TO = 100_000
"""A fit draws this many samples, or more where that would leave gaps between their windows."""


@dataclass(frozen=True, eq=False)
class Thinning:
    """Common classes lose the most. That moves the log odds by a known amount, which `shift` takes back."""

    shares: np.ndarray
    """What is kept of each class; for another task, of all samples."""

    @classmethod
    def fit(cls, cohort: CohortData, task: Task, targets: np.ndarray, window: Any) -> "Thinning":
        counts = np.bincount(targets) if isinstance(task, Classification) else np.array([len(cohort)])
        if (every := cohort.every) is None:
            return cls(np.ones(len(counts)))
        budget, ordered = (
            max(_ALL_UP_TO, len(cohort) * every / Window.fit(cohort, window).length),
            np.sort(counts),
        )
        most = ((budget - (ordered.cumsum() - ordered)) / np.arange(len(counts), 0, -1)).max()
        return cls(np.minimum(most / np.maximum(counts, 1), 1.0))

    def kept(self, targets: np.ndarray) -> np.ndarray:
        """Positions, in order."""
        classes = targets if len(self.shares) > 1 else np.zeros(len(targets), dtype=int)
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
