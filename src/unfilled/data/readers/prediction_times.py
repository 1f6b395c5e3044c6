"""The `start` and `end` of each sample and, under `every=`, the series of prediction times between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.clock import DURATIONS, microseconds
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import FIRST_EVENT, Anchor, Roles, unshifted
from unfilled.data.cohort import ragged, timing
from unfilled.data.cohort.selection import in_labels
from unfilled.data.cohort.store import Store
from unfilled.data.readers.hours import Calendar
from unfilled.data.readers.subjects import Subjects
from unfilled.errors import InputError, choices, counted, kw, quoted

MAX_SAMPLES = 20_000_000
_FEW_OPEN = 0.05


@dataclass(eq=False)
class Anchors:
    """Finds the `start` and `end` of each sample.

    With `on_error="drop"`, a sample whose anchor is empty or wrong is left out of `usable`, and not refused.
    """

    subjects: Subjects
    calendar: Calendar
    roles: Roles
    may_go_on: bool
    """Whether the column of `end` may be empty or absent, as for a stay that has not ended."""
    may_lack: np.ndarray
    """Which samples need neither a start nor an end."""

    def __post_init__(self) -> None:
        self.clock = self.calendar.clock
        self.lenient = self.roles.on_error == "drop"
        self._faulty = np.zeros(len(self.subjects.of_sample), dtype=bool)

    def have_hours(self) -> bool:
        """Whether a column of `start` or `end` has times of day."""
        for role in ("start", "end"):
            if (name := unshifted(getattr(self.roles, role))) in self.subjects.columns:
                held = self._column(name, role, needed=False)
                if self.calendar.shows_hours(held, self.subjects.of_sample):
                    return True
        return False

    def resolve(self, first_event: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        roles = self.roles
        start = first_event
        if roles.start is not None:
            start = self._times(roles.start, "start", first_event, first_event)
        end = None if roles.end is None else self._times(roles.end, "end", start, first_event)
        if roles.start is not None and end is not None and len(wrong := np.flatnonzero(end < start)):
            cause = f"The end of {self.subjects.name(wrong[0])} is before its start"
            self._fault(wrong, cause, "Correct the times")
        return start, end

    def usable(self, order: np.ndarray, notes: Notes) -> np.ndarray:
        if self._faulty.all():
            raise InputError(
                f"No sample has a usable start and end. Check the columns of {kw.start} and {kw.end}."
            )
        if n_faulty := int(self._faulty.sum()):
            first = self.subjects.name(int(self._faulty.argmax()))
            notes.warn(
                f"{counted(n_faulty, 'sample')} without a usable start or end, such as {first}, set aside."
            )
        return order[~self._faulty[order]]

    def _fault(self, samples: np.ndarray, cause: str, way_out: str) -> None:
        if not self.lenient:
            raise InputError(
                f"{cause} ({len(samples):,} in all). {way_out}, or pass {kw.on_error('drop')} "
                "to leave such samples out."
            )
        self._faulty[samples] = True

    def followed_to(self, columns: tuple[str, ...]) -> np.ndarray:
        """The earliest time in these columns, or NaN where all are empty."""
        return np.fmin.reduce([self._column(name, "at_risk", needed=False) for name in columns])

    def are_gone(self, columns: tuple[str, ...], rows: np.ndarray, end: np.ndarray) -> np.ndarray:
        """For some of the rows, whether a time in these columns has come by `end`."""
        gone = np.zeros(len(rows), dtype=bool)
        for name in columns:
            moments = self.followed_to((name,))
            is_by_day = (
                self.clock.has_dates and timing.lacks_hours(moments) and not self.roles.is_by_events(name)
            )
            gone |= (timing.not_before(moments[rows], end) if is_by_day else moments[rows]) <= end
        return gone

    def _times(self, spec: Anchor, role: str, origin: np.ndarray, first_event: np.ndarray) -> np.ndarray:
        needed = role == "start" or not self.may_go_on
        if isinstance(spec, tuple):
            name, shift = spec
            is_first_event = name == FIRST_EVENT and name not in self.subjects.columns
            if is_first_event or needed or name in self.subjects.columns:
                origin = first_event if is_first_event else self._column(name, role, needed=needed)
                return origin + self.clock.length(shift, f"the shift in {kw(role)}")
        if isinstance(spec, str) and spec in self.subjects.columns:
            return self._column(spec, role, needed=needed)
        if (point := times.point(spec, role, self.clock, self.roles)) is not None:
            return np.full(len(origin), point)
        if microseconds(spec) is not None:
            if role == "start" and self.clock.kind == "duration":
                origin = np.zeros(len(origin))
            return origin + self.clock.length(spec, f"{kw(role)}")
        if not needed:
            return np.full(len(origin), np.nan)
        way_out = choices(spec, self.subjects.columns, in_labels())
        raise InputError(
            f"{kw(role)(str(spec))} is not a column, a date or a duration such as {DURATIONS}. {way_out}"
        )

    def _column(self, name: str, role: str, *, needed: bool = True) -> np.ndarray:
        is_strict = needed and not self.lenient and not self.may_lack.any()
        table = self.subjects.per_sample(name, role, needed=is_strict)
        values, clock = times.read_times(table, name, lenient=self.lenient)
        if not self.calendar.aligned(values, clock, table.column(name), self.subjects.of_sample):
            self.clock.check(clock, f"{table.name}: column {quoted(name)}")
        if len(empty := np.flatnonzero(np.isinf(values) | (needed & np.isnan(values) & ~self.may_lack))):
            cause = f"column {quoted(name)} is empty for {self.subjects.name(empty[0])}"
            self._fault(
                empty, f"{table.where(empty[0])}: {cause}, but every sample needs its {role}", "Fill it in"
            )
        return np.where(np.isinf(values), np.nan, values)


@dataclass(frozen=True, eq=False)
class PredictionSeries:
    subjects: Subjects
    store: Store
    watched: np.ndarray
    """See `TimedEvents.watched`."""
    first_known: np.ndarray
    """For each row of `Subjects.of_sample`, when its first observation is known."""
    notes: Notes
    followed_to: np.ndarray | None
    """For each of those rows, when its follow-up ends, if `at_risk=` says so."""
    keeps_all: bool = False
    """Whether a stay without an event has one sample all the same, so that it is not lost at prediction."""

    def place(
        self, every: Any, rows: np.ndarray, start: np.ndarray, end: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, the one of `rows` that is its stay, and its prediction time. `end` is that of `rows`."""
        clock = self.store.clock
        subject = self.subjects.of_sample[rows]
        start = start[rows]
        assert clock is not None
        step = clock.positive_length(every, "every")
        first, last = self.watched[:, subject]
        last = np.fmax(last, self.first_known[rows])
        # A column that is filled only for the dead would give them alone a series past their last visit.
        if self.followed_to is not None and np.isnan(self.followed_to[rows]).mean() <= _FEW_OPEN:
            last = np.fmax(last, self.followed_to[rows])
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
            stay = stay[order]
            time = time[order]
        return rows[stay], time

    def _check_ended(self, rows: np.ndarray, subject: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        """Refuse a stay without an end that is not its subject's last."""
        latest = ragged.reduced(np.fmax, subject, start, len(self.subjects.keys))
        if len(wrong := rows[np.isnan(end) & (start < latest[subject])]):
            raise InputError(
                f"A stay of {self.subjects.name(wrong[0])} has no end, so its prediction times would run on through "
                f"the next one. Give each stay its end with {kw.end}."
            )

    def _checked(self, counts: np.ndarray, rows: np.ndarray, step: str) -> np.ndarray:
        if counts.sum() > MAX_SAMPLES:
            raise InputError(
                f"A sample every {step} makes {counts.sum():,.0f}, and the limit is {MAX_SAMPLES:,}. The longest "
                f"series, of {self.subjects.name(rows[counts.argmax()])}, has {counts.max():,.0f}. "
                f"Make {kw.every} longer, or check {kw.start} and {kw.end}."
            )
        if not counts.any():
            raise InputError(
                f"No stay has a timed event by one of its prediction times. Check {kw.start}, {kw.end} and {kw.every}."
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
