"""From a CSV file of simulated events to a cohort, beside polars' own typed read and sort of that file."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from common import print_table, seconds

FORMAT = "%Y-%m-%d %H:%M:%S"
warnings.simplefilter("ignore", uf.DataWarning)


def write(path, n_rows):
    """500 events a patient over two days, of 40 tests, in no order."""
    rng = np.random.default_rng(0)
    patient = rng.integers(n_rows // 500, size=n_rows)
    minutes = patient * 97 + rng.integers(2880, size=n_rows)
    pl.DataFrame(
        {
            "patient": patient + 100_000,
            "time": np.datetime64("2020-01-01", "us") + minutes.astype("timedelta64[m]"),
            "test": pl.Series([f"test {number}" for number in range(40)]).gather(
                rng.integers(40, size=n_rows)
            ),
            "result": rng.lognormal(2, 1, n_rows).round(2),
        }
    ).write_csv(path, datetime_format=FORMAT)


def times(path):
    schema = {"patient": pl.Int64, "time": pl.Datetime, "test": pl.String, "result": pl.Float64}
    jobs = (
        lambda: pl.read_csv(path, schema=schema).sort("patient", "time"),
        # Its own parser of dates is slow, so it also gets the format.
        lambda: (
            pl.scan_csv(path, schema=schema | {"time": pl.String})
            .with_columns(pl.col("time").str.to_datetime(FORMAT, cache=False))
            .collect()
            .sort("patient", "time")
        ),
        lambda: uf.read_events(path, id="patient", time="time", variable="test", value="result"),
    )
    return np.min([[seconds(job) for job in jobs] for _ in range(3)], axis=0)


if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (500_000, 5_000_000):
            write(path := Path(folder, "events.csv"), n_rows)
            *peers, own = times(path)
            rows.append([f"{n_rows:,}", *peers, own, *(own / peer for peer in peers)])
    print_table(
        [
            "Events",
            "polars, seconds",
            "With the format",
            "read_events",
            "Ratio to the first",
            "To the second",
        ],
        rows,
    )
    print(f"Ten times the rows take {rows[1][3] / rows[0][3]:.1f} times as long.")
