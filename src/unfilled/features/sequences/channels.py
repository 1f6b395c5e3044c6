"""Observations as scaled values in channels. A channel is a number, an event, or one level of a category."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.scaling import Scaling
from unfilled.features.vocabulary import Observations, Vocabulary
from unfilled.features.windows import Window

MAX_CHANNELS = 2_000
_SCALED_ON = 20_000
"""About how many samples the scaling is fitted on."""


@dataclass(frozen=True, eq=False)
class Channels:
    vocabulary: Vocabulary
    scaling: Scaling
    ranks: np.ndarray
    """The channel of each number, event and level in the vocabulary's order: from the commonest, and -1 if unused."""

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, scaling: str) -> "Channels":
        chunks = vocabulary.observations(cohort[:: max(len(cohort) // _SCALED_ON, 1)], window)
        variable, value = ragged.concatenated((seen.variable, seen.value) for seen in chunks)
        values = ((index, value[where]) for index, where in ragged.by_key(variable))
        counts = np.bincount(_slots(vocabulary, variable, value), minlength=_first_slots(vocabulary)[-1])
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        ranks = np.where((rank < MAX_CHANNELS) & (counts > 0), rank, -1)
        return cls(vocabulary, Scaling.fit(values, vocabulary.n_levels == 0, scaling), ranks)

    def __len__(self) -> int:
        return max(int(self.ranks.max()) + 1, 1)

    def of(self, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's channel, and its scaled value, which for a level is 1."""
        is_level = self.vocabulary.n_levels[seen.variable] > 0
        value = np.where(is_level, 1, self.scaling.transform(seen.variable, seen.value))
        return self.ranks[_slots(self.vocabulary, seen.variable, seen.value)], value

    def state(self) -> dict[str, Any]:
        return {"scaling": self.scaling.state(), "channels": self.ranks}

    @classmethod
    def from_state(cls, state: dict[str, Any], vocabulary: Vocabulary) -> "Channels":
        scaling = Scaling.from_state(state["scaling"], len(vocabulary))
        return cls(vocabulary, scaling, state["channels"].reshape(_first_slots(vocabulary)[-1]))


def _first_slots(vocabulary: Vocabulary) -> np.ndarray:
    return ragged.offsets_of(np.maximum(vocabulary.n_levels, 1))


def _slots(vocabulary: Vocabulary, variable: np.ndarray, value: np.ndarray) -> np.ndarray:
    level = np.where(vocabulary.n_levels[variable] > 0, value, 0)
    return _first_slots(vocabulary)[variable] + level.astype(np.int64)
