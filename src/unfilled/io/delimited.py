"""Delimited text, as a table of text cells."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from clevercsv import Detector

from unfilled.errors import InputError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 50, 20_000


def split(text: str, name: str) -> tuple[pl.DataFrame, np.ndarray, str]:
    """Every row but blank lines, the header too; each one's line; and the separator."""
    body = text.lstrip("\n")
    first_line, body = len(text) - len(body) + 1, body.rstrip("\n")
    if not body.strip():
        raise InputError(f"{name} is empty. Export it again.")
    separator, frame = _separator(body), None
    if separator == " ":
        body = re.sub(r"(?m) +$", "", body.replace("\t", " "))
    else:
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(body.encode(), has_header=False, infer_schema=False, separator=separator)
    if frame is not None and _is_regular(frame, body, separator):
        lines = np.arange(frame.height)
    else:
        frame, lines = _row_by_row(body, separator, name, first_line)
    return frame, lines + first_line, separator


def _separator(text: str) -> str:
    lines = text[:_SAMPLE_CHARACTERS].split("\n")
    whole = lines[:-1] if len(text) > _SAMPLE_CHARACTERS and len(lines) > 1 else lines
    sample = "\n".join(whole[:_SAMPLE_LINES])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"))
    found = dialect.delimiter if dialect is not None else ""
    return " " if found in ("", "\t") and _is_spaced(sample, found) else found or ","


def _is_spaced(sample: str, found: str) -> bool:
    """Whether runs of spaces separate the fields: most lines have numbers with only spaces between them."""
    number = r"(?:[-+]?\.?\d[\d.eE+-]*|\?|NA)"
    pattern = (
        rf"(?<!\S){number}(?: +{number}){{2}}(?!\S)"
        if found
        else rf"\S +{number} +\S|^ *{number} +\S|\S  +{number}(?!\S)"
    )
    lines = [line for line in sample.split("\n") if line.strip()]
    widths = {len(re.findall(r'"[^"]*"|\S+', line)) for line in lines[:2]}
    return len(widths) == 1 and sum(bool(re.search(pattern, line)) for line in lines) >= len(lines) / 2


def _is_regular(frame: pl.DataFrame, text: str, separator: str) -> bool:
    """Whether each row is one line with all its fields. Polars pads a short row in silence."""
    inside = 0
    if '"' in text:
        if text.count('"') % 2 or any(column.str.contains(r'^\s+"').any() for column in frame):
            return False
        inside = sum(int(column.str.count_matches(separator, literal=True).sum()) for column in frame)
    one_line_each = text.count("\n") + 1 == frame.height
    return one_line_each and text.count(separator) - inside == frame.height * (frame.width - 1)


def records(
    text: str, separator: str, name: str, first_line: int, quote: str = '"', escape: str | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The fields of each row that is not blank, after the number of lines before it."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quotechar=quote,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    line = 0
    try:
        for row in reader:
            if len(row) > 1 or any(field.strip() for field in row):
                yield line, row
            line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line + first_line}: a quote is left open or stands inside a field ({error}). "
            "Close it, or double it."
        ) from None


def _row_by_row(text: str, separator: str, name: str, first_line: int) -> tuple[pl.DataFrame, np.ndarray]:
    """The slow way, which knows each row's line and width."""
    rows: list[list[str]] = []
    lines: list[int] = []
    for line, row in records(text, separator, name, first_line):
        if not any(field.strip() for field in row):
            if not rows:
                continue
            row = [""] * len(rows[0])
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"{name}, line {line + first_line}: there are {len(row)} fields, but line "
                f"{lines[0] + first_line} has {len(rows[0])}. Correct the row, quote any text that holds the "
                "separator, and remove lines that are not part of the table."
            )
        rows.append(row)
        lines.append(line)
    if not rows:
        raise InputError(f"{name} is empty. Export it again.")
    schema = {f"column_{index}": pl.String for index in range(len(rows[0]))}
    return pl.DataFrame(rows, schema=schema, orient="row"), np.array(lines)
