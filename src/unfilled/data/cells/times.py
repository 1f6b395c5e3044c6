"""Columns of times: numbers, dates, or offsets such as `47:30`. What could be read in two ways is refused."""

import contextlib
import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, dates
from unfilled.data.cells.clock import DAY, Clock, microseconds, plain_number
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.errors import InputError, kw, quoted, warn

_OFFSET = r"^(?:(-?\d+) days?,? \+?)?(-)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
_EXAMPLE = 'such as "%d/%m/%Y %H:%M"'


def read_times(table: Table, name: str, *, lenient: bool = False) -> tuple[np.ndarray, Clock | None]:
    """A column as held times, NaN where it is empty, and its clock, `None` if it is all empty.

    With `lenient`, a cell that cannot be read is infinite, so long as most can be.
    """
    column, unread = _typed(table, table.column(name), lenient)
    if column.null_count() == len(column):
        return np.full(len(column), np.nan), None
    times, clock = held(column)
    if clock is None or (np.isinf(times).any() and not lenient):
        raise InputError(
            f"{table.name}: column {quoted(name)} holds {column.dtype if clock is None else 'infinite'} "
            "values, which are not times. Use numbers, dates or durations."
        )
    if unread is not None:
        times[unread] = np.inf
    return times, clock


def typed_if_dates(table: Table, name: str) -> pl.Series:
    """A column of dates as their type, while its table can still settle them. Any other stays as it is."""
    column = table.column(name)
    if not column.dtype.is_temporal() and table.holds_dates(name):
        with contextlib.suppress(InputError):
            return _typed(table, column, False)[0].alias(name)
    return column


def joined(table: Table, date: pl.Series, time: pl.Series) -> pl.Series | None:
    """A date and a time of day in two columns as one text; `None` if these are two columns of whole times."""
    clock = cells.stripped(time.cast(pl.String)) if not time.dtype.is_nested() else time.clear(len(time))
    has_dates = table.holds_dates(date.name)
    is_serial = dates.EXCEL in (table.time_format, table.fitted.time_format) and not has_dates
    if time.dtype in (pl.Date, pl.Datetime) or not (clock.is_not_null() & cells.is_filled(date)).any():
        return None
    has_hours = clock.str.contains(r"^\d\d?:\d\d").any()
    if is_serial and (has_hours or time.cast(pl.Float64, strict=False).is_between(0, 1).all()):
        day = _typed(table, date, False)[0]
    elif has_dates and date.dtype != pl.Time:
        if table.holds_dates(time.name) and time.dtype != pl.Time:
            return None
        day = typed_if_dates(table, date.name)
    elif has_hours and date.cast(pl.Float64, strict=False).count():
        raise InputError(
            f"{table.name}: {quoted(time.name)} holds times of day, but {quoted(date.name)} holds no dates. "
            "Make them one column."
        )
    else:
        return None
    if is_serial and not has_hours:
        seconds = (clock.cast(pl.Float64) * 86400).round()
        clock = cells.as_text((seconds * 1e6).cast(pl.Int64).cast(pl.Duration("us")))
    elif (digits := clock.str.strip_suffix(".0")).str.contains(r"^\d{1,4}$").all():
        is_hour = digits.str.len_bytes().max() <= 2  # type: ignore[operator]
        clock = digits + ":00" if is_hour else digits.str.zfill(4).str.replace(r"^(\d\d)", "${1}:")
    day = cells.stripped(day.cast(pl.String)).str.replace(r" 00:00:00(?:\.0+)?$", "")
    return day + (" " + clock.str.replace(r"^(\d\d?)h(\d\d)$", "${1}:${2}")).fill_null("")


def held(column: pl.Series) -> tuple[np.ndarray, Clock | None]:
    """A typed column as held times; its clock is `None` if the type is no time."""
    dtype = column.dtype
    if dtype.is_numeric():
        clock = Clock("number")
    elif dtype in (pl.Date, pl.Datetime):
        clock = Clock("zoned date" if getattr(dtype, "time_zone", None) else "date")
        column = column.dt.epoch("us")
    elif dtype in (pl.Duration, pl.Time):
        column = column.cast(pl.Duration("ns") if dtype == pl.Time else dtype)
        clock = Clock("duration")
        column = column.dt.total_microseconds()
    else:
        return np.zeros(0), None
    return column.cast(pl.Float64).to_numpy(writable=True), clock


def point(value: Any, keyword: str, clock: Clock, roles: Roles) -> float | None:
    """A moment on `clock` that the user gave as `keyword`, spelled as the data of `roles` is; else `None`."""
    number = plain_number(value)
    if number is not None and clock.numeric:
        return number
    if microseconds(value) is not None:
        return None
    text = str(value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value)
    table = Table(pl.DataFrame({keyword: [text]}), f"{kw(keyword)}")
    if number is None and not isinstance(value, dt.date):
        table = replace(table, time_format=roles.time_format, fitted=roles)
    if number is None and not (table.holds_dates(keyword) or (table.time_format and text[:1].isdigit())):
        return None
    times, own = read_times(table, keyword)
    is_plain_date = own == Clock("date") and clock.kind == "zoned date" and times[0] % DAY == 0
    if not is_plain_date:
        clock.check(own, kw(keyword)(text), ' A length of time is written like "0h" or "2d".')
    return float(times[0])


def moment(value: Any, keyword: str, clock: Clock, roles: Roles) -> float | None:
    """`point`, where a duration can mean nothing but a time on a clock of durations."""
    if clock.kind != "duration":
        return point(value, keyword, clock, roles)
    return None if microseconds(value) is None else clock.length(value, f"{kw(keyword)}")


def checked_moment(value: Any, keyword: str, clock: Clock, roles: Roles) -> float:
    """`moment`, for a keyword that can be nothing else."""
    if (found := moment(value, keyword, clock, roles)) is None:
        raise InputError(
            f"{kw(keyword)} must be a {clock.kind}, as the other times are, not {quoted(value)}."
        )
    return found


def day_first_in(table: Table) -> bool | None:
    """Whether the day comes first in dates such as 01/02/2024, if the user or the table's columns show it."""
    if (stated := dates.is_day_first(table.time_format)) is not None:
        return stated
    shown: set[bool | None] = {table.day_first}
    for column in table.frame:
        if column.dtype == pl.String and dates.orders_shown(column.drop_nulls().head(100).str.strip_chars()):
            shown.update(dates.orders_shown(column.unique().str.strip_chars()))
    return orders.pop() if len(orders := shown - {None}) == 1 else None


def _typed(table: Table, column: pl.Series, lenient: bool) -> tuple[pl.Series, np.ndarray | None]:
    """The column in a type of time, and which cells could not be read."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.null_count() == len(column):
        return column, None
    has_format = bool(table.time_format or table.fitted.time_format)
    if column.dtype.is_numeric() and (has_format or 19e6 < column.min() <= column.max() < 22e12):  # type: ignore[operator]
        return _from_text(table, cells.as_names(column), lenient, are_numbers=True)
    if column.dtype != pl.String:
        return column, None
    if not has_format and (plain := dates.plain_iso(column)) is not None:
        return plain, None
    if not has_format and table.separator == "," and table.decimal != ",":
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count() and numbers.is_finite().all() and numbers.max() < 19e6:  # type: ignore[operator]
            return numbers, None
    return _from_text(table, column, lenient)


def _from_text(
    table: Table, column: pl.Series, lenient: bool, are_numbers: bool = False
) -> tuple[pl.Series, np.ndarray]:
    """`_typed` for text, read by whichever of the forms reads most of the distinct texts."""
    distinct, which = cells.distinct(column)
    # A formula that failed had a time to give, so its row is not static.
    has_failed = distinct.str.contains(cells.FAILED_FORMULA).fill_null(False)
    text = distinct.zip_with(has_failed, cells.stripped(distinct))

    def where(cell: str) -> str:
        row = int(np.argmax(which == (text == cell).arg_max()))
        return f"{table.where(row)}: column {quoted(column.name)} holds {quoted(cell)}"

    as_dates, zoned = _dates(table, text, where)
    readings = {"a date": as_dates}
    if as_dates.null_count() > text.null_count() and (table.time_format is None or not as_dates.count()):
        parsed = (replace(table, decimal=".") if are_numbers else table).parse(distinct)
        readings["a number"] = parsed["number"].set(parsed["word"].str.contains(r"\D").fill_null(False), None)
        readings["an offset such as 47:30"] = _offsets(text)
    form, times = min(readings.items(), key=lambda reading: reading[1].null_count())
    unread = times.is_null() & text.is_not_null()
    if unread.any() and not (lenient and unread.to_numpy()[which].mean() < 1 / 2):
        cell = text.filter(unread)[0]
        raise InputError(f"{where(cell)}, {_why_unread(cell, form, table.time_format)}")
    if times is as_dates and zoned.any():
        # A plain date needs no zone.
        if (naive := ~zoned & (times.dt.epoch("us") % int(DAY) != 0).fill_null(False)).any():
            raise InputError(
                f"{where(text.filter(naive)[0])}, which has no time zone, while others have one. "
                "Give all or none one."
            )
        times = times.dt.replace_time_zone("UTC")
    return times.gather(which), unread.to_numpy()[which]


def _why_unread(cell: str, form: str, time_format: str | None) -> str:
    if time_format is not None:
        return (
            f"which is not a date of the form {quoted(time_format)}. Correct it, or change {kw.time_format} "
            "(%y is a two-digit year)."
        )
    if pl.Series([cell]).str.contains(dates.SHORT_YEAR)[0]:
        return f'whose year has two digits. Say how it is written with {kw.time_format}, such as "%d/%m/%y %H:%M".'
    return f"which is not {form}. Correct it, pass {kw.time_format} ({_EXAMPLE}), or {kw.on_error('drop')}."


def _dates(table: Table, text: pl.Series, where: Callable[[str], str]) -> tuple[pl.Series, pl.Series]:
    """Each text as a date, and whether it has a zone.

    The user's format goes before the texts' own; a model's does only if it reads them all.
    """
    if (time_format := table.time_format or table.fitted.time_format) is None:
        return dates.read(text, day_first=_day_first(table, text, where))
    stated, stated_zone = dates.read_as(text, time_format)
    if stated.null_count() == text.null_count():
        return stated, stated_zone
    own, zoned = dates.read(text, day_first=_day_first(table, text, where))
    first = stated.is_not_null() if table.time_format else own.is_null()
    return stated.zip_with(first, own), stated_zone.zip_with(first, zoned)


def _day_first(table: Table, text: pl.Series, where: Callable[[str], str]) -> bool:
    if (stated := dates.is_day_first(table.time_format)) is not None:
        return stated
    shown = dates.orders_shown(text)
    if True in shown and False in shown:
        raise InputError(
            f"{where(shown[False])}, with the month first, but also {quoted(shown[True])}, with the day first. "
            f"Write them in one way, or say which is right with {kw.time_format}."
        )
    _check_not_half_converted(text, shown, where)
    if None not in shown or len(shown) > 1:
        return False not in shown
    if (order := day_first_in(table)) is not None:
        return order
    if (order := table.fitted.day_first) is not None:
        warn(
            f"{where(shown[None])}, which is read with the {'day' if order else 'month'} first, as the dates "
            f"before it were. State the order with {kw.time_format}."
        )
        return order
    raise InputError(
        f"{where(shown[None])}, and nothing shows whether its day or its month comes first. "
        f"Say which, with {kw.time_format('%d/%m/%Y')} or {kw.time_format('%m/%d/%Y')}."
    )


def _check_not_half_converted(
    text: pl.Series, shown: dict[bool | None, str], where: Callable[[str], str]
) -> None:
    """Refuse dates that a spreadsheet seems to have half converted.

    One set to the other order takes every date that it can, wrongly, and leaves the rest as text.
    """
    if not shown or None in shown:
        return
    days = text.str.extract(r"^\d{4}-\d\d-(\d\d)").drop_nulls().cast(pl.Int8)
    if len(days) > 1 and (days <= 12).all():
        raise InputError(
            f"{where(next(iter(shown.values())))} among ISO dates whose days are all up to 12, as if a "
            "spreadsheet had swapped their day and month. Check them against the source, and write all in one way."
        )


def _offsets(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(_OFFSET).struct.unnest()
    days, hours, minutes, seconds = (pl.nth(index).cast(pl.Float64) for index in (0, 2, 3, 4))
    sign = pl.when(pl.nth(1).is_null()).then(1).otherwise(-1)
    total = days.fill_null(0) * 86400 + sign * (hours * 3600 + minutes * 60 + seconds.fill_null(0))
    length = (total * 1e6).round().cast(pl.Int64, strict=False)
    return parts.select(length.cast(pl.Duration("us"))).to_series()
