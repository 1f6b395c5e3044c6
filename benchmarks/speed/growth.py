"""Time in other directions than rows: columns, classes, and the length of a stay. All the data is simulated."""

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.first_release import both
from benchmarks.harness import Table, seconds


def measure(run):
    path = run.folder / "wide.csv"
    cells = np.random.default_rng(0).normal(size=(100, run.size(2_000, 10))).round(3)
    cells[np.random.default_rng(1).random(cells.shape) < 0.3] = np.nan
    pl.DataFrame(cells, nan_to_null=True).write_csv(path)
    first, now = both(run, "growth", path)
    polars, own = (min(seconds(read, path) for _ in range(3)) for read in (pl.read_csv, uf.read_table))
    run.notes.append(
        f"read_table takes {own / polars:.0f} times as long as polars: {own:.2f} and {polars:.3f} seconds."
    )
    labels = {
        "columns": "`read_table` of 100 rows and 2,000 columns",
        "class": "`evaluate` on 1,000 rows, for each of 12 classes",
        "short": 'Fitting `"linear"` at every hour of 20 stays of 250 hours, with no window',
        "long": "The same with 2,500 hours",
    }
    rows = [
        [label, f"{first[key]:.2f}", f"{now[key]:.2f}", f"{first[key] / now[key]:.1f}"]
        for key, label in labels.items()
    ]
    ratios = [each["long"] / each["short"] for each in (now, first)]
    run.notes.append("Stays ten times as long take {:.1f} times as long, and took {:.1f}.".format(*ratios))
    return {"times": Table(["Seconds", "First release", "Now", "Times as fast"], rows)}
