"""The `start` and `end` of each sample."""

import numpy as np
import polars as pl

from unfilled.data import times
from unfilled.data.clock import Clock, microseconds, plain_number
from unfilled.data.roles import Anchor, Roles
from unfilled.errors import InputError, choices, quoted
from unfilled.io.subjects import Subjects


def anchor_columns(roles: Roles) -> set[str]:
    """The anchors' texts, any of which may name a column."""
    specs = (spec[0] if isinstance(spec, tuple) else spec for spec in (roles.start, roles.end))
    return {spec for spec in specs if isinstance(spec, str)}


class Anchors:
    def __init__(self, subjects: Subjects, clock: Clock, time_format: str | None) -> None:
        self.subjects, self.clock, self.time_format = subjects, clock, time_format

    def resolve(self, roles: Roles, first_event: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        start = first_event if roles.start is None else self._times(roles.start, "start", first_event)
        end = None if roles.end is None else self._times(roles.end, "end", start)
        if roles.start is not None and end is not None and len(wrong := np.flatnonzero(end < start)):
            raise InputError(
                f"The end of {self.subjects.name(wrong[0])} is before its start ({len(wrong):,} in all). "
                "Correct the times, or leave those samples out."
            )
        return start, end

    def at_risk(self, columns: tuple[str, ...], end: np.ndarray | None) -> np.ndarray:
        """Whether none of these columns has a time at or before each sample's end. An empty cell has none."""
        if end is None:
            raise InputError("at_risk= keeps those still followed at the prediction time, so it needs end=.")
        return ~np.logical_or.reduce([self._column(name, "at_risk", needed=False) <= end for name in columns])

    def _times(self, spec: Anchor, role: str, origin: np.ndarray) -> np.ndarray:
        if isinstance(spec, tuple):
            return self._column(spec[0], role) + self.clock.length(spec[1], f"the shift in {role}=")
        if isinstance(spec, str) and spec in self.subjects.columns:
            return self._column(spec, role)
        if (point := self._point(spec, role)) is not None:
            return np.full(len(origin), point)
        if microseconds(spec) is not None:
            return origin + self.clock.length(spec, f"{role}=")
        raise InputError(
            f"{role}={quoted(spec)} is not a column, a date or a duration. {choices(spec, self.subjects.columns)}"
        )

    def _point(self, spec: str | float, role: str) -> float | None:
        date, zoned = times.dates(pl.Series([str(spec)]), self.time_format)
        if date[0] is not None:
            self._check(Clock("zoned date" if zoned[0] else "date"), f"{role}={quoted(spec)}")
            return float(times.held(date)[0][0])
        if (number := plain_number(spec)) is not None:
            self._check(Clock("number"), f"{role}={number:g}")
        return number

    def _column(self, name: str, role: str, *, needed: bool = True) -> np.ndarray:
        table = self.subjects.per_sample(name, role, needed=needed)
        values, clock = times.read_times(table, name, None if self.clock.numeric else self.time_format)
        if needed and len(empty := np.flatnonzero(np.isnan(values))):
            raise InputError(
                f"{table.where(empty[0])}: column {quoted(name)} is empty for {self.subjects.name(empty[0])} "
                f"({len(empty):,} in all), but every sample needs its {role}. Fill it in, or remove those rows."
            )
        self._check(clock, f"{table.name}: column {quoted(name)}")
        return values

    def _check(self, clock: Clock | None, what: str) -> None:
        if clock is not None and clock != self.clock:
            raise InputError(
                f"{what} gives a {clock.kind}, but the events' times are {self.clock.kind}s. "
                + (
                    "Give both a time zone, or neither."
                    if "date" in clock.kind and "date" in self.clock.kind
                    else 'Give both in the same form; a length of time is written like "0h" or "2d".'
                )
            )
