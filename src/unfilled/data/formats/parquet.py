"""Parquet files."""

import io
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from unfilled.data.cells.frames import is_foreign, table_of
from unfilled.data.cells.table import Origin, Table, check_names
from unfilled.data.formats.files import Content, File
from unfilled.errors import InputError, printable

MAX_CELLS = 2_000_000_000
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError, UnicodeError)


def read(content: Content) -> Table | None:
    """The table of a Parquet file."""
    data = content.data
    file = content.file
    if not (data.startswith(b"PAR1") and (data.endswith(b"PAR1") or file.name.endswith(".parquet"))):
        return None
    try:
        metadata = pq.read_metadata(io.BytesIO(data))
        schema = metadata.schema.to_arrow_schema()
        check_names(schema.names, file.name)
        if metadata.num_rows * metadata.num_columns > MAX_CELLS:
            raise InputError(f"{file.name} has more than {MAX_CELLS:,} cells, which is the limit. Split it.")
        needs_arrow = any(map(is_foreign, schema.types))
        frame = pq.read_table(pa.BufferReader(data)) if needs_arrow else pl.read_parquet(data)
        table = table_of(frame, file.name)
    except _DAMAGE as error:
        raise _damaged(file, error) from None
    return _placed(table, file)


def blocks(file: File, n_cells: int) -> Iterator[Table] | None:
    """The rows of a Parquet file that has more than so many cells, about that many at a time."""
    try:
        metadata = pq.read_metadata(file.path)
    except _DAMAGE:
        return None
    if file.member is not None or metadata.num_rows * metadata.num_columns <= n_cells:
        return None
    check_names(metadata.schema.to_arrow_schema().names, file.name)
    return _blocks(file, max(n_cells // metadata.num_columns, 1))


def _blocks(file: File, n_rows: int) -> Iterator[Table]:
    try:
        with pq.ParquetFile(file.path, pre_buffer=False, buffer_size=2**20) as opened:
            for batch in opened.iter_batches(n_rows):
                yield _placed(table_of(batch, file.name), file)
    except _DAMAGE as error:
        raise _damaged(file, error) from None


def _damaged(file: File, error: BaseException) -> InputError:
    return InputError(f"{file.name} is a damaged Parquet file ({printable(error, 200)}). Export it again.")


def _placed(table: Table, file: File) -> Table:
    """The table with its origin. The folders of a partitioned one, named `column=value`, give their columns back."""
    for name, _, value in (part.partition("=") for part in file.name.split("/")[:-1] if "=" in part):
        if name not in table.columns:
            known = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.with_columns(pl.lit(known, pl.String).alias(name))
    return replace(table, origins=(Origin(0, file.name, "row", file.stem),))
