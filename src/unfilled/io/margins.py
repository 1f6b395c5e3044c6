"""The rows in and around a table that are no data: titles, rules, units, totals, footers and the header again."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.table import Table
from unfilled.errors import InputError, listed
from unfilled.io import row_kinds
from unfilled.io.delimited import Ragged

_MOST_LINES = 40
"""How far from either end of a table such rows are looked for."""
_SUM = r"(?:grand |sub-?)?(?:totals?|totaal|totale|sum|summe|somme|suma|gesamt\w*)(?: (?:patients|cases|rows|records))?"
_MEAN = "mean|average|avg|mittelwert"
_STATISTIC = r"median|sd|st\.? ?d(?:\.? ?d?ev)?[.\w]{0,2}|var(?:iance)?|min(?:imum)?|max(?:imum)?|count|n|all"
_PLAIN_TOTAL, _TOTAL = (
    rf"(?i)^(?:{_SUM}|{_MEAN}{more})\s*(?:\(.*\)|± ?sd)?:?$" for more in ("", f"|{_STATISTIC}")
)
_REMARK = (
    r"(?i)^(?:[^\W\d][\w ]{1,30}: |\*|(?:exported|generated|printed|created|end of|page \d|confidential)\b)"
)


def without_titles(table: Table, ragged: Ragged, is_header: Callable[[pl.DataFrame], bool]) -> Table:
    """From the first row that fills the table's width, if that is a header. Else only plain comments go."""
    top = [[(cell or "").strip() for cell in row] for row in table.frame.head(_MOST_LINES).iter_rows()]
    filled, width = np.array(top, dtype=object) != "", table.frame.width
    widths = [ragged.get(line, width) for line in table.line_numbers[: len(top)].tolist()]
    is_aside = [
        row_kinds.is_rule(row)
        or (bool(re.match(row_kinds.ASIDE, row[0])) and (n != width or not any(row[1:])))
        for row, n in zip(top, widths, strict=True)
    ]
    first = is_aside.index(False) if False in is_aside else 0
    for at in range(first, len(top) - 1):
        used = filled[at + 1 :][~np.array(is_aside[at + 1 :])].any(axis=0)
        # A row index has no name: its place is left empty or, by R, left out.
        n_lacking = (used & ~filled[at])[1 : widths[at]].sum()
        is_full = widths[at] in (width, width - 1) and not n_lacking and not top[at][0].endswith(":")
        if (
            is_full
            and not is_aside[at]
            and (widths[at] > 1 or width == 1)
            and filled[at].sum() > (used.sum() > 2)
        ):
            is_brief = (2 * filled[:at].sum(axis=1) <= used.sum()).all()
            below = table.frame[at:]
            if at > first and is_header(below) and (is_brief or row_kinds.n_names(below) > 0):
                first = at
            break
    rules = [at for at in range(first + 1, min(first + 3, len(top))) if row_kinds.is_rule(top[at])]
    return table.without(np.array([*range(first), *rules], dtype=int), "a title or rule of the table")


def repeats_of_header(table: Table) -> np.ndarray:
    """The later rows that equal the first, as in files that were joined. Refuses another header among them."""
    frame, names = table.frame, [name.lower() for name in row_kinds.first_row(table.frame)]
    named = [at for at, name in enumerate(names) if name]
    if len(named) < 2 or row_kinds.share_of_values(pl.Series(names)) > 1 / 2:
        return np.zeros(0, dtype=int)
    written = [cell for cell in frame.row(0) if cell]
    spellings = {spell(cell.strip()) for cell in written for spell in (str, str.lower, str.upper, str.title)}
    hits = (frame.to_series(at).is_in([*written, *spellings]).arg_true() for at in {*named[:3], named[-1]})
    rows = np.unique(pl.concat(hits).to_numpy())[1:]
    found = [
        frame.to_series(at).gather(rows).str.strip_chars().str.to_lowercase().fill_null("") for at in named
    ]
    same = np.logical_and.reduce(
        [(column == names[at]).to_numpy() for column, at in zip(found, named, strict=True)]
    )
    n_known = np.sum([column.is_in(names).to_numpy() & (column != "").to_numpy() for column in found], axis=0)
    for row in rows[~same & (n_known > 0) & (rows > 1)][:5].tolist():
        others = pl.concat(
            [frame[row], frame[np.setdiff1d(np.arange(1, min(len(frame), _MOST_LINES)), rows)]]
        )
        if row_kinds.n_names(others) and not row_kinds.share_of_values(
            pl.Series(row_kinds.first_row(others))
        ):
            raise InputError(
                f"{table.where(row)} ({listed(row_kinds.first_row(others), 3)}) is a header with other columns than "
                "the first. Save each table as a file of its own, and give them as a list."
            )
    return rows[same]


def without_footers(table: Table, ragged: Ragged, repeats: np.ndarray, titles: list[str]) -> Table:
    """Without the totals and remarks that end the table, or a part of it before one of the header's `repeats`."""
    begins, rows = np.append(0, repeats), np.append(repeats, len(table)) - 1
    found: dict[str, list[np.ndarray]] = {"a footer": [], "a total": []}
    for _ in range(_MOST_LINES):
        begins, rows = begins[rows > begins], rows[rows > begins]
        if not len(rows):
            break
        remark, total = _kinds(table, rows, ragged, titles, len(repeats) + 1)
        found["a footer"].append(rows[remark])
        found["a total"].append(rows[total & ~remark])
        begins, rows = begins[remark | total], rows[remark | total] - 1
    footers, totals = (np.concatenate([np.zeros(0, dtype=int), *parts]) for parts in found.values())
    totals = np.union1d(totals, _stray_totals(table, np.append(footers, totals), len(repeats) + 1))
    totals = np.union1d(totals, _subtotals(table)) if len(totals) else totals
    lines = table.line_numbers[totals]
    table = table.without(footers, "a footer")
    return table.without(np.flatnonzero(np.isin(table.line_numbers, lines)), "a row of totals")


def _kinds(
    table: Table, rows: np.ndarray, ragged: Ragged, titles: list[str], n_parts: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which of `rows` are remarks, and which are totals."""
    part = table.frame[rows].select(pl.all().str.strip_chars().replace("", None))
    label = part.select(pl.coalesce(pl.all())).to_series()
    n_filled = part.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    lines = table.line_numbers
    is_ragged = pl.Series([line in ragged for line in lines[rows].tolist()])
    is_alone = (n_filled == 1) & part.to_series().is_not_null() & (part.width > 1)
    set_off = pl.Series(lines[rows] > lines[rows - 1] + 1) | (
        row_kinds.share_of_values(table.frame.to_series()) > 1 / 2
    )
    is_prose = label.str.contains(r"[^\W\d]{2}.* .*[^\W\d]{2}") & set_off & is_alone
    remark = label.str.contains(row_kinds.ASIDE) | label.str.contains(_REMARK) | label.is_in(titles)
    remark = is_prose | (remark & (is_alone | is_ragged)) | label.str.contains(row_kinds.ROW_COUNT)
    remark |= part.select(
        pl.all_horizontal(pl.all().str.contains(row_kinds.RULE).fill_null(True))
    ).to_series() & (label.str.len_chars() > 2)
    is_labelled = label.str.contains(r"^[^\W\d][\w ]{1,30}:$") | label.str.contains(_REMARK)
    remark |= is_labelled & (n_filled <= 2) & (set_off | is_ragged) & ~label.str.contains(_TOTAL)
    return remark.to_numpy(), _are_totals(table, rows, _TOTAL, n_parts)


def _are_totals(table: Table, rows: np.ndarray, pattern: str, n_parts: int) -> np.ndarray:
    """Which of `rows` have such a label, which no row of data has, and then only numbers."""
    part = table.frame[rows].select(pl.all().str.strip_chars().replace("", None))
    label = part.select(pl.coalesce(pl.all())).to_series()
    total = label.str.contains(pattern).to_numpy().copy()
    for at in np.flatnonzero(total).tolist():
        values = [cell for cell in part.row(at) if cell is not None][1:]
        total[at] = all(not re.search(r"[^\W\deE]", cell) or cell in cells.MISSING for cell in values)
    for name in set(label.filter(total)):
        if (
            "sub" not in name.lower()
            and sum(int((column == name).sum()) for column in table.frame[:, :5]) > n_parts
        ):
            total &= (label != name).to_numpy()
    return total


def _stray_totals(table: Table, found: np.ndarray, n_parts: int) -> np.ndarray:
    """A total right under the header. One near the end with other rows after it is refused."""
    first = table.frame.to_series()
    if len(table) < 8 or (
        first.head(1000).n_unique() < min(len(table), 1000) / 2 and not row_kinds.share_of_values(first)
    ):
        return np.zeros(0, dtype=int)
    rows = np.setdiff1d([1, *range(len(table) - 6, len(table))], found)
    rows = rows[_are_totals(table, rows, _PLAIN_TOTAL, n_parts)] if len(rows) else rows
    if (rows > 1).any():
        raise InputError(
            f"{table.where(rows[-1])} is a row of totals, but others follow it. Remove all that are no data."
        )
    return rows


def _subtotals(table: Table) -> np.ndarray:
    """Where there is a grand total, the rows that a spreadsheet's outline adds: "Subtotal", "P1 Total"."""
    found = np.zeros(len(table), dtype=bool)
    for column in table.frame[:, :3]:
        owner = column.str.extract(r"(?i)^(.+) (?:total|average|ergebnis)$")
        is_sum = (owner == column.shift()) | column.str.contains(r"(?i)^\s*sub-?total")
        found |= is_sum.fill_null(False).to_numpy()
    return np.flatnonzero(found)


def without_bare_total(table: Table) -> Table:
    """Without a last row that has no label of a total, but holds the sums of the columns."""
    if len(table) < 4 or re.fullmatch(row_kinds.VALUE, (table.frame[-1, 0] or "").strip()):
        return table
    found = []
    for column in table.frame:
        if re.fullmatch(row_kinds.VALUE, (column[-1] or "").strip()):
            numbers = (
                column.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            )
            last, rest = numbers[-1], numbers[:-1].fill_nan(None)
            if last is None or abs(last - rest.sum()) > 1e-6 * abs(last):
                return table
            found.append((rest != 0).sum() > 2)
    is_total = sum(found) > 1 or (any(found) and not (table.frame[-1, 0] or "").strip())
    return table.without(np.array([len(table) - 1]), "a row of totals") if is_total else table


def without_units(table: Table, names: list[str], again: np.ndarray) -> Table:
    """Without a row of units under the header and its repeats on the lines `again`. Refuses other words there."""
    if not len(table):
        return table
    top, is_units = row_kinds.first_row(table.frame), row_kinds.are_units(table.frame)
    if is_units is None:
        raise InputError(
            f"{table.where(0)} ({listed(top, 3)}) has no numbers where the other rows have them. If it holds "
            "units or labels, remove it; if it is the header, remove the title above it."
        )
    if not is_units:
        return table
    rows = np.unique(np.append(0, np.searchsorted(table.line_numbers, again)).clip(max=len(table) - 1))
    same = np.logical_and.reduce(
        [column.gather(rows).eq_missing(column[0]).to_numpy() for column in table.frame]
    )
    for row in rows[~same][:20].tolist():
        if row_kinds.are_units(pl.concat([table.frame[row], table.frame[1:_MOST_LINES]])) is not False:
            raise InputError(
                f"{table.where(row)} ({listed(row_kinds.first_row(table.frame[row]), 3)}) has other units than "
                f"{table.where(0)}. Convert the values to one unit."
            )
    units = tuple((name, unit) for name, unit in zip(names, top, strict=True) if unit not in cells.MISSING)
    return replace(table.without(rows[same], "a row of units"), units=units)
