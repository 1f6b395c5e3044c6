"""Result tables as CSV or Parquet."""

import os
from pathlib import Path

import polars as pl

from unfilled.data.cells import cells
from unfilled.data.formats.atomic import replacing


def _guarded(text: pl.Series) -> pl.Series:
    """The text with an apostrophe before whatever a spreadsheet would run as a formula.

    Numbers and results such as `++` run nothing, and stay as they are.

    >>> _guarded(pl.Series(["=A1", "-A1", "-1e-5", "-", "++"])).to_list()
    ["'=A1", "'-A1", '-1e-5', '-', '++']
    """
    is_harmless = text.str.contains(r"^(?:[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?|[+-]+)$")
    runs = text.str.contains(r"^(?:\s*[=+\-@]|[\t\r])") & ~is_harmless
    return ("'" + text).zip_with(runs, text)


def _writable(column: pl.Series) -> pl.Series:
    return cells.as_text(column) if column.dtype == pl.Duration else column


def csv_text(frame: pl.DataFrame) -> str:
    names = _guarded(pl.Series(frame.columns))
    columns = (_guarded(column) if column.dtype == pl.String else _writable(column) for column in frame)
    return pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv()


def write_frame(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the frame as Parquet, with text verbatim, if the name ends in `.parquet`; else as CSV."""
    with replacing(path) as file:
        if Path(path).suffix.lower() == ".parquet":
            frame.write_parquet(file)
        else:
            file.write(csv_text(frame).encode())
