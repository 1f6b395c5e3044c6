"""Cohorts from frames and arrays. A table is a cohort without time, in the order of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import ids, sentinels
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.frames import series_of
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, check_width
from unfilled.data.cohort.linking import found_groups
from unfilled.data.cohort.samples import CohortData, Samples
from unfilled.data.cohort.selection import add_columns
from unfilled.data.cohort.store_builder import StoreBuilder
from unfilled.errors import quoted


def table_cohort(
    table: Table,
    roles: Roles,
    given: dict[str, Any] | None = None,
    *,
    has_names: bool = True,
    index: dict[str, np.ndarray] | None = None,
) -> CohortData:
    """One sample for each row. Roles whose columns `table` lacks are passed over."""
    notes, builder, rows = Notes.of([table]), StoreBuilder(), np.arange(len(table))
    if roles.columns and (unused := table.repeated.difference(roles.columns, roles.named)):
        table = replace(table, frame=table.frame.drop(unused))  # A model was fitted without them.
    table = sentinels.blanked(table, roles, notes)
    add_columns(builder, table, rows, None, roles, notes)
    names = _named(table, roles.id, "id", table.row_numbers)
    groups = _named(table, roles.group, "group", names)
    if roles.id in table.columns and roles.group is not None:
        ids.check_whole_subjects(names, groups, quoted(roles.group))
    outcomes = {name: table.typed(table.column(name)) for name in roles.outcomes if name in table.columns}
    has_ids = roles.id in table.columns
    store, roles = builder.build(len(table), None), table.remembered_in(roles)
    first_rows, links = (
        (None, ())
        if roles.group in table.columns
        else found_groups(table, store, index or {}, has_ids=has_ids)
    )
    return CohortData(
        Samples(
            store,
            rows,
            names,
            groups if first_rows is None else names[first_rows],
            outcomes=outcomes,
            roles=roles,
            notes=notes,
            has_ids=has_ids,
            has_names=has_names,
            links=links,
            given=given or {},
        )
    )


def _named(table: Table, column: str | None, role: str, default: np.ndarray) -> np.ndarray:
    return default if column is None or column not in table.columns else ids.shown_column(table, column, role)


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
    notes, builder, rows = Notes(), StoreBuilder(), np.arange(n_samples)
    time = np.tile(np.arange(n_steps, dtype=np.float64), n_samples)
    add_columns(builder, table, rows.repeat(n_steps), time, Roles(), notes)
    store = builder.build(n_samples, Clock("number"))
    return CohortData(
        Samples(
            store,
            rows,
            rows + 1,
            rows + 1,
            start=np.zeros(n_samples),
            notes=notes,
            has_ids=False,
            has_names=False,
        )
    )
