"""Parquet files."""

import io
from dataclasses import replace
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from unfilled.data.cells.frames import is_foreign, table_of
from unfilled.data.cells.table import Origin, Table, check_names
from unfilled.data.formats.files import Content
from unfilled.errors import InputError, printable

MAX_CELLS = 2_000_000_000
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError, UnicodeError)


def read(content: Content) -> Table | None:
    """The table of a Parquet file. The folders of a partitioned one, named `column=value`, give their columns back."""
    data, file = content.data, content.file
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
        raise InputError(
            f"{file.name} is a damaged Parquet file ({printable(error, 200)}). Export it again."
        ) from None
    for name, _, value in (part.partition("=") for part in file.name.split("/")[:-1] if "=" in part):
        if name not in table.columns:
            known = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.with_columns(pl.lit(known, pl.String).alias(name))
    return replace(table, origins=(Origin(0, file.name, "row", file.stem),))
