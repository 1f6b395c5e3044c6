"""A sheet of a workbook, as rows of text."""

import io
import re
import zipfile
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.table import Origin, Table, check_width, name_key
from unfilled.data.formats import header
from unfilled.data.formats.files import Content, File, check_size
from unfilled.errors import InputError, choices, listed, printable, quoted, require

MAX_CELLS = 200_000_000
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_DAY = 86_400_000
"""In milliseconds, which is how exactly a workbook's times are read."""
_LONGEST_DURATION = 36_525 * _DAY
_LONGEST_UNMARKED = 3_653 * _DAY


def read(content: Content) -> Table | None:
    """The table of a workbook, under its header."""
    data = content.data
    marks = (b"xl/workbook.", b"opendocument.spreadsheet")
    if data.startswith(_OLD_WORKBOOK) or (data.startswith(b"PK") and any(mark in data for mark in marks)):
        return header.named(_rows(data, content.file), {}, content.options, content.wanted)
    return None


def _rows(data: bytes, file: File) -> Table:
    """The sheet that `file` names, or else the first that holds a table."""
    require("fastexcel", extra="excel", purpose=f"{file.name} is a workbook, and reading one")
    import fastexcel

    try:
        _check_size(data, file.name)
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        if file.sheet is not None and file.sheet not in names:
            raise InputError(
                f"{file.path.name} has no sheet {quoted(file.sheet)}. {choices(file.sheet, names)}"
            )
        name, texts = _first_table(book, [file.sheet] if file.sheet else names, file)
        if name is None:
            raise InputError(f"{file.name} is empty. Export it again.")
        frame = _with_durations(_with_all_digits(texts, book, name), book, name)
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # A damaged zip fails in many kinds of way.
        raise InputError(
            f"{file.name} is a damaged or protected workbook ({printable(error, 120)}). Save it again, or as CSV."
        ) from None
    frame = pl.DataFrame([column for column in frame if column.count()])
    check_width(frame.width, file.name)
    others = [] if file.sheet else [each for each in names if each != name]
    note = f"{file.name}: read the sheet {quoted(name)}, and not {listed(others)}. Name one as {file.name}#SHEET."
    return Table(
        frame,
        file.name,
        lines=np.arange(1, frame.height + 1),
        origins=(Origin(0, file.name, "row", file.stem),),
        separator=",",
        has_typed_numbers=True,
        notes=[note] if others else [],
    )


def _first_table(book: Any, names: list[str], file: File) -> tuple[str | None, pl.DataFrame]:
    """The name and texts of the first sheet with a table. Refuses a table that goes on in other sheets.

    A hidden sheet, or a cover sheet of one column or one row, counts only if there is no other.
    """
    fallback: tuple[str | None, pl.DataFrame] = (None, pl.DataFrame())
    tables: dict[str, pl.DataFrame] = {}
    for name in names:
        # Of the sheets after the first table, the top is enough.
        sheet = _sheet(book, name, "string", n_rows=50 if tables else None)
        texts = sheet.to_polars()
        if not texts.width:
            continue
        if sheet.visible == "visible" and (_n_filled(texts) > 1).sum() > 1:
            tables[name] = texts
        elif fallback[0] is None:
            fallback = (name, texts)
    if not tables:
        return fallback
    first = next(iter(tables))
    alike = [name for name, texts in tables.items() if _fullest_row(texts) == _fullest_row(tables[first])]
    if len(alike) > 1:
        raise InputError(
            f"{file.name} has the same columns in the sheets {listed(alike)}. Name one as "
            f"{file.name}#{printable(first)}, or give a list of such names to read several."
        )
    return first, tables[first]


def _n_filled(texts: pl.DataFrame) -> pl.Series:
    return texts.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()


def _fullest_row(texts: pl.DataFrame) -> set[str]:
    """The cells of the first of the fullest rows near the top, which is the header if there is one."""
    row = texts.row(_n_filled(texts.head(50)).arg_max() or 0)
    return {name_key(cell) for cell in row if cell}


def _sheet(book: Any, name: str, dtypes: Any, first_row: int = 0, n_rows: int | None = None) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=first_row, n_rows=n_rows, dtypes=dtypes)


def _with_all_digits(texts: pl.DataFrame, book: Any, name: str) -> pl.DataFrame:
    """The texts with the digits that fastexcel leaves out when it writes a number as text, to 9 decimals."""
    columns = []
    for text, number in zip(texts, _sheet(book, name, "float").to_polars(), strict=True):
        # A spreadsheet shows 15 digits. What differs beyond them is the noise of its arithmetic.
        is_rounded = (text.cast(pl.Float64, strict=False) - number).abs() > 1e-15 * number.abs()
        columns.append(number.cast(pl.String).zip_with(is_rounded.fill_null(False), text))
    return pl.DataFrame(columns)


def _with_durations(texts: pl.DataFrame, book: Any, name: str) -> pl.DataFrame:
    """The texts with durations and times of day written like `47:30:00`. As text, fastexcel gives them as dates."""
    if not any(column.str.contains(r"^\d{4}-\d\d-\d\d \d").any() for column in texts):
        return texts
    lengths = _sheet(book, name, "duration").to_polars().select(pl.all().dt.total_milliseconds())
    timed = [column for column in lengths if column.count() and (column < _LONGEST_DURATION).all()]
    marked = _formatted_as_durations(pl.DataFrame(timed), texts.columns, book, name)
    for length in timed:
        # A format such as h:mm does not say so, but no clinical record has a time of day in the early 1900s.
        is_short = (length < _LONGEST_UNMARKED).all() and ((length % _DAY != 0) | (length == 0)).any()
        if length.name in marked or is_short:
            texts = texts.with_columns(_as_offsets(length).fill_null(texts[length.name]).alias(length.name))
    return texts


def _formatted_as_durations(lengths: pl.DataFrame, columns: list[str], book: Any, name: str) -> set[str]:
    """The columns of `lengths` with a format such as [h]:mm, which fastexcel shows only by the type that it infers."""
    found = set()
    while lengths.width:
        row = _n_filled(lengths).arg_max() or 0
        asked = [column.name for column in lengths if column[row] is not None]
        others = {column: "string" for column in columns if column not in asked}
        schema = _sheet(book, name, others or None, row, 1).to_polars().schema
        found |= {column for column in asked if schema[column] == pl.Duration}
        lengths = lengths.drop(asked)
    return found


def _as_offsets(milliseconds: pl.Series) -> pl.Series:
    size = pl.first().abs()
    sign = pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    rest = size.cast(pl.Datetime("ms")).dt.to_string("%M:%S%.f")
    return milliseconds.to_frame().select(pl.format("{}{}:{}", sign, size // 3_600_000, rest)).to_series()


def _check_size(data: bytes, name: str) -> None:
    """Refuse a workbook that is too large.

    A sheet is held as a full rectangle, so one stray cell in its far corner would take all memory.
    """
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
