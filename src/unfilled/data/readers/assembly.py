"""From the events, static and labels tables to samples."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import ids, sentinels, times
from unfilled.data.cells.clock import Clock, microseconds
from unfilled.data.cells.column_names import names_a_patient
from unfilled.data.cells.glossary import FAMILY, Glossary
from unfilled.data.cells.placeholders import Placeholders
from unfilled.data.cells.roles import FIRST_EVENT, Roles, unshifted
from unfilled.data.cells.table import Notes, Table
from unfilled.data.cohort import ragged, selection
from unfilled.data.cohort.history import History
from unfilled.data.cohort.samples import Samples
from unfilled.data.cohort.store import AGE, ELAPSED, STATIC, Store, StoreBuilder
from unfilled.data.readers import births, event_checks, hours
from unfilled.data.readers.event_inputs import EventInputs, filled
from unfilled.data.readers.event_samples import EventSamples
from unfilled.data.readers.keywords import Remembered
from unfilled.data.readers.long_form import CODE_COLUMN, LongForm, gap_codes
from unfilled.data.readers.observations import ObservationRules
from unfilled.data.readers.outcomes import Outcomes, Placement, check_one_row_per_sample
from unfilled.data.readers.prediction_times import Anchors, PredictionSeries
from unfilled.data.readers.side_tables import UNDATED
from unfilled.data.readers.subjects import Groups, found_groups, join, named_groups
from unfilled.errors import InputError, counted, kw, listed, quoted

_MARKS = (hours.WRITTEN, hours.OFFSET, UNDATED)


class Assembly:
    def __init__(self, tables: list[Any], roles: Roles, fitted: Remembered) -> None:
        """Time and join `tables`, which are the events, and the static and labels tables or `None`."""
        self.fitted = fitted
        self._is_for_model = fitted.clock is not None
        self._tables: list[Table] = [table for table in tables if table is not None]
        self.notes = Notes.of(self._tables)
        events = self._timed(tables[0], roles)
        self._marks = pl.DataFrame([column for column in events.frame if column.name in _MARKS])
        events = _without(events, _MARKS)
        if roles.day is not None and not self.clock.numeric:
            raise InputError(
                f"{kw.day} is for numeric times, but these are {self.clock.kind}s. Leave it out."
            )
        self._note_serial_numbers(str(roles.time))
        self.long = None
        if roles.variable is not None:
            with_birth = replace(roles, birth=roles.birth or births.MEDS_BIRTH)
            self.long = LongForm(events, with_birth, self.notes, fitted.kinds)
            has_births = roles.birth is not None or births.MEDS_BIRTH in self.long.known_names
            roles = replace(self.long.roles, birth=self.long.roles.birth if has_births else None)
            events = _without(events, [CODE_COLUMN])
            self.fitted = fitted._replace(
                timings=_with_members(fitted.timings, self.long.names, events.glossary)
            )
        self._placeholders = self._without_placeholders(events, roles)
        self.time[np.isnan(self.time)] = STATIC
        named = (*roles.outcomes, *roles.at_risk, roles.birth, *map(unshifted, (roles.start, roles.end)))
        of_times = {name for name in named if isinstance(name, str) and name != roles.time}
        events = self._placeholders.emptied(events, of_times)
        static, labels = tables[1:]
        if static is not None:
            static = self._placeholders.emptied(self._blanked(static, roles), of_times)
        if labels is not None:
            labels = self._blanked(labels, roles)
            labels = self._placeholders.emptied(labels, set(labels.columns) - {roles.id})
        placing = EventSamples(
            events, self.time, self.long, self.clock, roles, events.glossary, self.notes, self._is_for_model
        )
        events, labels = placing.added_to(labels)
        is_labelled = static is not None and not set(roles.outcomes).isdisjoint(static.columns)
        with_static = is_labelled or self._is_for_model
        self.subjects = join(events, static, labels, str(roles.id), self.notes, with_static=with_static)
        self.roles = roles

    def _blanked(self, table: Table, roles: Roles) -> Table:
        """`table` without the values of `missing=`. Like any id, a patient's can be 999."""
        patient = next((name for name in table.columns if name != roles.id and names_a_patient(name)), None)
        return sentinels.blanked(table, replace(roles, group=roles.group or patient), self.notes)

    def _timed(self, events: Table, roles: Roles) -> Table:
        """Read `time` and `clock`. Returns the events without sentinels, and without rows that cannot be timed."""
        name = str(roles.time)
        events = self._blanked(events, roles)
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

    def known_names(self) -> list[str]:
        """The names that a keyword may have: those in the data, and those of the inputs that are computed."""
        age = [] if self.roles.birth is None else [AGE]
        elapsed = [ELAPSED] if self.roles.every else []
        return [*self._own_names(), *age, *elapsed]

    def _own_names(self) -> list[str]:
        aside = [name for table in self._tables for name in table.set_aside]
        coded = [row.name for row in self.roles.codes]
        return [*self.subjects.columns, *aside, *coded, *(self.long.known_names if self.long else ())]

    def samples(self, given: dict[str, Any]) -> Samples:
        subjects, subject = self.subjects, self.subjects.of_sample
        groups = self._groups("group" in given)
        roles = self.roles
        inputs = EventInputs(subjects.events.table, roles, self.long)
        dated, calendar = self._hours()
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
        store = self._store(born, inputs, dated)
        first_known = store.first_times(subject, gap_codes(store, self.fitted.kinds))
        start, end = anchors.resolve(first_known)
        self._check_events(inputs, np.fmin(first_known, start))
        order = anchors.usable(np.lexsort((start, start if end is None else end, subject)), self.notes)
        if groups is not None and "group" in given:
            order = self._with_groups(order, groups)
        check_one_row_per_sample(subjects, order, start, end)
        if born is not None:
            births.check_born(born, start if end is None or roles.every else end, subjects, self.clock)
        # From here on, `row` is the row of `subjects.of_sample` that each sample comes from.
        row, end = order, None if end is None else end[order]
        if roles.every is not None:
            self._note_open_stays(end)
            followed_to = anchors.followed_to(self._follow_up_columns) if self._follow_up_columns else None
            series = PredictionSeries(
                subjects, store, self._watched(), first_known, self.notes, followed_to, self._is_for_model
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
            given=given,
            stay=stay,
            onsets=outcomes.onsets,
            history=History.empty() if self.long is None else self.long.history(subjects.events, self.time),
        )

    def _hours(self) -> tuple[hours.Hours | None, hours.Calendar]:
        """What the events show of their hours, if they are dates, and of their zones."""
        n_subjects = len(self.subjects.keys)
        if not self.clock.has_dates:
            return None, hours.Calendar(self.clock, np.zeros(n_subjects + 1), has_hours=True)
        dated = hours.Hours(self._marks, self.time, self.subjects.events.subject, n_subjects, self.clock)
        return dated, dated.calendar

    def _watched(self) -> np.ndarray:
        """The time of each row that shows a subject to be watched.

        In long form an outcome's row does not, or only those with the event would have samples so late.
        """
        is_watched = np.isfinite(self.time)
        if self.long is not None:
            is_watched &= self.long.is_input[self.long.which]
        return np.where(is_watched, self.time, np.nan)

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

    def _store(self, born: np.ndarray | None, inputs: EventInputs, dated: hours.Hours | None) -> Store:
        builder, subjects, roles = StoreBuilder(), self.subjects, self.roles
        if (static := subjects.static) is not None:
            selection.add_columns(builder, static.table, static.subject, None, roles, self.notes)
            self._note_shared_names(static.table)
        is_undated = self._marks[UNDATED].is_not_null().to_numpy() if UNDATED in self._marks.columns else None
        timings = self.fitted.timings
        rules = ObservationRules(inputs, subjects.events.subject, self.time, timings, self.notes, is_undated)
        rules.add_to(builder, dated)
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
        roles, has_own = self.roles.among([AGE]), AGE in self._own_names() or AGE in self.fitted.kinds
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

    def _check_events(self, inputs: EventInputs, begins: np.ndarray) -> None:
        """Add the suspicions about the events. `begins` is the earlier of each sample's start and first observation."""
        subjects = self.subjects
        begun = ragged.reduced(np.fmin, subjects.of_sample, begins, len(subjects.keys))
        self.notes.suspicions += [
            *event_checks.of_other_dates(inputs, subjects.events.subject, self.time, begun, self.clock),
            *event_checks.of_namesakes(inputs),
            *event_checks.of_swapped_days(inputs.table, self.time, self.roles),
        ]


def _with_members(timings: dict[str, Any], codes: Collection[str], glossary: Glossary) -> dict[str, Any]:
    """A model's timings, in which a code that counts in one of its families is timed as that."""
    if not any(name.endswith(("*", FAMILY)) for name in timings):
        return timings
    families = ((code, [each for each in glossary.families_of(code) if each in timings]) for code in codes)
    return {code: timings[own[0]] for code, own in families if own} | timings


def _without(table: Table, names: Collection[str]) -> Table:
    """`table` without these columns. `DataFrame.drop` can copy the others."""
    return replace(table, frame=pl.DataFrame([column for column in table.frame if column.name not in names]))
