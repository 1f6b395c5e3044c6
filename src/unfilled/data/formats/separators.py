"""What separates the fields of a text. CleverCSV finds the separator; it does not know columns aligned by spaces."""

import re
from collections import Counter
from itertools import pairwise

from clevercsv import Detector

from unfilled.data.formats.row_kinds import ASIDE

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 20_000
_NUMBER = r"(?:[-+]?\.?\d[\d.eE+-]*|\?|NA)"


def separated(text: str) -> tuple[str, str]:
    """The text, in which a run of spaces between fields is one separator, and that separator."""
    if hint := re.match(r'(?i)\s*"?sep=([\t -!#-~])"?\s*\n', text):
        return text, hint[1]
    if (fixed := _cut_by_rule(text)) is not text:
        return fixed, "\t"
    lines = _first_lines(text)
    separator = _detected(lines)
    if separator in ("", "\t") and (spaces := _spaces(lines, separator)):
        text = re.sub(r"(?m)^ +| +$", "", text.replace("\t", "  "))
        if spaces == 2:
            return re.sub("  +", "\t", text), "\t"
        return re.sub(r'("[^"\n]*")|( ) +', r"\1\2", text), " "
    return text, separator or ","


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
    """The first lines after any long preamble of comments, without those that are plainly no part of a table."""
    top = re.match(rf"(?:#[^\n]*\n(?=#[\s#]))*((?:[^\n]*\n+){{0,{_SAMPLE_LINES}}}[^\n]*)", text)
    lines = top[1].split("\n")  # type: ignore[index]
    return [line for line in lines if line.strip() and not re.match(ASIDE, line)] or lines


def _detected(lines: list[str]) -> str:
    sample = "\n".join(lines)
    if len(sample) > _SAMPLE_CHARACTERS:
        sample = sample[:_SAMPLE_CHARACTERS].rsplit("\n", 1)[0]
    dialect = Detector().detect(sample, delimiters=list(",;\t|")) if sample.strip() else None
    return (dialect.delimiter or "") if dialect is not None else ""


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
