"""`read_events`: from tables of timed measurements to a cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unfilled.data import ids, selection, times
from unfilled.data.clock import Clock
from unfilled.data.cohort import Cohort, Samples
from unfilled.data.notes import Notes
from unfilled.data.roles import Roles
from unfilled.data.store import STATIC, Store, StoreBuilder
from unfilled.data.vocabulary import Vocabulary
from unfilled.errors import InputError, counted, listed
from unfilled.io import keywords, long_form, sources
from unfilled.io.anchors import Anchors, anchor_columns
from unfilled.io.outcomes import Outcomes, check_one_row_per_sample
from unfilled.io.subjects import Subjects, join


def read_events(
    source: Any,
    *,
    id: str | None = None,
    time: str | None = None,
    variable: str | None = None,
    value: str | None = None,
    static: Any = None,
    labels: Any = None,
    start: Any = None,
    end: Any = None,
    at_risk: str | Sequence[str] | None = None,
    group: str | None = None,
    outcomes: str | Sequence[str] | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    like: Any = None,
) -> Cohort:
    """Read timed measurements into a cohort, sorted by id, then `end`, then `start`.

    Args:
        source: A CSV or Parquet file, or a pandas, polars or Arrow frame. So are `static` and `labels`.
        id: The column that names the subject, in every table.
        time: The column of times: numbers, dates or durations. A row without one is static.
        variable: In long form, the column that names what was measured. Without it, the form is wide: each
            other column is a variable.
        value: In long form, the column of results. A variable that never has one means "happened".
        static: A table with one row for each subject, whose columns are inputs without a time.
        labels: A table with one row for each sample. Its columns are outcomes, never inputs.
        start: Where a sample's period begins: a column, a number, a date, a duration after the first event,
            or a shifted column such as `("admitted", "-24h")`. By default, the first timed event.
        end: The prediction time, in the same forms; a duration counts from `start`.
        at_risk: The column of when follow-up ended, or several. Samples for which that is at or before `end`
            are left out. It becomes an outcome.
        group: The column that names the patient, where `id` names a stay. Splits keep a group together.
        outcomes: Columns or variables to keep as outcomes, and not as inputs.
        include: The only variables to use.
        exclude: Variables not to use.
        time_format: The format of dates that are not ISO, such as `"%d/%m/%Y %H:%M"`.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, `"."` or `","`, for a file that does not show it.
        header: Whether a text file's first line holds the column names, where that is in doubt.
        columns: The column names of a file without a header. By default `column_1`, `column_2`, ...
        like: A fitted model, whose roles and variable types are reused. A keyword overrides them.

    >>> import polars as pl
    >>> labs = pl.DataFrame({"id": [2, 1, 1], "hour": [0, 0, 5], "pH": [7.4, None, 7.2]})
    >>> read_events(labs, id="id", time="hour")
    <Cohort: 2 samples in 2 groups, 1 variable>
    """
    inherited, vocabulary = keywords.remembered(like)
    chosen = {"outcomes": outcomes, "include": include, "exclude": exclude}
    roles = keywords.roles_from(
        inherited,
        id=id,
        time=time,
        variable=variable,
        value=value,
        start=start,
        end=end,
        at_risk=at_risk,
        group=group,
        time_format=time_format,
        **chosen,
    )
    spelling = keywords.spelling_from(inherited, encoding, decimal, header, columns)
    reader = _Reader(roles, vocabulary, like and like._view.window.clock, source, static, labels, spelling)
    keywords.check_given(chosen, inherited, reader.known_names())
    for role, given in {"group": group, "at_risk": at_risk}.items():
        for name in () if given is None else keywords.names(given):
            reader.subjects.holder(name, role)
    return Cohort(reader.samples())


class _Reader:
    def __init__(
        self,
        roles: Roles,
        vocabulary: Vocabulary,
        fitted_clock: Clock | None,
        source: Any,
        static: Any,
        labels: Any,
        spelling: sources.Spelling,
    ) -> None:
        if roles.id is None or roles.time is None:
            raise InputError(
                "Events need id= and time=: the columns that say whose each row is, and from when."
            )
        if roles.value is not None and roles.variable is None:
            raise InputError(
                "value= needs variable=, the column that says what each value is a measurement of."
            )
        self.roles, self.vocabulary = roles, vocabulary
        self.reserved = {
            roles.id,
            roles.time,
            roles.variable,
            roles.value,
            roles.group,
            *roles.at_risk,
            *anchor_columns(roles),
        }
        events = sources.load(source, "The events", spelling, self.reserved)
        static, labels = (
            None if table is None else sources.load(table, title, spelling.for_side_tables(), self.reserved)
            for table, title in ((static, "The static table"), (labels, "The labels table"))
        )
        self.notes = Notes(
            note for table in (events, static, labels) if table is not None for note in table.notes
        )
        labelled = static is not None and not set(roles.outcomes).isdisjoint(static.columns)
        self.subjects: Subjects = join(
            events, static, labels, id=roles.id, static_is_labelled=labelled, notes=self.notes
        )
        self.id_type = events.column(roles.id).dtype
        events.column(roles.time, "time")
        self.time, clock = times.read_times(events, roles.time, roles.time_format)
        self.time[np.isnan(self.time)] = STATIC
        self.clock = clock or fitted_clock or Clock("number")
        self.variable = (
            None if roles.variable is None else long_form.variable_of_rows(events, roles.variable, self.notes)
        )

    def known_names(self) -> list[str]:
        return self.subjects.columns + (
            [] if self.variable is None else self.variable.unique().sort().to_list()
        )

    def samples(self) -> Samples:
        roles, subjects, store = self.roles, self.subjects, self._store()
        subject = subjects.of_sample
        anchors = Anchors(subjects, self.clock, roles.time_format)
        start, end = anchors.resolve(
            roles, store.first_times(subject, long_form.gap_codes(store, self.vocabulary))
        )
        order = np.lexsort((start, start if end is None else end, subject))
        check_one_row_per_sample(subjects, order, start, end)
        order = self._at_risk(order, anchors, end)
        outcomes = Outcomes(subjects, self.time, end, self.notes)
        outcomes.read(roles, self.variable)
        names = ids.shown(subjects.keys, self.id_type)[subject]
        return Samples(
            store,
            subject[order],
            names[order],
            self._groups(names)[order],
            start[order],
            None if end is None else end[order],
            {name: values.gather(order) for name, values in outcomes.values.items()},
            outcomes.unreadable,
            subjects.events.table.remembered_in(roles),
            self.notes,
            changing=frozenset(outcomes.changing),
        )

    def _at_risk(self, order: np.ndarray, anchors: Anchors, end: np.ndarray | None) -> np.ndarray:
        """Those of the samples in `order` that are still followed. New data need not say."""
        if not (columns := tuple(name for name in self.roles.at_risk if name in self.subjects.columns)):
            return order
        kept = order[anchors.at_risk(columns, end)[order]]
        if not len(kept):
            raise InputError(
                f"By {listed(columns)}, no sample is still followed at its end. Choose an earlier end=."
            )
        if len(kept) < len(order):
            self.notes.append(
                f"{counted(len(order) - len(kept), 'sample')} no longer followed at the prediction time, "
                f"by {listed(columns)}, set aside."
            )
        return kept

    def _groups(self, names: np.ndarray) -> np.ndarray:
        group, subjects = self.roles.group, self.subjects
        if group is None or group not in subjects.columns:
            return names
        groups = ids.shown_column(subjects.per_sample(group, "group"), group, "group")
        ids.check_whole_subjects(names, groups, group)
        return groups

    def _store(self) -> Store:
        builder, subjects = StoreBuilder(), self.subjects
        context: dict[str, Any] = {"roles": self.roles, "reserved": self.reserved, "notes": self.notes}
        tables = [] if subjects.static is None else [(subjects.static, None)]
        if self.variable is not None:
            long_form.add_rows(builder, subjects.events, self.time, self.variable, **context)
        for joined, time in tables if self.variable is not None else [*tables, (subjects.events, self.time)]:
            selection.add_columns(builder, joined.table, joined.subject, time, **context)
        store = builder.build(len(subjects.keys), self.clock)
        self._note_shared_names()
        labelled = [] if subjects.labels is None else subjects.labels.table.columns
        if both := [name for name in labelled if name in store.variables]:
            raise InputError(
                f"{listed(both)} would be both an outcome, as a column of the labels table, and an input. "
                "Remove it from the labels table, or from the inputs with exclude=."
            )
        return store

    def _note_shared_names(self) -> None:
        if self.subjects.static is None:
            return
        static, roles = self.subjects.static.table, self.roles
        if taken := [name for name in (roles.time, roles.variable, roles.value) if name in static.columns]:
            self.notes.append(
                f"{static.name}: named like a role of the events, so set aside: {listed(taken)}."
            )
        timed = set(self.subjects.events.table.columns if self.variable is None else self.variable.unique())
        timed -= self.reserved
        if both := [n for n in static.columns if n in timed and selection.is_input(n, roles)]:
            self.notes.append(
                f"{static.name}: also in the events, so one variable with them: {listed(both)}."
            )
