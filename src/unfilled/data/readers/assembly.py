"""From the events, static and labels tables to samples."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import ids, times
from unfilled.data.cells.clock import microseconds
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import FIRST_EVENT, Roles, unshifted
from unfilled.data.cells.table import Table, notes_on
from unfilled.data.cohort import ragged, selection
from unfilled.data.cohort.samples import Samples
from unfilled.data.cohort.store import AGE, ELAPSED, Store, StoreBuilder
from unfilled.data.readers import births, hours
from unfilled.data.readers.event_inputs import filled
from unfilled.data.readers.event_samples import EventSamples
from unfilled.data.readers.keywords import Remembered
from unfilled.data.readers.large.pieces import Pieces
from unfilled.data.readers.long_form import gap_codes
from unfilled.data.readers.outcomes import Outcomes, Placement, check_one_row_per_sample
from unfilled.data.readers.prediction_times import Anchors, PredictionSeries
from unfilled.data.readers.subjects import Groups, found_groups, join, named_groups
from unfilled.data.readers.timed import TimedEvents, blanked, columns_of_times
from unfilled.errors import InputError, counted, kw, listed, quoted


class Assembly:
    def __init__(
        self, tables: list[Any], roles: Roles, fitted: Remembered, pieces: Pieces | None = None
    ) -> None:
        """Time and join `tables`, which are the events, and the static and labels tables or `None`.

        With `pieces`, the first is only the outline of the events.
        """
        self._is_for_model = fitted.clock is not None
        self._pieces = pieces
        self._tables: list[Table] = [table for table in tables if table is not None]
        self.notes = notes_on(self._tables if pieces is None else self._tables[1:])
        self.events = TimedEvents(
            tables[0], roles, fitted, self.notes if pieces is None else Notes(is_silent=True)
        )
        self.time, self.clock, self.long = self.events.time, self.events.clock, self.events.long
        self.fitted, roles = self.events.fitted, self.events.roles
        self._placeholders = replace(self.events.placeholders, notes=self.notes)
        if self.long is not None:
            self.long.notes = self.notes
        static, labels = tables[1:]
        if static is not None:
            static = self._placeholders.emptied(blanked(static, roles, self.notes), columns_of_times(roles))
        if labels is not None:
            labels = blanked(labels, roles, self.notes)
            labels = self._placeholders.emptied(labels, set(labels.columns) - {roles.id})
        events = self.events.table
        placing = EventSamples(
            events, self.time, self.long, self.clock, roles, events.glossary, self.notes, self._is_for_model
        )
        events, labels = placing.added_to(labels)
        is_labelled = static is not None and not set(roles.outcomes).isdisjoint(static.columns)
        with_static = is_labelled or self._is_for_model
        self.subjects = join(events, static, labels, str(roles.id), self.notes, with_static=with_static)
        self.roles = roles

    def known_names(self) -> list[str]:
        """The names that a keyword may have: those in the data, and those of the inputs that are computed."""
        age = [] if self.roles.birth is None else [AGE]
        elapsed = [ELAPSED] if self.roles.every else []
        return [*self._own_names(), *age, *elapsed]

    def _own_names(self) -> list[str]:
        aside = [name for table in self._tables for name in table.set_aside]
        coded = [row.name for row in self.roles.codes]
        return [*self.subjects.columns, *aside, *coded, *(self.long.known_names if self.long else ())]

    def samples(self, given: dict[str, Any], folder: Path | None) -> Samples:
        """Those for the user's keywords, with their observations in any `folder`."""
        subjects = self.subjects
        subject = self.subjects.of_sample
        groups = self._groups("group" in given)
        roles = self.roles
        of_row = subjects.events.subject
        pieces = self._pieces
        dated, calendar = self.events.hours(of_row, len(subjects.keys))
        remembered = self._remembered("start" in given)
        may_go_on = roles.every is not None and "end" not in given
        may_lack = np.zeros(len(subject), dtype=bool)
        if self._is_for_model and subjects.labels is None:
            may_lack = ~subjects.have_events()
        anchors = Anchors(subjects, calendar, remembered, may_go_on, may_lack)
        fitted = set(self.fitted.timings.values())  # A model keeps its way, whoever else is in the file.
        if not ("hour" in fitted or (calendar.has_hours and "day" not in fitted) or anchors.have_hours()):
            dated = None  # Data that has dates alone is read as it is written.
        born = None
        if roles.birth is not None:
            born = births.births(roles.birth, subjects, self.clock, self.time, self.long, self._placeholders)
        store = self._store(StoreBuilder(folder), born, dated, calendar)
        first_known = store.first_times(subject, gap_codes(store, self.fitted.kinds))
        start, end = anchors.resolve(first_known)
        self._check_events(np.fmin(first_known, start))
        order = anchors.usable(np.lexsort((start, start if end is None else end, subject)), self.notes)
        if groups is not None and "group" in given:
            order = self._with_groups(order, groups)
        check_one_row_per_sample(subjects, order, start, end, has_series=roles.every is not None)
        if born is not None:
            births.check_born(born, start if end is None or roles.every else end, subjects, self.clock)
        # From here on, `row` is the row of `subjects.of_sample` that each sample comes from.
        row = order
        end = None if end is None else end[order]
        if roles.every is not None:
            self._note_open_stays(end)
            followed_to = anchors.followed_to(self._follow_up_columns) if self._follow_up_columns else None
            watched = self.events.watched(of_row, len(subjects.keys)) if pieces is None else pieces.watched
            series = PredictionSeries(
                subjects, store, watched, first_known, self.notes, followed_to, self._is_for_model
            )
            row, end = series.place(roles.every, order, start, end)
            self._note_early_labels(first_known)
        row, end = self._at_risk(row, end, anchors, "at_risk" in given)
        stays, stay = (row, None) if roles.every is None else np.unique(row, return_inverse=True)
        given_start = None if roles.start is None else start
        placed = Placement(row, end, stays, given_start, has_series=stay is not None)
        outcomes = Outcomes(subjects, self.time, placed, calendar, self.notes)
        outcomes.read(roles, self.long)
        names = ids.shown(subjects.keys, subjects.events.table.column(str(roles.id)).dtype)[subject]
        own_ids = names[row]
        return Samples(
            store,
            subject[row],
            own_ids,
            own_ids if groups is None else groups.of_sample[row],
            start[row],
            end,
            outcomes.values,
            outcomes.unreadable,
            remembered,
            self.notes,
            changing=frozenset(outcomes.changing),
            stay=stay,
            onsets=outcomes.onsets,
            history=self.events.history(of_row) if pieces is None else pieces.history,
        )

    def _note_early_labels(self, first_known: np.ndarray) -> None:
        """Count the outcomes that a series misses because it starts at its subject's first observation."""
        if self.roles.start is not None:
            return
        events = self.subjects.events
        first = np.full(len(self.subjects.keys) + 1, -np.inf)  # The last is for those not in the cohort.
        first[self.subjects.of_sample] = np.nan_to_num(first_known, nan=np.inf)
        is_labelled = np.zeros(len(self.time), dtype=bool)
        for name in self.roles.outcomes:
            if name in events.table.columns:
                is_labelled |= filled(events.table.frame[name])
            elif self.long is not None:
                is_labelled |= self.long.is_of(name)
        rows = np.flatnonzero(is_labelled & np.isfinite(self.time))
        rows = rows[self.time[rows] < first[events.subject[rows]]]
        if len(rows):
            count = pl.DataFrame({"subject": events.subject[rows], "time": self.time[rows]}).n_unique()
            self.notes.append(
                f"{counted(count, 'labelled time')} before a subject's first value, left out. A series begins "
                f"there, unless {kw.start} says otherwise."
            )

    def _note_open_stays(self, end: np.ndarray | None) -> None:
        """Count the stays without an end.

        They are usual for patients who are still there, but not where their outcomes are known.
        """
        if end is not None and (is_open := np.isnan(end)).any():
            roles = self.roles
            outcomes = {*roles.outcomes, *(name for each in roles.upcoming for name in each.events)}
            is_odd = is_open.all() and not outcomes.isdisjoint(self._own_names())
            column = unshifted(roles.end)
            (self.notes.warn if is_odd else self.notes.append)(
                f"{counted(int(is_open.sum()), 'stay')} without {quoted(column)}, so predicted up to the last event. "
                f"If they have ended, say when with {kw.end}."
            )

    def _remembered(self, has_own_start: bool) -> Roles:
        """The roles, with what the tables showed of their spelling."""
        roles = self._tables[0].remembered_in(self.roles)
        fitted = self.fitted.clock or self.clock
        is_moved = (fitted.kind == "duration") != (self.clock.kind == "duration") and not self.clock.numeric
        if is_moved and not has_own_start and microseconds(roles.start) is not None:
            if fitted.kind == "duration":
                raise InputError(
                    f"The model starts at {quoted(roles.start)} on a clock of durations, but these times are dates. "
                    f"Name the column of that moment with {kw.start}."
                )
            roles = replace(roles, start=(FIRST_EVENT, str(roles.start)))
        orders = {times.day_first_in(table) for table in self._tables if self.clock.has_dates} - {None}
        return replace(roles, day_first=orders.pop()) if len(orders) == 1 else roles

    @property
    def _follow_up_columns(self) -> tuple[str, ...]:
        """Those of `at_risk=` that the data has."""
        return tuple(name for name in self.roles.at_risk if name in self.subjects.columns)

    def _at_risk(
        self, row: np.ndarray, end: np.ndarray | None, anchors: Anchors, asked: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Those of the samples that are still followed. New data need not say."""
        if not (columns := self._follow_up_columns):
            return row, end
        if end is None:
            raise InputError(
                f"{kw.at_risk} keeps those still followed at the prediction time, so it needs {kw.end}."
            )
        if (gone := anchors.are_gone(columns, row, end)).all():
            way_out = f"To predict for them all the same, pass {kw.at_risk('')}."
            if asked:
                way_out = f"Choose an earlier {kw.end}."
            raise InputError(f"By {listed(columns)}, no sample is still followed at its end. {way_out}")
        if gone.any():
            count = counted(int(gone.sum()), "sample")
            note = f"{count} no longer followed at the prediction time, by {listed(columns)}, set aside."
            if asked:
                self.notes.append(note)
            else:
                self.notes.warn(f"{note} To predict for them too, pass {kw.at_risk('')}.")
        return row[~gone], end[~gone]

    def _groups(self, is_given: bool) -> Groups | None:
        """The groups that `group=` names or, without it, those of a patient column, which then has that role."""
        group = self.roles.group
        if group is not None and (is_given or group in self.subjects.columns):
            return named_groups(self.subjects, group)
        groups = found_groups(self.subjects, self.roles, self.fitted.kinds, self.notes)
        if groups is not None:
            self.roles = replace(self.roles, group=groups.column)
        return groups

    def _with_groups(self, order: np.ndarray, groups: Groups) -> np.ndarray:
        """Those of the samples whose group is known. Others are refused, unless the user allows that."""
        if not len(lacking := np.flatnonzero(groups.unknown)):
            return order
        first = self.subjects.name(lacking[0])
        cause = f"{quoted(groups.column)} is empty for {first} ({len(lacking):,} in all)"
        if self.roles.on_error != "drop" or groups.unknown[order].all():
            raise InputError(
                f"{cause}, but every sample needs its group. Fill it in, or pass {kw.on_error('drop')} "
                "to leave them out."
            )
        self.notes.warn(f"{cause}, set aside.")
        return order[~groups.unknown[order]]

    def _store(
        self,
        builder: StoreBuilder,
        born: np.ndarray | None,
        dated: hours.Hours | None,
        calendar: hours.Calendar,
    ) -> Store:
        subjects = self.subjects
        roles = self.roles
        if (static := subjects.static) is not None:
            selection.add_columns(builder, static.table, static.subject, None, roles, self.notes)
            self._note_shared_names(static.table)
        if self._pieces is None:
            self.events.add_to(builder, subjects.events.subject, roles, dated)
        else:
            self.notes.begin_with(
                self._pieces.add_to(builder, subjects, roles, calendar, by_hour=dated is not None)
            )
        labelled = [] if subjects.labels is None else subjects.labels.table.columns
        if both := sorted(builder.variables.intersection(labelled)):
            raise InputError(
                f"{listed(both)} would be both an outcome, as a column of the labels table, and an input. "
                f"Remove it from the labels table, or from the inputs with {kw.exclude}."
            )
        if born is not None and not np.isnan(born).all() and self._wants_age():
            if AGE in builder.variables:
                raise InputError(
                    f'{kw.birth} makes the variable "{AGE}", which the data has already. Leave out {kw.birth}, or that '
                    f"variable with {kw.exclude('{AGE}')}."
                )
            builder.add_computed(AGE, born)
            self.notes.append(
                f'"{AGE}" is from {quoted(roles.birth)}, at each sample\'s end or else its start.'
            )
        # A model that has it needs it for a single prediction time too.
        wants_elapsed = roles.every is not None or ELAPSED in self.fitted.kinds
        if wants_elapsed and ELAPSED not in (*builder.variables, *roles.exclude):
            builder.add_computed(ELAPSED, np.zeros(len(subjects.keys)))
        return builder.build(len(subjects.keys), self.clock, subjects.events.table.glossary)

    def _wants_age(self) -> bool:
        """Whether to compute the age from the birth.

        `exclude="age"` means the data's own column of that name, if it has one.
        """
        roles = self.roles.among([AGE])
        has_own = AGE in self._own_names() or AGE in self.fitted.kinds
        is_included = not roles.include or AGE in roles.include or roles.birth in roles.include
        is_passed_over = roles.birth == births.MEDS_BIRTH and not is_included
        return not (is_passed_over or roles.birth in roles.exclude or (AGE in roles.exclude and not has_own))

    def _note_shared_names(self, static: Table) -> None:
        roles = self.roles
        of_events = (roles.time, roles.variable, roles.value, roles.unit)
        if taken := [name for name in of_events if name in static.columns]:
            self.notes.append(
                f"{static.name}: named like a role of the events, so set aside: {listed(taken)}."
            )
        timed = set(self.long.names if self.long else self.subjects.events.table.columns) - roles.reserved
        if both := [n for n in static.columns if n in timed and selection.is_input(n, roles)]:
            self.notes.append(
                f"{static.name}: also in the events, so one variable with them: {listed(both)}."
            )

    def _check_events(self, begins: np.ndarray) -> None:
        """Add the suspicions about the events. `begins` is the earlier of each sample's start and first observation."""
        subjects = self.subjects
        begun = ragged.reduced(np.fmin, subjects.of_sample, begins, len(subjects.keys))
        if self._pieces is None:
            self.notes.suspicions += self.events.suspicions(subjects.events.subject, self.roles, begun)
        else:
            self.notes.suspicions += self._pieces.suspicions(subjects, self.roles, begun)
