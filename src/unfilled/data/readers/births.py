"""Each subject's time of birth, from which a sample has its age."""

import numpy as np
import polars as pl

from unfilled.data.cells import cells, times
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.placeholders import Placeholders
from unfilled.data.cells.table import Table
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
    """From a column of any table, or the value or else the time of a variable in long form. NaN if unknown."""
    born = np.full(len(subjects.keys) + 1, np.nan)  # The last is for those not in the cohort.
    if name in subjects.columns:
        np.fmin.at(
            born, subjects.of_sample, _times(subjects.per_sample(name, "birth", needed=False), name, clock)
        )
    elif long is not None:
        rows, value = np.flatnonzero(long.is_of(name)), long.roles.value
        table, when = subjects.events.table.take(rows), np.where(np.isfinite(time[rows]), time[rows], np.nan)
        if value in table.columns and name != MEDS_BIRTH:
            stated = _times(table, str(value), clock)
            when = np.where(np.isnan(stated), when, stated)
        if "date" in clock.kind:
            when[placeholders.among(when, name, table.name, births=True)] = np.nan
        np.fmin.at(born, subjects.events.subject[rows], when)
    return born[:-1]


def _times(table: Table, name: str, clock: Clock) -> np.ndarray:
    """Beside dates, a year stands for its middle."""
    column = table.column(name)
    if "date" in clock.kind and not column.dtype.is_temporal():
        years = (
            (cells.stripped(column) if column.dtype == pl.String else column)
            .cast(pl.Float64, strict=False)
            .fill_nan(None)
        )
        if (
            years.count() == cells.is_filled(column).sum()
            and ((years % 1 == 0) & years.is_between(1800, 2300)).all()
        ):
            return times.held(pl.select(pl.date(pl.lit(years), 7, 1)).to_series())[0]
    values, own = times.read_times(table, name)
    if own is not None and not ("date" in own.kind and "date" in clock.kind):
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
