"""From a pandas, polars or Arrow frame to a table."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import chardet
import numpy as np
import polars as pl
import pyarrow as pa

from unfilled.data.cells.cells import distinct, without_nan
from unfilled.data.cells.clock import DAY, YEAR
from unfilled.data.cells.table import Table, check_width, first_of_each_name

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SHORTEST_KEY = 8
"""The fewest bytes in a binary id or a hash."""
_STEADY_ZONES = {f"{hours:+03}:00": f"Etc/GMT{-hours:+}" for hours in range(-12, 15) if hours} | {
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
}
"""A zone for each offset, since polars has only named ones. It says where a plain date beside the times begins."""


def is_frame(source: Any) -> bool:
    """Whether `source` is a pandas or polars frame, or anything but one column that gives an Arrow stream."""
    is_arrow = hasattr(source, "__arrow_c_stream__") and not isinstance(source, pa.ChunkedArray)
    is_arrow = is_arrow and not hasattr(source, "dtype")
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or is_pandas(source) or is_arrow


def are_records(source: Any) -> bool:
    """Whether `source` is a list of rows, each a dict by column."""
    return (
        isinstance(source, list | tuple)
        and len(source) > 0
        and all(isinstance(each, Mapping) for each in source)
    )


def frame_of(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    """A row lacks the columns that it does not name."""
    names = list(dict.fromkeys(name for record in records for name in record))
    check_width(len(names), "A list of records")
    return pl.DataFrame({str(name): series_of([record.get(name) for record in records]) for name in names})


def is_pandas(source: Any) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def index_keys(source: Any) -> dict[str, np.ndarray]:
    """For each named level of a pandas frame's index, a number for each row's value, or -1 for a gap."""
    levels = enumerate(source.index.names) if is_pandas(source) else ()
    return {
        name: source.index.get_level_values(at).factorize()[0] for at, name in levels if isinstance(name, str)
    }


def table_of(source: Any, name: str) -> Table:
    """The table in a pandas, polars or Arrow frame."""
    source = source.collect() if isinstance(source, pl.LazyFrame) else source
    if not (is_pandas(source) or isinstance(source, pl.DataFrame | pa.Table | pa.RecordBatch)):
        source = pa.RecordBatchReader.from_stream(source).read_all()
    labels = source.columns if is_pandas(source) or isinstance(source, pl.DataFrame) else source.column_names
    names = [str(label).strip() for label in labels]
    check_width(len(names), name)
    if is_pandas(source):
        declared = [dtype.name == "category" for dtype in source.dtypes]
        columns = [_from_pandas(source.iloc[:, i]) for i in range(len(names))]
    else:
        if isinstance(source, pa.Table | pa.RecordBatch):
            columns = [_from_arrow(column) for column in source.columns]
        else:
            columns = pl.DataFrame(source).get_columns()
        declared = [isinstance(column.dtype, pl.Categorical | pl.Enum) for column in columns]
    # Arrow and Parquet keep a pandas index under such a name.
    kept = (pair for pair in zip(names, columns, strict=True) if not pair[0].startswith("__index_level_"))
    frame, repeated = first_of_each_name(_plain(column).alias(label) for label, column in kept)
    categorical = frozenset(label for label, flag in zip(names, declared, strict=True) if flag)
    return Table(frame, name, categorical, repeated)


def is_foreign(dtype: pa.DataType) -> bool:
    """Whether polars lacks this Arrow type: a time at a fixed offset from UTC, or a 256-bit decimal."""
    if pa.types.is_dictionary(dtype):
        return is_foreign(dtype.value_type)
    has_offset = pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(("+", "-"))
    return has_offset or pa.types.is_decimal256(dtype)


def _from_arrow(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    if isinstance(
        column.type, pa.BaseExtensionType
    ):  # Such as PostgreSQL's exact numbers, which come as text.
        column = column.cast(column.type.storage_type)
    if pa.types.is_interval(column.type):
        spans = (
            x and (x.months * YEAR / 12 + x.days * DAY + x.nanoseconds / 1e3) for x in column.to_pylist()
        )
        return pl.Series(list(spans), dtype=pl.Float64).cast(pl.Int64).cast(pl.Duration("us"))
    if not is_foreign(column.type):
        return _on_the_calendar(pl.Series(column))
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        zone = _STEADY_ZONES.get(column.type.tz, "UTC")
        return pl.Series(column.cast(pa.timestamp(column.type.unit, zone)))
    return _from_decimals(column.to_pylist())


def _on_the_calendar(column: pl.Series) -> pl.Series:
    """Without a database's dates of infinity, which are the ends of the type's range."""
    if column.dtype == pl.Date or (isinstance(column.dtype, pl.Datetime) and column.dtype.time_unit == "us"):
        limit = 10_000 * (365 if column.dtype == pl.Date else int(YEAR))
        if not (is_real := column.to_physical().is_between(-limit, limit)).all():
            return pl.select(pl.when(is_real).then(column)).to_series()
    return column


def _from_pandas(column: Any) -> pl.Series:
    kind = column.dtype.name
    if kind == "category":
        levels = _from_pandas(column.cat.categories.to_series())
        return levels.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if kind.endswith("[pyarrow]") or getattr(column.dtype, "tz", None) is not None:
        return _from_arrow(pa.array(column))
    if kind != "object" and not kind.startswith(("interval", "period", "Sparse")):
        return pl.from_pandas(column)  # type: ignore[return-value]
    return series_of(column.astype(object).where(column.notna(), None).tolist())


def series_of(values: list[Any]) -> pl.Series:
    """A column from Python objects: of their type where they share one, else as they are written.

    Times in several zones become UTC. Times with and without a zone share no type, so they stay as written, and
    are refused where they are used as times.
    """
    kinds = set(map(type, values)) - {type(None)}
    if Decimal in kinds and kinds <= {Decimal, int, float}:
        return _from_decimals([None if value is None else Decimal(str(value)) for value in values])
    if kinds == {bytes, str}:
        return pl.Series([value.encode() if isinstance(value, str) else value for value in values])
    if any(issubclass(kind, dt.datetime) for kind in kinds):
        has_zone = {getattr(value, "tzinfo", None) is not None for value in values if value is not None}
        if has_zone == {True, False}:
            return _as_written(values)
        if has_zone == {True}:
            values = [None if value is None else value.astimezone(dt.UTC) for value in values]
    try:
        column = pl.Series(values)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        return _as_written(values)
    return _as_written(values) if column.dtype in (pl.Object, pl.Int128, pl.UInt128) else column


def _as_written(values: list[Any]) -> pl.Series:
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _plain(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Categorical | pl.Enum | pl.Null):
        return column.cast(pl.String)
    if column.dtype == pl.Decimal:
        return _from_digits(column.cast(pl.String))
    if column.dtype == pl.Binary:
        return _decoded(column)
    return without_nan(column)


def _from_decimals(values: list[Decimal | None]) -> pl.Series:
    return _from_digits(_as_written([None if value is None else format(value, "f") for value in values]))


def _from_digits(text: pl.Series) -> pl.Series:
    """Decimals as floats. Integers stay text, and so do whole numbers that a float would round, such as long ids."""
    if text.str.contains(r"^-?\d+$").all():
        return text
    numbers = without_nan(text.cast(pl.Float64, strict=False))
    if (numbers.abs() >= 2.0**53).any() and text.str.contains(r"^-?\d+(?:\.0+)?$").all():
        return text.str.replace(r"\.0+$", "")
    return numbers


def _decoded(column: pl.Series) -> pl.Series:
    """Bytes as the text that they hold. Those that are no text, such as binary ids, stay as they are."""
    if _CONTROL_BYTE.search(b"".join(column.drop_nulls().head(100))):
        return column
    values, which = distinct(column)
    filled = values.drop_nulls().to_list()
    joined = b"\n".join(filled)
    if _CONTROL_BYTE.search(joined):
        return column
    # Nearly any bytes are valid Windows-1252, so a few binary keys could pass for it.
    widths = set(map(len, filled))
    may_be_keys = len(widths) == 1 and min(widths) >= _SHORTEST_KEY
    encodings = ["utf-8"] if may_be_keys else ["utf-8", "cp1252"]
    found = chardet.detect(
        joined, max_bytes=len(joined) + 1, include_encodings=encodings, no_match_encoding="utf-8"
    )
    try:
        texts = [None if value is None else value.decode(found["encoding"] or "utf-8") for value in values]
    except UnicodeError:
        return column
    return pl.Series(column.name, texts, pl.String).gather(which)
