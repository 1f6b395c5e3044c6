"""The kind of time that events carry, and lengths of time on it.

Times are held as float64: as they are for numbers, and in microseconds for dates (since 1970, in UTC when
they have a zone) and durations. Whole microseconds are exact in float64 until the year 2255.
"""

import datetime as dt
import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from unfilled.errors import InputError, kw, quoted

_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
        "mo month months": 86400 * 365.25 / 12,
        "y yr year years": 86400 * 365.25,
    }.items()
    for name in names.split()
}
HOUR, DAY, YEAR = (_SECONDS[unit] * 1e6 for unit in "hdy")
"""In the unit of a clock that has dates."""
DURATIONS = '"30min", "48h", "90d" or "6mo"'
_TERM = r"(\d+(?:\.\d+)?)\s*([a-zA-Z]+)\s*"


def microseconds(value: Any) -> float | None:
    """The length of a duration such as `"48h"`, `"-1d12h"` or a timedelta; `None` for anything else.

    >>> microseconds("1m30s"), microseconds("soon")
    (90000000.0, None)
    """
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(microseconds=1)
    if isinstance(value, np.timedelta64):
        return float(value.astype("timedelta64[us]") / np.timedelta64(1, "us"))
    if not isinstance(value, str) or not re.fullmatch(rf"\s*[+-]?(?:{_TERM})+", value):
        return None
    terms = re.findall(_TERM, value)
    # A capital M is a month to some programs and a minute to others.
    if any(unit == "M" or unit.lower() not in _SECONDS for _, unit in terms):
        return None
    total = sum(float(amount) * _SECONDS[unit.lower()] for amount, unit in terms)
    return float(round(total * 1e6)) * (-1 if value.lstrip().startswith("-") else 1)


def is_lone_m(value: Any) -> bool:
    """Whether it is a duration such as `"6m"`, which is minutes to some and months to others."""
    return isinstance(value, str) and re.fullmatch(r"\s*[+-]?[\d.]+\s*m\s*", value) is not None


def plain_number(value: Any) -> float | None:
    """A finite number, given as one or typed as text; `None` for anything else."""
    if isinstance(value, bool | np.timedelta64):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def storable(length: Any) -> str | float | None:
    """A length of time in a form that a model file can hold; `None` if it is none."""
    if (duration := microseconds(length)) is None:
        return plain_number(length)
    return length.strip() if isinstance(length, str) else f"{duration / 1e6:f}s"


@dataclass(frozen=True)
class Clock:
    """What the times of a cohort are: plain numbers, dates with or without a zone, or durations."""

    kind: Literal["number", "date", "zoned date", "duration"]

    @property
    def numeric(self) -> bool:
        return self.kind == "number"

    @property
    def has_dates(self) -> bool:
        return self.kind in ("date", "zoned date")

    @property
    def tolerance(self) -> float:
        """The relative slack at a computed edge, so that 0.7 + 0.1 reaches 0.8."""
        return 1e-9 if self.numeric else 0.0

    @property
    def shown_unit(self) -> float:
        """The unit in which results count time: an hour, or on a numeric clock its own."""
        return 1.0 if self.numeric else HOUR

    def present(self) -> float:
        """The real time, as a clock that has dates holds it."""
        now = dt.datetime.now(dt.UTC if self.kind == "zoned date" else None).replace(tzinfo=None)
        return float(np.datetime64(now, "us").astype(np.int64))

    def positive_length(self, value: Any, argument: str) -> float:
        if (length := self.length(value, argument)) <= 0:
            raise InputError(f"{argument} must be above zero, not {quoted(value)}.")
        return length

    def length(self, value: Any, argument: str) -> float:
        """A length of time that the user gave as `argument`, in this clock's unit."""
        length = plain_number(value) if self.numeric else microseconds(value)
        if length is not None:
            if is_lone_m(value):
                amount = value.strip().removesuffix("m")
                raise InputError(
                    f'{quoted(value)} (for {argument}) could be minutes or months. Write "{amount}min" or "{amount}mo".'
                )
            return length
        expected = "a plain number in the same unit" if self.numeric else f"a duration such as {DURATIONS}"
        hint = _excel_advice() if self.numeric else ""
        raise InputError(
            f"The times are {self.kind}s, so {argument} must be {expected}, not {quoted(value)}.{hint}"
        )

    def check(self, other: "Clock | None", what: str, hint: str = "") -> None:
        """Refuse times of another kind than the events'."""
        if other is None or other == self:
            return
        way_out = f"Give it as a {self.kind} too.{hint}"
        if other.has_dates and self.has_dates:
            way_out = "Give both a time zone, or neither."
        elif {other.kind, self.kind} == {"number", "date"}:
            way_out += _excel_advice()
        raise InputError(f"{what} gives a {other.kind}, but the events' times are {self.kind}s. {way_out}")

    def spell(self, length: float, *, roughly: bool = False) -> str:
        """A length of time as the user would write it; if `roughly`, to a tenth of its unit."""
        if self.numeric:
            return f"{length:g}"
        fitting = (unit for unit in ("d", "h", "min") if length >= _SECONDS[unit] * 1e6)
        unit = next(fitting, "s")
        count = length / _SECONDS[unit] / 1e6
        return f"{round(count, 1) if roughly else count:g}{unit}"

    def to_array(self, times: np.ndarray) -> np.ndarray:
        """Held times in the user's form: numbers, `datetime64` or `timedelta64`."""
        if self.numeric:
            return times.copy()
        whole = np.where(np.isnan(times), np.iinfo(np.int64).min, times).astype(np.int64)
        return whole.view("timedelta64[us]" if self.kind == "duration" else "datetime64[us]")

    def to_series(self, times: np.ndarray) -> pl.Series:
        """Held times as a column, which can say that they are in UTC."""
        column = pl.Series(self.to_array(times), nan_to_null=True)
        return column.dt.replace_time_zone("UTC") if self.kind == "zoned date" else column


def _excel_advice() -> str:
    return f" If the numbers are a spreadsheet's dates, pass {kw.time_format('excel')}."
