"""Rows of totals, means and other statistics. A label only suggests one: the numbers must prove it."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, dates, decimals
from unfilled.data.cells.table import Table
from unfilled.data.formats import row_kinds
from unfilled.errors import InputError, listed

Statistic = Callable[[np.ndarray], list[float]]
"""From a column's numbers to each value that a row of this kind may show for them."""


def _total(numbers: np.ndarray) -> list[float]:
    """The sum, the mean and the count. A row of totals often holds the last two where a sum would make no sense."""
    return [numbers.sum(), numbers.mean(), len(numbers)]


def _variances(numbers: np.ndarray) -> list[float]:
    return [numbers.var(), numbers.var(ddof=min(1, len(numbers) - 1))]


_SUM = r"(?:grand |sub-?)?(?:totals?|totaal|totale|sum|summe|somme|suma|gesamt\w*)(?: (?:patients|cases|rows|records))?"
_PLAIN: dict[str, Statistic] = {
    _SUM: _total,
    "mean|average|avg|mittelwert": lambda numbers: [numbers.mean()],
    "median": lambda numbers: [np.median(numbers)],
}
"""Labels that are hardly ever a patient's name or code."""
_NAME_LIKE: dict[str, Statistic] = {
    "all|overall": _total,
    "n|count": lambda numbers: [len(numbers)],
    r"sd|std|st\.? ?d(?:\.? ?d?ev)?[.\w]{0,2}": lambda numbers: list(np.sqrt(_variances(numbers))),
    "var(?:iance)?": _variances,
    "min(?:imum)?": lambda numbers: [numbers.min()],
    "max(?:imum)?": lambda numbers: [numbers.max()],
}
_ENDING = r"\s*(?:\(.*\)|± ?sd)?:?"
LABEL = rf"(?i)^\s*(?:{'|'.join([*_PLAIN, *_NAME_LIKE])}){_ENDING}\s*$"
_OUTLINE = r"(?i)^(.+) (?:total|average|ergebnis)$"
"""As a spreadsheet's outline labels the subtotal of a group: "P1 Total"."""
_NUMBER = (
    r"^[<>=≤≥ ]*([$€£]?[-+−]?(?:\d{1,3}(?:[ \xa0'’]\d{3})+|\d|[.,]\d)[\d.,]*(?:[eE][-+]?\d+)?)(?:$|[^-\d:/])"  # noqa: RUF001
)
"""The number that a cell begins with, unless that is part of a date, a time or a pair."""
_LABEL_COLUMNS = 5
_NEAR_END = 10
"""How many rows from the end a label such as "Max" may be that of a total."""
_CHANCE = 0.1
"""A row is in doubt if more than this share of the records would pass for the same total."""

_Verdict = Literal["total", "record", "doubt"]


class _Candidate(NamedTuple):
    """A row whose first filled cell, in `column`, is a label. All subtotals of an outline have the same `key`."""

    row: int
    column: int
    key: str
    statistic: Statistic
    is_plain: bool


class _Column:
    """A column of text, with its numbers under either decimal mark."""

    def __init__(self, column: pl.Series) -> None:
        self.texts, self.which = cells.distinct(column)
        self.texts = cells.stripped(self.texts)
        self.is_filled = self.texts.is_not_null().to_numpy()[self.which]

    @cached_property
    def _digits(self) -> pl.Series:
        return self.texts.str.extract(_NUMBER)

    @cached_property
    def readings(self) -> list[np.ndarray]:
        """The number of each distinct text. A spreadsheet passes over cells such as `<10`, so one reading does too."""
        marks = ".," if self._digits.str.contains(r"[.,]\d{3}$").any() else "."
        found = [decimals.numbers(self._digits, mark).to_numpy() for mark in marks]
        is_bare = (self._digits == self.texts).fill_null(True).to_numpy()
        return found if is_bare.all() else [*found, *(np.where(is_bare, each, np.nan) for each in found)]

    def text(self, row: int) -> str | None:
        return self.texts[int(self.which[row])]

    def has_number(self, rows: np.ndarray | int) -> np.ndarray:
        return ~np.isnan(self.readings[0][self.which[rows]])

    def rounding(self, row: int, number: float) -> float:
        """Half a unit of the last digit that the cell shows."""
        mantissa = self._digits[int(self.which[row])].lower().partition("e")[0]
        digits = float(re.sub(r"\D", "", mantissa))
        unit = abs(number) / digits if digits else 10.0 ** -len(re.split("[.,]", mantissa + ".")[1])
        return unit / 2 + 1e-9 * abs(number)

    def chance(self, row: int, body: np.ndarray, statistic: Statistic) -> float | None:
        """If the cell is the statistic of the rows in `body`, the share of them that hold the same; else `None`."""
        for reading in self.readings:
            shown = reading[self.which[row]]
            if np.isnan(shown):
                continue
            numbers = reading[self.which[body]]
            numbers = numbers[~np.isnan(numbers)]
            expected = statistic(numbers) if len(numbers) else [0.0]
            if statistic in (_total, _NAME_LIKE["n|count"]):
                expected += [len(body), self.is_filled[body].sum()]
            if "%" in str(self.text(row)) and len(numbers):
                expected.append(100 * numbers.mean())
            rounding = self.rounding(row, shown)
            if (np.abs(np.array(expected) - shown) <= rounding).any():
                return float((np.abs(numbers - shown) <= rounding).sum() / len(body))
        return None


def labelled(table: Table, begins: np.ndarray, is_remark: np.ndarray) -> np.ndarray:
    """The rows that are totals by their label and their numbers. Refuses a row that may or may not be one.

    Args:
        begins: The first row of each part of the table: the header, if there is one, and its repeats.
        is_remark: Which rows are known to be no data.
    """
    candidates = _candidates(table.frame, begins)
    if not candidates:
        return np.zeros(0, dtype=int)
    columns = [_Column(column) for column in table.frame]
    is_data = ~is_remark
    has_header = row_kinds.has_header(table.frame, (), names_given=False)
    is_data[begins] = not has_header and any(column.has_number(0) for column in columns)
    while candidates:
        verdicts = _verdicts(candidates, columns, begins, is_data)
        # Once a label proves to be data, its rows count in the statistics of the others.
        if (key := _first_label_of_data(candidates, verdicts)) is None:
            break
        candidates = [each for each in candidates if each.key != key]
    rows = np.array([each.row for each in candidates], dtype=int)
    for row, verdict in zip(rows.tolist(), verdicts, strict=False):
        if verdict != "total":
            raise _in_doubt(table, row, "is labelled like a row of totals, but its numbers do not prove that")
    is_data[rows] = False
    # What follows the last total may be more statistics, under labels that are not known.
    if len(rows) and is_data[: rows[-1]].any():
        end = np.append(begins[begins > rows[-1]], len(table))[0]
        if is_data[rows[-1] : end].any() and rows[-1] - 1 not in begins:
            raise InputError(
                f"{table.where(rows[-1])} is a row of totals, but others follow it. Remove all that are no data."
            )
    return rows


def _in_doubt(table: Table, row: int, why: str) -> InputError:
    return InputError(
        f"{table.where(row)} ({listed(row_kinds.first_row(table.frame[row]), 3)}) {why}. Remove it if it is no data. "
        "If it is data, change its label, or read the file into a frame and pass that."
    )


def _candidates(frame: pl.DataFrame, begins: np.ndarray) -> list[_Candidate]:
    """The rows with a label that is not also a level of its column, in order."""
    found = []
    ends = np.append(begins[1:], len(frame))
    is_open = np.ones(len(frame), dtype=bool)  # No cell to the left is filled.
    is_open[begins] = False
    for at, column in enumerate(frame[:, :_LABEL_COLUMNS]):
        if not is_open.any():
            break
        is_hit = column.str.contains(f"(?:{LABEL})|(?:{_OUTLINE})").fill_null(False).to_numpy()
        rows = np.flatnonzero(is_hit)
        for label, own in _by_label(column, rows).items():
            statistic, is_plain = _meaning(label)
            if label == _OUTLINE:
                names_row_above = column.gather(own).str.extract(_OUTLINE) == column.gather(own - 1)
                own = own[names_row_above.fill_null(False)]
            to_end = ends[np.searchsorted(begins, own, side="right") - 1] - own
            is_level = not is_open[own].all() or (np.diff(own) == 1).any()
            if not is_level and (is_plain or ((to_end <= _NEAR_END).all() and len(own) <= len(begins))):
                found += [_Candidate(row, at, label, statistic, is_plain) for row in own.tolist()]
        is_open &= ~column.str.contains(r"\S").fill_null(False).to_numpy()
    return sorted(found, key=lambda each: each.row)


def _by_label(column: pl.Series, rows: np.ndarray) -> dict[str, np.ndarray]:
    rows = rows[rows > 0]
    if not len(rows):
        return {}
    labels, which = cells.distinct(column.gather(rows).str.strip_chars())
    keys = np.array([label if re.match(LABEL, label) else _OUTLINE for label in labels])
    return {str(key): rows[(keys == key)[which]] for key in np.unique(keys)}


def _meaning(label: str) -> tuple[Statistic, bool]:
    """The statistic that a label names, and whether it plainly names one."""
    for pattern, statistic in (_PLAIN | _NAME_LIKE).items():
        if re.fullmatch(f"(?i)(?:{pattern}){_ENDING}", label):
            return statistic, pattern in _PLAIN
    return _total, True


def _verdicts(
    candidates: list[_Candidate], columns: list[_Column], begins: np.ndarray, is_data: np.ndarray
) -> list[_Verdict]:
    """Whether each candidate is a total.

    It is tried against its own part, the rows since the last of its kind, and the whole table.
    """
    is_data = is_data.copy()
    is_data[[each.row for each in candidates]] = False
    data = np.flatnonzero(is_data)
    edges = np.append(begins, len(is_data))
    previous: dict[str, int] = {}
    n_records = Counter[str]()
    found = []
    for each in candidates:
        part = np.searchsorted(begins, each.row, side="right") - 1
        spans = [(edges[part], edges[part + 1]), (max(edges[part], previous.get(each.key, 0)), each.row)]
        if part == len(begins) - 1:
            spans.append((0, len(is_data)))
        previous[each.key] = each.row
        bodies = [data[slice(*np.searchsorted(data, span))] for span in dict.fromkeys(spans)]
        # A common level, such as "Total" for a kind of surgery, is not tried in each of its rows.
        verdict = "record" if n_records[each.key] > _NEAR_END else _judged(each, columns, bodies)
        if verdict == "record":
            n_records[each.key] += 1
        found.append(verdict)
    return found


def _judged(candidate: _Candidate, columns: list[_Column], bodies: list[np.ndarray]) -> _Verdict:
    """Whether the row is a total of any of `bodies`. If not, the largest decides, as it knows most records."""
    verdict: _Verdict = "record"
    for body in sorted(filter(len, bodies), key=len):
        if (verdict := _against(candidate, columns, body)) == "total":
            break
    return verdict


def _against(candidate: _Candidate, columns: list[_Column], body: np.ndarray) -> _Verdict:
    """Whether the row is the statistic of the rows in `body`, or one more like them."""
    row = candidate.row
    labels = columns[candidate.column]
    others = [column for column in columns if column is not labels]
    numeric = [column for column in others if column.has_number(row)]
    texts = [column for column in others if column.is_filled[row] and not column.has_number(row)]
    known = [column for column in texts if column.which[row] in column.which[body]]
    # The earliest or latest date is one of the records' own. Any other text of theirs makes it a record.
    if any(not re.match(dates.LOOKS_LIKE_ONE, str(column.text(row))) for column in known):
        return "record"
    has_own_text = len(texts) > len(known)
    chances = [column.chance(row, body, candidate.statistic) for column in numeric]
    matched = [chance for chance in chances if chance is not None]
    # It is unlike the records if it has a word among numeric ids, or a gap where none of them has one.
    is_among_ids = labels.has_number(body).all()
    has_odd_gap = any(column.is_filled[body].all() and not column.is_filled[row] for column in others)
    is_unlike = is_among_ids or has_odd_gap
    if numeric and len(matched) == len(numeric) and not has_own_text:
        is_average = candidate.is_plain and candidate.statistic is not _total
        # A patient named Max can be the first with a gap.
        stands_out = is_unlike if candidate.is_plain else is_among_ids
        return "total" if np.prod(matched) <= _CHANCE or is_average or stands_out else "doubt"
    is_partly_proved = sum(chance <= _CHANCE for chance in matched) >= max(2, len(numeric) / 2)
    if is_partly_proved and (candidate.is_plain or is_unlike):
        return "doubt"
    is_category = len(np.unique(labels.which[body])) < len(body)
    is_like_others = not is_unlike and (has_own_text or (is_category and _is_within(numeric, row, body)))
    if not candidate.is_plain or is_like_others:
        return "record"
    is_bare = not any(column.is_filled[row] for column in others)
    return "total" if is_bare and not is_category else "doubt"


def _is_within(columns: list[_Column], row: int, body: np.ndarray) -> bool:
    """Whether no number of the row is over twice the largest of its column, as a sum would be."""
    rows = np.append(row, body)
    sizes = (np.abs(np.nan_to_num(column.readings[0]))[column.which[rows]] for column in columns)
    return all(size[0] <= 2 * size[1:].max() for size in sizes)


def _first_label_of_data(candidates: list[_Candidate], verdicts: list[_Verdict]) -> str | None:
    """The first label with more rows that are records than rows that are totals."""
    counts = Counter((each.key, verdict) for each, verdict in zip(candidates, verdicts, strict=True))
    keys = (each.key for each in candidates)
    return next((key for key in keys if counts[key, "record"] > counts[key, "total"]), None)


def without_unlabelled(table: Table) -> Table:
    """The table without a last row that has no known label, but holds the sums of the columns.

    Refuses one of bare means.
    """
    last = len(table) - 1
    if last < 3:
        return table
    label, *texts = row_kinds.first_row(table.frame[last])
    shown = {at: text for at, text in enumerate(texts, 1) if text not in cells.MISSING}
    are_values = all(re.fullmatch(row_kinds.VALUE, text) for text in shown.values())
    if re.fullmatch(row_kinds.VALUE, label) or not are_values:
        return table
    lacks_id = not label and cells.is_filled(table.frame.to_series().head(last)).all()
    if not lacks_id and any(_falls_short(table.frame.to_series(at)) for at in shown):
        return table
    body = np.arange(last)
    columns = {at: _Column(table.frame.to_series(at)) for at in shown}
    means = (column.chance(last, body, lambda numbers: [numbers.mean()]) for column in columns.values())
    if lacks_id and len(shown) > 1 and all(chance is not None and chance <= _CHANCE for chance in means):
        raise _in_doubt(table, last, "holds the means of the rows above it, which may be chance")
    if any(column.chance(last, body, lambda numbers: [numbers.sum()]) is None for column in columns.values()):
        return table
    # The sum of one or two numbers proves nothing.
    n_terms = {
        at: np.count_nonzero(np.nan_to_num(each.readings[0])[each.which[body]])
        for at, each in columns.items()
    }
    telling = [at for at in shown if n_terms[at] > 2]
    if len(telling) < (1 if lacks_id else 2):
        return table
    n_digits = sum(len(re.sub(r"\D", "", shown[at]).strip("0")) for at in telling)
    if sum(n_terms[at] for at in telling) < 6 or not (lacks_id or n_digits >= 5):
        raise _in_doubt(table, last, "holds the sums of the rows above it, which may be chance")
    return table.without(np.array([last]), "a row of totals")


def _falls_short(column: pl.Series) -> bool:
    """Whether the last cell is plainly less than the sum of the first, which spares reading a long column."""
    sample = pl.concat([column.head(-1).head(1_000), column.tail(1)]).str.strip_chars()
    numbers = sample.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    first = np.nan_to_num(numbers[:-1])
    is_grouped = re.search(r"[.,]\d{3}$", column[-1])  # Perhaps by thousands.
    return not is_grouped and bool((first >= 0).all() and numbers[-1] + 1 < first.sum())
