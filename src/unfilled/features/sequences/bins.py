"""The paper's summarization: a window cut into bins, each with one value per observed variable."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.features.vocabulary import Observations, Vocabulary
from unfilled.features.windows import Window

MAX_BINS = 2_000


class Cells(NamedTuple):
    """The observed cells of consecutive samples, in order of sample, bin and variable.

    The variable after the vocabulary's last is the entry count, which every bin has.
    """

    lengths: np.ndarray
    bin: np.ndarray
    variable: np.ndarray
    value: np.ndarray


@dataclass(frozen=True)
class Bins:
    """`count` bins of length `step`, oldest first. The one farthest from the anchor takes the remainder."""

    window: Window
    step: float
    count: int

    @classmethod
    def fit(
        cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, step: Any, most_chosen: int = 24
    ) -> "Bins":
        """The bins of the user's `step`; without one, about as many as a typical sample has times."""
        clock = window.clock
        if clock is None:
            return cls(window, 1.0, 1)
        if step is None:
            n_times = [
                _n_times(seen, seen.sample, seen.n_samples)
                for seen in vocabulary.observations(cohort, window)
            ]
            count = int(np.clip(np.median(np.concatenate(n_times)), 1, most_chosen))
            return cls(window, window.length / count, count)
        length = clock.positive_length(step, "step")
        count = np.floor(window.length / length + clock.tolerance)
        if count > MAX_BINS:
            raise InputError(
                f"A window of {clock.spell(window.length)} in steps of {clock.spell(length)} makes "
                f"{count:,.0f} bins, and the limit is {MAX_BINS:,}. Use a longer step or a shorter window."
            )
        return cls(window, length, max(int(count), 1))

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "n_bins": self.count}

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window) -> "Bins":
        return cls(window, float(state["step"]), int(state["n_bins"]))

    @property
    def beginnings(self) -> np.ndarray:
        """The time from the anchor at which each bin begins."""
        times = (np.arange(self.count) - self.count * self.window.backward) * self.step
        return np.append(-self.window.length * self.window.backward, times[1:])

    def of(self, time: np.ndarray) -> np.ndarray:
        """The bin of each time from the anchor. Static observations fall in bin 0."""
        tolerance = self.window.clock.tolerance if self.window.clock else 0.0
        away = np.minimum(np.floor(np.abs(time) / self.step + tolerance), self.count - 1)
        return np.nan_to_num(self.count - 1 - away if self.window.backward else away).astype(np.int64)

    def summarise(self, seen: Observations, vocabulary: Vocabulary, *, mode: bool) -> Cells:
        """Each cell's mean or, for a category, its last level or its `mode` (the latest among ties)."""
        width = len(vocabulary) + 1
        n_slots = seen.n_samples * self.count
        slot = seen.sample.astype(np.int64) * self.count + self.of(seen.time)
        key = np.concatenate([slot * width + seen.variable, np.arange(n_slots) * width + width - 1])
        value = np.concatenate([seen.value, _n_times(seen, slot, n_slots)])
        order = np.argsort(key, kind="stable")
        key = key[order]
        value = value[order]
        starts = ragged.run_starts(key)
        sizes = np.diff(starts, append=len(key))
        # Taken from each cell's first value, so that the mean of equal values is exactly that value.
        summary = value[starts] + np.add.reduceat(value - value[starts].repeat(sizes), starts) / sizes
        slot, variable = np.divmod(key[starts], width)
        category = np.flatnonzero(np.append(vocabulary.n_levels, 0)[variable] > 0)
        summary[category] = (_modes if mode else _lasts)(value, starts[category], sizes[category])
        lengths = np.bincount(slot // self.count, minlength=seen.n_samples)
        return Cells(lengths, (slot % self.count).astype(np.int16), variable.astype(np.int32), summary)


def _n_times(seen: Observations, slot: np.ndarray, n_slots: int) -> np.ndarray:
    """The number of distinct times in each slot."""
    timed = ~np.isnan(seen.time)
    slot = slot[timed]
    return np.bincount(slot[ragged.run_starts(slot, seen.time[timed])], minlength=n_slots)


def _lasts(value: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return value[starts + sizes - 1]


def _modes(value: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    level = value[ragged.spans(starts, sizes)].astype(np.int64)
    cell = np.repeat(np.arange(len(starts)), sizes)
    _, which, counts = np.unique(
        cell * (level.max(initial=0) + 1) + level, return_inverse=True, return_counts=True
    )
    return level[np.lexsort((counts[which], cell))[np.cumsum(sizes) - 1]]
