"""Observations at their true times, with no bins, for mTAN and STraTS."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted
from unfilled.features.channels import Channels
from unfilled.features.vocabulary import Observations
from unfilled.features.windows import Window

MAX_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Points:
    """The observations of many samples, end to end."""

    offsets: np.ndarray
    time: np.ndarray
    """From 0 at the window's beginning to 1 at its end; NaN when static."""
    channel: np.ndarray
    value: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """The observations of `samples`, less a random share `hide` of them."""
        sample, position = ragged.gathered(self.offsets, samples)
        if rng is not None and hide:
            kept = rng.random(len(position)) >= hide
            position, sample = position[kept], sample[kept]
        return {
            "lengths": np.bincount(sample, minlength=len(samples)),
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
        parts = [self._points(seen) for seen in self.channels.vocabulary.observations(cohort, self.window)]
        lengths, *arrays = (np.concatenate(each) for each in zip(*parts, strict=True))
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
        time = seen.time[used] / self.window.length + self.window.backward
        lengths = np.bincount(seen.sample[used], minlength=seen.n_samples)
        return (
            lengths,
            time.astype(np.float32),
            channel[used].astype(np.int16),
            value[used].astype(np.float32),
        )

    def state(self) -> dict[str, Any]:
        return self.channels.state()
