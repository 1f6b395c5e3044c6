"""The events, static and labels tables joined by id, the samples that they make, and the patient of each."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.column_names import names_a_patient
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Notes, Table
from unfilled.errors import InputError, Suspicion, choices, counted, kw, listed, quoted


@dataclass(frozen=True, eq=False)
class SubjectRows:
    """A table and the subject of each row, which is -1 for one that is not in the cohort."""

    table: Table
    subject: np.ndarray

    def first_rows(self, n_subjects: int) -> np.ndarray:
        """The first row of each subject, or -1."""
        rows = np.full(n_subjects + 1, -1)
        rows[self.subject[::-1]] = np.arange(len(self.subject))[::-1]
        return rows[:-1]


@dataclass(frozen=True, eq=False)
class Subjects:
    keys: pl.Series
    """The id of each subject, as text and in order."""
    of_sample: np.ndarray
    events: SubjectRows
    static: SubjectRows | None
    labels: SubjectRows | None

    @property
    def tables(self) -> list[SubjectRows]:
        """In the order in which a column is looked for."""
        return [joined for joined in (self.labels, self.static, self.events) if joined is not None]

    @property
    def columns(self) -> list[str]:
        return [name for joined in self.tables for name in joined.table.columns]

    def name(self, sample: int) -> str:
        return f"subject {quoted(self.keys[int(self.of_sample[sample])])}"

    def have_events(self) -> np.ndarray:
        """For each sample, whether its subject has any row in the events."""
        found = np.zeros(len(self.keys) + 1, dtype=bool)  # The last is for those not in the cohort.
        found[self.events.subject] = True
        return found[self.of_sample]

    def holder(self, column: str, role: str) -> SubjectRows:
        for joined in self.tables:
            if column in joined.table.columns:
                return joined
        raise InputError(
            f"No table has a column {quoted(column)} for {kw(role)}. {choices(column, self.columns)}"
        )

    def per_sample(self, column: str, role: str, *, needed: bool = True) -> Table:
        """A table with `column` and a row for each sample. In the events it must not vary within a subject."""
        joined = self.holder(column, role)
        table = joined.table
        if joined is self.labels:
            return table
        rows = np.arange(len(table))
        rows = rows[(joined.subject >= 0) & cells.is_filled(table.column(column)).to_numpy()]
        first = SubjectRows(table, joined.subject[rows]).first_rows(len(self.keys))
        values = table.column(column).gather(rows)
        if len(varies := (values != values.gather(first[joined.subject[rows]])).arg_true()):
            row = rows[varies[0]]
            raise InputError(
                f"{table.where(row)}: column {quoted(column)} differs within subject "
                f"{quoted(self.keys[int(joined.subject[row])])}, so it cannot be the {role}. For several "
                f"samples of one subject, give each a row in a {kw.labels} table."
            )
        if len(lacking := np.flatnonzero(first[self.of_sample] < 0)) and needed:
            raise InputError(
                f"{table.name} has no {quoted(column)} for {self.name(lacking[0])} ({len(lacking):,} in all), "
                f"but every sample needs its {role}. Fill it in, or pass {kw.on_error('drop')} to leave them out."
            )
        if len(lacking):
            frame = values.gather(pl.Series(first[self.of_sample]).replace(-1, None)).to_frame()
            lines = np.append(table.line_numbers[rows], 1)[first[self.of_sample]]
            return replace(table, frame=frame, lines=lines)
        return table.take(rows[first[self.of_sample]])


def join(
    events: Table,
    static: Table | None,
    labels: Table | None,
    *,
    id: str,
    with_static: bool,
    notes: Notes,
) -> Subjects:
    """Make a sample for each row of `labels`; else for each id in the events and, `with_static`, in `static`."""
    static, labels = (_without_repeats(table, notes) for table in (static, labels))
    in_events, event_rows = ids.keys_of(events, id, "id")
    if not events.column(id).dtype.is_integer():
        _check_spelling(in_events, events, notes)
    in_static, static_rows = _keys(static, id, in_events)
    in_labels, label_rows = _keys(labels, id, in_events)
    if labels is not None:
        keys = in_labels
    else:
        keys = pl.concat([in_events, in_static]).unique() if with_static else in_events
        if static is not None and len(in_events):
            _check_overlap(static, in_static, events, in_events)
    if keys.is_empty():
        raise InputError(f"{(events if labels is None else labels).name} has no rows. Export it again.")
    keys = ids.in_order(keys)
    joined_events = SubjectRows(events, cells.positions(in_events, keys)[event_rows])
    joined_static = (
        None if static is None else SubjectRows(static, cells.positions(in_static, keys)[static_rows])
    )
    joined_labels = (
        None if labels is None else SubjectRows(labels, cells.positions(in_labels, keys)[label_rows])
    )
    _count_unmatched(events, in_events, keys, labels, notes)
    if joined_static is not None:
        _count_unmatched(joined_static.table, in_static, keys, events if labels is None else labels, notes)
        joined_static = _one_row_each(joined_static, keys)
    of_sample = np.arange(len(keys)) if joined_labels is None else joined_labels.subject
    return Subjects(keys, of_sample, joined_events, joined_static, joined_labels)


def _check_spelling(keys: pl.Series, table: Table, notes: Notes) -> None:
    """What a spreadsheet does to ids."""
    if len(rounded := keys.filter(keys.str.contains(r"^\d[.,]\d+E\+\d\d$"))):
        raise InputError(
            f"{table.name} has the id {quoted(rounded[0])}, which a spreadsheet has rounded, so subjects may have "
            "merged. Export it again with the ids as text."
        )
    digits = keys.filter(keys.str.contains(r"^\d+$"))
    bare = digits.str.strip_chars_start("0")
    if len(shared := bare.filter(bare.is_duplicated())):
        alike = digits.filter(bare == shared[0])
        message = (
            f"{table.name}: ids such as {listed(alike)} differ only in leading zeros, so they would be different "
            "subjects. If they are one, give their files as a list, or write them alike."
        )
        notes.suspicions.append(Suspicion(keys.name, message))


def _keys(table: Table | None, id: str, in_events: pl.Series) -> tuple[pl.Series, np.ndarray]:
    if table is None:
        return in_events.clear(), np.zeros(0, dtype=int)
    keys, rows = ids.keys_of(table, id, "id")
    return ids.respelled(keys, in_events), rows


def _without_repeats(table: Table | None, notes: Notes) -> Table | None:
    if table is None or len(table) < 2:
        return table
    first = table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    if first.all():
        return table
    notes.warn(
        f"{table.name}: an earlier row is repeated exactly in {counted(int((~first).sum()), 'row')}, set aside."
    )
    return table.take(np.flatnonzero(first))


def _check_overlap(table: Table, present: pl.Series, other: Table, keys: pl.Series) -> None:
    if len(present) and (cells.positions(present, keys) < 0).all():
        raise InputError(
            f"{table.name} and {other.name} have no id in common: one has {listed(present.head(3))}, "
            f"the other {listed(keys.head(3))}. Give both the same kind of id."
        )


def _count_unmatched(
    table: Table, present: pl.Series, keys: pl.Series, cohort_from: Table | None, notes: Notes
) -> None:
    n_matched = int((cells.positions(present, keys) >= 0).sum())
    if cohort_from is not None and not n_matched:
        _check_overlap(table, present, cohort_from, keys)
    if cohort_from is not None and (n_extra := len(present) - n_matched):
        notes.append(f"{table.name}: {counted(n_extra, 'subject')} not in {cohort_from.name}, set aside.")
    if n_absent := len(keys) - n_matched:
        notes.append(f"{table.name}: no rows for {counted(n_absent, 'subject')}, kept without them.")


def _one_row_each(static: SubjectRows, keys: pl.Series) -> SubjectRows:
    """The rows of a subject, as from several tables, merged. They may not disagree."""
    rows = np.flatnonzero(static.subject >= 0)
    subjects, first = np.unique(static.subject[rows], return_index=True)
    if len(subjects) == len(rows):
        return static
    merged = []
    for column in static.table.frame:
        filled = rows[cells.is_filled(column).to_numpy()[rows]]
        own = SubjectRows(static.table, static.subject[filled]).first_rows(len(keys))
        values = column.gather(filled)
        same = values if values.dtype != pl.String else cells.as_names(values).str.strip_chars_start("0")
        if len(differs := (same != same.gather(own[static.subject[filled]])).arg_true()):
            row = filled[differs[0]]
            raise InputError(
                f"{static.table.where(row)}: subject {quoted(keys[int(static.subject[row])])} already has a different "
                f"row, with another {quoted(column.name)}. Keep one row for each id, or leave that column out with "
                f"{kw.exclude}; what changes over time belongs in the events."
            )
        merged.append(values.gather(pl.Series(own[subjects]).replace(-1, None)))
    return SubjectRows(replace(static.table.take(rows[first]), frame=pl.DataFrame(merged)), subjects)


class Groups(NamedTuple):
    column: str
    of_sample: np.ndarray
    """A sample whose patient is not known is in a group with those of its id."""
    unknown: np.ndarray
    """Which samples have events, but no patient."""


def named_groups(subjects: Subjects, column: str) -> Groups:
    """The groups in a column. Refuses one that gives an id several."""
    table = subjects.per_sample(column, "group", needed=False)
    keys, which = ids.keys_of(table, column, "group", needed=False)
    own = subjects.keys.gather(subjects.of_sample)
    if (lacking := which < 0).any():
        groups = keys.gather(pl.Series(which).replace(-1, None)).fill_null("id " + own).to_numpy()
        lacking &= subjects.have_events()
    else:
        groups = ids.shown(keys, table.column(column).dtype)[which]
    ids.check_whole_subjects(own.to_numpy(), groups, quoted(column))
    return Groups(column, groups, lacking)


def found_groups(subjects: Subjects, roles: Roles, fitted: Collection[str], notes: Notes) -> Groups | None:
    """The groups in the column that is named like a patient's id, if there is one.

    `fitted` are the variables of a model, which stay inputs. For a model's data, a faulty column is passed over.
    """
    id = str(roles.id)
    columns = [
        name
        for name in dict.fromkeys(subjects.columns)
        if names_a_patient(name) and name not in roles.reserved and name not in fitted
    ]
    sound, faults = [], []
    for column in (name for name in columns if _may_hold_ids(subjects, name)):
        try:
            groups = named_groups(subjects, column)
        except InputError:
            faults.append(
                (column, f"one {quoted(id)} has several. Correct that, and pass {kw.group(column)}")
            )
            continue
        if n_unknown := int(groups.unknown.sum()):
            way_out = f"Fill it in, or leave those out with {kw.group(column)} and {kw.on_error('drop')}"
            faults.append((column, f"it is empty for {counted(n_unknown, 'sample')}. {way_out}"))
        elif not names_a_patient(id) or _n_groups(groups) < len(subjects.keys):
            sound.append(groups)
    if sound:
        groups = min(sound, key=_n_groups)
        notes.append(
            f"{quoted(groups.column)} names the patient, so it is the group, and splits keep each of its "
            f"{counted(_n_groups(groups), 'patient')} together."
        )
        return groups
    for column, fault in () if fitted or names_a_patient(id) else faults[:1]:
        message = (
            f"{quoted(column)} seems to name the patient, whose stays must be on one side of a split, but {fault}. "
            f"If each {quoted(id)} is another patient, pass {kw.group(id)}."
        )
        notes.suspicions.append(Suspicion(column, message))
    return None


def _n_groups(groups: Groups) -> int:
    return pl.Series(groups.of_sample).n_unique()


def _may_hold_ids(subjects: Subjects, column: str) -> bool:
    """A column called "patient" can also say yes or no, or name the arm of a study."""
    values = subjects.holder(column, "group").table.column(column)
    if values.dtype.is_nested() or values.dtype in (pl.Boolean, pl.Object):
        return False
    keys = ids.keys_of(subjects.holder(column, "group").table, column, "group", needed=False)[0]
    is_flag = len(keys) <= 6 and yes_among(keys) is not None and column.lower() in ("patient", "subject")
    return len(keys) > 0 and not is_flag and not (len(keys) <= 3 and len(subjects.keys) > 10 * len(keys))
