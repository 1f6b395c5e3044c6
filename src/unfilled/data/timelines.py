"""Events as each variable's course over the bins, for SetGRU. Memory follows the observed cells.

A channel is a number, an event, or one level of a category. Channels are numbered from the commonest.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data import ragged
from unfilled.data.bins import Bins
from unfilled.data.cohort import Cohort
from unfilled.data.scaling import Scaling
from unfilled.data.vocabulary import Observations, Vocabulary
from unfilled.data.windows import Window

MAX_CHANNELS = 2_000
_SCALED_ON = 20_000
"""About how many samples the scaling is fitted on."""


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
        lengths = self.offsets[samples + 1] - self.offsets[samples]
        position = ragged.spans(self.offsets[samples], lengths)
        sample, channel = np.repeat(np.arange(len(samples)), lengths), self.channel[position].astype(np.int64)
        shown = np.ones(len(position), dtype=bool)
        if rng is not None:
            sizes = np.diff(ragged.run_starts(sample, channel), append=len(position))
            shown = (rng.random(len(sizes)) >= self.hide_variables).repeat(sizes)
            shown &= rng.random(len(position), dtype=np.float32) >= hide
        return {
            "lengths": lengths,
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
    vocabulary: Vocabulary
    scaling: Scaling
    channels: np.ndarray
    """The channel of each number, event and level in the vocabulary's order; -1 for one that is not used."""
    hide_variables: float
    light: ClassVar[bool] = False

    @classmethod
    def fit(
        cls, cohort: Cohort, bins: Bins, vocabulary: Vocabulary, *, scaling: str, hide_variables: float
    ) -> "TimelineMaker":
        parts = list(vocabulary.observations(cohort[:: max(len(cohort) // _SCALED_ON, 1)], bins.window))
        variable, value = (
            np.concatenate([p.variable for p in parts]),
            np.concatenate([p.value for p in parts]),
        )
        values = ((index, value[where]) for index, where in ragged.by_key(variable))
        counts = np.bincount(_slots(vocabulary, variable, value), minlength=_first_slots(vocabulary)[-1])
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        channels = np.where((rank < MAX_CHANNELS) & (counts > 0), rank, -1)
        return cls(
            bins, vocabulary, Scaling.fit(values, vocabulary.n_levels == 0, scaling), channels, hide_variables
        )

    @property
    def n_channels(self) -> int:
        return max(int(self.channels.max()) + 1, 1)

    def transform(self, cohort: Cohort) -> Timelines:
        parts = [self._cells(seen) for seen in self.vocabulary.observations(cohort, self.bins.window)]
        lengths, channel, bin, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return Timelines(ragged.offsets_of(lengths), channel, bin, values, self.hide_variables)

    def _cells(self, seen: Observations) -> tuple[np.ndarray, ...]:
        channel = self.channels[_slots(self.vocabulary, seen.variable, seen.value)]
        value = np.where(
            self.vocabulary.n_levels[seen.variable] > 0, 1, self.scaling.transform(seen.variable, seen.value)
        )
        key = (seen.sample.astype(np.int64) * self.n_channels + channel) * self.bins.count + self.bins.of(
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
            key[starts], (seen.n_samples, self.n_channels, self.bins.count)
        )
        lengths = np.bincount(sample, minlength=seen.n_samples)
        return lengths, channel.astype(np.int16), bin.astype(np.int16), values.astype(np.float32)

    def state(self) -> dict[str, Any]:
        return self.bins.state() | {"scaling": self.scaling.state(), "channels": self.channels}

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> "TimelineMaker":
        scaling = Scaling.from_state(state["scaling"], len(vocabulary))
        channels = state["channels"].reshape(_first_slots(vocabulary)[-1])
        return cls(Bins.from_state(state, window), vocabulary, scaling, channels, 0.0)


def _first_slots(vocabulary: Vocabulary) -> np.ndarray:
    return ragged.offsets_of(np.maximum(vocabulary.n_levels, 1))


def _slots(vocabulary: Vocabulary, variable: np.ndarray, value: np.ndarray) -> np.ndarray:
    return _first_slots(vocabulary)[variable] + np.where(vocabulary.n_levels[variable] > 0, value, 0).astype(
        np.int64
    )
