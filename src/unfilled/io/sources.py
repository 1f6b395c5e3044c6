"""From a path or a frame to a table."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from unfilled.data.roles import Roles
from unfilled.data.table import Table, is_frame, table_of
from unfilled.errors import InputError, counted, quoted
from unfilled.io import arff, delimited, header, text


@dataclass(frozen=True)
class Spelling:
    """The reader keywords that describe one file and not the data."""

    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] | None = None
    """Names for a file without a header."""
    fitted: Roles = field(default_factory=Roles)
    """The roles of a model, whose columns name those of a file that has neither a header nor `columns`."""

    def for_side_tables(self) -> "Spelling":
        return Spelling(self.encoding, self.decimal, header=True, fitted=self.fitted)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {quoted(self.decimal)}.')


def load(source: Any, title: str, spelling: Spelling, wanted: Collection[str | None] = ()) -> Table:
    """The table in `source`. A level of a pandas index becomes a column if its name is `wanted`."""
    if isinstance(source, str | os.PathLike):
        table, form = _from_file(Path(source).expanduser(), spelling)
    elif is_frame(source):
        levels = getattr(getattr(source, "index", None), "names", ())
        if levels := [level for level in levels if level and level in wanted and level not in source.columns]:
            source = source.reset_index(levels)
        table, form = table_of(source, title), "a frame"
    else:
        raise InputError(
            f"{title} must be a path or a pandas, polars or Arrow frame, not {type(source).__name__}."
        )
    read = f"{table.name}: {counted(len(table), 'row')}, {counted(len(table.columns), 'column')} ({form})."
    return replace(
        table, decimal=spelling.decimal, fitted_decimal=spelling.fitted.decimal, notes=[read, *table.notes]
    )


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Give the path of a file.") from None


def _from_file(path: Path, spelling: Spelling) -> tuple[Table, str]:
    data, name = read_bytes(path), path.name
    if not data:
        raise InputError(f"{name} is empty. Export it again.")
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or path.suffix == ".parquet"):
        return table_of(_parquet(data, name), name), "Parquet"
    content, encoding = text.decode(data, name, spelling.encoding)
    del data
    if content[:200].lstrip().lower().startswith(("<!doctype", "<html", "<?xml", '{"', "[{", "{\n", "[\n")):
        raise InputError(f"{name} is HTML, XML or JSON, not a table. Export it as CSV or Parquet.")
    if arff.is_arff(content):
        return arff.table(content, name), f"{encoding} text, ARFF"
    rows, lines, separator = delimited.split(content, name)
    table = header.named(
        header.filled_rows(rows, lines, name), spelling.header, spelling.columns, spelling.fitted
    )
    table = replace(table, separator=separator)
    return table, f"{encoding} text, separated by {separator!r}"


def _parquet(data: bytes, name: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Export it again.") from None
