"""Column names for rows of text."""

from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data.roles import Roles
from unfilled.data.table import Table, check_names
from unfilled.errors import InputError, counted, listed
from unfilled.io import row_kinds


def filled_rows(rows: pl.DataFrame, lines: np.ndarray, name: str) -> Table:
    """The rows that hold anything, under no names yet."""
    filled = np.logical_or.reduce([column.str.contains(r"\S").fill_null(False).to_numpy() for column in rows])
    if not filled.any():
        raise InputError(f"{name} is empty. Export it again.")
    lines, empty = lines[filled], lines[~filled]
    empty = empty[(lines[0] < empty) & (empty < lines[-1])]
    notes = [f"{name}: {counted(len(empty), 'empty row')} set aside, from line {line}." for line in empty[:1]]
    return Table(rows.filter(filled), name, lines=lines, from_text=True, empty_lines=empty, notes=notes)


def named(table: Table, header: bool | None, columns: tuple[str, ...] | None, fitted: Roles) -> Table:
    """`table` under its own header, or else under `columns`, the fitted columns, or numbered ones."""
    first, where, notes = row_kinds.first_row(table.frame), table.where(0), list(table.notes)
    if columns is not None and len(columns) != len(first):
        raise InputError(
            f"{table.name} has {counted(len(first), 'column')}, but columns= names {len(columns)}. Name each."
        )
    if header is None:
        header = row_kinds.has_header(table.frame, columns or fitted.columns, names_given=columns is not None)
    if header is None:
        raise InputError(
            f"{where} ({listed(first, 3)}) could be column names or data. "
            "Say which, with header=True or header=False."
        )
    names = list(columns or (first if header else _fitted_names(len(first), table.name, fitted)))
    if header:
        table = table.take(slice(1, None))
    elif columns is None:
        notes.append(f"{table.name} has no header, so its columns are named {listed(names, 2)}.")
    table = replace(table, frame=_under(names, table, where, notes), notes=notes)
    row_kinds.refuse_other_rows(table)
    return table


def _under(names: list[str], table: Table, where: str, notes: list[str]) -> pl.DataFrame:
    """The columns that have a name. One without must be empty, or an exported row index."""
    kept = []
    for index, (label, column) in enumerate(zip(names, table.frame, strict=True)):
        if label:
            kept.append(column.alias(label))
        elif index == 0 and column.cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column):
            notes.append(
                f"{table.name}: the first column has no name and numbers the rows, so it is set aside."
            )
        elif column.str.contains(r"\S").any():
            raise InputError(
                f"{where}: column {index + 1} has no name. Name it or, if this line is a title, remove the "
                "lines above the header."
            )
    check_names([column.name for column in kept], table.name)
    return pl.DataFrame(kept)


def _fitted_names(width: int, name: str, fitted: Roles) -> list[str]:
    if not fitted.columns:
        return [f"column_{number + 1}" for number in range(width)]
    for names in (fitted.columns, [column for column in fitted.columns if column not in fitted.outcomes]):
        if len(names) == width:
            return list(names)
    raise InputError(
        f"{name} has no header and {counted(width, 'column')}, but the model was fitted on "
        f"{len(fitted.columns)}. Add a header line, or name them with columns=."
    )
