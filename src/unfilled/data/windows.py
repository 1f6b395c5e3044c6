"""The period that a model may see, and the observations that fall in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data import ragged
from unfilled.data.clock import YEAR, Clock
from unfilled.data.cohort import Cohort
from unfilled.errors import InputError, quoted

CHUNK = 1_000_000
"""How many observations are gathered at a time, which bounds the working memory."""


@dataclass(frozen=True)
class Visible:
    """The observations in the windows of consecutive samples, in order of sample and time."""

    n_samples: int
    sample: np.ndarray
    """Counted from the first sample of this chunk."""
    time: np.ndarray
    """From the anchor: at most 0 before an `end`, else at least 0 after `start`. NaN when static."""
    code: np.ndarray
    number: np.ndarray
    position: np.ndarray
    """In the store."""


@dataclass(frozen=True)
class Window:
    """A length of time after each sample's start or, when `backward`, before its end."""

    clock: Clock | None
    length: float = 0.0
    backward: bool = False

    @classmethod
    def fit(cls, cohort: Cohort, window: Any) -> "Window":
        """The window that the user asked for; with `None` or `"all"`, the longest span in `cohort`."""
        clock, backward = cohort._store.clock, cohort._end is not None
        if clock is None:
            return cls(None)
        if window is None or (isinstance(window, str) and window == "all"):
            return cls(clock, _longest_span(cohort) or (1.0 if clock.numeric else 1e6), backward)
        length = clock.length(window, "window")
        if length <= 0:
            raise InputError(f"window must be above zero, not {quoted(window)}.")
        return cls(clock, length, backward)

    def check(self, cohort: Cohort) -> None:
        """Refuse a cohort whose time is not laid out like that of the training data."""
        clock = cohort._store.clock
        if self.clock is None and clock is not None:
            raise InputError("The model was fitted on a table, but this data has times. Pass a table.")
        if self.clock is None:
            return
        if clock is None:
            raise InputError(
                "The model was fitted on events, but this is a table. "
                "Read the data with read_events(..., like=model)."
            )
        if clock.numeric != self.clock.numeric:
            raise InputError(
                f"The model was fitted on times that are {self.clock.kind}s, but these are {clock.kind}s. "
                "Give the times in the same form."
            )
        if self.backward != (cohort._end is not None):
            fitted, given = ("with", "none") if self.backward else ("without", "one")
            raise InputError(
                f"The model was fitted {fitted} a prediction time (end=), but this data has {given}. "
                "Read it with like=model."
            )

    def visible(self, cohort: Cohort) -> Iterator[Visible]:
        """The static observations of each sample and those in its window, a chunk at a time."""
        store = cohort._store
        begin, lengths, anchor = self._runs(cohort)
        sizes = lengths.sum(axis=1)
        for part in ragged.chunks(sizes + 1, CHUNK):
            position = ragged.spans(begin[part].ravel(), lengths[part].ravel())
            sample = np.repeat(np.arange(part.stop - part.start, dtype=np.int32), sizes[part])
            time = store.time[position] - anchor[part][sample]
            time[np.isinf(time)] = np.nan
            seen = Visible(
                part.stop - part.start, sample, time, store.code[position], store.number[position], position
            )
            yield seen if store.birth_code is None else self._aged(seen, store.birth_code, anchor[part])

    def _aged(self, seen: Visible, birth_code: int, anchor: np.ndarray) -> Visible:
        """With the age at each sample's anchor in place of the birth, and neither where there is no anchor."""
        rows = np.flatnonzero(seen.code == birth_code)
        unit = 1.0 if self.clock is None or self.clock.numeric else YEAR
        seen.number[rows] = (anchor[seen.sample[rows]] - seen.number[rows]) / unit
        if not len(unknown := rows[np.isnan(seen.number[rows])]):
            return seen
        parts = (seen.sample, seen.time, seen.code, seen.number, seen.position)
        return Visible(seen.n_samples, *(np.delete(part, unknown) for part in parts))

    def _runs(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each sample's static and timed runs begin in the store, their lengths, and its anchor."""
        store, subject, start, end = cohort._store, cohort._subject, cohort._start, cohort._end
        timed = store.first_timed(subject)
        if self.clock is None or start is None:
            low, high, anchor = timed, timed, np.zeros(len(subject))
        else:
            reach = self.length * (1 + self.clock.tolerance)
            anchor = start if end is None else end
            earliest, latest = (start, start + reach) if end is None else (np.fmax(start, end - reach), end)
            low = np.maximum(store.locate(subject, earliest, after=False), timed)
            high = np.maximum(store.locate(subject, latest, after=True), low)
        first = store.offsets[subject]
        return np.stack([first, low], axis=1), np.stack([timed - first, high - low], axis=1), anchor

    def state(self) -> dict[str, Any]:
        return {"clock": self.clock and self.clock.kind, "length": self.length, "backward": self.backward}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Window":
        return cls(state["clock"] and Clock(state["clock"]), float(state["length"]), bool(state["backward"]))


def _longest_span(cohort: Cohort) -> float:
    store, start, end = cohort._store, cohort._start, cohort._end
    if end is None:
        following = store.offsets[cohort._subject + 1]
        timed = store.first_timed(cohort._subject) < following
        end = np.full(len(cohort), np.nan)
        end[timed] = store.time[following[timed] - 1]
    return float(np.nanmax(end - start, initial=0.0))
