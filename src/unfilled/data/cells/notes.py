"""The summary of what a reader read and set aside."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from unfilled.errors import Suspicion, warn

if TYPE_CHECKING:
    from unfilled.data.cells.table import Table


class Notes:
    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.lines = list(lines)
        self.quiet = list(self.lines)
        """The lines that were not also given as warnings."""
        self.suspicions: list[Suspicion] = []
        """Reading goes on in spite of these, so that `inspect` can show them. A model refuses them."""

    @classmethod
    def of(cls, tables: Iterable["Table"]) -> "Notes":
        """What was said while these were read."""
        notes = cls()
        for table in tables:
            for line in (*table.read, *table.notes):
                notes.append(line)
            for line in table.warnings:
                notes.warn(line)
        return notes

    def append(self, message: str) -> None:
        self.lines.append(message)
        self.quiet.append(message)

    def warn(self, message: str) -> None:
        """Note something that the user should see even without asking for the summary."""
        self.lines.append(message)
        warn(message)
