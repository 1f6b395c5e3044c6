"""Telling a row of data from a header or a row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from unfilled.data.cells import cells, dates
from unfilled.data.cells.table import name_key

VALUE = r"[<>=+$-]*\s*[.,]?\d[\d.,:/ TZeE+%-]*"
"""A number, a date or a time."""
RULE = r"^[-=+_|: \t]+$"
ROW_COUNT = r"(?i)^\s*[(\[]?\d[\d,.]* (?:rows?|records?|row\(s\)|zeilen?|lignes?)\b[\w .()]*[)\]]?\s*$"
ASIDE = (
    rf'(?i)^\s*(?:#(?:[^\w,;|\t]|[a-z]{{2}})|"?sep=|```|'
    rf"[-=+_|][-=+_|:,; \t]{{3,}}$|{ROW_COUNT[8:]}|(?:n|rows?) ?[=:] ?\d+$)"
)
"""A line that a tool adds: a comment, a separator hint, a rule or a row count."""
_ATOM = (
    r"(?:[kdcmnpfuµμ]?(?:g|l|m|mol|eq|osm|val|kat|s|i?u)|mm ?hg|cm ?h2o|kpa|bpm|[acfkydh]|yrs?|years?|days?|"
    r"hrs?|hours?|mins?|minutes|sec|seconds|wks?|weeks|months|units?|points|score|ratio|jahre|tage|lbs?|"
    r"cells|copies|beats|breaths|kcal|hpf|thou|mill)\^?[\d²³]?"
)
_POWER = r"[x\u00d7*]? ?10(?:[*^e]\d+|[³⁶⁹¹²]+)"
_RATE = rf"(?:{_ATOM}|{_POWER}|1|1000)? ?(?:/ ?(?:[\d.]+ ?)?{_ATOM})+"
_DATE_FORMAT = r"[ymd]{2,4}(?:[-./][ymd]{2,4}){2}(?: hh:mm(?::ss)?)?|hh:mm(?::ss)?"
_UNIT = (
    rf"(?i)(?![a-z]/[a-km-z]$)[(\[]?(?:{_ATOM}|{_RATE}|{_POWER}|[%‰$€£]|(?:°|deg ?)[cf]|{_DATE_FORMAT})[)\]]?"
)
"""A unit, but not shorthand such as `n/d` or `m/f`."""
_MAYBE_UNIT = r"(?i)(?!n/[a-z]$)\S*[/%°µμ^]\S*|[(\[].*[)\]]"
_RESULT = r"(?:[<>≤≥]=? ?)?[-+]?\d+(?:[.,]\d+)* ?(?:[A-Za-zµμ%°*(+/][^\s\d]*(?:\d{1,2}[/^*]\S*|[/^*]\S*)?(?: \S+)?)?"
"""A number with a bound, a unit or a flag. Names such as `24h` and units such as `10*9/L` have this form too."""
_RESULT_WORD = (
    r"(?i)\++|neg(?:ative?)?\.?|pos(?:itive?)?\.?|(?:not |un)?detect(?:ed|able)|(?:non-? ?)?reactive|(?:ab)?normal|"
    r"trace|nil|absent|present|equivocal|indeterminate|unknown|not done|pending|ha?emoly[sz]ed|n[./]?d\.?|qns|b[lq]{2}"
)
_SAMPLE = 1_000
_MOST_COLUMNS = 100

CellKind = Literal["either", "integer", "value", "result", "code", "name", "label", "known word", "new word"]
"""What a cell is, given the cells below it.

A "name" is a word above numbers, and a "label" a word above codes such as `P17`. A "code" is one of those.
A "result" is a cell such as `NEG` or `24 h`, which could also name a column.
"""


def is_rule(row: Sequence[str | None]) -> bool:
    """Whether a row is a drawn line. A row of results such as `+++` and `-` is none."""
    filled = [cell.strip() for cell in row if cell and cell.strip()]
    is_drawn = all(re.match(RULE, cell) and cell.strip("+") for cell in filled)
    return is_drawn and any(len(cell) > 2 for cell in filled)


def first_row(rows: pl.DataFrame) -> list[str]:
    return [(cell or "").strip() for cell in rows.row(0)]


def has_header(rows: pl.DataFrame, known: Sequence[str], *, names_given: bool) -> bool | None:
    """Whether the first row is column names; `None` where it could be either, so that no row is lost.

    `known` are the names to expect. With `names_given`, the user has said that there should be no header.
    """
    first = first_row(rows)
    is_known = 2 * len(set(map(name_key, first)) & set(map(name_key, known))) > len(first)
    if is_known or _is_repeated_header(rows, first):
        return True
    found = Counter(_cell_kinds(rows))
    integers = [int(cell) for cell in first if cell.isascii() and cell.isdigit()]
    counting = len(integers) > 1 and set(np.diff(integers)) == {1}
    if found["name"] or (found["label"] and found["result"]):
        # Years, item codes and question numbers are names too, but 63 and 7.35 are not.
        are_names = not integers or counting or found["name"] > len(integers) or min(integers) > 999
        return True if are_names and not (found["value"] or found["code"] or names_given) else None
    found["new word"] += found["label"] + found["code"]
    if found["result"] and not (found["value"] or names_given):
        return None
    only_new_words = not (integers or found["value"] or found["known word"] or found["result"])
    if names_given:
        return None if only_new_words and rows.height > 1 else False
    if only_new_words:
        return None if found["code"] else True
    is_numbering = first == [str(number) for number in range(len(first))]  # As pandas names columns.
    return False if (found["value"] or not found["new word"]) and not is_numbering else None


def n_names(rows: pl.DataFrame) -> int:
    """How many cells of the first row are words above numbers."""
    return _cell_kinds(rows).count("name")


def shows_names(rows: pl.DataFrame) -> bool:
    """Whether the first row is a header by more than being made of words."""
    kinds = _cell_kinds(rows)
    is_named = "name" in kinds or "label" in kinds
    return is_named and bool(has_header(rows, (), names_given=False)) and not are_units(rows)


def are_units(rows: pl.DataFrame) -> bool | None:
    """Whether the first row holds units; `None` if it is no plain record either."""
    first = first_row(rows)
    if set(first) - {""} == {"-"} and rows.width > 1:  # No column has a unit, unless a dash is a result.
        return not any(column.head(_SAMPLE).str.contains(r"^\s*\++\s*$").any() for column in rows)
    kinds = _cell_kinds(rows)
    pairs = [(cell, kind) for cell, kind in zip(first, kinds, strict=False) if cell not in cells.MISSING]
    found = Counter(kind for _, kind in pairs)
    names = [cell for cell, kind in pairs if kind == "name"]
    units = [name for name in names if re.fullmatch(_UNIT, name)]
    # A single letter may be a result, such as the flags H and L.
    n_sure = sum(len(unit) > 1 or not unit.isalpha() for unit in units)
    n_values = found["integer"] + found["value"] + found["result"]
    has_id = bool(found["code"]) or (first[0] not in cells.MISSING and kinds[0] in ("integer", "value"))
    if has_id:
        return None if n_sure > 1 else False
    if units and set(names) <= {"H", "L"}:
        return False if first[0] or n_values else None
    if units and len(names) <= 2 * len(units) and (n_sure > 1 + n_values or len(pairs) == len(names)):
        return True
    if n_values or found["known word"]:
        return None if n_sure > 1 or (n_sure and not first[0]) else False
    may_be_unit = any(re.fullmatch(_MAYBE_UNIT, name) for name in names)
    return None if len(names) > 1 or n_sure or may_be_unit else False


def _cell_kinds(rows: pl.DataFrame) -> list[CellKind]:
    """What each cell of the first row is, up to `_MOST_COLUMNS`."""
    columns = rows[:, :_MOST_COLUMNS]
    return [_cell_kind(cell, column.slice(1)) for cell, column in zip(first_row(rows), columns, strict=False)]


def _cell_kind(cell: str, below: pl.Series) -> CellKind:
    if not cell or cell in ("NA", "na"):  # A gap or sodium.
        return "either"
    if re.fullmatch(r"[0-9]+", cell):
        return "integer"
    is_unit = re.fullmatch(_UNIT, cell)
    is_value = cell in cells.MISSING or re.fullmatch(VALUE, cell) or re.match(dates.LOOKS_LIKE_ONE, cell)
    if is_value and not is_unit:
        return "value"
    if re.fullmatch(_RESULT, cell) and not is_unit:
        is_sure = re.match(r"[<>≤≥]|[-+]?\d+[.,]\d", cell) or _form(cell) in _forms(below)
        return "value" if is_sure else "result"
    n_again = below.head(100 * _SAMPLE).str.strip_chars().eq(cell).sum()
    share = share_of_values(below)
    if re.fullmatch(_RESULT_WORD, cell) and (
        share or below.head(_SAMPLE).str.contains(f"^(?:{_RESULT_WORD})$").any()
    ):
        return "known word" if n_again else "result"
    # In files that were joined, names and units come again, each time among numbers.
    if share > (1 / 2 if not n_again else 0.7):
        return "name" if not n_again or is_unit else "known word"
    if n_again:
        return "known word"
    forms = _forms(below)
    if not forms or not all("0" in form for form in forms):
        return "new word"
    return "code" if _form(cell) in forms else "label" if "0" not in _form(cell) else "new word"


def _form(cell: str) -> str:
    """The cell with a zero for each number in it, so that `P1` and `P23` are alike."""
    return re.sub(r"\d+(?:[.,]\d+)?", "0", cell)


def _forms(column: pl.Series) -> set[str]:
    """The forms of the first cells, but for the last few, which may be footers."""
    filled = [text for cell in column.head(20) if (text := (cell or "").strip()) not in cells.MISSING]
    return set(map(_form, filled[: max(2, len(filled) // 2)]))


def share_of_values(column: pl.Series) -> float:
    """The share of the first filled cells that are numbers, results, dates or times."""
    filled = cells.stripped(column.head(_SAMPLE)).drop_nulls()
    is_value = filled.str.contains(f"^(?:{VALUE}|{_RESULT})$") | filled.str.contains(dates.LOOKS_LIKE_ONE)
    return float(is_value.sum()) / max(len(filled), 1)


def equal_to(rows: pl.DataFrame, texts: Sequence[str | None]) -> np.ndarray:
    """Which rows hold exactly these cells."""
    is_equal = np.ones(len(rows), dtype=bool)
    for at, text in enumerate(texts):
        if not is_equal.any():
            break
        is_equal &= rows.to_series(at).eq_missing(text).to_numpy()
    return is_equal


def _is_repeated_header(rows: pl.DataFrame, first: list[str]) -> bool:
    """Whether the first row is names that stand again among the values, as in files that were joined by hand."""
    if (
        any(re.fullmatch(f"{VALUE}|{_RESULT}", cell) or re.fullmatch(_RESULT_WORD, cell) for cell in first)
        or any(cell in cells.MISSING for cell in first[1:] if cell)
        or not equal_to(rows.slice(1, 100 * _SAMPLE - 1), first).any()
    ):
        return False
    return any(share_of_values(column) > 1 / 3 for column in rows)
