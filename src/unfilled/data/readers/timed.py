"""What the rows of the events show by themselves: their times, their variables, and the observations in them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import sentinels, times
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.column_names import names_a_patient
from unfilled.data.cells.glossary import FAMILY, Glossary
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.placeholders import Placeholders
from unfilled.data.cells.roles import Roles, unshifted
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged
from unfilled.data.cohort.history import EventHistory
from unfilled.data.cohort.store import STATIC, StoreBuilder
from unfilled.data.readers import births, event_checks
from unfilled.data.readers.event_inputs import EventInputs
from unfilled.data.readers.hours import OFFSET, WRITTEN, Calendar, Hours
from unfilled.data.readers.keywords import Remembered
from unfilled.data.readers.long_form import CODE_COLUMN, LongForm
from unfilled.data.readers.observations import ObservationRules
from unfilled.data.readers.side_tables import UNDATED, WITNESS
from unfilled.data.readers.subjects import SubjectRows
from unfilled.errors import InputError, Suspicion, kw, quoted

_MARKS = (WRITTEN, OFFSET, UNDATED, WITNESS)


class TimedEvents:
    """A table of events, with the `time` of each row and, in long form, its variable.

    `subject` in its methods is that of each row, or -1 for one that is not in the cohort.
    """

    def __init__(self, table: Table, roles: Roles, fitted: Remembered, notes: Notes) -> None:
        self.fitted = fitted
        self.notes = notes
        table = self._timed(table, roles)
        self.marks = pl.DataFrame([column for column in table.frame if column.name in _MARKS])
        table = _without(table, _MARKS)
        if roles.day is not None and not self.clock.numeric:
            raise InputError(
                f"{kw.day} is for numeric times, but these are {self.clock.kind}s. Leave it out."
            )
        self._note_serial_numbers(str(roles.time))
        self.long = None
        if roles.variable is not None:
            with_birth = replace(roles, birth=roles.birth or births.MEDS_BIRTH)
            self.long = LongForm(table, with_birth, notes, fitted.kinds)
            has_births = roles.birth is not None or births.MEDS_BIRTH in self.long.known_names
            roles = replace(self.long.roles, birth=self.long.roles.birth if has_births else None)
            table = _without(table, [CODE_COLUMN])
            self.fitted = fitted._replace(
                timings=_with_members(fitted.timings, self.long.names, table.glossary)
            )
        self.roles = roles
        self.placeholders = self._without_placeholders(table, roles)
        self.time[np.isnan(self.time)] = STATIC
        self.table = self.placeholders.emptied(table, columns_of_times(roles))

    def _timed(self, events: Table, roles: Roles) -> Table:
        """Read `time` and `clock`. Returns the events without sentinels, and without rows that cannot be timed."""
        name = str(roles.time)
        events = blanked(events, roles, self.notes)
        self.time, clock = times.read_times(events, name, lenient=roles.on_error == "drop")
        self.clock = clock or self.fitted.clock or Clock("number")
        if len(unread := np.flatnonzero(np.isinf(self.time))):
            events = events.dropping(unread, f"no readable time in {quoted(name)}")
            self.notes.warn(events.warnings[-1])
            self.time = np.delete(self.time, unread)
        return events

    def _note_serial_numbers(self, name: str) -> None:
        if not self.clock.numeric or not len(known := self.time[np.isfinite(self.time)]):
            return
        if 30_000 < known.min() <= known.max() < 55_000:
            self.notes.append(
                f"If {quoted(name)} holds a spreadsheet's dates as numbers, pass {kw.time_format('excel')}."
            )

    def _without_placeholders(self, events: Table, roles: Roles) -> Placeholders:
        """Empty the times that stand for no date. Returns what does the same for other columns."""
        placeholders = Placeholders(roles, self.notes)
        if not self.clock.has_dates:
            return placeholders
        is_birth = self.long.is_of(roles.birth) if self.long and roles.birth else None
        own = self.time if is_birth is None else np.where(is_birth, np.nan, self.time)
        absent = placeholders.among(own, str(roles.time), events.name)
        self.time[absent] = np.nan
        own[absent] = np.nan
        if np.isnan(own).all():
            return placeholders
        return replace(placeholders, span=(np.nanmin(own), np.nanmax(own)))

    def hours(self, subject: np.ndarray, n_subjects: int) -> tuple[Hours | None, Calendar]:
        """What the events show of their hours, if they are dates, and of their zones."""
        if not self.clock.has_dates:
            return None, Calendar(self.clock, np.zeros(n_subjects + 1), has_hours=True)
        dated = Hours(self.marks, self.time, subject, n_subjects, self.clock)
        return dated, dated.calendar

    def add_to(self, builder: StoreBuilder, subject: np.ndarray, roles: Roles, dated: Hours | None) -> None:
        """Add the inputs. `roles` have any group that was found, and `dated` is as for `ObservationRules`."""
        is_undated = self.marks[UNDATED].is_not_null().to_numpy() if UNDATED in self.marks.columns else None
        inputs = EventInputs(self.table, roles, self.long)
        rules = ObservationRules(inputs, subject, self.time, self.fitted.timings, self.notes, is_undated)
        rules.add_to(builder, dated)

    def history(self, subject: np.ndarray) -> EventHistory:
        return (
            EventHistory.empty()
            if self.long is None
            else self.long.history(SubjectRows(self.table, subject), self.time)
        )

    def watched(self, subject: np.ndarray, n_subjects: int) -> np.ndarray:
        """(2, subjects): the time of the first and the last row that shows each to be watched, even an empty one.

        In long form an outcome's row does not, or only those with the event would have samples so late.
        """
        is_watched = np.isfinite(self.time)
        if self.long is not None:
            is_watched &= self.long.is_input[self.long.which]
        time = np.where(is_watched, self.time, np.nan)
        return np.stack([ragged.reduced(end, subject, time, n_subjects) for end in (np.fmin, np.fmax)])

    def may_be_dated_otherwise(self, subject: np.ndarray, roles: Roles, n_subjects: int) -> bool:
        """Whether `suspicions` may find rows that another column dates, whenever their subjects began."""
        if not np.isinf(self.time).any():
            return False
        inputs = EventInputs(self.table, roles, self.long)
        begun = np.full(n_subjects, -np.inf)
        return any(event_checks.of_other_dates(inputs, subject, self.time, begun, self.clock))

    def suspicions(self, subject: np.ndarray, roles: Roles, begun: np.ndarray) -> list[Suspicion]:
        """Those about the events. `begun` is the earliest of each subject's starts and observations."""
        inputs = EventInputs(self.table, roles, self.long)
        return [
            *event_checks.of_other_dates(inputs, subject, self.time, begun, self.clock),
            *event_checks.of_namesakes(inputs),
            *event_checks.of_swapped_days(self.table, self.time, roles),
        ]


def blanked(table: Table, roles: Roles, notes: Notes) -> Table:
    """`table` without the values of `missing=`. Like any id, a patient's can be 999, and our marks can be 0 or 1."""
    patient = next((name for name in table.columns if name != roles.id and names_a_patient(name)), None)
    spared = replace(roles, group=roles.group or patient, exclude=(*roles.exclude, *_MARKS, CODE_COLUMN))
    return sentinels.blanked(table, spared, notes)


def columns_of_times(roles: Roles) -> set[str]:
    """The columns with a role that may hold dates, other than that of the events."""
    named = (*roles.outcomes, *roles.at_risk, roles.birth, *map(unshifted, (roles.start, roles.end)))
    return {name for name in named if isinstance(name, str) and name != roles.time}


def _with_members(timings: dict[str, Any], codes: Collection[str], glossary: Glossary) -> dict[str, Any]:
    """A model's timings, in which a code that counts in one of its families is timed as that."""
    if not any(name.endswith(("*", FAMILY)) for name in timings):
        return timings
    families = ((code, [each for each in glossary.families_of(code) if each in timings]) for code in codes)
    return {code: timings[own[0]] for code, own in families if own} | timings


def _without(table: Table, names: Collection[str]) -> Table:
    """`table` without these columns. `DataFrame.drop` can copy the others."""
    return replace(table, frame=pl.DataFrame([column for column in table.frame if column.name not in names]))
