"""Events as each channel's course over the bins, for SetGRU. Memory follows the observed cells."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.bins import Bins
from unfilled.features.channels import Channels
from unfilled.features.vocabulary import Observations, Vocabulary
from unfilled.features.windows import Window


@dataclass(frozen=True, eq=False)
class Timelines:
    """The observed cells of many samples, end to end, in order of sample, channel and bin."""

    offsets: np.ndarray
    channel: np.ndarray
    bin: np.ndarray
    values: np.ndarray
    """(cells, 4): the scaled mean, minimum, maximum and last value."""
    hide_variables: float

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """`shown` marks the cells less a random share `hide` of them, and less some whole channels."""
        sample, position = ragged.gathered(self.offsets, samples)
        channel = self.channel[position].astype(np.int64)
        shown = np.ones(len(position), dtype=bool)
        if rng is not None:
            sizes = np.diff(ragged.run_starts(sample, channel), append=len(position))
            shown = (rng.random(len(sizes)) >= self.hide_variables).repeat(sizes)
            shown &= rng.random(len(position), dtype=np.float32) >= hide
        return {
            "lengths": self.offsets[samples + 1] - self.offsets[samples],
            "sample": sample,
            "channel": channel,
            "bin": self.bin[position].astype(np.int64),
            "values": self.values[position],
            "shown": shown,
        }


@dataclass(frozen=True, eq=False)
class TimelineMaker:
    """The fitted way from a cohort to timelines."""

    bins: Bins
    channels: Channels
    hide_variables: float
    light: ClassVar[bool] = False

    def transform(self, cohort: CohortData) -> Timelines:
        parts = [
            self._cells(seen) for seen in self.channels.vocabulary.observations(cohort, self.bins.window)
        ]
        lengths, channel, bin, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return Timelines(ragged.offsets_of(lengths), channel, bin, values, self.hide_variables)

    def _cells(self, seen: Observations) -> tuple[np.ndarray, ...]:
        channel, value = self.channels.of(seen)
        key = (seen.sample.astype(np.int64) * len(self.channels) + channel) * self.bins.count + self.bins.of(
            seen.time
        )
        order = np.flatnonzero(channel >= 0)
        order = order[np.argsort(key[order], kind="stable")]
        key, value = key[order], value[order]
        starts = ragged.run_starts(key)
        count = np.diff(starts, append=len(key))
        total, low, high = (function.reduceat(value, starts) for function in (np.add, np.minimum, np.maximum))
        values = np.stack([total / count, low, high, value[starts + count - 1]], axis=1)
        sample, channel, bin = np.unravel_index(
            key[starts], (seen.n_samples, len(self.channels), self.bins.count)
        )
        lengths = np.bincount(sample, minlength=seen.n_samples)
        return lengths, channel.astype(np.int16), bin.astype(np.int16), values.astype(np.float32)

    def state(self) -> dict[str, Any]:
        return self.bins.state() | self.channels.state()

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> "TimelineMaker":
        return cls(Bins.from_state(state, window), Channels.from_state(state, vocabulary), 0.0)
