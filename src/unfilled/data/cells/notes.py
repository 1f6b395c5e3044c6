"""What is said about data while it is read and checked: notes, warnings and suspicions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from unfilled.errors import Suspicion, counted, warn

_COUNT = re.compile(r"\b(\d[\d,]*) (row|cell|value)s?\b")
_DESCRIBED = re.compile(r" rows?, [\d,]+ columns? \(")
_VARYING = re.compile(
    r'(?::| of| since) "[^"]*"(?:(?:,| and) "[^"]*")*(?: and [\d,]+ more)?(?=\.| set| otherwise)|, (?:line|row) \d+'
)
"""The list of names in a note, and its place."""


class Notes:
    def __init__(self, lines: Iterable[str] = (), *, is_silent: bool = False) -> None:
        self._is_silent = is_silent
        self.lines = list(lines)
        self.quiet = list(self.lines)
        """The lines that were not also given as warnings."""
        self.suspicions: list[Suspicion] = []
        """Reading goes on in spite of these, so that `inspect` can show them. A model refuses them."""

    def append(self, message: str) -> None:
        self.lines.append(message)
        self.quiet.append(message)

    def warn(self, message: str) -> None:
        """Note something that the user should see even without asking for the summary."""
        self.lines.append(message)
        if not self._is_silent:
            warn(message)

    def give_warnings(self) -> None:
        """Warn of each line that is a warning: for notes that were silent, or come from an earlier run."""
        for line in self.lines:
            if line not in self.quiet:
                warn(line)

    def begin_with(self, other: "Notes") -> None:
        """Put those of silent notes first, and give their warnings."""
        other.give_warnings()
        self.lines[:0] = other.lines
        self.quiet[:0] = other.quiet
        self.suspicions[:0] = other.suspicions


def summed_notes(parts: Sequence[Sequence[str]], shared: Sequence[str] = ()) -> list[str]:
    """The notes on a table, from those on its parts. Like ones are said once, with the sum of their counts.

    `shared` are the notes on rows that every part has.

    >>> summed_notes([["a.csv, line 2: empty (1 row).", "Read."], ["a.csv, line 9: empty (2 rows).", "Read."]])
    ['a.csv, line 2: empty (3 rows).', 'Read.']
    """
    texts = dict[str, str]()
    totals = Counter[str]()
    for lines, times in (*((own, 1) for own in parts), (shared, 1 - len(parts))):
        for line in lines:
            count = None if _DESCRIBED.search(line) else _COUNT.search(line)
            key = line if count is None else _VARYING.sub("", _COUNT.sub("", line))
            if times > 0 and line.count('"') > texts.setdefault(key, line).count('"'):
                texts[key] = line  # It names more.
            totals[key] += 0 if count is None else times * int(count[1].replace(",", ""))

    def with_total(line: str, total: int) -> str:
        return _COUNT.sub(lambda count: counted(total, count[2]), line, 1) if total > 0 else line

    return [with_total(line, totals[key]) for key, line in texts.items()]
