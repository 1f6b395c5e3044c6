"""A simulated hospital that admits patients day by day, for trying out the monitor. The tests use it too."""

import datetime as dt

import numpy as np
import polars as pl
from scipy.special import expit

ROLES = {"id": "patient", "time": "time", "variable": "test", "value": "result", "start": "admitted"}
TESTS = {
    "pulse": (80, 0.2, 4),
    "lactate": (1.5, 0.5, 1.5),
    "creatinine": (1.0, 0.4, 2),
    "sodium": (140, 0.03, 2),
}
"""For each: its median, its spread on the log scale, and how often it is measured in a patient's first day."""


def admissions(first, n_days, per_day, seed, risk_factor=1.0):
    """The events, static table and labels of those admitted in these days. Ids follow the seed."""
    rng = np.random.default_rng(seed)
    n = rng.poisson(n_days * per_day)
    patient, illness = seed * 1_000_000 + np.arange(n), rng.normal(size=n)
    admitted = np.datetime64(first, "us") + np.sort(rng.integers(n_days * 1440, size=n)).astype(
        "timedelta64[m]"
    )
    parts = []
    for test, (median, spread, rate) in TESTS.items():
        own = np.arange(n).repeat(rng.poisson(rate * np.exp(0.2 * illness)))
        level = 0.6 * illness[own] + 0.6 * rng.normal(size=n)[own] + 0.5 * rng.normal(size=len(own))
        time = admitted[own] + rng.integers(1440, size=len(own)).astype("timedelta64[m]")
        result = (median * np.exp(spread * level)).round(2)
        parts.append(pl.DataFrame({"patient": patient[own], "time": time, "test": test, "result": result}))
    static = {"patient": patient, "age": rng.integers(30, 90, n), "ward": rng.choice(["east", "west"], n)}
    died = rng.random(n) < risk_factor * expit(1.2 * illness - 2.1)
    labels = pl.DataFrame({"patient": patient, "admitted": admitted, "died": died * 1}).with_columns(
        died_at=pl.when(died=1).then(
            pl.col("admitted") + pl.Series(rng.integers(2, 28, n)) * dt.timedelta(days=1)
        )
    )
    return pl.concat(parts), pl.DataFrame(static), labels


def year(number, seed, changed_from=None, per_day=10):
    """A year's tables. `changed_from` has the month of any lost `"feed"`, other `"unit"` or doubled `"rate"`."""
    months = []
    for month in range(1, 13):
        first, active = (
            dt.date(number, month, 1),
            [x for x, at in (changed_from or {}).items() if month >= at],
        )
        n_days = ((first + dt.timedelta(31)).replace(day=1) - first).days
        events, *sides = admissions(first, n_days, per_day, 100 * seed + month, 1.0 + ("rate" in active))
        if "feed" in active:
            events = events.filter(pl.col("test") != "lactate")
        if "unit" in active:
            events = events.with_columns(pl.col("result") * pl.when(test="sodium").then(2.3).otherwise(1))
        months.append((events, *sides))
    return [pl.concat(each) for each in zip(*months, strict=True)]
