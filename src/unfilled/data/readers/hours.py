"""Dates without an hour, beside times that have one or a zone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.clock import DAY, HOUR, Clock
from unfilled.data.cells.placeholders import dates_in
from unfilled.data.cells.table import Table
from unfilled.data.cohort import timing
from unfilled.data.readers.event_inputs import EventInputs, filled

WRITTEN, OFFSET = "<how the time is written>", "<minutes east of UTC>"
"""Columns that carry what is lost when the times of several sources are given one type."""
_TYPED, _DATE, _TIME, _TIME_BESIDE_DATES = range(4)
_MIDNIGHT = r"(?i):|[\sT_](?:0?0|24)(?:[.h]?00|z|$)|am\b|\d{12}"
_ZONED = r"(?i):\d\d(?:[.,]\d+)? *(?:[ap]m)? *(?:z|utc|gmt|(?:utc|gmt)?[+-]\d\d?:?(?:\d\d)?) *$"
_EAST = r"([+-])(\d\d?):?(\d\d)?$"
_MINUTE = HOUR / 60


def marked(part: Table, name: str, merged_from: Sequence[str]) -> Table:
    """One source of events, with the columns `WRITTEN` and `OFFSET` where its column of times shows them."""
    column = part.column(name)
    is_text = column.dtype == pl.String and part.holds_dates(name)
    marks: list[pl.Expr | pl.Series] = []
    written = pl.lit(_DATE) if column.dtype == pl.Date else None
    if is_text:
        written = _how_written(column, is_typed=part.has_typed_numbers)
    if (by_day := _from_columns_of_dates(part, merged_from)) is not None:
        written = pl.when(by_day).then(_DATE).otherwise(_TYPED if written is None else written)
    if written is not None:
        marks.append(written.cast(pl.Int8).alias(WRITTEN))
    if (is_text or column.dtype == pl.Datetime) and (east := minutes_east(column)) is not None:
        marks.append(east.alias(OFFSET))
    return part.with_columns(marks) if marks else part


def _from_columns_of_dates(part: Table, names: Sequence[str]) -> pl.Series | None:
    """The rows whose time falls back on a column that is always at midnight, as MIMIC's `chartdate` is."""
    names = [name for name in names if name in part.columns]
    if len(names) < 2:
        return None
    is_open = ~filled(part.frame[names[0]])
    found = np.zeros(len(part), dtype=bool)
    for name in names[1:]:
        if is_open.any() and (held := dates_in(part, name)) is not None:
            known = held[~np.isnan(held)]
            if len(known) >= timing.ENOUGH and timing.at_midnight(known).all():
                found |= is_open & ~np.isnan(held)
        is_open &= ~filled(part.frame[name])
    return pl.Series(found) if found.any() else None


def _how_written(text: pl.Series, *, is_typed: bool) -> pl.Expr:
    """For each of these dates, what its text shows if it is at midnight. A workbook's text `is_typed`."""
    if text.str.contains(":", literal=True).all():
        return pl.lit(_TYPED if is_typed else _TIME)
    is_date = ~text.str.contains(_MIDNIGHT) & text.str.contains(r"\d")
    if not is_date.any():
        return pl.lit(_TIME)
    # R writes a midnight as its date. That shows where the hours on both sides of it are charted, but it never is.
    hours = dict(text.str.extract(r"[ T](\d\d?):00(?::00)?$").cast(pl.Int8).value_counts().iter_rows())
    if 0 not in hours and any(min(hours.get(h, 0), hours.get(24 - h, 0)) >= timing.ENOUGH for h in (1, 2, 4)):
        return pl.lit(_TYPED)
    return pl.when(is_date).then(_DATE).otherwise(_TIME_BESIDE_DATES)


def minutes_east(column: pl.Series) -> pl.Series | None:
    """How far each time's zone is ahead of UTC, with null for a plain date. `None` if the times have no zones."""
    if getattr(column.dtype, "time_zone", None):
        return (column.dt.base_utc_offset() + column.dt.dst_offset()).dt.total_minutes().cast(pl.Int16)
    if column.dtype != pl.String:
        return None
    has_hour = column.str.contains(":", literal=True)
    if not has_hour.any() or not column.slice(has_hour.arg_max() or 0, 1).str.contains(_ZONED).any():
        return None
    ends, which = cells.distinct(column.str.strip_chars_end().str.tail(6))
    hours, minutes = (ends.str.extract(_EAST, group).cast(pl.Int16).fill_null(0) for group in (2, 3))
    is_west = (ends.str.extract(_EAST, 1) == "-").fill_null(False).cast(pl.Int16)
    east = ((hours * 60 + minutes) * (1 - 2 * is_west)).gather(which)
    return pl.select(pl.when(has_hour).then(east)).to_series()


@dataclass(frozen=True, eq=False)
class Calendar:
    """Puts the dates of other columns on the events' clock, where only one of the two has a zone."""

    clock: Clock
    east: np.ndarray
    """For each subject, how far its zone is ahead of UTC. The last is for those not in the cohort."""
    has_hours: bool
    """Whether any event is at another time than midnight."""

    def aligned(self, held: np.ndarray, own: Clock | None, column: pl.Series, subject: np.ndarray) -> bool:
        """Change `held`, the times of `column` on the clock `own`, to the events' clock. Says whether it did."""
        kinds = (own and own.kind, self.clock.kind)
        if kinds == ("date", "zoned date") and (timing.at_midnight(held) | ~np.isfinite(held)).all():
            held -= self.east[subject]
            return True
        if kinds == ("zoned date", "date") and not self.has_hours:
            if (east := minutes_east(column)) is not None:
                held += east.fill_null(0).to_numpy() * _MINUTE
            return True
        return False

    def shows_hours(self, held: np.ndarray, subject: np.ndarray) -> bool:
        """Whether any of these times is not at its subject's midnight."""
        return bool((np.isfinite(held) & ~timing.at_midnight(held + self.east[subject])).any())


class Hours:
    """Which of the events, on a clock of dates, have a date but no hour."""

    def __init__(
        self, marks: pl.DataFrame, time: np.ndarray, subject: np.ndarray, n_subjects: int, clock: Clock
    ) -> None:
        """Find how the times were written, from the columns `marks` that `marked` added.

        A plain date in `time` is moved to its subject's zone.
        """
        self._subject = subject
        self.midnights: timing.Midnights | None = None
        """What all the events show, where these are only a piece of them."""
        self._written = np.zeros(len(time), dtype=np.int8)
        if WRITTEN in marks.columns:
            self._written = marks[WRITTEN].fill_null(_TYPED).to_numpy(writable=True)
        self._local = time
        east = np.zeros(n_subjects + 1)
        if OFFSET in marks.columns and clock.kind == "zoned date":
            is_plain = marks[OFFSET].is_null().to_numpy() & timing.at_midnight(time)
            self._written[is_plain] = _DATE
            if (marks[OFFSET] != 0).any():
                east = _westernmost(marks[OFFSET], subject, n_subjects)
                self._local = time + marks[OFFSET].fill_null(0).to_numpy() * _MINUTE
                time[is_plain] -= east[subject[is_plain]]
        has_hour = np.isfinite(time) & ~timing.at_midnight(self._local)
        self.calendar = Calendar(clock, east, bool(has_hour.any()))

    def without_hour(
        self, table: Table, inputs: EventInputs, fitted: Mapping[str, timing.Timing | None]
    ) -> tuple[np.ndarray, np.ndarray, set[str]]:
        """Find the dates without an hour, from how they are written and from the times of their variable.

        Args:
            table: The events.
            inputs: Their variables.
            fitted: How each variable of a model was timed in training.

        Returns:
            The rows that are dates whatever their variable; the rows that are dates if their variable is one of
            those that are timed by the day; and those variables.
        """
        sure, unsure = self._dates(table)
        if not unsure.any():
            return sure, sure, set()
        always, heaped = self.midnights or timing.midnights_in(
            lambda: self._tallied(sure, inputs), len(inputs.names)
        )
        # A few of 00:00 are times in a text or under a standard, but a typed date can be written in no other way.
        is_likely = always & (inputs.count(unsure & (self._written == _TIME)) == 0) & (not table.exact_codes)
        by_day = {
            name
            for at, name in enumerate(inputs.names)
            if heaped[at] or (fitted[name] == "day" if name in fitted else is_likely[at])
        }
        return sure, sure | unsure, by_day

    def tallied(self, table: Table, inputs: EventInputs) -> Iterator[tuple[np.ndarray, ...]]:
        """What `timing.midnights_in` takes of these events."""
        return self._tallied(self._dates(table)[0], inputs)

    def _tallied(self, sure: np.ndarray, inputs: EventInputs) -> Iterator[tuple[np.ndarray, ...]]:
        return ((variable, self._local, rows & ~sure) for _, variable, rows in inputs.parts())

    def _dates(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are dates whatever their variable, and those that may be dates."""
        is_midnight = timing.at_midnight(self._local)
        sure = is_midnight & (self._written == _DATE)
        unsure = is_midnight & ~sure & (self._written != _TIME_BESIDE_DATES)
        if len(table.sources) > 1 and unsure.any():
            sure |= self._in_sources_of_dates(table, unsure, np.isfinite(self._local) & ~is_midnight)
        return sure, unsure

    def _in_sources_of_dates(self, table: Table, rows: np.ndarray, has_hour: np.ndarray) -> np.ndarray:
        """Those of `rows` whose source has many times, and all at midnight."""
        befores = [place.before for place in table.sources[1:]]
        edges = [0, *np.searchsorted(table.line_numbers, befores, side="right"), len(table)]
        found = np.zeros(len(table), dtype=bool)
        for part in map(slice, edges, edges[1:]):
            if rows[part].any() and not has_hour[part].any():
                moments = pl.DataFrame({"subject": self._subject[part], "time": self._local[part]})
                found[part] = moments.filter(rows[part]).head(100_000).n_unique() >= timing.ENOUGH
        return found & rows


def at_end_of_day(time: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`time`, with the midnights under the mask `rows` moved to the end of their day."""
    if not rows.any():
        return time
    moved = time.copy()
    moved[rows] += DAY
    return moved


def _westernmost(minutes: pl.Series, subject: np.ndarray, n_subjects: int) -> np.ndarray:
    """For each subject, that offset of its times by which a day ends last, so that nothing is known too soon."""
    east = np.full(n_subjects + 1, np.nan)
    np.fmin.at(east, subject, minutes.cast(pl.Float64).to_numpy())
    return np.where(np.isnan(east), np.nanmin(east), east) * _MINUTE
