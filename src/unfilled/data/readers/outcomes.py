"""The value of each outcome for each sample."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, times
from unfilled.data.cells.column_names import named
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import is_event
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged
from unfilled.data.cohort.history import Onsets
from unfilled.data.readers.hours import Calendar
from unfilled.data.readers.long_form import LongForm
from unfilled.data.readers.subjects import SubjectRows, Subjects
from unfilled.errors import InputError, kw, quoted


class Placement(NamedTuple):
    """The samples and their stays, by their rows in `Subjects.of_sample`."""

    row: np.ndarray
    end: np.ndarray | None
    stays: np.ndarray
    start: np.ndarray | None
    """Of every row, where the user gave one. What is earlier belongs to another stay."""
    has_series: bool


@dataclass(eq=False)
class Outcomes:
    """Reads each outcome from the labels table, a column of another table, or a variable of long-form events."""

    subjects: Subjects
    time: np.ndarray
    placed: Placement
    calendar: Calendar
    notes: Notes
    values: dict[str, pl.Series] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    changing: set[str] = field(default_factory=set)
    onsets: dict[str, Onsets] = field(default_factory=dict)

    def read(self, roles: Roles, long: LongForm | None) -> None:
        labels = self.subjects.labels
        events = self.subjects.events
        if labels is not None:
            stays = self.placed.stays
            self.values = {
                name: self._typed(labels, name).gather(stays)
                for name in labels.table.columns
                if not is_event(name)
            }
        for name in dict.fromkeys([*roles.outcomes, *roles.at_risk, *([roles.group] if roles.group else [])]):
            if name in self.values or is_event(name):
                continue
            if name in self.subjects.columns:
                joined = self.subjects.holder(name, "outcomes")
                time = self.time if joined is events else np.full(len(joined.subject), -np.inf)
                self._from_rows(name, typed := self._typed(joined, name), joined.subject, time)
                self._find_onsets(name, typed, joined.subject, time, may_repeat=name in self.changing)
            elif long is not None and name in long.known_names:
                rows, values = long.values_of(name, events.table)
                self._from_rows(name, values, events.subject[rows], self.time[rows])
                happened = pl.repeat(True, len(rows), eager=True) if values.is_null().all() else values
                self._find_onsets(name, happened, events.subject[rows], self.time[rows], may_repeat=True)
            elif long is None and (
                coded := [
                    row.code for row in roles.codes if row.name == name and row.code in events.table.columns
                ]
            ):
                raise InputError(
                    f"Outcome {quoted(name)} is a name from {kw.codes}. Name its column, {quoted(coded[0])}."
                )

    def _typed(self, joined: SubjectRows, name: str) -> pl.Series:
        """A column in its own type. Dates with and without a zone are put on the events' clock where they can be."""
        table = joined.table
        try:
            column = table.typed(times.typed_if_dates(table, name))
        except InputError as error:
            self.unreadable[name] = str(error)
            return table.frame[name]
        if column.dtype in (pl.Date, pl.Datetime):
            held, own = times.held(column)
            if self.calendar.aligned(held, own, table.column(name), joined.subject):
                return self.calendar.clock.to_series(held).alias(name)
        return column

    def _from_rows(self, name: str, column: pl.Series, subject: np.ndarray, time: np.ndarray) -> None:
        """Record an outcome's value for each sample.

        It is a subject's one value or, where any subject's changes, the latest at each prediction time.
        """
        rows = np.flatnonzero((subject >= 0) & column.is_not_null().to_numpy())
        rows = rows[np.lexsort((time[rows], subject[rows]))]
        column = column.gather(rows)
        subject = subject[rows]
        time = time[rows]
        changes = (column != column.shift()).fill_null(False).to_numpy()[1:] & (subject[1:] == subject[:-1])
        offsets = ragged.offsets_of(np.bincount(subject, minlength=len(self.subjects.keys)))
        end = self.placed.end
        own = self.subjects.of_sample[self.placed.row if changes.any() else self.placed.stays]
        low = offsets[own]
        high = offsets[own + 1]
        unsettled = changes if end is None else changes & (time[1:] == time[:-1])
        if unsettled.any():
            at = int(unsettled.argmax())
            way_out = ": both have the same time."
            if end is None:
                way_out = f" or, if it changes over time, pass {kw.end} or {kw.every}."
            self.unreadable[name] = (
                f"Outcome {quoted(name)} is both {quoted(column[at])} and {quoted(column[at + 1])} for subject "
                f"{quoted(self.subjects.keys[int(subject[at])])}. Correct it{way_out}"
            )
            return
        if end is not None and changes.any():
            self.changing.add(name)
            self.notes.append(
                f"Outcome {quoted(name)} changes over time, so each sample has its latest value by its end."
            )
            high = ragged.search(time, low, high, end, after=True)
            if self.placed.has_series and (start := self.placed.start) is not None:
                first = ragged.reduced(np.fmin, self.subjects.of_sample, start, len(self.subjects.keys))
                start = start[self.placed.row]
                since = np.where(start > first[own], start, -np.inf)
                low = ragged.search(time, low, high, since, after=False)
        self.values[name] = column.gather(pl.Series(high - 1).set(pl.Series(high == low), None)).alias(name)

    def _find_onsets(
        self, name: str, column: pl.Series, subject: np.ndarray, time: np.ndarray, *, may_repeat: bool
    ) -> None:
        """Record when an outcome of yes or no is yes.

        A column that only repeats a subject's yes on each of its rows does not say when.
        """
        if (yes := yes_among(column.drop_nulls().unique().head(7))) is None:
            return
        is_yes = cells.is_in(column, yes)
        rows = np.flatnonzero(is_yes & (subject >= 0))
        if np.isinf(time[rows]).any() or not (may_repeat or len(np.unique(subject[rows])) == len(rows)):
            return
        rows = rows[np.lexsort((time[rows], subject[rows]))]
        offsets = ragged.offsets_of(np.bincount(subject[rows], minlength=len(self.subjects.keys)))
        self.onsets[name] = Onsets(offsets, time[rows])


def check_one_row_per_sample(
    subjects: Subjects, order: np.ndarray, start: np.ndarray, end: np.ndarray | None, *, has_series: bool
) -> None:
    """Refuse two rows of the labels table for one id and period, or for series that begin together.

    `order` sorts the samples.
    """
    anchors = [np.nan_to_num(anchor) for anchor in (start, None if has_series else end) if anchor is not None]
    keys = [subjects.of_sample, *anchors]
    if has_series:
        order = order[np.lexsort([key[order] for key in reversed(keys)])]
    same = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in keys])
    if subjects.labels is None or not same.any():
        return
    table = subjects.labels.table
    at = int(same.argmax())
    one, other = (int(row) for row in order[at : at + 2])
    differing = [column.name for column in table.frame if column[one] != column[other]]
    timed = [name for name in differing if _is_a_time(table, name)]
    name = (timed or differing)[0]
    way_out = f"Keep one, or tell them apart with {kw.start}{'' if has_series else f' or {kw.end}'}."
    if timed:
        way_out = (
            f"If each row is a prediction at its {quoted(name)}, pass {kw.end(name)}"
            f"{f' and leave out {kw.every}' if has_series else ''}. "
            f"If each is a stay, name its beginning with {kw.start}."
        )
    raise InputError(
        f"{table.where(other)}: {subjects.name(other)} has two rows for one prediction time, with "
        f"{quoted(name)} both {quoted(table.frame[one, name])} and {quoted(table.frame[other, name])}. {way_out}"
    )


def _is_a_time(table: Table, name: str) -> bool:
    is_named_so = bool(named(r"\w*time|timestamp|t|hours?|hr|minutes?|days?|offset", [name]))
    return is_named_so or times.typed_if_dates(table, name).dtype.is_temporal()
