"""`View`: what a fitted model sees of any cohort."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.features.drift import Profile
from unfilled.features.fingerprint import sample_hashes
from unfilled.features.vocabulary import Translation, Vocabulary
from unfilled.features.windows import Window

_GLANCE = 2
_MOST_HASHED_STEPS = 24


@dataclass(frozen=True)
class View:
    """What a model sees of any cohort: a window, the variables that it knows, and how they were in training."""

    window: Window
    vocabulary: Vocabulary
    profile: Profile
    hashed_length: float | None = None
    """How much of the window's end a hash covers, if not all. Hashing each hour's whole stay would take its square."""

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> "View":
        hashed_length = cohort.every and min(_MOST_HASHED_STEPS * cohort.every, window.length)
        return cls(window, vocabulary, Profile.fit(cohort, window, vocabulary), hashed_length)

    def hashes(self, cohort: CohortData) -> np.ndarray:
        """A hash of what is seen of each sample."""
        window = replace(self.window, length=self.hashed_length or self.window.length)
        return sample_hashes(cohort, window, self.vocabulary)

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
        parts: dict[str, Any] = {
            "window": self.window,
            "vocabulary": self.vocabulary,
            "profile": self.profile,
        }
        return {name: part.state() for name, part in parts.items()} | {"hashed_length": self.hashed_length}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "View":
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        profile = Profile.from_state(state["profile"], len(vocabulary))
        return cls(
            Window.from_state(state["window"]),
            vocabulary,
            profile,
            state["hashed_length"] and float(state["hashed_length"]),
        )
