"""Results as plain text."""

from collections.abc import Sequence

from rich.cells import cell_len

from unfilled.errors import printable


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns, each aligned left (`<`) or right (`>`). The first row is the heading.

    >>> print(text_table([["name", "n"], ["pH", "120"]], "<>"))
    name    n
    pH    120
    """
    shown = [[printable(cell, 60) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return "\n".join("  ".join(map(padded, row, widths, align)).rstrip() for row in shown)
