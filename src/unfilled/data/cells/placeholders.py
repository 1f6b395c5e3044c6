"""Dates such as 1900-01-01 and 9999-12-31, which databases write for "no date"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, sentinels, times
from unfilled.data.cells.clock import DAY, HOUR, YEAR
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, name_key
from unfilled.errors import InputError, Suspicion, counted, kw, listed, quoted

BIRTH = re.compile(r"birth|born|\bdob\b|brth")
_LAST_DAY = (99991231, "99991231")


def _held(days: Iterable[str]) -> np.ndarray:
    return np.array(list(days), dtype="datetime64[us]").astype(np.float64)


_EARLIEST, _LATEST = _held(["1760-01-01", "2250-01-01"])
"""No real date lies outside. MIMIC's shifted dates run from 1800 to the 2210s."""
_USUAL = _held(
    "1800-01-01 1840-12-31 1841-01-01 1858-11-17 1899-12-30 1899-12-31 1900-01-01 1901-01-01 1904-01-01 "
    "1960-01-01 1970-01-01 2079-06-06 2099-01-01 2099-12-31 2100-01-01 2100-12-31 2199-12-31 2200-01-01 "
    "2222-02-22".split()
)
"""The first and last days of common systems, and those that people choose. Each can also be real."""
_EAST = 14 * HOUR
"""How much earlier than in UTC a day can begin."""
_FAR = 10 * YEAR
_LIFE = 110 * YEAR
_SPIKE = 5


class Found(NamedTuple):
    absent: np.ndarray
    """Which of the times stand for no date."""
    doubtful: list[str]
    """Days that may do so, which only the user can know."""


class _OtherDates(NamedTuple):
    """The dates that are not in question, as a mask, since the events' may be too many to copy."""

    times: np.ndarray
    mask: np.ndarray

    def count_near(self, day: float, reach: float) -> int:
        return int(np.count_nonzero(self.mask & (self.times > day - reach) & (self.times < day + reach)))


def find(
    times: np.ndarray, span: tuple[float, float] | None, stated: Iterable[str] = (), *, births: bool = False
) -> Found:
    """Find the placeholders among held dates.

    Args:
        times: One column, with NaN where it is empty.
        span: The first and last of the events, if these are other times than theirs.
        stated: The values of `missing=`, of which those written as 1970-01-01 count.
        births: Whether these are births, which lie long before the events.
    """
    absent = (times < _EARLIEST) | (times > _LATEST)
    for day in _stated_days(stated):
        absent |= (times >= day) & (times < day + DAY)
    real = ~absent & ~np.isnan(times)
    low = np.min(times, where=real, initial=np.inf)
    high = np.max(times, where=real, initial=-np.inf)
    days = [*_USUAL[(low - DAY < _USUAL) & (high + _EAST >= _USUAL)], *filter(_is_new_year, (low, high))]
    on_day = {day: real & (times >= day - _EAST) & (times < day + DAY) for day in days}
    on_day = {day: rows for day, rows in on_day.items() if rows.any()}
    if not on_day:
        return Found(absent, [])
    for rows in on_day.values():
        real &= ~rows
    others = _OtherDates(times, real)
    doubtful = []
    for day, rows in on_day.items():
        is_spike = _is_spike(day, int(rows.sum()), others)
        if births:
            is_impossible = span is not None and not -YEAR < span[1] - day < _LIFE
            is_apart = is_impossible and (is_spike or not others.count_near(day, 2 * YEAR))
        else:
            is_apart = _is_far(day, others, span)
        if is_apart and day in _USUAL:
            absent |= rows
        elif is_spike and (is_apart or day in _USUAL):
            doubtful.append(shown(day))
    return Found(absent, doubtful)


def shown(time: float) -> str:
    """The day of a held date."""
    return str(np.datetime64(int(time // DAY), "D"))


def _stated_days(values: Iterable[str]) -> Iterable[float]:
    for value in values:
        if re.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ]00:00:00)?", value):
            try:
                yield _held([value])[0]
            except ValueError:
                continue


def _is_new_year(time: float) -> bool:
    return bool(np.isfinite(time) and time % DAY == 0 and shown(time).endswith(("-01-01", "-12-31")))


def _is_far(day: float, others: _OtherDates, span: tuple[float, float] | None) -> bool:
    if span is not None and span[0] - _FAR < day < span[1] + _FAR:
        return False
    return (span is not None or bool(others.mask.any())) and not others.count_near(day, _FAR)


def _is_spike(day: float, count: int, others: _OtherDates) -> bool:
    """Whether a day is commoner than the months around it together, and far commoner than any other date."""
    if count < _SPIKE or count <= others.count_near(day, 30 * DAY):
        return False
    counts = np.unique(others.times[others.mask], return_counts=True)[1]
    return len(counts) >= _SPIKE and bool(count >= _SPIKE * np.quantile(counts, 0.9))


@dataclass(frozen=True)
class Placeholders:
    roles: Roles
    notes: Notes
    span: tuple[float, float] | None = None
    """The first and last of the events, once those are known."""

    def among(self, held: np.ndarray, name: str, source: str, *, births: bool = False) -> np.ndarray:
        """Which held dates of the column or variable `name` stand for none. They are counted in the notes."""
        names = dict.fromkeys([*self.roles.columns_of(name), name])
        stated = [value for each in names for value in sentinels.for_name(self.roles, each)]
        absent, doubtful = find(held, self.span, stated, births=births)
        if absent.any():
            days = dict.fromkeys(map(shown, np.unique(held[absent])))
            self.notes.append(
                f"{source}: in {quoted(name)}, {listed(days, 3)} stands for no date, so counts as missing "
                f"({counted(int(absent.sum()), 'cell')})."
            )
        for day in doubtful:
            column = next(iter(names))
            message = (
                f"{source}: {quoted(column)} is {day} far more often than any other date. If that stands for "
                f"no date, pass {kw.missing({column: str(day)})}."
            )
            self.notes.suspicions.append(Suspicion(column, message))
        return absent

    def emptied(self, table: Table, names: set[str]) -> Table:
        """`table` without the placeholders in those of these columns that hold dates."""
        for name in table.columns:
            if name not in names or (held := dates_in(table, name)) is None:
                continue
            births = name == self.roles.birth or BIRTH.search(name_key(name)) is not None
            if (absent := self.among(held, name, table.name, births=births)).any():
                table = table.with_columns(cells.emptied(table.frame[name], absent))
        return table


def dates_in(table: Table, name: str) -> np.ndarray | None:
    """A column as held dates; `None` if it holds other things. What cannot be read is refused where it is used."""
    column = table.column(name)
    is_digits = (column.dtype.is_numeric() or column.dtype == pl.String) and column.max() in _LAST_DAY
    if not (is_digits or table.holds_dates(name)):
        return None
    try:
        held, clock = times.read_times(table, name, lenient=True)
    except InputError:
        return None
    return np.where(np.isinf(held), np.nan, held) if clock is not None and clock.has_dates else None
