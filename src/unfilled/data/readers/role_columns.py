"""Loading a table so that each role is one column: merged from several, or taken from the names of the files."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids, placeholders, sentinels, times
from unfilled.data.cells.column_names import names_a_patient
from unfilled.data.cells.placeholders import dates_in
from unfilled.data.cells.roles import FILENAME, Roles
from unfilled.data.cells.table import Table
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.data.formats.registry import endings
from unfilled.data.formats.stacking import of_one_type
from unfilled.data.readers import event_checks, hours, long_form, side_tables
from unfilled.data.readers.event_inputs import filled
from unfilled.data.readers.side_tables import UNDATED, WITNESS
from unfilled.errors import InputError, Suspicion, counted, kw, listed, quoted

_Prepare = Callable[[Table], Table]


def load_main(
    source: Any,
    title: str,
    roles: Roles,
    options: FileOptions,
    known: Collection[str],
    suspicions: list[Suspicion] | None = None,
) -> Table:
    """The events, or a table without times.

    `known` are the variables of a model. What is suspect in one source of events is added to `suspicions`.
    """
    is_long = roles.variable is not None

    def prepare(part: Table) -> Table:
        as_read = part
        part = _merged(part, roles)
        for role in ("id", "time", "variable") if roles.time else ():
            if (name := getattr(roles, role)) is not None and name not in part.columns:
                as_read.column(roles.columns_of(name)[0], role)
        part = _in_long_form(part, roles, suspicions) if is_long else _without_excluded(part, roles)
        return part if roles.time is None else hours.marked(part, roles.time, roles.columns_of(roles.time))

    return _loaded(source, title, options, roles, wanted_in_main(roles, options, known), prepare)


def wanted_in_main(roles: Roles, options: FileOptions, known: Collection[str]) -> set[str]:
    """The names that are looked for among the columns of the events, or of a table without times."""
    columns = () if roles.variable is not None else (*known, *(row.code for row in roles.codes))
    return {*roles.named, *options.fitted.columns, *columns}


def with_id(part: Table, roles: Roles) -> Table:
    """One source of events with its column of ids, though that be made of several."""
    part = _merged(
        part, replace(roles, alternatives=tuple(each for each in roles.alternatives if each[0] == roles.id))
    )
    if roles.id not in part.columns:
        part.column(roles.columns_of(roles.id)[0], "id")  # Refuses it.
    return part


def _in_long_form(part: Table, roles: Roles, suspicions: list[Suspicion] | None) -> Table:
    """The part without the columns that have no role, except those that may name the patient or date a row."""
    used = {*roles.reserved, *roles.outcomes, long_form.CODE_COLUMN, UNDATED, WITNESS}
    unused = [name for name in part.columns if name not in used and not may_be_group(name, roles)]
    if not unused:
        return part
    part = part.noting(f"{part.name}: columns without a role, set aside: {listed(unused)}.")
    free = [name for name in unused if name not in roles.among(unused).exclude]
    lacks_values = {roles.value, UNDATED}.isdisjoint(part.columns) and suspicions is not None
    if lacks_values and (suspicion := event_checks.of_unused_values(part, free, roles)):
        suspicions.append(suspicion)  # type: ignore[union-attr]
    dates = _may_date_rows(part, unused, roles)
    frame = part.frame.drop(name for name in unused if name not in dates)
    return replace(part, frame=frame, set_aside=tuple(unused))


def may_be_group(name: str, roles: Roles) -> bool:
    return roles.group is None and names_a_patient(name) and not names_a_patient(str(roles.id))


def _may_date_rows(part: Table, names: Collection[str], roles: Roles) -> list[str]:
    """Those of these columns that hold dates, if some event has no time."""
    dates = [name for name in names if roles.time is not None and part.holds_dates(name)]
    return dates if dates and not filled(part.frame[str(roles.time)]).all() else []


def load_side(
    source: Any, kind: str, roles: Roles, options: FileOptions, known: Collection[str], earlier: list[Table]
) -> Table:
    """The static or the labels table. The roles that only events have do not apply.

    `earlier` are the tables that are loaded already, the first of which is the events.
    """
    own = {roles.time, roles.variable, roles.value, roles.unit}
    merges = tuple((name, columns) for name, columns in roles.alternatives if name not in own)
    roles = replace(roles, time=None, variable=None, value=None, unit=None, alternatives=merges)
    of_columns = tuple(
        (name, tuple(each for each in columns if each != FILENAME)) for name, columns in merges
    )
    id_columns = set(roles.columns_of(roles.id))

    def prepare(part: Table) -> Table:
        if FILENAME in id_columns and id_columns.isdisjoint(part.columns):
            part = _with_id_of_files(part, str(roles.id), earlier[0])
        else:
            part = _merged(part, replace(roles, alternatives=of_columns))
        if kind == "static" and roles.id not in part.columns:
            part = side_tables.for_each_stay(part, roles, earlier)
        part.column(str(roles.id), "id")
        return _without_excluded(part, roles, is_side=True) if kind == "static" else part

    return _loaded(source, f"The {kind} table", options.for_side_tables(), roles, known, prepare)


def _loaded(
    source: Any, title: str, options: FileOptions, roles: Roles, known: Iterable[str], prepare: _Prepare
) -> Table:
    """`sources.load` for these roles. It leaves out the rows without an id or a variable, if the user allows that."""
    keys = (roles.id, roles.variable, roles.unit, roles.group)
    verbatim = {name for key in keys if key is not None for name in (key, *roles.columns_of(key))}
    table = sources.load(source, title, options, {*roles.named, *known}, prepare, verbatim, roles.id)
    if roles.variable is not None:
        names = {roles.variable, roles.unit} - {roles.id, roles.value, roles.group, *roles.outcomes}
        table = table.with_columns(cells.packed(column) for column in table.frame if column.name in names)
    for role in ("id", "variable") if roles.on_error == "drop" else ():
        if (name := getattr(roles, role)) in table.columns:
            empty = np.flatnonzero(ids.keys_of(table, name, role, needed=False)[1] < 0)
            table = table.dropping(empty, f"no {role} in {quoted(name)}")
    return table


def _without_excluded(part: Table, roles: Roles, *, is_side: bool = False) -> Table:
    """The part without the columns of `exclude=`.

    They could be in the way, as a `row_id` that differs between two static tables.
    """
    unused = (
        set(roles.among(part.columns).exclude).intersection(part.columns)
        - roles.reserved
        - set(roles.outcomes)
    )
    if is_side or roles.time is not None:
        unused = {name for name in unused if not may_be_group(name, roles)}
    unused -= set(_may_date_rows(part, unused, roles))
    if len(unused) in (0, len(part.columns)):
        return part
    return replace(part, frame=part.frame.drop(unused), set_aside=tuple(sorted(unused)))


def _merged(table: Table, roles: Roles) -> Table:
    """The table with a column for each role over several: the first of them that is filled, in each row."""
    # The values come last, since what is missing there can depend on the variable.
    for name, listed_columns in sorted(roles.alternatives, key=lambda merge: merge[0] == roles.value):
        columns = [
            _file_names(table) if each == FILENAME else table.column(each)
            for each in listed_columns
            if each == FILENAME or each in table.columns
        ]
        if not columns:
            continue
        columns = [_without_own_sentinels(table, column, roles) for column in columns]
        is_time = name in (roles.time, roles.start, roles.end) and FILENAME not in listed_columns
        if is_time and len(columns) == 2 and (both := times.joined(table, *columns)) is not None:
            columns = [both]
        if len(columns) > 1:
            columns = [_filled(column, is_code=name == roles.variable) for column in columns]
        if name == roles.variable:
            places = (pl.when(each.is_not_null()).then(listed_columns.index(each.name)) for each in columns)
            table = table.with_columns(pl.coalesce(places).cast(pl.Int16).alias(long_form.CODE_COLUMN))
        if len(columns) > 1 and (is_time or name in (roles.value, roles.birth)):
            table, columns = _passing_over_gaps(table, name, columns, roles)
        if len({column.dtype for column in columns}) > 1 and name == roles.time:
            # As text, a date still shows that it has no hour.
            columns = [each.cast(pl.String) if each.dtype == pl.Date else each for each in columns]
        table = table.with_columns(pl.coalesce(of_one_type(columns, table.name)).alias(name))
    return table


def _without_own_sentinels(table: Table, column: pl.Series, roles: Roles) -> pl.Series:
    """The column without the values that `missing=` names for this very column."""
    values = [value for owner, value in roles.missing if owner == column.name]
    return cells.emptied(column, sentinels.marked(table, column, values)) if values else column


def _passing_over_gaps(
    table: Table, name: str, columns: list[pl.Series], roles: Roles
) -> tuple[Table, list[pl.Series]]:
    """The columns of one role, emptied where a cell stands for "missing" and a later column is filled.

    A gap with nothing after it stays, and is counted with all the others.
    """
    if name == roles.value:
        gaps = [_missing_values(table, column, roles) for column in columns[:-1]]
    else:
        gaps = _no_dates(table, columns, roles, births=name == roles.birth)[:-1]
    has_later = np.zeros(len(table), dtype=bool)
    columns = list(columns)
    for at in reversed(range(len(gaps))):
        has_later |= columns[at + 1].is_not_null().to_numpy()
        if (passed := gaps[at] & has_later).any():
            columns[at] = cells.emptied(columns[at], passed)
            table = table.noting(
                f"{table.name}: {quoted(columns[at].name)} stands for missing in {counted(int(passed.sum()), 'row')}, "
                "so the next column counts."
            )
    return table, columns


def _missing_values(table: Table, column: pl.Series, roles: Roles) -> np.ndarray:
    """Which values `missing=` names for all variables, or for that of their row."""
    found = np.zeros(len(table), dtype=bool)
    for owner in dict.fromkeys(owner for owner, _ in roles.missing if owner not in table.columns):
        marked = sentinels.marked(table, column, [value for each, value in roles.missing if each == owner])
        if owner is not None and marked.any() and roles.variable in table.columns:
            keys, which = ids.keys_of(table, roles.variable, "variable", needed=False)
            is_own = keys.is_in([owner, *(row.code for row in roles.codes if row.name == owner)])
            marked &= pl.Series(np.append(is_own.to_numpy(), False)[which])
        found |= marked.to_numpy()
    return found


def _no_dates(table: Table, columns: list[pl.Series], roles: Roles, *, births: bool) -> list[np.ndarray]:
    """Which cells of each column stand for no date, judged by the dates of all these columns."""
    held = [dates_in(table, column.name) for column in columns]
    joint = np.concatenate([np.full(len(table), np.nan) if each is None else each for each in held])
    stated = [value for column in columns for value in sentinels.for_name(roles, column.name)]
    return np.split(placeholders.find(joint, None, stated, births=births).absent, len(columns))


def _filled(column: pl.Series, *, is_code: bool) -> pl.Series:
    if column.dtype != pl.String:
        return column
    texts, which = cells.distinct(column)
    is_empty = cells.tidied(texts) == "" if is_code else cells.stripped_labels(texts).is_null()
    return texts.set(is_empty.fill_null(True), None).gather(which)


def _file_names(table: Table) -> pl.Series:
    stems = [place.stem for place in table.sources]
    if None in stems:
        raise InputError(
            f"{table.name} is not from a file, so no name can give its id. Name a column with {kw.id}."
        )
    return pl.Series(stems).gather(table.source_of_rows)


def _with_id_of_files(table: Table, id: str, events: Table) -> Table:
    """With the column that holds most of the names of the events' files as the id."""
    names = ids.keys_of(events, id, "id")[0]
    options = {
        quoted(column.name): cells.as_names(column).str.replace(endings(), "")
        for column in table.frame
        if column.dtype == pl.String or column.dtype.is_numeric()
    }
    if len(table.sources) > 1:
        options["the name of each file"] = _file_names(table).alias(id)
    found = {
        key: int(ids.respelled(each.drop_nulls().unique(), names).is_in(names.implode()).sum())
        for key, each in options.items()
    }
    if not any(found.values()):
        raise InputError(
            f"{table.name} has no column with the names of the events' files, such as {listed(names.head(2))}. Add one."
        )
    best, *rest = sorted(found, key=lambda key: -found[key])
    # A column that counts the rows holds all of 1, 2, 3, ..., and may beat the id where some have no row.
    enough = max(0.8 * found[best], 2)
    if rivals := [key for key in rest if found[key] >= enough and not options[key].equals(options[best])]:
        raise InputError(
            f"{table.name}: both {best} and {rivals[0]} hold names of the events' files. Name the right one "
            f"with {kw.id}, beside the file names."
        )
    frame = table.frame.drop(options[best].name, strict=False).with_columns(options[best].alias(id))
    return replace(table, frame=frame).noting(f"{table.name}: the id is taken from {best}.")
