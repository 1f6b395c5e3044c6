"""Six studies with a yes-or-no outcome, as plain frames from which both the package and a peer can start.

Those who are censored before a horizon are left out, so these tasks rank models and give no true risks.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.data import DEATH, icu_tables, simulated_table
from benchmarks.internals import read_rows

SUPPORT_LABS = "wblc pafi alb bili crea sod ph glucose bun".split()
_SUPPORT_OTHERS = (
    "sno death hospdead slos d.time charges totcst totmcst avtisst surv2m surv6m prg2m prg6m dnr dnrday sfdm2 sps aps"
).split()
"""Ids, outcomes, what is known only later, and the scores of published models."""


class Study(NamedTuple):
    subjects: pl.DataFrame
    """A row for each, with its `id`, its outcome `y` and its static inputs."""
    events: pl.DataFrame | None = None
    """`id`, `time`, `variable` and `value`, which is null for a diagnosis. All are within the window."""
    start: float = 0
    end: float = 0

    def cohort(self):
        if self.events is None:
            return read_rows(self.subjects, id="id", outcomes="y")
        return uf.read_events(
            self.events,
            **{role: role for role in self.events.columns},
            static=self.subjects.drop("y"),
            labels=self.subjects.select("id", "y"),
            start=self.start,
            end=self.end,
            copies="keep",
        )


def study(run, name):
    """One of `STUDIES`. A smoke run gets a simulated one of the same form."""
    if not run.smoke:
        return STUDIES[name](run.data("studies"))
    if name in ("SUPPORT", "IST"):
        X, y = simulated_table(120, 4)
        table = pl.DataFrame(X, ["age", *SUPPORT_LABS[:3]], nan_to_null=True)
        return Study(table.with_columns(y=y).with_row_index("id"))
    events, _, labels = icu_tables(run)
    value = pl.col("Value").cast(float, strict=False)
    events = events.select(id="RecordID", time="hour", variable="Parameter", value=value).drop_nulls()
    return _of_events(labels.select(id="RecordID", y=DEATH), events, 0, 48)


def ist_countries(run):
    """The country of each of IST's subjects."""
    return (
        np.resize(["UK", "ITAL", "SWIT"], 120)
        if run.smoke
        else _ist_rows(run.data("studies"))["COUNTRY"].to_numpy()
    )


def ist_levels(run):
    """IST's inputs, and its outcome from 1 for dead to 4 for recovered."""
    X = study(run, "IST").subjects.drop("id", "y")
    return X, np.arange(len(X)) % 4 if run.smoke else _ist_rows(run.data("studies"))["OCCODE"].to_numpy()


def _of_events(subjects, events, start, end):
    events = events.filter(
        pl.col("time").is_between(start, end), pl.col("id").is_in(subjects["id"].implode())
    )
    return Study(subjects.sort("id"), events.sort("id", "time", maintain_order=True), start, end)


def _dead_by(frame, time, died, horizon):
    """Those whose state at the horizon is known, with it as `y`."""
    is_dead = (pl.col(died) == 1) & (pl.col(time) <= horizon)
    return frame.filter(is_dead | (pl.col(time) >= horizon)).with_columns(y=is_dead.cast(int))


def _eicu(folder):
    wide, static, labels = (
        pl.read_parquet(folder / f"eicu-demo/mortality24/{name}.parquet").rename({"stay_id": "id"})
        for name in ("dyn", "sta", "outc")
    )
    events = wide.with_columns(pl.col("time").dt.total_hours()).unpivot(index=["id", "time"]).drop_nulls()
    return _of_events(static.join(labels.select("id", y=pl.col("label").cast(int)), on="id"), events, 0, 24)


def _visits(name, id, time, measured, static, end, horizon):
    def read(folder):
        rows = (
            pl.read_csv(folder / f"{name}.csv.gz")
            .rename({id: "id", time: "time"})
            .filter(pl.col("Time") > end)
        )
        subjects = _dead_by(rows, "Time", "death", end + horizon).select("id", "y", *static).unique()
        return _of_events(subjects, rows.unpivot(measured, index=["id", "time"]), 0, end)

    return read


def _nafld(folder):
    people, tests, diagnoses = (uf.read_table(folder / f"nafld{number}.csv.gz") for number in (1, 2, 3))
    subjects = _dead_by(people, "futime", "status", 1826).select(
        "id", "y", "age", "male", "weight", "height", "bmi"
    )
    events = [
        tests.select("id", time="days", variable="test", value="value"),
        diagnoses.select("id", time="days", variable="event"),
    ]
    return _of_events(subjects, pl.concat(events, how="diagonal_relaxed"), -3650, 0)


def _support(folder):
    rows = _dead_by(uf.read_table(folder / "support2.csv.gz"), "d.time", "death", 180)
    return Study(rows.drop(_SUPPORT_OTHERS).with_row_index("id"))


def _ist_rows(folder):
    return uf.read_table(folder / "ist.csv.gz").filter(pl.col("OCCODE").is_between(1, 4))


def _ist(folder):
    rows = _ist_rows(folder)
    inputs = rows.columns[rows.columns.index("RDELAY") : rows.columns.index("STYPE") + 1]
    return Study(rows.select(*inputs, y=(pl.col("OCCODE") <= 2).cast(int)).with_row_index("id"))


STUDIES = {
    "eICU": _eicu,
    "prothro": _visits("prothro", "id", "time", "pro", ["treat"], 1, 3),
    "aids": _visits("aids", "patient", "obstime", "CD4", ["drug", "gender", "prevOI", "AZT"], 2, 10),
    "NAFLD": _nafld,
    "SUPPORT": _support,
    "IST": _ist,
}
