"""Cohorts from frames and arrays. A table is a cohort without time, in the order of its rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unfilled.data.cells import ids, sentinels
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.column_names import is_id
from unfilled.data.cells.frames import series_of
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, check_width, notes_on, one_file_each
from unfilled.data.cohort.samples import CohortData, Samples
from unfilled.data.cohort.selection import add_columns
from unfilled.data.cohort.store import Store, StoreBuilder
from unfilled.errors import counted, quoted

_MANY_FILES = 10

_SURPRISE = np.log(100)
"""Equal rows are copies if a table of their size would hold such a pair by chance less than once in 100."""


def table_cohort(
    table: Table,
    roles: Roles,
    given: dict[str, Any] | None = None,
    *,
    has_names: bool = True,
    index: dict[str, np.ndarray] | None = None,
) -> CohortData:
    """One sample for each row. Roles whose columns `table` lacks are passed over."""
    notes = notes_on([table])
    builder = StoreBuilder()
    rows = np.arange(len(table))
    if roles.columns and (unused := table.repeated.difference(roles.columns, roles.named)):
        table = replace(table, frame=table.frame.drop(unused))  # A model was fitted without them.
    table = sentinels.blanked(table, roles, notes)
    add_columns(builder, table, rows, None, roles, notes)
    names = _column_or(table, roles.id, "id", table.row_numbers)
    groups = _column_or(table, roles.group, "group", names)
    has_ids = roles.id in table.columns
    if has_ids and roles.group is not None:
        ids.check_whole_subjects(names, groups, quoted(roles.group))
    outcomes = {name: table.typed(table.column(name)) for name in roles.outcomes if name in table.columns}
    store = builder.build(len(table), None, table.glossary)
    links = [] if roles.group in table.columns else _links(table, store, index or {}, has_ids=has_ids)
    samples = Samples(
        store,
        rows,
        names,
        names[_first_linked([first for _, first in links])] if links else groups,
        outcomes=outcomes,
        roles=table.remembered_in(roles),
        notes=notes,
        has_ids=has_ids,
        has_names=has_names,
        links=tuple(note for note, _ in links),
        given=given or {},
    )
    return CohortData(samples)


def _column_or(table: Table, column: str | None, role: str, default: np.ndarray) -> np.ndarray:
    """The id or group of each row, or `default` if the table has no such column."""
    if column is None or column not in table.columns:
        return default
    keys, which = ids.keys_of(table, column, role)
    return ids.shown(keys, table.column(column).dtype)[which]


def array_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def array_table(array: np.ndarray, names: list[str]) -> Table:
    """The table in a 2-D array of numbers, text or objects."""
    check_width(len(names), "X")
    if array.dtype.kind in "fiub":
        columns = [pl.Series(column.astype(np.float64)).fill_nan(None) for column in array.T]
    else:
        columns = [series_of(column.tolist()) for column in array.T]
    return Table(pl.DataFrame(dict(zip(names, columns, strict=True))), "X")


def steps_cohort(array: np.ndarray) -> CohortData:
    """A cohort from (samples, steps, variables), whose times are the step numbers from 0."""
    n_samples, n_steps, width = array.shape
    table = array_table(array.reshape(-1, width), array_names(width))
    notes = Notes()
    builder = StoreBuilder()
    rows = np.arange(n_samples)
    time = np.tile(np.arange(n_steps, dtype=np.float64), n_samples)
    add_columns(builder, table, rows.repeat(n_steps), time, Roles(), notes)
    store = builder.build(n_samples, Clock("number"))
    samples = Samples(
        store, rows, rows + 1, rows + 1, np.zeros(n_samples), notes=notes, has_ids=False, has_names=False
    )
    return CohortData(samples)


def _links(
    table: Table, store: Store, index: Mapping[str, np.ndarray], *, has_ids: bool
) -> list[tuple[str, np.ndarray]]:
    """The ways in which rows are linked: by an id, by their file, or as copies.

    Each is a note, with the first row that each row is so linked to. `index` has the keys of each named level of a
    pandas index.
    """
    inputs = [name for name in table.columns if name in store.columns]
    if len(table) < 2 or not inputs:
        return []
    links = []
    measured = []
    keys = {name: own for name, own in index.items() if is_id(name, own.max() + 1, len(own))}
    for name in inputs:
        column = table.column(name)
        if is_id(name, n_distinct := column.n_unique(), column.count()):
            keys[name] = ids.keys_of(table, name, "id", needed=False)[1]
        elif n_distinct < len(table) or not _numbers_the_rows(table.typed(column)):
            measured.append(name)
    for name, own in keys.items():
        if (first := _first_alike(own)) is not None:
            links.append((f"{quoted(name)} repeats, so the rows of each of its values are one group.", first))
    if _MANY_FILES <= len(table.sources) < len(table) and not has_ids:
        note = f"Each of the {len(table.sources):,} files may be one patient's, so its rows are one group."
        source = table.source_of_rows
        links.append((note + one_file_each(), np.searchsorted(source, source)))
    if measured and (first := _first_copies(table.frame[measured])) is not None:
        n_copies = int((first != np.arange(len(table))).sum())
        note = f"An earlier row is copied in {counted(n_copies, 'row')}. Copies are one group."
        links.append((note, first))
    return links


def _numbers_the_rows(column: pl.Series) -> bool:
    """Whether a column without repeats is a row number or a label, which a model does not use and copies differ in."""
    return not column.dtype.is_numeric() or ids.is_serial(column.drop_nulls().cast(pl.Float64).to_numpy())


def _first_alike(keys: np.ndarray) -> np.ndarray | None:
    """The first row with each row's key, where -1 is like no other; `None` if no key repeats."""
    rows = np.arange(len(keys))
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    first = np.where(keys < 0, rows, first[which])
    return None if (first == rows).all() else first


def _first_copies(frame: pl.DataFrame) -> np.ndarray | None:
    """`_first_alike` for equal rows whose values are too rare to be equal by chance."""
    _, first, which = np.unique(frame.hash_rows().to_numpy(), return_index=True, return_inverse=True)
    if len(first) == len(frame):
        return None
    # The chance that another row has the same value is that value's share among the different rows. Gaps
    # come together, so they prove nothing.
    different = frame[first]
    shares = different.select(
        pl.when(pl.col(name).is_not_null()).then(pl.len().over(name) / len(first)).log().alias(name)
        for name in frame.columns
    )
    log_chance = shares.sum_horizontal().to_numpy() + 2 * np.log(len(first)) - np.log(2)
    return _first_alike(np.where(log_chance[which] < -_SURPRISE, which, -1))


def _first_linked(links: list[np.ndarray]) -> np.ndarray:
    """The first row that each row reaches by any chain of `links`."""
    n_rows = len(links[0])
    targets = np.concatenate(links)
    sources = np.tile(np.arange(n_rows), len(links))
    graph = coo_array((np.ones(len(targets)), (sources, targets)), shape=(n_rows, n_rows))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]
