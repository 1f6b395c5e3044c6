"""ARFF, as a table of text cells. Its declared width settles the stray commas that such files have."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from unfilled.data.cells.table import Origin, Table, check_names
from unfilled.data.formats.files import Content
from unfilled.errors import InputError

_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute[ \t]+(?:'([^'\n]*)'|"([^"\n]*)"|([^\s{]+))""")


def read(content: Content) -> Table | None:
    """The table of an ARFF file. Columns are typed by what they hold, so it equals its CSV edition."""
    text = content.decoded[0]
    name = content.file.name
    first = re.search(r"(?m)^[ \t]*([^%\s].{0,8})", text)
    if first is None or first[1].lower() != "@relation":
        return None
    place = Origin(0, name, "line", content.file.stem)
    marker = re.search(r"(?im)^[ \t]*@data[ \t]*(?:%.*)?$", text)
    head = text[: marker.start()] if marker else ""
    names = ["".join(parts).strip() for parts in _ATTRIBUTE.findall(head)]
    if marker is None or not names:
        raise InputError(
            f"{name} begins like ARFF, but lacks its @attribute or @data lines. Export it again."
        )
    check_names(names, name)
    body = re.sub(r"(?m)^[ \t]*%.*$", "", text[marker.end() :])
    first_line = head.count("\n") + 1
    if re.search(r"(?m)^[ \t]*\{", body):
        raise InputError(f"{name} is sparse ARFF, which is not supported. Save it as dense ARFF or CSV.")
    quote = "'" if re.search(r"(?m)(?:^|,) *'", body) else '"'
    rows = []
    lines = []
    n_mended = 0
    for line, row in _records(body, name, first_line, quote):
        if len(row) > len(names):  # A missing value is "?", so an empty field is a stray comma.
            row = [field for field in row if field.strip()]
            n_mended = n_mended + 1
        if len(row) != len(names):
            raise InputError(
                f"{name}, line {line}: there are {len(row)} values for {len(names)} attributes. "
                "Correct the row."
            )
        rows.append(row)
        lines.append(line)
    frame = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
    notes = [f"{name}: stray commas were passed over in {n_mended:,} of the rows."] if n_mended else []
    return Table(frame, name, lines=np.array(lines), origins=(place,), separator=",", notes=notes)


def _records(body: str, name: str, first_line: int, quote: str) -> Iterator[tuple[int, list[str]]]:
    """The line and the fields of each row. ARFF escapes a quote with a backslash, which polars cannot read."""
    reader = csv.reader(
        io.StringIO(body), quotechar=quote, escapechar="\\", skipinitialspace=True, strict=True
    )
    line = first_line
    try:
        for row in reader:
            if len(row) > 1 or any(field.strip() for field in row):
                yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quote is left open or stands inside a field ({error}). Close it, or escape it."
        ) from None
