"""Short columns whose cells can mean only what they seem to, which are told apart without polars.

Each of its operations has a fixed cost. That is most of the time for one patient's rows, or for thousands of columns.
"""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import polars as pl

from unfilled.data.cells import decimals

LONGEST = 5_000
TRUTH = {"true": 1.0, "false": 0.0}

_WHOLE = r"-?(?:0|[1-9][0-9]{0,17})"
_EXPONENT = r"(?:[eE][+-]?[0-9][0-9]?)?"
_CELLS = {
    "words": r"(?!(?i:true|false|inf|infinity|nan?|null|nat)\n)[A-Za-z]+(?: [A-Za-z]+)*",
    "integers": _WHOLE,
    "points": rf"{_WHOLE}(?:\.[0-9]+)?{_EXPONENT}",
    "commas": rf"{_WHOLE}(?:,[0-9]+{_EXPONENT})?",
    "truths": "(?ai:true|false)",
}
# Not with a possessive `*+`, which early releases of Python 3.11 match wrongly.
_COLUMNS = {kind: re.compile(rf"(?:(?:{cell})\n)*") for kind, cell in _CELLS.items()}
_EITHER = re.compile(decimals.EITHER, re.MULTILINE)


class Plain(NamedTuple):
    kind: Literal["words", "integers", "points", "commas", "truths"]
    """The last three are numbers with a decimal point, those with a decimal comma, and true or false."""
    cells: list[str | None]
    distinct: str
    """The different cells, each on a line."""

    def numbers(self, decimal: decimals.DecimalMark) -> list[float | None] | None:
        """The number in each cell; `None` if a mark such as that of `1,234` turns out to part thousands."""
        if self.kind == "words":
            return [None] * len(self.cells)
        if self.kind == "truths":
            return [None if cell is None else TRUTH[cell.lower()] for cell in self.cells]
        mark = "," if self.kind == "commas" else "."
        if doubtful := _EITHER.findall(self.distinct):
            example = min([cell for cell in doubtful if cell.endswith("0")] or doubtful)
            shown = {mark} if self.distinct.count(mark) > len(doubtful) else set()
            if mark != (decimal if isinstance(decimal, str) else decimal(example, shown)):
                return None
        return [None if cell is None else float(cell.replace(",", ".")) for cell in self.cells]


def of(column: pl.Series, gaps: Collection[str]) -> Plain | None:
    """The column's cells, with `None` for these `gaps`, if it is short and they are all of one plain kind.

    >>> of(pl.Series(["1.5", "NA", "2"]), {"NA"})[:2], of(pl.Series(["1.5", "<2"]), {"NA"})
    (('points', ['1.5', None, '2']), None)
    """
    if column.dtype != pl.String or len(column) > LONGEST:
        return None
    cells = [None if cell in gaps else cell for cell in column.to_list()]
    filled = set(cells) - {None}
    distinct = "".join([f"{cell}\n" for cell in filled])
    kind = next((kind for kind, form in _COLUMNS.items() if form.fullmatch(distinct)), None)
    return None if kind is None or distinct.count("\n") != len(filled) else Plain(kind, cells, distinct)  # type: ignore[arg-type]
