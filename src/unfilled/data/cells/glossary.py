"""What is known of codes beyond the data: what to call them, and which ones they fall under."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from unfilled.data.cells.patterns import matches, matching

FAMILY = " (family)"
"""After a code, the name of the variable that takes all rare codes under it."""
_ENDING = re.compile(r"(.+?)((?: \[[^\]]*\]| \([^()]*\)|\*)*)", re.DOTALL)
JOINT = "//"
"""Between the parts of a code."""


def told_apart(names: Sequence[str], titles: Iterable[str | None]) -> list[str]:
    """Each name's title, followed by the name where several have that title.

    >>> told_apart(["1", "2", "3", "pH"], ["Glucose", "Glucose", "Urea", None])
    ['Glucose (1)', 'Glucose (2)', 'Urea', 'pH']
    """
    shown = [title or name for name, title in zip(names, titles, strict=True)]
    counts = Counter(shown)
    return [
        each if counts[each] == 1 or each == name else f"{each} ({name})"
        for name, each in zip(names, shown, strict=True)
    ]


@dataclass(frozen=True)
class Glossary:
    names: Mapping[str, str] = field(default_factory=dict)
    ancestors: Mapping[str, tuple[str, ...]] | None = None
    """Those of each code, from the nearest. Without them, a code's parents are its beginnings."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a column of a statistics package, the label that is read in place of each of its codes."""

    @classmethod
    def merged(cls, parts: Iterable["Glossary"]) -> "Glossary":
        """One with the entries of all. Later ones win."""
        names: dict[str, str] = {}
        value_labels: dict[str, Mapping[str, str]] = {}
        ancestors = None
        for each in parts:
            names |= each.names
            value_labels |= each.value_labels
            ancestors = ancestors if each.ancestors is None else each.ancestors
        return cls(names, ancestors, value_labels)

    def title_of(self, name: str) -> str | None:
        """What results call a variable, if the glossary has its code or one part of that.

        >>> own = Glossary({"50971": "Potassium"})
        >>> own.title_of("50971 [mEq/L]"), own.title_of("LAB//50971//mEq/L"), own.title_of("509")
        ('Potassium [mEq/L]', 'LAB Potassium mEq/L', None)
        """
        if not self.names or name in self.names or not (found := _ENDING.fullmatch(name)):
            return self.names.get(name)
        code = found[1]
        ending = found[2].replace("*", FAMILY)
        if (whole := self.names.get(code.rstrip(".") if "*" in found[2] else code)) is not None:
            return whole + ending
        parts = code.split(JOINT)
        if (known := max((part for part in parts if part in self.names), key=len, default=None)) is None:
            return None
        return " ".join(self.names[part] if part == known else part for part in parts if part) + ending

    def codes_of(self, pattern: str, codes: Collection[str]) -> list[str]:
        """Those of `codes` that a pattern stands for: by themselves or, failing that, by their titles."""
        titled = ((code, self.title_of(code)) for code in (codes if self.names else ()))
        return matching(pattern, codes) or [
            code for code, title in titled if title and matches(pattern, title)
        ]

    def families_of(self, code: str) -> list[str]:
        """The name of each family that a code could count in, from the narrowest.

        >>> Glossary().families_of("I21")
        ['I21*', 'I2*', 'I*']
        """
        under = (
            []
            if self.ancestors is None
            else [each + FAMILY for each in (code, *self.ancestors.get(code, ()))]
        )
        return under + [code[:length] + "*" for length in range(len(code), 0, -1)]
