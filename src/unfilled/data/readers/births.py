"""Each subject's time of birth, from which a sample has its age."""

import numpy as np
import polars as pl

from unfilled.data.cells import cells, times
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.placeholders import Placeholders
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged
from unfilled.data.readers.long_form import LongForm
from unfilled.data.readers.subjects import Subjects
from unfilled.errors import InputError, kw, quoted

MEDS_BIRTH = "MEDS_BIRTH"


def births(
    name: str,
    subjects: Subjects,
    clock: Clock,
    time: np.ndarray,
    long: LongForm | None,
    placeholders: Placeholders,
) -> np.ndarray:
    """Each subject's time of birth, or NaN.

    It comes from a column of any table, or from the value or else the time of a variable in long form.
    """
    if name in subjects.columns:
        when = _times(subjects.per_sample(name, "birth", needed=False), name, clock)
        return ragged.reduced(np.fmin, subjects.of_sample, when, len(subjects.keys))
    if long is None:
        return np.full(len(subjects.keys), np.nan)
    rows = np.flatnonzero(long.is_of(name))
    table = subjects.events.table.take(rows)
    when = np.where(np.isfinite(time[rows]), time[rows], np.nan)
    if long.roles.value in table.columns and name != MEDS_BIRTH:
        stated = _times(table, str(long.roles.value), clock)
        when = np.where(np.isnan(stated), when, stated)
    if clock.has_dates:
        when[placeholders.among(when, name, table.name, births=True)] = np.nan
    return ragged.reduced(np.fmin, subjects.events.subject[rows], when, len(subjects.keys))


def _times(table: Table, name: str, clock: Clock) -> np.ndarray:
    """A column of births as held times. Beside dates, a year stands for its middle."""
    column = table.column(name)
    if clock.has_dates and not column.dtype.is_temporal():
        filled = cells.stripped(column) if column.dtype == pl.String else column
        years = filled.cast(pl.Float64, strict=False).fill_nan(None)
        are_numbers = years.count() == cells.is_filled(column).sum()
        if are_numbers and ((years % 1 == 0) & years.is_between(1800, 2300)).all():
            return times.held(pl.select(pl.date(pl.lit(years), 7, 1)).to_series())[0]
    values, own = times.read_times(table, name)
    if own is not None and not (own.has_dates and clock.has_dates):
        clock.check(own, f"{table.name}: column {quoted(name)}")
    return values


def check_born(born: np.ndarray, anchor: np.ndarray, subjects: Subjects, clock: Clock) -> None:
    # A year of birth stands for its middle, so it may lie a little after a newborn's events.
    slack = 0.0 if clock.numeric else clock.length("1y", "")
    if len(wrong := np.flatnonzero(born[subjects.of_sample] > anchor + slack)):
        raise InputError(
            f"By {kw.birth}, {subjects.name(wrong[0])} is born after its own sample ({len(wrong):,} in all). "
            "Correct the dates; a year of two digits may be in the wrong century."
        )
