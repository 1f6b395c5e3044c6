"""`View`: what a fitted model sees of any cohort."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.features.drift import Profile
from unfilled.features.fingerprint import sample_hashes
from unfilled.features.vocabulary import Translation, Vocabulary
from unfilled.features.windows import Window

_GLANCE = 2


@dataclass(frozen=True)
class View:
    """What a model sees of any cohort: a window, the variables that it knows, and how they were in training."""

    window: Window
    vocabulary: Vocabulary
    profile: Profile

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> "View":
        return cls(window, vocabulary, Profile.fit(cohort, window, vocabulary))

    def hashes(self, cohort: CohortData) -> np.ndarray:
        """A hash of what is seen of each sample."""
        return sample_hashes(cohort, self.window, self.vocabulary)

    def is_empty(self, cohort: CohortData) -> np.ndarray:
        """Whether nothing at all is seen of each sample. Its first few observations mostly settle that."""
        begin, lengths = self.window.runs(cohort)
        first = self.window.gather(cohort, begin, lengths.clip(max=_GLANCE))
        is_known = ~np.isnan(Translation(self.vocabulary, cohort.store)(first)[1])
        is_empty = np.bincount(first.sample[is_known], minlength=len(cohort)) == 0
        unsure = np.flatnonzero(is_empty & (lengths > _GLANCE).any(axis=1))
        for seen in self.vocabulary.observations(cohort[unsure], self.window):
            is_empty[unsure[seen.cohort_sample]] = False
        return is_empty

    def state(self) -> dict[str, Any]:
        return {name: part.state() for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "View":
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        profile = Profile.from_state(state["profile"], len(vocabulary))
        return cls(Window.from_state(state["window"]), vocabulary, profile)
