"""Each subject's time of birth, from which a sample has its age."""

import numpy as np
import polars as pl

from unfilled.data import times
from unfilled.data.clock import Clock
from unfilled.errors import InputError, quoted
from unfilled.io.long_form import LongForm
from unfilled.io.subjects import Subjects

MEDS_BIRTH = "MEDS_BIRTH"


def births(
    name: str, subjects: Subjects, clock: Clock, time: np.ndarray, long: LongForm | None
) -> np.ndarray:
    """From a column of any table, or the times of a variable in long form. NaN where there is none."""
    born = np.full(len(subjects.keys) + 1, np.nan)  # The last is for those not in the cohort.
    if name in subjects.columns:
        table = subjects.per_sample(name, "birth", needed=False)
        values, own = times.read_times(table, name)
        if own is not None and own.numeric and "date" in clock.kind and _are_years(values):
            values = times.held(
                pl.select(pl.date(pl.lit(pl.Series(values, nan_to_null=True)), 7, 1)).to_series()
            )[0]
        elif own is not None and not ("date" in own.kind and "date" in clock.kind):
            clock.check(own, f"{table.name}: column {quoted(name)}")
        np.fmin.at(born, subjects.of_sample, values)
    elif long is not None:
        rows = long.is_of(name) & np.isfinite(time)
        np.fmin.at(born, subjects.events.subject[rows], time[rows])
    return born[:-1]


def _are_years(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(((known % 1 == 0) & (known > 1000) & (known < 3000)).all())


def check_born(born: np.ndarray, anchor: np.ndarray, subjects: Subjects, clock: Clock) -> None:
    # A year of birth stands for its middle, so it may lie a little after a newborn's events.
    slack = 0.0 if clock.numeric else clock.length("1y", "")
    if len(wrong := np.flatnonzero(born[subjects.of_sample] > anchor + slack)):
        raise InputError(
            f"By birth=, {subjects.name(wrong[0])} is born after its own sample ({len(wrong):,} in all). "
            "Correct the dates; a year of two digits may be in the wrong century."
        )
