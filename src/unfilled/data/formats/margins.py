"""The rows in and around a table that are no data: titles, rules, units, totals, footers and the header again.

A row goes only if its cells show that it is no record. One that may or may not be is refused.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.table import Table
from unfilled.data.formats import row_kinds, totals
from unfilled.data.formats.delimited import Ragged
from unfilled.errors import InputError, listed, quoted

_MOST_LINES = 40
"""How far from either end of a table such rows are looked for."""
_MOST_COMMENTS = 500
_LEAD_IN = r"[^\W\d][\w ]{1,30}:(?: |$)|(?:exported|generated|printed|created|end of|page \d|confidential)\b"
_REMARK = rf"(?i){_LEAD_IN}|\*+ ?[^\W\d]{{2}}"
_PROSE = r"[^<>\d].*[^\W\d].* .*[^\W\d]{2}"


def without_comments(table: Table, ragged: Ragged, header: bool | None, known: Sequence[str]) -> Table:
    """The table without the first lines that begin with `#`.

    One that is the header, or a record such as `#17`, stays.
    """
    first = table.frame.to_series()
    if not (first[0] or "").lstrip().startswith("#"):
        return table
    is_marked = first.str.contains(r"^\s*#").fill_null(False) & ~first.is_in(cells.MISSING).fill_null(False)
    n_marked = len(table) if is_marked.all() else int(is_marked.arg_min() or 0)
    if n_marked > _MOST_COMMENTS:  # They are records, whose ids begin with #.
        return table
    lines = table.line_numbers
    full = [at for at in range(n_marked) if lines[at] not in ragged]
    full = [at for at in full if table.frame.width == 1 or any(row_kinds.first_row(table.frame[at])[1:])]
    below = table.frame[n_marked : n_marked + 1_000]
    if below.is_empty():
        return table
    n_comments = n_marked
    if full and (header is False or not _is_header(below, known, is_likely=len(full) > 1)):
        named = [at for at in full if _is_header(pl.concat([table.frame[at], below]), known, is_likely=True)]
        n_comments = named[-1] if named else 0
        if named and header is False:  # Its names are a comment too.
            n_comments += 1
    return table.without(np.arange(n_comments), "a title or comment")


def _is_header(rows: pl.DataFrame, known: Sequence[str], *, is_likely: bool) -> bool:
    """Whether the first row is names. Unless that `is_likely`, being made of words is not enough."""
    if not row_kinds.has_header(rows, known, names_given=False) or row_kinds.are_units(rows):
        return False
    return is_likely or row_kinds.shows_names(rows) or set(row_kinds.first_row(rows)) <= set(known)


def without_titles(table: Table, ragged: Ragged, is_header: Callable[[pl.DataFrame], bool]) -> Table:
    """The table from the first row that fills the table's width, if that is a header. Else only plain comments go."""
    top = [[(cell or "").strip() for cell in row] for row in table.frame.head(_MOST_LINES).iter_rows()]
    filled = np.array(top, dtype=object) != ""
    width = table.frame.width
    widths = [ragged.get(line, width) for line in table.line_numbers[: len(top)].tolist()]
    is_aside = [_is_aside(row, n_fields) for row, n_fields in zip(top, widths, strict=True)]
    first = is_aside.index(False) if False in is_aside else 0
    for at in range(first, len(top) - 1):
        used = filled[at + 1 :][~np.array(is_aside[at + 1 :])].any(axis=0)
        # A row index has no name: its place is left empty or, by R, left out.
        n_lacking = (used & ~filled[at])[1 : widths[at]].sum()
        is_full = widths[at] in (width, width - 1) and not n_lacking and not top[at][0].endswith(":")
        is_wide = (widths[at] > 1 or width == 1) and filled[at].sum() >= (2 if used.sum() > 2 else 1)
        if is_full and is_wide and not is_aside[at]:
            is_brief = (2 * filled[:at].sum(axis=1) <= used.sum()).all()
            below = table.frame[at:]
            if at > first and is_header(below) and (is_brief or row_kinds.n_names(below) > 0):
                first = at
            break
    rules = [at for at in range(first + 1, min(first + 3, len(top))) if row_kinds.is_rule(top[at])]
    return table.without(np.array([*range(first), *rules], dtype=int), "a title or rule of the table")


def _is_aside(row: list[str], n_fields: int) -> bool:
    """Whether a row, whose line had `n_fields` before it was padded or cut, is a rule or a line that a tool added."""
    # In a table of one column, `without_comments` has left a line such as `#id` as the header.
    is_name = len(row) == n_fields == 1 and row[0].startswith("#")
    is_marked = bool(re.match(row_kinds.ASIDE, row[0])) and (n_fields != len(row) or not any(row[1:]))
    return row_kinds.is_rule(row) or (is_marked and not is_name)


def repeats_of_header(table: Table) -> np.ndarray:
    """The later rows that equal the first, as in files that were joined. Refuses another header among them."""
    frame = table.frame
    names = [name.lower() for name in row_kinds.first_row(table.frame)]
    named = [at for at, name in enumerate(names) if name]
    if len(named) < 2 or row_kinds.share_of_values(pl.Series(names)) > 1 / 2:
        return np.zeros(0, dtype=int)
    written = [cell for cell in frame.row(0) if cell]
    spellings = {spell(cell.strip()) for cell in written for spell in (str, str.lower, str.upper, str.title)}
    hits = (frame.to_series(at).is_in([*written, *spellings]).arg_true() for at in {*named[:3], named[-1]})
    if not len(rows := np.unique(pl.concat(hits).to_numpy())[1:]):
        return rows.astype(int)
    found = frame[:, named][rows].select(pl.all().str.strip_chars().str.to_lowercase().fill_null(""))
    same = row_kinds.equal_to(found, [names[at] for at in named])
    n_known = np.sum([column.is_in(names).to_numpy() & (column != "").to_numpy() for column in found], axis=0)
    for row in rows[~same & (n_known > 0) & (rows > 1)][:5].tolist():
        records = frame[np.setdiff1d(np.arange(1, min(len(frame), _MOST_LINES)), rows)]
        others = pl.concat([frame[row], records])
        first = row_kinds.first_row(others)
        if row_kinds.n_names(others) and not row_kinds.share_of_values(pl.Series(first)):
            raise InputError(
                f"{table.where(row)} ({listed(first, 3)}) is a header with other columns than "
                "the first. Save each table as a file of its own, and give them as a list."
            )
    return rows[same]


def without_footers(table: Table, ragged: Ragged, repeats: np.ndarray, titles: list[str]) -> Table:
    """The table without its totals and remarks.

    A remark ends the table, or a part of it before one of the header's `repeats`.
    """
    begins = np.append(0, repeats)
    is_remark = _remarks(table, ragged, begins, titles)
    lines = table.line_numbers[totals.labelled(table, begins, is_remark)]
    table = table.without(np.flatnonzero(is_remark), "a footer")
    return table.without(np.searchsorted(table.line_numbers, lines), "a row of totals")


def _remarks(table: Table, ragged: Ragged, begins: np.ndarray, titles: list[str]) -> np.ndarray:
    """Which rows are remarks. Each part is searched from its end, past any totals, up to its last record."""
    is_remark = np.zeros(len(table), dtype=bool)
    rows = np.append(begins[1:], len(table)) - 1
    for _ in range(_MOST_LINES):
        is_left = rows > begins
        begins = begins[is_left]
        rows = rows[is_left]
        goes_on = np.zeros(len(rows), dtype=bool)
        for at, row in enumerate(table.frame[rows].iter_rows()):
            filled = [text for cell in row if cell and (text := cell.strip())]
            if re.match(totals.LABEL, filled[0]):
                goes_on[at] = True
            elif not re.fullmatch(row_kinds.VALUE, filled[0]) or row_kinds.is_rule(row):
                goes_on[at] = _is_remark(table, int(rows[at]), int(begins[at]), filled, ragged, titles)
                is_remark[rows[at]] = goes_on[at]
        if not goes_on.any():
            break
        begins = begins[goes_on]
        rows = rows[goes_on] - 1
    return is_remark


def _is_remark(
    table: Table, row: int, begin: int, filled: list[str], ragged: Ragged, titles: list[str]
) -> bool:
    """Whether a row with the `filled` cells is text about the table. Its part of the table starts at `begin`."""
    text = filled[0]
    if row_kinds.is_rule(filled) or (len(filled) == 1 and re.match(row_kinds.ROW_COUNT, text)):
        return True
    lines = table.line_numbers
    is_ragged = lines[row] in ragged
    is_alone = len(filled) == 1 and table.frame.width > 1
    is_marked = bool(re.match(row_kinds.ASIDE, text) or re.match(_REMARK, text)) or text in titles
    if not is_marked and not (is_alone and re.match(_PROSE, text)):
        return False
    if not (table.frame[row, 0] or "").strip():
        return is_marked and is_ragged
    above = _first_cells(table, begin, row, ragged)
    is_usual = any(": " in cell if ": " in text else cell[0] == text[0] in "#*" for cell in above)
    if text in above or (is_marked and is_usual):
        return False
    is_set_off = lines[row] > lines[row - 1] + 1 and (row - begin < 2 or lines[row - 1] == lines[row - 2] + 1)
    among_codes = 2 * sum(bool(re.match(r"\S*\d", cell)) for cell in above) > len(above)
    if is_marked:
        has_values = any(re.fullmatch(row_kinds.VALUE, cell) for cell in filled[1:])
        if re.match(r"#\S+$", text) and (has_values or re.search(r"\d", text)):  # An id, such as #AB12.
            return False
        is_short = is_ragged or len(filled) <= 2 or (text.startswith("#") and not has_values)
        is_full = len(filled) == table.frame.width and not is_ragged
        if is_alone or (is_short and (among_codes or is_set_off) and not (is_full and has_values)):
            return True
        is_in_doubt = is_short and not is_full and (is_set_off or text.endswith(":"))
    else:
        n_more_words = len(text.split()) - max((len(cell.split()) for cell in above), default=1)
        if (among_codes and (n_more_words > 1 or is_set_off)) or (is_set_off and n_more_words > 2):
            return True
        is_in_doubt = among_codes or is_set_off or n_more_words > 2
    if is_in_doubt and not is_ragged:
        raise InputError(
            f"{table.where(row)} ({quoted(text)}) could be a remark or a row of data. Remove it if it is a remark. "
            "If it is data, write NA in its empty cells."
        )
    return False


def _first_cells(table: Table, begin: int, row: int, ragged: Ragged) -> list[str]:
    """The first cell of some records between two rows, which shows what that column holds."""
    rows = slice(begin + 1, min(row, begin + _MOST_LINES))
    found = [
        (cells_of_row[0] or "").strip()
        for cells_of_row, line in zip(table.frame[rows].iter_rows(), table.line_numbers[rows], strict=True)
        if line not in ragged and any(cells_of_row[1:])
    ]
    return [cell for cell in found if cell]


def without_units(table: Table, names: list[str], again: np.ndarray) -> Table:
    """The table without a row of units under the header and its repeats on the lines `again`.

    Refuses other words there.
    """
    if not len(table):
        return table
    top = row_kinds.first_row(table.frame)
    is_units = row_kinds.are_units(table.frame)
    if is_units is None:
        raise InputError(
            f"{table.where(0)} ({listed(top, 3)}) has no numbers where the other rows have them. If it holds "
            "units or labels, remove it; if it is the header, remove the title above it."
        )
    if not is_units:
        return table
    rows = np.unique(np.append(0, np.searchsorted(table.line_numbers, again)).clip(max=len(table) - 1))
    same = row_kinds.equal_to(table.frame[rows], table.frame.row(0))
    for row in rows[~same][:20].tolist():
        if row_kinds.are_units(pl.concat([table.frame[row], table.frame[1:_MOST_LINES]])) is not False:
            raise InputError(
                f"{table.where(row)} ({listed(row_kinds.first_row(table.frame[row]), 3)}) has other units than "
                f"{table.where(0)}. Convert the values to one unit."
            )
    units = tuple((name, unit) for name, unit in zip(names, top, strict=True) if unit not in cells.MISSING)
    return replace(table.without(rows[same], "a row of units"), units=units)
