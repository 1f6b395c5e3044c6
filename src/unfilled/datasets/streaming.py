"""Reading a few columns of a CSV file that is too large for memory."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

from unfilled.errors import InputError, listed, printable

_BLOCK = 1 << 20
"""Bytes at a time. Arrow reads a few dozen blocks ahead."""
_GATHERED = 16


def batches(path: Path, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
    """At least one frame, of the columns with these lower-case names and Arrow types. The file may be gzipped."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
            names = {name.lower(): name for name in next(csv.reader(text), [])}
        if absent := [name for name in schema if name not in names]:
            raise InputError(f"{path} lacks the columns {listed(absent)}. Give the table as it is published.")
        types = {names[name]: kind for name, kind in schema.items()}
        reader = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=_BLOCK),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, strings_can_be_null=True
            ),
        )
        parts = []
        for batch in reader:
            parts.append(batch)
            if len(parts) == _GATHERED:
                yield pl.DataFrame(pa.Table.from_batches(parts).rename_columns(list(schema)))
                parts = []
        yield pl.DataFrame(pa.Table.from_batches(parts, reader.schema).rename_columns(list(schema)))
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({printable(error, 200)}). Download it again.") from None
