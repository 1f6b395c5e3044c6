"""Observations at their true times, with no bins, for mTAN and STraTS."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted
from unfilled.features.sequences.batches import RaggedSamples
from unfilled.features.sequences.channels import Channels
from unfilled.features.vocabulary import Observations
from unfilled.features.windows import Window

MAX_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Points(RaggedSamples):
    """The observations of many samples, end to end."""

    time: np.ndarray
    """From 0 at the window's beginning to 1 at its end; NaN when static."""
    channel: np.ndarray
    value: np.ndarray

    def _entries(self, sample: np.ndarray, position: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sample": sample,
            "time": np.nan_to_num(self.time[position]),
            "static": np.isnan(self.time[position]),
            "channel": self.channel[position].astype(np.int64),
            "value": self.value[position],
        }


@dataclass(frozen=True, eq=False)
class PointMaker:
    """The fitted way from a cohort to points."""

    window: Window
    channels: Channels
    light: ClassVar[bool] = False

    def transform(self, cohort: CohortData) -> Points:
        chunks = self.channels.vocabulary.observations(cohort, self.window)
        lengths, *arrays = ragged.concatenated(map(self._points, chunks))
        if lengths.max() > MAX_POINTS:
            raise InputError(
                f"Subject {quoted(cohort.ids[lengths.argmax()])} has {lengths.max():,} observations in its window, "
                f"and this model's limit is {MAX_POINTS:,}. Use a shorter window, fewer variables, or a model with "
                'bins, such as "setgru".'
            )
        return Points(ragged.offsets_of(lengths), *arrays)

    def _points(self, seen: Observations) -> tuple[np.ndarray, ...]:
        channel, value = self.channels.of(seen)
        used = channel >= 0
        time = (seen.time[used] / self.window.length + (1 if self.window.backward else 0)).astype(np.float32)
        lengths = np.bincount(seen.sample[used], minlength=seen.n_samples)
        return lengths, time, channel[used].astype(np.int16), value[used].astype(np.float32)

    def state(self) -> dict[str, Any]:
        return self.channels.state()
