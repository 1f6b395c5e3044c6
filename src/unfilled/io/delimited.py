"""Delimited text, as rows of text cells."""

import contextlib
import csv
import io
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from unfilled.data.table import Place, Table, check_width, place_of
from unfilled.errors import InputError
from unfilled.io.separators import separated

Ragged = dict[int, int]
"""The number of fields in each line that has not the usual one."""

_BLOCK = 2**23
"""Text is split about this many characters at a time, so an odd line sends only its own block the slow way."""


def split(text: str, name: str, places: tuple[Place, ...]) -> tuple[Table, Ragged]:
    """Every row but blank lines, the header too, padded or cut to the usual width."""
    text, separator, width = separated(text)
    check_width(width, name)
    schema, ragged = {f"column_{index}": pl.String for index in range(width)}, Ragged()
    frames, lines, first = [pl.DataFrame(schema=schema)], [np.zeros(0, dtype=np.int64)], 1
    for block in _blocks(text):
        data = block.encode()
        n_lines = _count(data, "\n") + (not block.endswith("\n"))
        if (frame := _at_once(data, separator, (n_lines, width))) is not None:
            frames.append(frame.rename(dict(zip(frame.columns, schema, strict=True))))
            lines.append(np.arange(first, first + n_lines))
        else:
            rows = dict(records(block, separator, places, first))
            if first == 1 and len(top := rows.get(1, [])) == width + 1 and not top[-1].strip():
                top.pop()  # Only the header ends with a separator.
            ragged |= {line: len(row) for line, row in rows.items() if len(row) != width}
            fitted = [row if len(row) == width else [*row, *[""] * width][:width] for row in rows.values()]
            frames.append(
                pl.DataFrame(dict(zip(schema, zip(*fitted, strict=True), strict=False)), schema=schema)
            )
            lines.append(np.array(list(rows), dtype=np.int64))
        first += n_lines
    return Table(
        pl.concat(frames), name, lines=np.concatenate(lines), places=places, separator=separator
    ), ragged


def _blocks(text: str) -> Iterator[str]:
    """Whole lines, never parted inside quotes."""
    begin = end = n_quotes = 0
    while end < len(text):
        previous, end = end, text.find("\n", end + _BLOCK) + 1 or len(text)
        n_quotes += text.count('"', previous, end) if text.find('"', previous, end) >= 0 else 0
        while n_quotes % 2 and end < len(text) and end - previous < 2 * _BLOCK:
            line_begin, end = end, text.find("\n", end) + 1 or len(text)
            n_quotes += text.count('"', line_begin, end)
        yield text[begin:end]
        begin, n_quotes = end, 0


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _at_once(data: bytes, separator: str, shape: tuple[int, int]) -> pl.DataFrame | None:
    """By polars, if each row is one line with all its fields. Polars pads a short row in silence."""
    frame, inside = None, 0
    if separator != " ":
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(data, has_header=False, infer_schema=False, separator=separator)
    if frame is None or frame.shape != shape:
        return None
    if b'"' in data:
        if _count(data, '"') % 2 or any(column.str.contains(r'^\s+"').any() for column in frame):
            return None
        inside = sum(int(column.str.count_matches(separator, literal=True).sum()) for column in frame)
    return frame if _count(data, separator) - inside == shape[0] * (shape[1] - 1) else None


def records(
    text: str,
    separator: str,
    places: Sequence[Place],
    first: int,
    quote: str = '"',
    escape: str | None = None,
) -> Iterator[tuple[int, list[str]]]:
    """The line and the fields of each row that is not blank. `text` begins at line `first`."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quotechar=quote,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    line = first
    try:
        for row in reader:
            if len(row) > 1 or any(field.strip() for field in row):
                yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{place_of(places, line)}: a quote is left open or stands inside a field ({error}). "
            "Close it, or double it."
        ) from None
