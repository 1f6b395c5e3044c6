"""The patient of each sample, where the id is a stay."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import ids
from unfilled.data.cells.identifiers import names_a_patient
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.readers.subjects import Subjects
from unfilled.errors import InputError, Suspicion, counted, quoted


class Groups(NamedTuple):
    column: str
    of_sample: np.ndarray
    """A sample whose patient is not known is in a group with those of its id."""
    unknown: np.ndarray
    """Which samples have events, but no patient."""


def named(subjects: Subjects, column: str) -> Groups:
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


def found(subjects: Subjects, roles: Roles, fitted: Collection[str], notes: Notes) -> Groups | None:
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
            groups = named(subjects, column)
        except InputError:
            faults.append(
                (column, f"one {quoted(id)} has several. Correct that, and pass group={quoted(column)}")
            )
            continue
        if n_unknown := int(groups.unknown.sum()):
            way_out = f'Fill it in, or leave those out with group={quoted(column)} and on_error="drop"'
            faults.append((column, f"it is empty for {counted(n_unknown, 'sample')}. {way_out}"))
        elif not names_a_patient(id) or _count(groups) < len(subjects.keys):
            sound.append(groups)
    if sound:
        groups = min(sound, key=_count)
        notes.append(
            f"{quoted(groups.column)} names the patient, so it is the group, and splits keep each of its "
            f"{counted(_count(groups), 'patient')} together."
        )
        return groups
    for column, fault in () if fitted or names_a_patient(id) else faults[:1]:
        message = (
            f"{quoted(column)} seems to name the patient, whose stays must be on one side of a split, but {fault}. "
            f"If each {quoted(id)} is another patient, pass group={quoted(id)}."
        )
        notes.suspicions.append(Suspicion(column, message))
    return None


def _count(groups: Groups) -> int:
    return pl.Series(groups.of_sample).n_unique()


def _may_hold_ids(subjects: Subjects, column: str) -> bool:
    """A column called "patient" can also say yes or no, or name the arm of a study."""
    cells = subjects.holder(column, "group").table.column(column)
    if cells.dtype.is_nested() or cells.dtype in (pl.Boolean, pl.Object):
        return False
    keys = ids.keys_of(subjects.holder(column, "group").table, column, "group", needed=False)[0]
    is_flag = len(keys) <= 6 and yes_among(keys) is not None and column.lower() in ("patient", "subject")
    return len(keys) > 0 and not is_flag and not (len(keys) <= 3 and len(subjects.keys) > 10 * len(keys))
