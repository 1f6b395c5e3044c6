"""Results as text for a terminal, and as HTML for a page or a notebook.

In HTML every text is escaped and pictures are images, so a page runs and fetches nothing.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from rich.cells import cell_len

from unfilled.errors import printable


class Grid(NamedTuple):
    """The arguments of `text_table`."""

    rows: Sequence[Sequence[str]]
    align: str

    @classmethod
    def of_numbers(cls, rows: Sequence[Sequence[str]]) -> "Grid":
        """A table whose first column labels the rows, and whose others are aligned right."""
        return cls(rows, "<" + ">" * (len(rows[0]) - 1))


class Shown:
    """A result that prints, and shows in a notebook, as its paragraphs and tables."""

    def _parts(self) -> list[Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        lines = (
            f"\n{text_table(*part)}\n" if isinstance(part, Grid) else printable(part, 10_000)
            for part in self._parts()
        )
        return "\n".join(lines).replace("\n\n\n", "\n\n").strip("\n")

    def _repr_html_(self) -> str:
        return _template("fragment.html").render(parts=self._parts())


def parts_of(result: Shown) -> list[Any]:
    """The paragraphs and tables of a result, for a page."""
    return result._parts()


def number(value: float, sign: str = "") -> str:
    """A number as text, with about as many digits as a reader can use.

    >>> number(7.351), number(12345.6), number(0.012345, "+")
    ('7.35', '12,346', '+0.0123')
    """
    if 1e3 <= abs(value) < 1e12:
        return format(value, sign + ",.0f")
    return format(value, sign + (".4g" if abs(value) >= 100 else ".3g"))


def aligned(values: Iterable[float], sign: str = "") -> list[str]:
    """Numbers as text with the same decimals, which give the largest three digits.

    >>> aligned([0.5, 0.0123])
    ['0.500', '0.012']
    """
    values = list(values)
    largest = max(map(abs, values), default=0) or 1
    return [f"{value:{sign},.{min(max(2 - math.floor(math.log10(largest)), 0), 12)}f}" for value in values]


def label_of(row: dict[str, Any]) -> str:
    """An observation's `level` or `value`; nothing for an event."""
    return row["level"] or ("" if row["value"] is None else f"{row['value']:.6g}")


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns, each aligned left (`<`) or right (`>`). The first row is the heading.

    >>> print(text_table([["name", "n"], ["pH", "120"]], "<>"))
    name    n
    pH    120
    """
    shown = [[printable(cell, 80) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return "\n".join("  ".join(map(padded, row, widths, align)).rstrip() for row in shown)


class Picture(NamedTuple):
    title: str
    caption: str
    source: str
    """A data URI."""


class Section(NamedTuple):
    title: str
    parts: Sequence[Any]
    """Each a paragraph's text, a `Grid`, or a list of `Picture`s."""


@cache
def _template(name: str) -> Any:
    import jinja2  # Only here, since printing a result should not wait for it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unfilled.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["printable"] = lambda text: printable(text, 2_000)
    environment.tests["grid"] = lambda part: isinstance(part, Grid)
    return environment.get_template(name)


def html_page(title: str, lead: str, sections: Sequence[Section]) -> str:
    return _template("page.html").render(title=title, lead=lead, sections=sections)
