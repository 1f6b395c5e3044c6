"""A sheet of a workbook, as rows of text."""

import io
import re
import zipfile
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.table import Place, Table, check_width
from unfilled.errors import InputError, choices, listed, printable, quoted, require
from unfilled.io.files import File, check_size

MAX_CELLS = 200_000_000
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_DAY_ZERO = pl.datetime(1899, 12, 31)


def is_workbook(data: bytes) -> bool:
    marks = (b"xl/workbook.", b"opendocument.spreadsheet")
    return data.startswith(_OLD_WORKBOOK) or (data.startswith(b"PK") and any(mark in data for mark in marks))


def rows(data: bytes, file: File) -> Table:
    """The sheet that `file` names, or else the first that holds a table."""
    require("fastexcel", extra="excel", purpose=f"{file.name} is a workbook, and reading one")
    import fastexcel

    try:
        _check_size(data, file.name)
        names = fastexcel.read_excel(data).sheet_names
        if file.sheet is not None and file.sheet not in names:
            raise InputError(
                f"{file.path.name} has no sheet {quoted(file.sheet)}. {choices(file.sheet, names)}"
            )
        name, frame = _first_table(data, [file.sheet] if file.sheet else names)
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # A damaged zip fails in many kinds of way.
        raise InputError(
            f"{file.name} is a damaged or protected workbook ({printable(error, 120)}). Save it again, or as CSV."
        ) from None
    if name is None:
        raise InputError(f"{file.name} is empty. Export it again.")
    check_width(frame.width, file.name)
    others = [] if file.sheet else [each for each in names if each != name]
    note = f"{file.name}: read the sheet {quoted(name)}, and not {listed(others)}. Name one as {file.name}#SHEET."
    return Table(
        pl.DataFrame([_with_offsets(column.cast(pl.String)) for column in frame]),
        file.name,
        lines=np.arange(1, frame.height + 1),
        places=(Place(0, file.name, "row", file.stem),),
        separator=",",
        has_typed_numbers=True,
        notes=[note] if others else [],
    )


def _first_table(data: bytes, names: list[str]) -> tuple[str | None, pl.DataFrame]:
    """A cover sheet, of one column or one row, counts only if there is no other."""
    found: tuple[str | None, pl.DataFrame] = (None, pl.DataFrame())
    for name in names:
        frame = _sheet(data, name)
        if frame.width > 1 and frame.drop_nulls(frame.columns[1]).height > 1:
            return name, frame
        found = (name, frame) if frame.width and found[0] is None else found
    return found


def _sheet(data: bytes, name: str) -> pl.DataFrame:
    as_it_is: dict[str, Any] = {
        "drop_empty_rows": False,
        "raise_if_empty": False,
        "read_options": {"skip_rows": 0},
    }
    return pl.read_excel(data, sheet_name=name, has_header=False, infer_schema_length=0, **as_it_is)


def _check_size(data: bytes, name: str) -> None:
    """A sheet is held as a full rectangle, so one stray cell in its far corner would take all memory."""
    if data.startswith(_OLD_WORKBOOK):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), len(data), name)
        for member in (each for each in archive.namelist() if each.startswith("xl/worksheets/")):
            with archive.open(member) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            width = sum((letter - 64) * 26**at for at, letter in enumerate(corner[1][::-1])) if corner else 0
            if corner and width * int(corner[2]) > MAX_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches to {corner[1].decode()}{corner[2].decode()}, and the limit is "
                    f"{MAX_CELLS:,} cells. Delete the rows and columns beyond the table."
                )


def _with_offsets(column: pl.Series) -> pl.Series:
    """A workbook holds a time of day or a duration as a date just after its day zero."""
    dated = column.filter(column.str.contains(r"^\d{4}-\d\d-\d\d \d"))
    if dated.is_empty() or not dated.str.contains("^(?:1899-12-31|1900-)").all():
        return column
    moment = pl.first().str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    offset = pl.format("{}:{}", (moment - _DAY_ZERO).dt.total_hours(), moment.dt.to_string("%M:%S"))
    return column.to_frame().select(pl.coalesce(offset, pl.first()).alias(column.name)).to_series()
