"""Events as each channel's course over the bins, for SetGRU. Memory follows the observed cells."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.sequences.batches import RaggedSamples
from unfilled.features.sequences.bins import Bins
from unfilled.features.sequences.channels import Channels
from unfilled.features.vocabulary import Observations, Vocabulary
from unfilled.features.windows import Window


@dataclass(frozen=True, eq=False)
class Timelines(RaggedSamples):
    """The observed cells of many samples, end to end, in order of sample, channel and bin."""

    channel: np.ndarray
    bin: np.ndarray
    values: np.ndarray
    """(cells, 4): the scaled mean, minimum, maximum and last value."""
    hide_variables: float
    """The share of each sample's channels that training hides whole, beside the single cells."""
    keeps_hidden: ClassVar[bool] = True

    def _shown(
        self, sample: np.ndarray, position: np.ndarray, hide: float, rng: np.random.Generator
    ) -> np.ndarray:
        sizes = np.diff(ragged.run_starts(sample, self.channel[position]), append=len(position))
        is_channel_shown = (rng.random(len(sizes)) >= self.hide_variables).repeat(sizes)
        return is_channel_shown & (rng.random(len(position), dtype=np.float32) >= hide)

    def _entries(self, sample: np.ndarray, position: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sample": sample,
            "channel": self.channel[position].astype(np.int64),
            "bin": self.bin[position].astype(np.int64),
            "values": self.values[position],
        }


@dataclass(frozen=True, eq=False)
class TimelineMaker:
    """The fitted way from a cohort to timelines."""

    bins: Bins
    channels: Channels
    hide_variables: float
    light: ClassVar[bool] = False

    def transform(self, cohort: CohortData) -> Timelines:
        chunks = self.channels.vocabulary.observations(cohort, self.bins.window)
        lengths, channel, bin, values = ragged.concatenated(map(self._cells, chunks))
        return Timelines(ragged.offsets_of(lengths), channel, bin, values, self.hide_variables)

    def _cells(self, seen: Observations) -> tuple[np.ndarray, ...]:
        channel, value = self.channels.of(seen)
        shape = (seen.n_samples, len(self.channels), self.bins.count)
        key = (seen.sample.astype(np.int64) * shape[1] + channel) * shape[2] + self.bins.of(seen.time)
        order = np.flatnonzero(channel >= 0)
        order = order[np.argsort(key[order], kind="stable")]
        key = key[order]
        value = value[order]
        starts = ragged.run_starts(key)
        count = np.diff(starts, append=len(key))
        total, low, high = (function.reduceat(value, starts) for function in (np.add, np.minimum, np.maximum))
        values = np.stack([total / count, low, high, value[starts + count - 1]], axis=1)
        sample, channel, bin = np.unravel_index(key[starts], shape)
        lengths = np.bincount(sample, minlength=seen.n_samples)
        return lengths, channel.astype(np.int16), bin.astype(np.int16), values.astype(np.float32)

    def state(self) -> dict[str, Any]:
        return self.bins.state() | self.channels.state()

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> "TimelineMaker":
        return cls(Bins.from_state(state, window), Channels.from_state(state, vocabulary), 0.0)
