"""The period that a model may see, and the observations that fall in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cells.clock import YEAR, Clock
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw

CHUNK = 1_000_000
"""How many observations are gathered at a time, which bounds the working memory."""
_MOST_AT_ONCE, _FEWEST_AT_ONCE = 5_000_000, 200
"""Observations, and samples."""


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
    def fit(cls, cohort: CohortData, window: Any) -> "Window":
        """The window that the user asked for; with `None` or `"all"`, the longest span in `cohort`."""
        clock = cohort.store.clock
        backward = cohort.end is not None
        if clock is None:
            return cls(None)
        if window is None or (isinstance(window, str) and window == "all"):
            return cls(clock, _longest_span(cohort) or (1.0 if clock.numeric else 1e6), backward)
        return cls(clock, clock.positive_length(window, "window"), backward)

    def check(self, cohort: CohortData) -> None:
        """Refuse a cohort whose time is not laid out like that of the training data."""
        clock = cohort.store.clock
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
        if self.backward and cohort.end is None:
            raise InputError(
                f"The model was fitted with a prediction time ({kw.end}), but this data has none. "
                f"Read it with {kw.end} or {kw.every}, as like=model does."
            )
        if not self.backward and cohort.end is not None:
            raise InputError(
                f"The model was fitted without a prediction time ({kw.end}), but this data has one. "
                f"Read it without {kw.end} and {kw.every}, as like=model does."
            )

    def visible(self, cohort: CohortData, *, once: bool = False) -> Iterator[Visible]:
        """The static observations of each sample and those in its window, a chunk at a time.

        With `once`, an observation in several windows is given for only one of them.
        """
        begin, lengths = self.runs(cohort)
        if once:
            begin, lengths = ragged.unshared(begin, lengths)
        for part in ragged.chunks(lengths.sum(axis=1) + 1, CHUNK):
            yield self.gather(cohort[part], begin[part], lengths[part])

    def runs(self, cohort: CohortData) -> tuple[np.ndarray, np.ndarray]:
        """Where each sample's static and timed runs begin in the store, and their lengths, as (samples, 2)."""
        store = cohort.store
        subject = cohort.subject
        start = cohort.start
        end = cohort.end
        timed = store.first_timed(subject)
        if self.clock is None or start is None:
            low = timed
            high = timed
        else:
            reach = self.length * (1 + self.clock.tolerance)
            earliest, latest = (start, start + reach) if end is None else (np.fmax(start, end - reach), end)
            low = np.maximum(store.locate(subject, earliest, after=False), timed)
            high = np.maximum(store.locate(subject, latest, after=True), low)
        first = store.offsets[subject]
        return np.stack([first, low], axis=1), np.stack([timed - first, high - low], axis=1)

    def n_within(self, cohort: CohortData) -> int:
        """How many of the first samples can be looked at all at once: fewer where they are long, but some hundreds."""
        n_fitting = np.searchsorted(self.runs(cohort)[1].sum(axis=1).cumsum(), _MOST_AT_ONCE)
        return max(int(n_fitting), _FEWEST_AT_ONCE)

    def gather(self, cohort: CohortData, begin: np.ndarray, lengths: np.ndarray) -> Visible:
        """Some of the `runs` of these samples, as they see them."""
        store = cohort.store
        anchor = cohort.anchor
        position = ragged.spans(begin.ravel(), lengths.ravel())
        sample = np.repeat(np.arange(len(cohort), dtype=np.int32), lengths.sum(axis=1))
        time = store.time[position] - anchor[sample]
        time[np.isinf(time)] = np.nan
        seen = Visible(len(cohort), sample, time, store.code[position], store.number[position], position)
        if store.clock is None or (store.birth_code is None and store.elapsed_code is None):
            return seen
        codes = (-1 if code is None else code for code in (store.birth_code, store.elapsed_code))
        born, elapsed = (np.flatnonzero(seen.code == code) for code in codes)
        seen.number[born] = (anchor[sample[born]] - seen.number[born]) / (
            1.0 if store.clock.numeric else YEAR
        )
        seen.number[elapsed] = (anchor - cohort.start)[sample[elapsed]] / store.clock.shown_unit
        rows = np.concatenate([born, elapsed])
        if not len(unknown := rows[np.isnan(seen.number[rows])]):
            return seen
        parts = (sample, time, seen.code, seen.number, position)
        return Visible(len(cohort), *(np.delete(part, unknown) for part in parts))

    def state(self) -> dict[str, Any]:
        return {"clock": self.clock and self.clock.kind, "length": self.length, "backward": self.backward}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Window":
        return cls(state["clock"] and Clock(state["clock"]), float(state["length"]), bool(state["backward"]))


def _longest_span(cohort: CohortData) -> float:
    store = cohort.store
    start = cohort.start
    end = cohort.end
    if end is None:
        following = store.offsets[cohort.subject + 1]
        timed = store.first_timed(cohort.subject) < following
        end = np.full(len(cohort), np.nan)
        end[timed] = store.time[following[timed] - 1]
    return float(np.nanmax(end - start, initial=0.0))
