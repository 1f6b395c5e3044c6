"""Column names for rows of text, and refusal of rows that are not data."""

import re
from collections import Counter

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.roles import Roles
from unfilled.data.table import Table, check_names
from unfilled.errors import InputError, counted, listed, quoted

_TOTAL = r"(?i)^\s*(?:grand |sub)?(?:totals?|sum|mean|average)\s*(?:\(.*\))?:?\s*$"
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
    filled = np.logical_or.reduce([column.str.contains(r"\S").fill_null(False).to_numpy() for column in rows])
    rows, lines, empty_lines = rows.filter(filled), lines[filled], lines[~filled]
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
    if len(empty_lines := empty_lines[(lines[0] < empty_lines) & (empty_lines < lines[-1])]):
        notes.append(
            f"{name}: {counted(len(empty_lines), 'empty row')} set aside, the first on line {empty_lines[0]}."
        )
    table = Table(
        pl.DataFrame(kept),
        name,
        lines=lines[int(header) :],
        from_text=True,
        empty_lines=empty_lines,
        notes=notes,
    )
    _refuse_other_rows(table)
    return table


def _has_header(
    rows: pl.DataFrame, first: list[str], where: str, columns: tuple[str, ...] | None, fitted: Roles
) -> bool:
    """Whether the first line is names. Where it could be either, the user is asked, so no row is lost."""
    if 2 * len(set(first) & set(columns or fitted.columns)) > len(first):
        return True
    if (
        not any(re.fullmatch(_VALUE, cell) for cell in first)
        and _equal_to(rows, first).sum() > 1
        and _has_numbers(rows)
    ):
        return True  # Files joined by hand.
    found = Counter(_like(cell, column.slice(1)) for cell, column in zip(first, rows, strict=True))
    integers = [int(cell) for cell in first if cell.isascii() and cell.isdigit()]
    n_numbers, counting = len(integers) + found["value"], len(integers) > 1 and set(np.diff(integers)) == {1}
    if found["name"]:
        # Years, item codes and question numbers are names too, but 63 and 7.35 are not.
        is_header = not found["value"] and (counting or found["name"] > len(integers) or min(integers) > 999)
        is_data = False
    else:
        is_header = not n_numbers and not found["known word"] and (columns is None or rows.height > 1)
        is_data = bool(columns or found["value"] or not found["new word"]) and not is_header
        is_data &= columns is not None or first != [str(number) for number in range(len(first))]
    if is_data or (is_header and columns is None):
        return not is_data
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
    if below.head(100 * _SAMPLE).str.strip_chars().eq(cell).any():
        return "known word"
    return "name" if filled.str.contains(f"^{_VALUE}$").sum() > len(filled) / 2 else "new word"


def _equal_to(rows: pl.DataFrame, cells: list[str]) -> np.ndarray:
    return np.logical_and.reduce(
        [(c == cell).fill_null(False).to_numpy() for c, cell in zip(rows, cells, strict=True)]
    )


def _has_numbers(rows: pl.DataFrame) -> bool:
    return any(
        column.head(_SAMPLE).str.contains(f"^{_VALUE}$").sum() > min(len(column), _SAMPLE) / 3
        for column in rows
    )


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
    again = _equal_to(frame, frame.columns)
    if frame.width > 1 and again.any():
        raise InputError(f"{table.where(int(again.argmax()))}: the header comes again. Remove that line.")
    first = frame.to_series()
    for row in range(max(len(table) - 5, 0), len(table)):
        if re.match(_TOTAL, first[row] or "") and (first == first[row]).sum() == 1:
            raise InputError(f"{table.where(row)}: {quoted(first[row])} is not a row of data. Remove it.")
    top = [(column[0] or "").strip() for column in frame]
    pairs = [(cell, column) for cell, column in zip(top, frame, strict=True) if cell not in cells.MISSING]
    found = Counter(_like(cell, column.slice(1)) for cell, column in pairs)
    only_dashes = "" in top and set("".join(top)) == {"-"}
    if only_dashes or (found["name"] > 1 and not found["integer"] + found["value"]):
        raise InputError(
            f"{table.where(0)} ({listed(top, 3)}) has no numbers where the other rows have them. If it holds "
            "units, remove it; if it is the header, remove the title above it."
        )
