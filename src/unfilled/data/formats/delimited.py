"""Delimited text, as rows of text cells.

polars parses it. Since polars pads a short row in silence and knows no line numbers, each row is measured too.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from clevercsv import Detector

from unfilled.data.cells.table import Origin, Table, check_width, place_of
from unfilled.data.formats.row_kinds import ASIDE
from unfilled.errors import InputError

Ragged = dict[int, int]
"""The number of fields in each line that has not the usual one."""

_BLOCK = 2**23
"""Text is split about this many characters at a time, which bounds the working memory."""
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 20_000
_QUOTE = ord('"')
_NEWLINE = ord("\n")
_NUMBER = r"(?:[-+]?\.?\d[\d.eE+-]*|\?|NA)"


class OpenQuote(InputError):
    """A quoted field does not end. In a part of a file, it may end after that part."""


class _Block(NamedTuple):
    """Whole rows of text, with the line on which each begins, its number of fields, and where it ends in `data`."""

    data: bytes
    lines: np.ndarray
    widths: np.ndarray
    ends: np.ndarray

    def row(self, at: int) -> str:
        return self.data[self.ends[at - 1] + 1 if at else 0 : self.ends[at]].decode()


def split(text: str, name: str, origins: tuple[Origin, ...]) -> tuple[Table, Ragged]:
    """Every row but blank lines, the header too, padded or cut to the usual width."""
    text, separator = _separated(text)
    frames = []
    lines = []
    ragged = Ragged()
    width = 0
    for block in _blocks(text, separator, origins):
        if not width:
            width = _usual_width(block)
            check_width(width, name)
            block = _with_header_mended(block, separator, width, origins)
        frame = _parsed(block.data, separator, width)
        # In a table of one column, a blank line is an empty cell.
        is_blank = (block.widths == 1) & (width > 1)
        if is_blank.any():
            is_blank &= ~frame.to_series().str.contains(r"\S").fill_null(False).to_numpy()
            frame = frame.filter(~is_blank)
        is_odd = (block.widths != width) & ~is_blank
        ragged.update(zip(block.lines[is_odd].tolist(), block.widths[is_odd].tolist(), strict=True))
        frames.append(frame)
        lines.append(block.lines[~is_blank])
    table = Table(pl.concat(frames), name, lines=np.concatenate(lines), origins=origins, separator=separator)
    return table, ragged


def _parsed(data: bytes, separator: str, width: int) -> pl.DataFrame:
    names = separator.join(f'"column_{index}"' for index in range(width)) + "\n"
    return pl.read_csv(
        names.encode() + data, separator=separator, infer_schema=False, truncate_ragged_lines=True
    )


def _blocks(text: str, separator: str, origins: Sequence[Origin]) -> Iterator[_Block]:
    """The text in measured blocks of whole lines, which are never parted inside quotes."""
    text = text if text.endswith("\n") else text + "\n"
    line = 1
    end = 0
    while end < len(text):
        begin = end
        end = text.find("\n", begin + _BLOCK) + 1 or len(text)
        n_quotes = text.count('"', begin, end)
        while n_quotes % 2 and end < len(text) and end - begin < 2 * _BLOCK:
            line_begin = end
            end = text.find("\n", end) + 1
            n_quotes += text.count('"', line_begin, end)
        yield _measured(text[begin:end], separator, origins, line)
        line += text.count("\n", begin, end)


def _measured(text: str, separator: str, origins: Sequence[Origin], first_line: int) -> _Block:
    """The rows of `text`, which ends with a newline and begins at `first_line`."""
    data = text.encode()
    if '"' in text and not _has_standard_quotes(data, separator):
        data = _requoted(text, separator, origins, first_line).encode()
    codes = np.frombuffer(data, np.uint8)
    newlines = np.flatnonzero(codes == _NEWLINE)
    is_separator = codes == ord(separator)
    last_lines = np.arange(len(newlines))
    if '"' in text:
        is_outside = ~np.logical_xor.accumulate(codes == _QUOTE)
        is_separator &= is_outside
        last_lines = last_lines[is_outside[newlines]]
    ends = newlines[last_lines]
    widths = np.diff(np.searchsorted(np.flatnonzero(is_separator), ends), prepend=0) + 1
    return _Block(data, first_line + np.append(0, last_lines[:-1] + 1), widths, ends)


def _has_standard_quotes(data: bytes, separator: str) -> bool:
    """Whether each quote opens a field, closes one, or is doubled inside one."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    beside = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and bool(np.isin(beside, [ord(separator), _NEWLINE, _QUOTE]).all())


def _requoted(text: str, separator: str, origins: Sequence[Origin], first_line: int) -> str:
    """The text with standard quotes. People type what polars refuses: `5'11"`, and a space before `"Lee, J"`."""

    def standard(field: re.Match[str]) -> str:
        if field["quoted"]:
            return field["quoted"]
        if field[0].lstrip().startswith('"') and field[0].count('"') % 2:
            line = first_line + text.count("\n", 0, field.start())
            raise OpenQuote(
                f"{place_of(origins, line)}: a quote is left open or stands inside a field. Close it, or double it."
            )
        return '"' + field[0].replace('"', '""') + '"'

    ends = re.escape(separator) + r"\n"
    padding = "" if separator == " " else " *"
    quoted = rf'{padding}(?P<quoted>"(?:[^"]++|"")*+"){padding}(?=[{ends}])'
    return re.sub(rf'(?<![^{ends}])(?:{quoted}|[^{ends}"]*+"[^{ends}]*)', standard, text)


def _usual_width(block: _Block) -> int:
    """The commonest width of the first rows. Comments, and titles of one field, count only where all are such."""
    wide = np.flatnonzero(block.widths > 1)
    rows = wide[: 10 * _SAMPLE_LINES].tolist()
    rows = [at for at in rows if not re.match(ASIDE, block.row(at))] or rows
    counts = Counter(block.widths[rows[:_SAMPLE_LINES]].tolist())
    if not counts:
        return 1
    width = counts.most_common(1)[0][0]
    return width + 1 if len(rows) == 2 and _has_row_names(block, width + 1) else width


def _has_row_names(block: _Block, width: int) -> bool:
    """Whether the rows have quoted names and the quoted header has no field for them, as from R's write.table."""
    if block.widths[:2].tolist() != [width - 1, width]:
        return False
    header = block.row(0)
    first = block.row(1)
    return header[:1] == header[-1:] == first[:1] == '"' and first[-1] not in ",;\t|"


def _with_header_mended(block: _Block, separator: str, width: int, origins: Sequence[Origin]) -> _Block:
    """The block with a field above R's names of rows, and without a last separator that only the header has."""
    if _has_row_names(block, width):
        return _measured('""' + separator + block.data.decode(), separator, origins, 1)
    if block.widths[0] == width + 1 and block.row(0).rstrip(" ").endswith(separator):
        return block._replace(widths=np.append(width, block.widths[1:]))
    return block


def _separated(text: str) -> tuple[str, str]:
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

    def cut(line: str) -> str:
        is_aside = re.match(ASIDE, line) and "--" not in line
        return line if is_aside else "\t".join(line[a:b].strip() for a, b in pairwise(edges))

    return "\n".join(map(cut, text.split("\n")))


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
    narrow = Counter(len(re.findall(r'"[^"]*"|\S+', line)) for line in lines)
    wide = Counter(len(re.findall(r"\S+(?: \S+)*", line)) for line in lines)
    if len(wide) == 1 and 1 not in wide and len(narrow) > 1:
        return 2
    return int(max(narrow.values()) > len(lines) / 2 and narrow.most_common(1)[0][0] > 1)
