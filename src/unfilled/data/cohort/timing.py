"""How precisely each variable is timed: not at all, by the day, or by the hour. And when a calendar ends."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells.clock import DAY
from unfilled.data.cohort.store import Store

Timing = Literal["none", "day", "hour"]

ENOUGH = 5
"""So many times at midnight, and hardly any at another time, are no chance."""
_HEAP = 4
"""Midnight stands out where it is this many times as common as any other time of day."""
_LEAST_SHARE = 0.05
_AT_ONCE = 1_000_000
_FEWEST_DAYS = 20


class Midnights(NamedTuple):
    """For each variable, what its times of day show."""

    always: np.ndarray
    """It has times, and all are at midnight."""
    heaped: np.ndarray
    """Far more are at midnight than chance would put there, so they are dates without an hour."""


def at_midnight(time: np.ndarray) -> np.ndarray:
    """Which of some held dates are at midnight."""
    found = np.empty(len(time), dtype=bool)
    for at in range(0, len(time), _AT_ONCE):
        part = time[at : at + _AT_ONCE]
        found[at : at + _AT_ONCE] = (np.rint(part / DAY) * DAY == part) & np.isfinite(part)
    return found


def midnights(variable: np.ndarray, time: np.ndarray, counted: np.ndarray, n_variables: int) -> Midnights:
    """Tally the times of the rows under the mask `counted`, each of which is of one `variable`."""
    return midnights_in(lambda: [(variable, time, counted)], n_variables)


def midnights_in(parts: Callable[[], Iterable[tuple[np.ndarray, ...]]], n_variables: int) -> Midnights:
    """The same for the first three arguments in `parts`, which may be gone through twice."""
    n_midnight, n_other = np.zeros((2, n_variables), dtype=np.int64)
    for variable, time, counted in parts():
        is_midnight = at_midnight(time)
        n_midnight += np.bincount(variable[counted & is_midnight], minlength=n_variables)
        n_other += np.bincount(variable[counted & np.isfinite(time) & ~is_midnight], minlength=n_variables)
    heaped = (n_midnight >= ENOUGH) & (n_midnight > _LEAST_SHARE * n_other)
    if (in_doubt := heaped & (n_midnight <= _HEAP * n_other)).any():
        counts: list[pl.DataFrame] = []
        for variable, time, counted in parts():
            rows = counted & np.isfinite(time) & ~at_midnight(time) & in_doubt[variable]
            others = pl.DataFrame({"variable": variable[rows], "hour": time[rows] % DAY, "count": 1})
            counts = [pl.concat([*counts, others]).group_by("variable", "hour").sum()]
        peaks = counts[0].group_by("variable").agg(pl.col("count").max())
        peaked = peaks["variable"].to_numpy()
        heaped[peaked] = n_midnight[peaked] > _HEAP * peaks["count"].to_numpy()
    return Midnights((n_midnight > 0) & (n_other == 0), heaped)


def timings(store: Store) -> dict[str, Timing]:
    """How each variable is timed. A model keeps this, since one patient's rows are too few to show it."""

    def parts() -> Iterator[tuple[np.ndarray, ...]]:
        for part in store.chunks():
            yield store.code_variable[store.code[part]], store.time[part], np.isfinite(store.time[part])

    kinds = np.full(len(store.variables), "none")
    for variable, _, is_timed in parts():
        kinds[np.bincount(variable[is_timed], minlength=len(kinds)) > 0] = "hour"
    if store.clock is not None and store.clock.has_dates:
        found = midnights_in(parts, len(kinds))
        kinds[found.always | found.heaped] = "day"
    return dict(zip(store.variables, kinds.tolist(), strict=True))


def lacks_hours(moments: np.ndarray) -> bool:
    """Whether the held dates of one column are without a time of day, all or many of them."""
    found = midnights(np.zeros(len(moments), dtype=np.int64), moments, np.ones(len(moments), dtype=bool), 1)
    return bool(found.always[0] | found.heaped[0])


def not_before(dates: np.ndarray, predicted_at: np.ndarray) -> np.ndarray:
    """Dates without an hour, of which each that is the day of its prediction lies midway in the rest of that day."""
    if at_midnight(predicted_at[np.isfinite(predicted_at)]).all():
        return dates
    is_that_day = at_midnight(dates) & (dates <= predicted_at) & (predicted_at < dates + DAY)
    return np.where(is_that_day, (predicted_at + dates + DAY) / 2, dates)


def export_end(first_predictions: np.ndarray, store: Store, *dates: np.ndarray) -> float:
    """When an export was made, which is just after the last of its observations and other `dates` that have passed.

    It is infinite unless the stays' first predictions are on a real calendar: on many days, and in the past.
    """
    now = dt.datetime.now(dt.UTC).timestamp() * 1e6 + DAY
    days = np.unique(first_predictions[np.isfinite(first_predictions)] // DAY)
    if len(days) < _FEWEST_DAYS or np.median(days) * DAY > now:
        return np.inf
    last = max(each.max(where=each <= now, initial=-np.inf) for each in (first_predictions, *dates))
    return float(max(last, store.latest_by(now)) // DAY + 1) * DAY
