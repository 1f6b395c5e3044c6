"""Static and labels tables that are not simply stacked: undated codes, patients, and labels in several tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.column_names import names_a_patient, names_a_record
from unfilled.data.cells.roles import FILENAME, Roles, unshifted
from unfilled.data.cells.table import Table, name_key
from unfilled.data.formats import sources, stacking
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.event_inputs import filled
from unfilled.errors import InputError, counted, kw, listed, quoted

UNDATED = "<known from the start>"
"""A column of the events that marks the rows which the user gave as static."""
WITNESS = "<of another piece>"
"""One that marks the rows which only show how the events are written. See `large.spill`."""
_ROW_NUMBERS = ("row id", "rownames", "index", "unnamed: 0")


def undated_codes(static: Any, roles: Roles, options: FileOptions) -> tuple[list[Table], list[Table]]:
    """Of the static tables, those that list codes, as events without a time; and the others.

    Such a table has a column of `variable=`, and several rows for an id, or nothing else.
    """
    coded = []
    others = []
    for table in sources.parts(static, "The static table", options.for_side_tables(), roles.named):
        own = table.spelled_like(roles.named)
        id = next((name for name in roles.columns_of(roles.id) if name in own.columns), None)
        has_codes = id is not None and not set(roles.columns_of(roles.variable)).isdisjoint(own.columns)
        if has_codes and (
            roles.has_undated
            or set(own.columns) <= roles.reserved
            or own.frame[str(id)].is_duplicated().any()
        ):
            if not (dates := [name for name in roles.columns_of(roles.time) if name in own.columns]):
                own = own.with_columns(pl.lit(None).alias(roles.columns_of(roles.time)[0]))
            is_dated = np.any(
                [np.zeros(len(own), bool), *(filled(own.frame[name]) for name in dates)], axis=0
            )
            mark = pl.when(pl.Series(~is_dated)).then(True).alias(UNDATED)
            coded.append(
                own.with_columns(mark).noting(f"{own.name}: codes without a time are known from the start.")
            )
        else:
            others.append(table)
    return coded, others


def for_each_stay(patients: Table, roles: Roles, others: list[Table]) -> Table:
    """A static table that has patients and no id, with a patient's row for each of their ids.

    One of the `others` must say whose each id is. Otherwise the table stays as it is.
    """
    id = str(roles.id)
    links = (
        (own, name, other)
        for other in reversed(others)
        for name in (filter(names_a_patient, other.columns) if roles.group is None else [roles.group])
        for own in patients.columns
        if name in other.columns and name_key(own) == name_key(name)
    )
    if (link := next(links, None)) is None:
        return patients
    own, name, other = link
    keys, of_stay = ids.keys_of(other, name, "group", needed=False)
    own_keys, of_row = ids.keys_of(patients, own, "group", needed=False)
    position = np.append(cells.positions(ids.respelled(own_keys, keys), keys), -1)
    stays = other.frame.select(id).with_columns(pl.Series("<patient>", of_stay, pl.Int64))
    stays = stays.filter(of_stay >= 0).unique(maintain_order=True)
    rows = pl.DataFrame({"<patient>": position[of_row].astype(np.int64)}).with_row_index("<row>")
    pairs = stays.drop_nulls().join(rows, on="<patient>", maintain_order="left")
    if pairs.is_empty():
        raise InputError(
            f"{patients.name} and {other.name} have no {quoted(name)} in common. Give both the same ids."
        )
    joined = patients.take(pairs["<row>"].to_numpy())
    for column in joined.frame.drop(own):
        if (
            names_a_record(column.name)
            and not names_a_patient(column.name)
            and name_key(column.name) not in _ROW_NUMBERS
        ):
            n_alike = (cells.as_names(column) == cells.as_names(pairs[id])).sum()
            if n_alike > pairs["<row>"].n_unique() / 2:
                raise InputError(
                    f"{patients.name} has the ids of stays as {quoted(column.name)}, so a row is not for all of a "
                    f"patient's stays. Pass {kw.id([id, column.name])}."
                )
    joined = replace(joined, frame=joined.frame.drop(own).with_columns(pairs[id]))
    return joined.noting(
        f"{patients.name}: joined by {quoted(name)}, so a patient's row serves each {quoted(id)}."
    )


def check_one_kind_of_id(tables: list[Table], roles: Roles) -> None:
    """Refuse a table whose only id is a later one of several, where another table shows that to be of another kind."""
    first = str(roles.id)  # This column is now merged, so in a table that lacked it, it equals the later one.
    for name in () if FILENAME in roles.columns_of(first) else roles.columns_of(first)[1:]:
        relying: list[Table] = []
        differing: list[Table] = []
        for table in (each for each in tables if name in each.columns and each.frame[name].count()):
            one, other = (
                cells.as_names(table.frame[each]).str.strip_chars_start("0") for each in (first, name)
            )
            (differing if (one != other).any() else relying).append(table)
        if relying and differing:
            raise InputError(
                f"{quoted(first)} and {quoted(name)} differ in {differing[0].name}, so they are not two names of one "
                f"id, and {relying[0].name} has only the second. Pass {kw.id(first)} alone. If {quoted(name)} is the "
                f"patient, pass {kw.group(name)}, by which a static table is then joined."
            )


def joined_labels(labels: Any, roles: Roles, options: FileOptions, known: set[str]) -> list[Table]:
    """The labels tables, of which those that share nothing but ids and anchors are joined by them."""
    wanted = {*roles.named, *known}
    alike = dict[frozenset[str], list[Table]]()
    for part in sources.parts(labels, "The labels table", options.for_side_tables(), wanted):
        alike.setdefault(frozenset(map(name_key, part.columns)), []).append(part)
    parts = [part for own in alike.values() for part in own]
    if len(alike) < 2:
        return parts
    anchors = {name for each in (roles.start, roles.end) for name in roles.columns_of(unshifted(each))}
    named = {*roles.columns_of(roles.id), *roles.columns_of(roles.group), *anchors}

    def keys_in(table: Table) -> set[str]:
        own = (name for name in table.columns if name_key(name) not in _ROW_NUMBERS)
        return {name for name in own if name in named or names_a_record(name)}

    tables = []
    for own in alike.values():
        tables.append(
            sources.load(own, "", options.for_side_tables(), wanted, verbatim=keys_in(own[0]), id=roles.id)
        )
        wanted |= set(tables[-1].columns)
    # The table with the most kinds of id has the finest rows, such as stays within admissions.
    whole, *others = sorted(tables, key=lambda table: -len(keys_in(table)))
    for other in others:
        shared = [
            name for name in whole.columns if name in other.columns and name_key(name) not in _ROW_NUMBERS
        ]
        if not shared or not set(shared) <= keys_in(other) or set(other.columns) <= set(whole.columns):
            return parts
        whole = _joined(whole, other, shared, anchors, keeps_all=keys_in(whole) == keys_in(other))
    return [whole]


def _joined(one: Table, other: Table, keys: list[str], anchors: set[str], *, keeps_all: bool) -> Table:
    """The rows of the table in which the keys repeat, or else of `one`, each with its row of the other table.

    With `keeps_all`, rows of `other` that match none are kept too, if the keys repeat in neither.
    """
    one, other = (stacking.plain(each) for each in (one, other))
    ours = []
    theirs = []
    for name in keys:
        if name in anchors:
            texts = [
                each.cast(pl.String)
                for each in stacking.of_one_type([one.frame[name], other.frame[name]], one.name)
            ]
        else:
            (a, in_a), (b, in_b) = (ids.keys_of(each, name, "id", needed=False) for each in (one, other))
            pairs = (a, in_a), (ids.respelled(b, a), in_b)
            texts = [own.gather(pl.Series(rows).replace(-1, None)) for own, rows in pairs]
        ours.append(texts[0].alias(name))
        theirs.append(texts[1].alias(name))
    left = pl.DataFrame(ours)
    right = pl.DataFrame(theirs)
    repeats = [each.frame.n_unique() > own.n_unique() for each, own in ((one, left), (other, right))]
    if all(repeats):
        raise InputError(
            f"{one.name} and {other.name} are joined by {listed(keys)}, which repeats in both. Give them an id of the "
            "stay in common, or join them yourself."
        )
    if repeats[1]:
        one, other, left, right = other, one, right, left
    numbered = right.with_row_index("<row>").unique(keys, keep="first")
    row = left.join(numbered, on=keys, how="left", maintain_order="left")["<row>"]
    if not row.count() and not keeps_all:
        raise InputError(
            f"{one.name} and {other.name} have no {listed(keys)} in common. Give both the same ids."
        )
    added = other.frame.drop(one.columns, strict=False).select(pl.all().gather(row))
    lacking = f", which has no row for {counted(row.null_count(), 'sample')}" if row.has_nulls() else ""
    whole = replace(
        one,
        frame=one.frame.hstack(added),
        read=(*one.read, *other.read),
        notes=[*one.notes, *other.notes, f"{one.name}: joined by {listed(keys)} with {other.name}{lacking}."],
        warnings=(*one.warnings, *other.warnings),
    )
    rest = np.setdiff1d(numbered["<row>"], row.drop_nulls())
    if keeps_all and not any(repeats) and len(rest):
        return stacking.stack([whole, replace(other.take(rest), read=(), notes=[], warnings=())], None)
    return whole
