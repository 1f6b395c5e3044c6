"""Columns of times: numbers, ISO dates, offsets such as `47:30`, or dates in a stated format."""

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.clock import Clock
from unfilled.data.table import Table
from unfilled.errors import InputError, quoted

_ISO = r"^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"
_OFFSET = r"^(-)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"


def read_times(table: Table, name: str, time_format: str | None) -> tuple[np.ndarray, Clock | None]:
    """A column as held times, NaN where it is empty, and its clock, `None` if it is all empty."""
    column = table.column(name)
    if column.dtype.is_numeric() and time_format is not None:
        column = cells.as_names(column)
    if column.dtype == pl.String:
        column = _from_text(table, column, time_format)
    if column.null_count() == len(column):
        return np.full(len(column), np.nan), None
    times, clock = held(column)
    if clock is None or np.isinf(times).any():
        raise InputError(
            f"{table.name}: column {quoted(name)} holds {column.dtype if clock is None else 'infinite'} "
            "values, which are not times. Use numbers, dates or durations."
        )
    return times, clock


def held(column: pl.Series) -> tuple[np.ndarray, Clock | None]:
    """A typed column as held times; its clock is `None` if the type is no time."""
    dtype = column.dtype
    if dtype.is_numeric():
        clock = Clock("number")
    elif dtype in (pl.Date, pl.Datetime):
        column, clock = (
            column.dt.epoch("us"),
            Clock("zoned date" if getattr(dtype, "time_zone", None) else "date"),
        )
    elif dtype in (pl.Duration, pl.Time):
        column, clock = column.cast(pl.Duration("ns") if dtype == pl.Time else dtype), Clock("duration")
        column = column.dt.total_microseconds()
    else:
        return np.zeros(0), None
    return column.cast(pl.Float64).to_numpy(writable=True), clock


def dates(text: pl.Series, time_format: str | None) -> tuple[pl.Series, pl.Series]:
    """Each text as a date, null where it is none; and whether it names a zone, when the date is in UTC."""
    parts = text.str.extract_groups(_ISO).struct.unnest()
    day, minute, second, zone = (pl.nth(index) for index in range(4))
    zone_text = zone.fill_null("Z").str.replace("Z|UTC", "+00")
    full = pl.concat_str(day, pl.lit("T"), minute.fill_null("00:00"), second.fill_null(":00"), zone_text)
    result = parts.select(
        full.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
    ).to_series()
    result, zoned = result.dt.replace_time_zone(None), parts.to_series(3).is_not_null()
    if time_format is not None:
        try:
            stated = text.str.to_datetime(time_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"time_format={quoted(time_format)} is not valid: {cause}") from None
        if "%Z" in time_format:
            raise InputError(
                "A zone's name (%Z) is ambiguous. Use offsets such as +01:00, with %z in time_format=."
            )
        stated = stated.set(
            (stated.dt.year() < 1000).fill_null(False), None
        )  # %Y would take 99 as the year 99.
        has_zone = getattr(stated.dtype, "time_zone", None) is not None
        zoned = zoned.set(stated.is_not_null(), has_zone)
        result = stated.dt.replace_time_zone(None).fill_null(result)
    return result, zoned


def _offsets(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(_OFFSET).struct.unnest()
    hours, minutes, seconds = (pl.nth(index).cast(pl.Float64) for index in (1, 2, 3))
    total = (hours * 3600 + minutes * 60 + seconds.fill_null(0)) * pl.when(pl.nth(0).is_null()).then(
        1e6
    ).otherwise(-1e6)
    return parts.select(total.round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))).to_series()


def _from_text(table: Table, column: pl.Series, time_format: str | None) -> pl.Series:
    """Typed times, by whichever of the forms reads most of the distinct texts. It must read them all."""
    distinct = column.unique(maintain_order=True)
    text = cells.stripped(distinct)
    as_dates, zoned = dates(text, time_format)
    readings = {"a date": as_dates}
    if as_dates.null_count() > text.null_count() and time_format is None:
        readings["an offset such as 47:30"] = _offsets(text)
        parsed = table.parse(distinct)
        readings["a number"] = parsed["number"].set(parsed["word"].str.contains(r"\D").fill_null(False), None)
    form, times = min(readings.items(), key=lambda reading: reading[1].null_count())

    def first(wrong: pl.Series) -> str:
        cell = distinct.filter(wrong)[0]
        return f"{table.where((column == cell).arg_true()[0])}: column {quoted(column.name)} holds {quoted(cell)}"

    if (unread := times.is_null() & text.is_not_null()).any():
        way_out = 'pass time_format=, such as "%d/%m/%Y %H:%M"'
        if time_format is not None:
            form, way_out = (
                f"a date of the form {quoted(time_format)}",
                "change time_format= (%y is a two-digit year)",
            )
        raise InputError(f"{first(unread)}, which is not {form}. Correct it, or {way_out}.")
    if times is as_dates and zoned.any():
        if (naive := ~zoned & text.is_not_null()).any():
            raise InputError(
                f"{first(naive)}, which has no time zone, while others have one. Give all or none one."
            )
        times = times.dt.replace_time_zone("UTC")
    return times.gather(column.replace_strict(distinct, np.arange(len(distinct)), default=None))
