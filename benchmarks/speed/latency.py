"""From frames to probabilities, for one stay and for many, with the models of `speed.fitting`."""

import subprocess
import sys

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.data import icu_tables
from benchmarks.harness import Table, seconds
from benchmarks.speed.fitting import ours


def measure(run):
    ids = icu_tables(run)[2].filter(split="test")["RecordID"].to_list()
    singles = [frames_of(run, [each]) for each in ids[: run.size(200, 2)]]
    whole = frames_of(run, ids)
    rows = []
    for name in ("summit", "auto"):
        model = uf.load(run.folder / run.keep(ours, name, None)["file"])
        times = [1000 * seconds(predict, model, *frames) for frames in singles]
        rate = len(ids) / min(seconds(predict, model, *whole) for _ in range(2))
        rows.append([f'`"{name}"`', *map(round, np.quantile(times, [0.5, 0.95])), round(rate)])
    own = starting(run, "-m", "unfilled", "--help")
    yardstick = starting(run, "-c", run.size("import torch", "pass"))
    run.notes.append(f"--help takes {own:.2f} seconds, which is {own / yardstick:.2f} of `import torch`.")
    return {"times": Table(["Model", "One stay, median (ms)", "95th percentile", "Stays a second"], rows)}


def frames_of(run, ids):
    """The events and the static variables of these stays."""
    return [frame.filter(pl.col("RecordID").is_in(ids)).rechunk() for frame in icu_tables(run)[:2]]


def predict(model, events, static):
    return model.predict_proba(uf.read_events(events, static=static, like=model))


def starting(run, *arguments):
    """The seconds of a new Python process, as the best of three."""
    command = [sys.executable, *arguments]
    return min(
        seconds(subprocess.run, command, stdout=subprocess.DEVNULL, check=True) for _ in range(run.size(3, 1))
    )
