"""`every=`: a series of prediction times in each stay."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cells.notes import Notes
from unfilled.data.cohort import ragged
from unfilled.data.cohort.store import Store
from unfilled.data.readers.subjects import Subjects
from unfilled.errors import InputError, counted

MAX_SAMPLES = 20_000_000


@dataclass(frozen=True, eq=False)
class Rounds:
    subjects: Subjects
    store: Store
    time: np.ndarray
    """Of each row of the events; NaN for one that does not count."""
    first_known: np.ndarray
    """For each row of `Subjects.of_sample`, when its first observation is known."""
    notes: Notes
    keeps_all: bool = False
    """Whether a stay without an event has one sample all the same, so that it is not lost at prediction."""

    def place(
        self, every: Any, rows: np.ndarray, start: np.ndarray, end: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, the one of `rows` that is its stay, and its prediction time. `end` is that of `rows`."""
        clock, subject, start = self.store.clock, self.subjects.of_sample[rows], start[rows]
        assert clock is not None
        step, (first, last) = clock.positive_length(every, "every"), self._extent(subject)
        last = np.fmax(last, self.first_known[rows])
        end = np.full(len(rows), np.nan) if end is None else end
        self._check_ended(rows, subject, start, end)
        low = np.ceil((first - start) / step - clock.tolerance).clip(0)
        high = np.floor((np.where(np.isnan(end), last, end) - start) / step + clock.tolerance)
        counts = np.nan_to_num((high - low + 1).clip(0))
        if n_early := int(low[counts > 0].sum()):
            self.notes.append(f"{counted(n_early, 'prediction time')} before a stay's first event, left out.")
        if self.keeps_all:
            is_empty = (counts == 0) & np.isnan(self.first_known[rows])
            low[is_empty] = 0
            counts[is_empty] = 1
        counts = self._checked(counts, rows, clock.spell(step))
        stay = np.arange(len(rows)).repeat(counts)
        time = start[stay] + ragged.spans(np.where(counts, low, 0).astype(np.int64), counts) * step
        if clock.numeric and (step % 1 or (start % 1 > 0).any()):
            time = self._snapped(subject[stay], time, step * clock.tolerance)
        if ((subject[1:] == subject[:-1]) & (start[1:] <= end[:-1])).any():
            order = np.lexsort((start[stay], time, subject[stay]))
            stay, time = stay[order], time[order]
        return rows[stay], time

    def _extent(self, subject: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The time of each subject's first and last row, even an empty one."""
        time, own = self.time, self.subjects.events.subject
        first, last = np.full(
            (2, len(self.subjects.keys) + 1), np.nan
        )  # The last is for those not in the cohort.
        np.fmin.at(first, own, time)
        np.fmax.at(last, own, time)
        return first[subject], last[subject]

    def _check_ended(self, rows: np.ndarray, subject: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        latest = np.full(len(self.subjects.keys), np.nan)
        np.fmax.at(latest, subject, start)
        if len(wrong := rows[np.isnan(end) & (start < latest[subject])]):
            raise InputError(
                f"A stay of {self.subjects.name(wrong[0])} has no end, so its prediction times would run on through "
                "the next one. Give each stay its end with end=."
            )

    def _checked(self, counts: np.ndarray, rows: np.ndarray, step: str) -> np.ndarray:
        if counts.sum() > MAX_SAMPLES:
            raise InputError(
                f"A sample every {step} makes {counts.sum():,.0f}, and the limit is {MAX_SAMPLES:,}. The longest "
                f"series, of {self.subjects.name(rows[counts.argmax()])}, has {counts.max():,.0f}. Make every= longer, "
                "or check start= and end=."
            )
        if not counts.any():
            raise InputError(
                "No stay has a timed event by one of its prediction times. Check start=, end= and every=."
            )
        if len(lacking := rows[counts == 0]):
            self.notes.warn(
                f"{counted(len(lacking), 'stay')} without a timed event by any prediction time, such as that of "
                f"{self.subjects.name(lacking[0])}, set aside."
            )
        self.notes.append(
            f"{counted(int(counts.sum()), 'sample')}, one every {step} of {counted(len(rows) - len(lacking), 'stay')}."
        )
        return counts.astype(np.int64)

    def _snapped(self, subject: np.ndarray, time: np.ndarray, slack: float) -> np.ndarray:
        """A time within rounding of an observation's is that time, so that 0.7 + 0.1 sees what is at 0.8."""
        if not len(self.store.time):
            return time
        position = self.store.locate(subject, time + slack, after=True) - 1
        near = self.store.time[position]
        return np.where((position >= self.store.offsets[subject]) & (near >= time - slack), near, time)
