"""Samples that an `Event` makes: as `start` or `end` each occurrence is one, and as `at_risk` it ends follow-up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids, times
from unfilled.data.cells.clock import DAY, Clock
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import is_event, pattern_of
from unfilled.data.cells.roles import Roles, unshifted
from unfilled.data.cells.table import Table
from unfilled.data.cohort.history import no_such_event
from unfilled.data.readers.event_inputs import filled
from unfilled.data.readers.long_form import LongForm
from unfilled.errors import InputError, counted, kw, quoted

_ID = "<id>"
_ROW = "<row>"
_AT = "<at>"


@dataclass(frozen=True, eq=False)
class EventSamples:
    events: Table
    time: np.ndarray
    """Of each of their rows."""
    long: LongForm | None
    clock: Clock
    roles: Roles
    glossary: Glossary
    notes: Notes
    is_for_model: bool

    def added_to(self, labels: Table | None) -> tuple[Table, Table | None]:
        """The events and the labels, with a column of times for each `Event` among the roles, under its own name."""
        roles = self.roles
        events = self.events
        start, end = (unshifted(each) for each in (roles.start, roles.end))
        ending = [name for name in roles.at_risk if is_event(name)]
        column = next((each for each in (start, end) if labels is not None and each in labels.columns), None)
        if labels is not None and column is not None and (ending or is_event(start) or is_event(end)):
            samples = self._by_labels(labels, column, start, end)
        elif is_event(start) or is_event(end):
            labels, samples = self._by_events(labels, start, end)
        else:
            for name in ending:
                first = self._occurrences(name).sort(name).unique(_ID, keep="first")
                held = np.full(len(events), np.nan)
                held[first[_ROW].to_numpy()] = first[name].to_numpy()
                events = events.with_columns(self.clock.to_series(held).alias(name))
            return events, labels
        since = samples[start if start in samples.columns else end]
        samples = samples.with_columns(
            self._ending(samples[_ID], since, name) for name in ending if name not in samples.columns
        )
        columns = (
            self.clock.to_series(each.fill_null(np.nan).to_numpy()).alias(each.name)
            for each in samples
            if is_event(each.name)
        )
        return events, labels.with_columns(*columns)

    def _occurrences(self, event: str, *, needed: bool = False) -> pl.DataFrame:
        """The id, the row and the held time of each, of which a subject has one at a time."""
        table = self.events
        long = self.long
        known = (
            [name for name in table.columns if name not in self.roles.reserved]
            if long is None
            else long.known_names
        )
        if not (codes := self.glossary.codes_of(pattern_of(event), set(known))) and (
            needed or not self.is_for_model
        ):
            raise no_such_event(event, known)
        if long is None:
            is_own = np.logical_or.reduce(
                [np.zeros(len(table), dtype=bool), *(happened(table, name) for name in codes)]
            )
        else:
            is_own = long.is_of_any(codes)
        rows = np.flatnonzero(is_own & np.isfinite(self.time))
        if needed and not len(rows):
            raise InputError(
                f"{quoted(pattern_of(event))} never has a time in the events. Name another event."
            )
        keys, which = ids.keys_of(table.take(rows), str(self.roles.id), "id")
        found = pl.DataFrame({_ID: keys.gather(which).cast(pl.String), _ROW: rows, event: self.time[rows]})
        return found.unique([_ID, event], keep="first", maintain_order=True)

    def _nearest(self, subjects: pl.Series, moments: pl.Series, event: str, way: Any) -> pl.Series:
        """For each subject and moment, its last such event by then (`"backward"`) or its first from then on."""
        asked = pl.DataFrame({_ID: subjects, _AT: moments}).with_row_index().sort(_AT)
        found = self._occurrences(event).sort(event)
        joined = asked.join_asof(
            found, left_on=_AT, right_on=event, by=_ID, strategy=way, check_sortedness=False
        )
        return joined.sort("index")[event]

    def _by_events(self, labels: Table | None, start: str, end: str) -> tuple[Table, pl.DataFrame]:
        """A row for each occurrence, with that of any labels for its subject. A series goes by its start."""
        id = str(self.roles.id)
        by_start = is_event(start) and (self.roles.every is not None or not is_event(end))
        samples = self._occurrences(start if by_start else end, needed=True)
        if is_event(start) and is_event(end) and start != end:
            own, other, way = (start, end, "forward") if by_start else (end, start, "backward")
            samples = samples.with_columns(self._nearest(samples[_ID], samples[own], other, way))
            if not by_start and (n_lacking := samples[start].null_count()):
                self.notes.warn(
                    f"{counted(n_lacking, 'sample')} without {quoted(start)} before its end, set aside."
                )
                samples = samples.drop_nulls(start)
        if labels is None:
            own_rows = self.events.take(samples[_ROW].to_numpy())
            name = f"the samples at {quoted(start if by_start else end)}"
            return Table(
                own_rows.frame.select(id), name, lines=own_rows.lines, origins=own_rows.sources
            ), samples
        subjects = self._subjects_of(labels)
        if subjects.is_duplicated().any():
            raise InputError(
                f"{labels.name} has several rows for one subject, so it is not known which an Event's samples get. "
                f"Name its column of times as {kw.start} or {kw.end}, or give each subject one row."
            )
        samples = samples.drop(_ROW).join(
            subjects.to_frame(_ID).with_row_index(_ROW), on=_ID, maintain_order="left"
        )
        return labels.take(samples[_ROW].to_numpy()), samples

    def _by_labels(self, labels: Table, column: str, start: str, end: str) -> pl.DataFrame:
        """For each row of the labels, its time in the `column` of its start or end, and any event that is the other."""
        held, own = times.read_times(labels, column, lenient=self.roles.on_error == "drop")
        self.clock.check(own, f"{labels.name}: column {quoted(column)}")
        subjects = self._subjects_of(labels).alias(_ID)
        moments = pl.Series(column, held, nan_to_null=True)
        samples = pl.DataFrame([subjects, moments])
        if is_event(start):
            return samples.with_columns(self._nearest(subjects, moments, start, "backward"))
        if is_event(end):  # One that comes after the next start is of that stay.
            following = pl.col(column).shift(-1).over(_ID, order_by=column)
            is_own = ((pl.col(end) <= following) | (following == pl.col(column))).fill_null(True)
            samples = samples.with_columns(self._nearest(subjects, moments, end, "forward"))
            return samples.with_columns(pl.when(is_own).then(pl.col(end)))
        return samples

    def _ending(self, subjects: pl.Series, since: pl.Series, event: str) -> pl.Series:
        """Each sample's first such event from `since` on, or on that day if it has no hour."""
        later = self._nearest(subjects, since, event, "forward")
        if not self.clock.has_dates:
            return later
        that_day = self._nearest(subjects, midnight := since - since % DAY, event, "forward")
        return that_day.zip_with((that_day == midnight).fill_null(False), later)

    def _subjects_of(self, labels: Table) -> pl.Series:
        id = str(self.roles.id)
        keys, which = ids.keys_of(labels, id, "id")
        return ids.respelled(keys, ids.keys_of(self.events, id, "id")[0]).gather(which).cast(pl.String)


def happened(table: Table, column: str) -> np.ndarray:
    """Which cells of a column of wide events say that something happened: those that are filled, unless with a no."""
    values = table.typed(table.column(column))
    if (yes := yes_among(values.drop_nulls().unique().head(7))) is None:
        return filled(table.frame[column])
    return cells.is_in(values, yes)
