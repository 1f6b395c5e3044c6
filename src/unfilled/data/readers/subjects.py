"""The events, static and labels tables joined by id, the samples that they make, and the patient of each."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.column_names import names_a_patient
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.errors import InputError, Suspicion, choices, counted, kw, listed, quoted


@dataclass(frozen=True, eq=False)
class SubjectRows:
    """A table and the subject of each row, which is -1 for one that is not in the cohort."""

    table: Table
    subject: np.ndarray

    def first_filled(
        self, column: pl.Series, n_subjects: int, *, as_names: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's first row that is filled in `column`, or -1; and the rows with another value than that.

        With `as_names`, texts such as 7, 7.0 and 007 are one value.
        """
        rows = np.flatnonzero((self.subject >= 0) & cells.is_filled(column).to_numpy())
        values = column.gather(rows)
        if as_names and values.dtype == pl.String:
            values = cells.as_names(values).str.strip_chars_start("0")
        first = np.full(n_subjects, -1)
        first[self.subject[rows][::-1]] = np.arange(len(rows))[::-1]
        differs = values != values.gather(first[self.subject[rows]])
        return np.append(rows, -1)[first], rows[differs.arg_true().to_numpy()]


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
        """The tables that were given, in the order in which a column is looked for."""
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
        first, differing = joined.first_filled(table.column(column), len(self.keys))
        if len(differing):
            row = differing[0]
            raise InputError(
                f"{table.where(row)}: column {quoted(column)} differs within subject "
                f"{quoted(self.keys[int(joined.subject[row])])}, so it cannot be the {role}. For several "
                f"samples of one subject, give each a row in a {kw.labels} table."
            )
        rows = first[self.of_sample]
        if not len(lacking := np.flatnonzero(rows < 0)):
            return table.take(rows)
        if needed:
            raise InputError(
                f"{table.name} has no {quoted(column)} for {self.name(lacking[0])} ({len(lacking):,} in all), "
                f"but every sample needs its {role}. Fill it in, or pass {kw.on_error('drop')} to leave them out."
            )
        frame = table.column(column).gather(pl.Series(rows).replace(-1, None)).to_frame()
        return replace(table, frame=frame, lines=np.append(table.line_numbers, 1)[rows])


def join(
    events: Table, static: Table | None, labels: Table | None, id: str, notes: Notes, *, with_static: bool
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
    _count_unmatched(events, in_events, keys, labels, notes)
    joined_static = None
    if static is not None:
        _count_unmatched(static, in_static, keys, events if labels is None else labels, notes)
        subject = cells.positions(in_static, keys)[static_rows]
        joined_static = _one_row_each(SubjectRows(static, subject), keys)
    if labels is None:
        return Subjects(keys, np.arange(len(keys)), joined_events, joined_static, None)
    of_sample = cells.positions(in_labels, keys)[label_rows]
    return Subjects(keys, of_sample, joined_events, joined_static, SubjectRows(labels, of_sample))


def _check_spelling(keys: pl.Series, table: Table, notes: Notes) -> None:
    """Refuse ids that a spreadsheet has rounded, and suspect those that differ only in leading zeros."""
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
        own, differing = static.first_filled(column, len(keys), as_names=True)
        if len(differing):
            row = differing[0]
            raise InputError(
                f"{static.table.where(row)}: subject {quoted(keys[int(static.subject[row])])} already has a different "
                f"row, with another {quoted(column.name)}. Keep one row for each id, or leave that column out with "
                f"{kw.exclude}; what changes over time belongs in the events."
            )
        merged.append(column.gather(pl.Series(own[subjects]).replace(-1, None)))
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
    taken = {*roles.reserved, *fitted}
    columns = [name for name in dict.fromkeys(subjects.columns) if name not in taken]
    sound = []
    faults = {}
    for column in (name for name in columns if names_a_patient(name) and _may_hold_ids(subjects, name)):
        try:
            groups = named_groups(subjects, column)
        except InputError:
            faults[column] = f"one {quoted(id)} has several. Correct that, and pass {kw.group(column)}"
            continue
        if n_unknown := int(groups.unknown.sum()):
            way_out = f"Fill it in, or leave those out with {kw.group(column)} and {kw.on_error('drop')}"
            faults[column] = f"it is empty for {counted(n_unknown, 'sample')}. {way_out}"
        elif not names_a_patient(id) or _n_groups(groups) < len(subjects.keys):
            sound.append(groups)
    if sound:
        groups = min(sound, key=_n_groups)
        notes.append(
            f"{quoted(groups.column)} names the patient, so it is the group, and splits keep each of its "
            f"{counted(_n_groups(groups), 'patient')} together."
        )
        return groups
    if faults and not fitted and not names_a_patient(id):
        column, fault = next(iter(faults.items()))
        message = (
            f"{quoted(column)} seems to name the patient, whose stays must be on one side of a split, but {fault}. "
            f"If each {quoted(id)} is another patient, pass {kw.group(id)}."
        )
        notes.suspicions.append(Suspicion(column, message))
    return None


def _n_groups(groups: Groups) -> int:
    return pl.Series(groups.of_sample).n_unique()


def _may_hold_ids(subjects: Subjects, column: str) -> bool:
    """Whether a column's values could be ids.

    One called "patient" can also say yes or no, or name the arm of a study.
    """
    table = subjects.holder(column, "group").table
    values = table.column(column)
    if values.dtype.is_nested() or values.dtype in (pl.Boolean, pl.Object):
        return False
    keys = ids.keys_of(table, column, "group", needed=False)[0]
    is_flag = len(keys) <= 6 and yes_among(keys) is not None and column.lower() in ("patient", "subject")
    return len(keys) > 0 and not is_flag and not (len(keys) <= 3 and len(subjects.keys) > 10 * len(keys))
