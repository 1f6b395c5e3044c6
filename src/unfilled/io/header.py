"""Column names for rows of text, and refusal of rows that are not data."""

import numpy as np
import polars as pl

from unfilled.data.table import Table, check_names
from unfilled.errors import InputError, quoted

_TOTAL = r"(?i)^\s*(?:grand |sub)?(?:totals?|sum|mean|average):?\s*$"


def named(rows: pl.DataFrame, lines: np.ndarray, name: str) -> Table:
    """The table under its header."""
    if rows.is_empty():
        raise InputError(f"{name} is empty. Export it again.")
    header = [(cell or "").strip() for cell in rows.row(0)]
    if pl.Series(header).cast(pl.Float64, strict=False).is_not_null().sum() > len(header) / 2:
        raise InputError(f"{name}, line {lines[0]}: these are numbers, not column names. Add a header line.")
    rows, notes = rows.slice(1), []
    kept = []
    for index, (label, column) in enumerate(zip(header, rows, strict=True)):
        if label:
            kept.append(column.alias(label))
        elif index == 0 and column.cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column):
            notes.append(f"{name}: the first column has no name and numbers the rows, so it is set aside.")
        elif column.str.contains(r"\S").any():
            raise InputError(
                f"{name}, line {lines[0]}: column {index + 1} has no name. Name it or, if this line is a "
                "title, remove the lines above the header."
            )
    check_names([column.name for column in kept], name)
    table = Table(pl.DataFrame(kept), name, lines=lines[1:], from_text=True, notes=notes)
    _refuse_other_rows(table)
    return table


def _refuse_other_rows(table: Table) -> None:
    if not len(table):
        return
    frame = table.frame
    again = frame.select(pl.all_horizontal(column == column.name for column in frame)).to_series()
    if table.frame.width > 1 and again.any():
        raise InputError(f"{table.where(again.arg_true()[0])}: the header comes again. Remove that line.")
    first = frame.to_series()
    if first.tail(1).str.contains(_TOTAL).any() and (first == first[-1]).sum() == 1:
        raise InputError(
            f"{table.where(len(table) - 1)}: {quoted(first[-1])} is not a row of data. Remove it."
        )
