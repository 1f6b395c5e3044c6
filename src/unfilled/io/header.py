"""Column names for rows of text, and refusal of rows that are not data."""

import re
from collections import Counter

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.roles import Roles
from unfilled.data.table import Table, check_names
from unfilled.errors import InputError, counted, listed, quoted

_TOTAL = r"(?i)^\s*(?:grand |sub)?(?:totals?|sum|mean|average):?\s*$"
_VALUE = r"[<>=+-]*\s*[.,]?\d[\d.,:/ TZeE+%-]*"
"""A number, a date or a time."""
_SAMPLE = 1_000


def named(
    rows: pl.DataFrame,
    lines: np.ndarray,
    name: str,
    header: bool | None,
    columns: tuple[str, ...] | None,
    fitted: Roles,
) -> Table:
    """The table under its own header, or else under `columns`, the fitted columns, or numbered ones."""
    if rows.is_empty():
        raise InputError(f"{name} is empty. Export it again.")
    first, notes = [(cell or "").strip() for cell in rows.row(0)], []
    if header is None:
        header = _has_header(rows, first, f"{name}, line {lines[0]}", columns, fitted)
    if columns is not None and len(columns) != rows.width:
        raise InputError(
            f"{name} has {counted(rows.width, 'column')}, but columns= names {len(columns)}. Name each."
        )
    names = list(columns or (first if header else _fitted_names(rows.width, name, fitted)))
    if header:
        rows = rows.slice(1)
    elif columns is None:
        notes.append(f"{name} has no header, so its columns are named {listed(names, 2)}.")
    kept = []
    for index, (label, column) in enumerate(zip(names, rows, strict=True)):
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
    table = Table(pl.DataFrame(kept), name, lines=lines[int(header) :], from_text=True, notes=notes)
    _refuse_other_rows(table)
    return table


def _has_header(
    rows: pl.DataFrame, first: list[str], where: str, columns: tuple[str, ...] | None, fitted: Roles
) -> bool:
    """Whether the first line is names. Where it could be either, the user is asked, so no row is lost."""
    if 2 * len(set(first) & set(columns or fitted.columns)) > len(first):
        return True
    found = Counter(_like(cell, column.slice(1)) for cell, column in zip(first, rows, strict=True))
    n_data = found["integer"] + found["value"] + found["known word"]
    if columns is not None:
        if not found["name"]:
            return False
    elif found["name"]:
        if not found["value"]:  # Years and item codes are names too, but 7.35 is not.
            return True
    elif found["new word"] >= n_data and not found["integer"] + found["value"]:
        return True
    elif (found["value"] or not found["new word"]) and first != [str(number) for number in range(len(first))]:
        return False
    raise InputError(
        f"{where} ({listed(first, 3)}) could be column names or data. Say which, with header=True or header=False."
    )


def _like(cell: str, below: pl.Series) -> str:
    """What a cell of the first line looks like, given those below it."""
    if not cell or cell in ("NA", "na"):  # A gap or sodium.
        return "either"
    if re.fullmatch(r"\d+", cell):
        return "integer"
    if cell in cells.MISSING or re.fullmatch(_VALUE, cell):
        return "value"
    filled = cells.stripped(below.head(_SAMPLE)).drop_nulls()
    if filled.str.contains(f"^{_VALUE}$").sum() > len(filled) / 2:
        return "name"
    return "known word" if below.str.strip_chars().eq(cell).any() else "new word"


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
