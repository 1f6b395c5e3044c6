"""From a CSV file of simulated events to a cohort, beside polars' own typed read and sort of that file."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.harness import Table, seconds

FORMAT = "%Y-%m-%d %H:%M:%S"
SCHEMA = {"patient": pl.Int64, "time": pl.Datetime, "test": pl.String, "result": pl.Float64}


def measure(run):
    times = {n_rows: best_times(n_rows) for n_rows in run.size([500_000, 5_000_000], [1000, 10_000])}
    rows = [
        [n_rows, f"{own:.2f}", f"{plain:.2f}", f"{own / plain:.1f}", f"{told:.2f}", f"{own / told:.1f}"]
        for n_rows, (plain, told, own) in times.items()
    ]
    short, long = (own for *_, own in times.values())
    run.notes.append(f"Ten times the rows take {long / short:.1f} times as long.")
    columns = ["Events", "`read_events`", "Polars", "Ratio", "Polars with the format", "Ratio"]
    return {"times": Table(columns, rows)}


def best_times(n_rows):
    """The seconds of polars, of polars with the format, and of `read_events`, as the best of three."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        events(n_rows).write_csv(path, datetime_format=FORMAT)
        readers = (by_polars, by_polars_with_the_format, by_read_events)
        return np.min([[seconds(read, path) for read in readers] for _ in range(3)], axis=0)


def events(n_rows):
    """500 events a patient over two days, of 40 tests, in no order."""
    rng = np.random.default_rng(0)
    patient = rng.integers(n_rows // 500, size=n_rows)
    minutes = patient * 97 + rng.integers(2880, size=n_rows)
    tests = pl.Series([f"test {number}" for number in range(40)])
    return pl.DataFrame(
        {
            "patient": patient + 100_000,
            "time": np.datetime64("2020-01-01", "us") + minutes.astype("timedelta64[m]"),
            "test": tests.gather(rng.integers(40, size=n_rows)),
            "result": rng.lognormal(2, 1, n_rows).round(2),
        }
    )


def by_polars(path):
    return pl.read_csv(path, schema=SCHEMA).sort("patient", "time")


def by_polars_with_the_format(path):
    """The same with the dates' format, since polars' own parser of dates is slow."""
    rows = pl.scan_csv(path, schema=SCHEMA | {"time": pl.String})
    rows = rows.with_columns(pl.col("time").str.to_datetime(FORMAT, cache=False))
    return rows.collect().sort("patient", "time")


def by_read_events(path):
    return uf.read_events(path, id="patient", time="time", variable="test", value="result")
