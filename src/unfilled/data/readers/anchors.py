"""The `start` and `end` of each sample."""

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.clock import DURATIONS, microseconds
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import FIRST_EVENT, Anchor, Roles
from unfilled.data.cohort.selection import IN_LABELS
from unfilled.data.readers.hours import Calendar
from unfilled.data.readers.subjects import Subjects
from unfilled.errors import InputError, choices, counted, quoted


class Anchors:
    def __init__(
        self,
        subjects: Subjects,
        calendar: Calendar,
        roles: Roles,
        *,
        may_go_on: bool = False,
        may_lack: np.ndarray | None = None,
    ) -> None:
        """With `on_error="drop"`, a sample whose anchor is empty or wrong is left out of `usable`, and not refused.

        With `may_go_on`, the column of `end` may be empty or absent, as for a stay that has not ended.
        The samples under the mask `may_lack` need neither a start nor an end.
        """
        self.subjects = subjects
        self.clock = calendar.clock
        self.roles = roles
        self.lenient = roles.on_error == "drop"
        self._calendar = calendar
        self._may_go_on = may_go_on
        self._faulty = np.zeros(len(subjects.of_sample), dtype=bool)
        self._may_lack = self._faulty.copy() if may_lack is None else may_lack

    def have_hours(self) -> bool:
        """Whether a column of `start` or `end` has times of day."""
        for role in ("start", "end"):
            spec = getattr(self.roles, role)
            name = spec[0] if isinstance(spec, tuple) else spec
            if name in self.subjects.columns:
                held = self._column(name, role, needed=False)
                if self._calendar.shows_hours(held, self.subjects.of_sample):
                    return True
        return False

    def resolve(self, first_event: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        roles = self.roles
        start = (
            first_event
            if roles.start is None
            else self._times(roles.start, "start", first_event, first_event)
        )
        end = None if roles.end is None else self._times(roles.end, "end", start, first_event)
        if roles.start is not None and end is not None and len(wrong := np.flatnonzero(end < start)):
            self._fault(
                wrong, f"The end of {self.subjects.name(wrong[0])} is before its start", "Correct the times"
            )
        return start, end

    def usable(self, order: np.ndarray, notes: Notes) -> np.ndarray:
        if self._faulty.all():
            raise InputError("No sample has a usable start and end. Check the columns of start= and end=.")
        if n_faulty := int(self._faulty.sum()):
            first = self.subjects.name(int(self._faulty.argmax()))
            notes.warn(
                f"{counted(n_faulty, 'sample')} without a usable start or end, such as {first}, set aside."
            )
        return order[~self._faulty[order]]

    def _fault(self, samples: np.ndarray, cause: str, way_out: str) -> None:
        if not self.lenient:
            raise InputError(
                f'{cause} ({len(samples):,} in all). {way_out}, or pass on_error="drop" to leave such samples out.'
            )
        self._faulty[samples] = True

    def followed_to(self, columns: tuple[str, ...]) -> np.ndarray:
        """The earliest time in these columns, or NaN where all are empty."""
        return np.fmin.reduce([self._column(name, "at_risk", needed=False) for name in columns])

    def _times(self, spec: Anchor, role: str, origin: np.ndarray, first_event: np.ndarray) -> np.ndarray:
        needed = role == "start" or not self._may_go_on
        if isinstance(spec, tuple) and spec[0] == FIRST_EVENT and FIRST_EVENT not in self.subjects.columns:
            return first_event + self.clock.length(spec[1], f"the shift in {role}=")
        if isinstance(spec, tuple) and (needed or spec[0] in self.subjects.columns):
            return self._column(spec[0], role, needed=needed) + self.clock.length(
                spec[1], f"the shift in {role}="
            )
        if isinstance(spec, str) and spec in self.subjects.columns:
            return self._column(spec, role, needed=needed)
        if (point := times.point(spec, role, self.clock, self.roles)) is not None:
            return np.full(len(origin), point)
        if microseconds(spec) is not None:
            if role == "start" and self.clock.kind == "duration":
                origin = np.zeros(len(origin))
            return origin + self.clock.length(spec, f"{role}=")
        if not needed:
            return np.full(len(origin), np.nan)
        way_out = choices(spec, self.subjects.columns, IN_LABELS)
        raise InputError(
            f"{role}={quoted(spec)} is not a column, a date or a duration such as {DURATIONS}. {way_out}"
        )

    def _column(self, name: str, role: str, *, needed: bool = True) -> np.ndarray:
        is_strict = needed and not self.lenient and not self._may_lack.any()
        table = self.subjects.per_sample(name, role, needed=is_strict)
        values, clock = times.read_times(table, name, lenient=self.lenient)
        if not self._calendar.aligned(values, clock, table.column(name), self.subjects.of_sample):
            self.clock.check(clock, f"{table.name}: column {quoted(name)}")
        if len(empty := np.flatnonzero(np.isinf(values) | (needed & np.isnan(values) & ~self._may_lack))):
            cause = (
                f"{table.where(empty[0])}: column {quoted(name)} is empty for {self.subjects.name(empty[0])}"
            )
            self._fault(empty, f"{cause}, but every sample needs its {role}", "Fill it in")
        return np.where(np.isinf(values), np.nan, values)
