"""The summary of what a reader read and set aside."""

from collections.abc import Iterable

from unfilled.errors import warn


class Notes:
    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.lines = list(lines)
        self.quiet = list(self.lines)
        """The lines that were not also given as warnings."""

    def append(self, message: str) -> None:
        self.lines.append(message)
        self.quiet.append(message)

    def warn(self, message: str) -> None:
        """Note something that the user should see even without asking for the summary."""
        self.lines.append(message)
        warn(message)
