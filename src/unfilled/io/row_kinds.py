"""Telling rows of data from the other rows of a text file: headers, units and totals."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.table import Table
from unfilled.errors import InputError, listed, quoted

_TOTAL = r"(?i)^\s*(?:grand |sub)?(?:totals?|sum|mean|average)\s*(?:\(.*\))?:?\s*$"
_VALUE = r"[<>=+-]*\s*[.,]?\d[\d.,:/ TZeE+%-]*"
"""A number, a date or a time."""
_SAMPLE = 1_000


def first_row(rows: pl.DataFrame) -> list[str]:
    return [(cell or "").strip() for cell in rows.row(0)]


def has_header(rows: pl.DataFrame, known: Sequence[str], *, names_given: bool) -> bool | None:
    """Whether the first row is column names; `None` where it could be either, so that no row is lost.

    `known` are the names to expect. With `names_given`, the user has said that there should be no header.
    """
    first = first_row(rows)
    if 2 * len(set(first) & set(known)) > len(first) or _is_repeated_header(rows, first):
        return True
    found = Counter(_like(cell, column.slice(1)) for cell, column in zip(first, rows, strict=True))
    integers = [int(cell) for cell in first if cell.isascii() and cell.isdigit()]
    counting = len(integers) > 1 and set(np.diff(integers)) == {1}
    if found["name"]:
        # Years, item codes and question numbers are names too, but 63 and 7.35 are not.
        are_names = not found["value"] and (counting or found["name"] > len(integers) or min(integers) > 999)
        return True if are_names and not names_given else None
    only_new_words = not (integers or found["value"] or found["known word"])
    if names_given:
        return None if only_new_words and rows.height > 1 else False
    if only_new_words:
        return True
    is_numbering = first == [str(number) for number in range(len(first))]  # As pandas names columns.
    return False if (found["value"] or not found["new word"]) and not is_numbering else None


def refuse_other_rows(table: Table) -> None:
    """Refuse a repeated header, a row of totals at the end, and a row of units at the top."""
    if not len(table):
        return
    frame, first = table.frame, table.frame.to_series()
    if frame.width > 1 and (again := _equal_to(frame, frame.columns)).any():
        raise InputError(f"{table.where(int(again.argmax()))}: the header comes again. Remove that line.")
    for row in range(max(len(table) - 5, 0), len(table)):
        if re.match(_TOTAL, first[row] or "") and (first == first[row]).sum() == 1:
            raise InputError(f"{table.where(row)}: {quoted(first[row])} is not a row of data. Remove it.")
    top = first_row(frame)
    pairs = [(cell, column) for cell, column in zip(top, frame, strict=True) if cell not in cells.MISSING]
    found = Counter(_like(cell, column.slice(1)) for cell, column in pairs)
    only_dashes = "" in top and set("".join(top)) == {"-"}
    if only_dashes or (found["name"] > 1 and not found["integer"] + found["value"]):
        raise InputError(
            f"{table.where(0)} ({listed(top, 3)}) has no numbers where the other rows have them. If it holds "
            "units, remove it; if it is the header, remove the title above it."
        )


def _like(cell: str, below: pl.Series) -> str:
    """What a cell looks like, given those below it. A "name" is a word above numbers."""
    if not cell or cell in ("NA", "na"):  # A gap or sodium.
        return "either"
    if re.fullmatch(r"[0-9]+", cell):
        return "integer"
    if cell in cells.MISSING or re.fullmatch(_VALUE, cell):
        return "value"
    if below.head(100 * _SAMPLE).str.strip_chars().eq(cell).any():
        return "known word"
    return "name" if _share_of_values(below) > 1 / 2 else "new word"


def _share_of_values(column: pl.Series) -> float:
    filled = cells.stripped(column.head(_SAMPLE)).drop_nulls()
    return float(filled.str.contains(f"^{_VALUE}$").sum()) / max(len(filled), 1)


def _equal_to(rows: pl.DataFrame, texts: list[str]) -> np.ndarray:
    each = [column.eq_missing(text).to_numpy() for column, text in zip(rows, texts, strict=True)]
    return np.logical_and.reduce(each)


def _is_repeated_header(rows: pl.DataFrame, first: list[str]) -> bool:
    """As in files that were joined by hand, where the names also stand among the values."""
    if any(re.fullmatch(_VALUE, cell) for cell in first) or _equal_to(rows, first).sum() < 2:
        return False
    return any(_share_of_values(column) > 1 / 3 for column in rows)
