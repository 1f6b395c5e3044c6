"""What separates the fields of a text, and how many each row has."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise

from clevercsv import Detector

from unfilled.io.row_kinds import ASIDE

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 20_000
_NUMBER = r"(?:[-+]?\.?\d[\d.eE+-]*|\?|NA)"


def separated(text: str) -> tuple[str, str, int]:
    """The text, in which a run of spaces between fields is one separator; that separator; the usual width."""
    if (fixed := _cut_by_rule(text)) is not text:
        return fixed, "\t", _usual(_widths(_first_lines(fixed), "\t"))
    lines = _first_lines(text)
    hint = re.match(r'(?i)\s*"?sep=(.)"?\s*\n', text)
    separator = hint[1] if hint and hint[1].isascii() and hint[1] != '"' else _detected(lines)
    if separator in ("", "\t") and not hint and (spaces := _spaces(lines, separator)):
        text = re.sub(r"(?m)^ +| +$", "", text.replace("\t", "  "))
        text, separator = (text, " ") if spaces == 1 else (re.sub("  +", "\t", text), "\t")
        lines = _first_lines(text)
    separator = separator or ","
    widths = _widths(lines, separator)
    if (
        len(lines) > 1
        and widths[:2] == [_usual(widths[1:]) - 1, _usual(widths[1:])]
        and _has_row_names(text, separator)
    ):
        text, widths = '""' + separator + text, widths[1:]
    return text, separator, _usual(widths)


def _has_row_names(text: str, separator: str) -> bool:
    """R's write.table quotes them and the header, which has no field above them."""
    start = re.match(r'"[^\n]*"\n("[^\n]*)', text)
    return start is not None and not start[1].endswith(separator)


def _cut_by_rule(text: str) -> str:
    """Columns of fixed width as tab-separated, where a rule under the header shows them, as SQL clients print it."""
    if (top := re.match(r"\n*[^\n\t]+\n( *-{2,}(?: +-+)+) *\n", text)) is None:
        return text
    edges = [0, *(gap.end() for gap in re.finditer(r"- +(?=-)", top[1])), None]
    cut = (
        line
        if re.match(ASIDE, line) and "--" not in line
        else "\t".join(line[a:b].strip() for a, b in pairwise(edges))
        for line in text.split("\n")
    )
    return "\n".join(cut)


def _first_lines(text: str) -> list[str]:
    """Without those that are plainly no part of a table."""
    lines = re.match(rf"(?:[^\n]*\n+){{0,{_SAMPLE_LINES}}}[^\n]*", text)[0].split("\n")  # type: ignore[index]
    return [line for line in lines if line.strip() and not re.match(ASIDE, line)] or lines


def _detected(lines: list[str]) -> str:
    sample = "\n".join(lines)
    if len(sample) > _SAMPLE_CHARACTERS:
        sample = sample[:_SAMPLE_CHARACTERS].rsplit("\n", 1)[0]
    dialect = Detector().detect(sample, delimiters=list(",;\t|")) if sample.strip() else None
    return (dialect.delimiter or "") if dialect is not None else ""


def _widths(lines: list[str], separator: str) -> list[int]:
    widths: list[int] = []
    with suppress(csv.Error):
        widths += map(
            len, csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        )
    return widths


def _usual(widths: list[int]) -> int:
    """Titles have one field, so that counts only where hardly any row has more."""
    counts = Counter(width for width in widths if width > 1)
    return counts.most_common(1)[0][0] if counts else 1


def _spaces(lines: list[str], found: str) -> int:
    """How many spaces it takes to separate fields, if they do: most lines have numbers with spaces between."""
    among = rf"\S +{_NUMBER} +\S|^ *{_NUMBER} +\S|\S  +{_NUMBER}(?!\S)"
    pattern = rf"(?<!\S){_NUMBER}(?: +{_NUMBER}){{2}}(?!\S)" if found else among
    if sum(bool(re.search(pattern, line)) for line in lines) < len(lines) / 2:
        return 0
    narrow, wide = (
        Counter(len(re.findall(field, line)) for line in lines) for field in (r'"[^"]*"|\S+', r"\S+(?: \S+)*")
    )
    if len(wide) == 1 and 1 not in wide and len(narrow) > 1:
        return 2
    return int(max(narrow.values()) > len(lines) / 2 and narrow.most_common(1)[0][0] > 1)
