"""From frames to probabilities, for one stay and for many, with the models that `quality_time.py` saved."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import polars as pl

import unfilled as uf
from common import RESULTS, physionet_folder, print_table, seconds
from unfilled.datasets.physionet_2012 import tables


def predict(model, events, static):
    return model.predict_proba(uf.read_events(events, static=static, like=model))


def of(ids):
    return [table.filter(pl.col("RecordID").is_in(ids)).rechunk() for table in (events, static)]


def starting(*arguments):
    run = partial(subprocess.run, [sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return min(seconds(run) for _ in range(3))


warnings.simplefilter("ignore", uf.DataWarning)
events, static, labels = tables(physionet_folder())
ids, rows = labels.filter(split="test")["RecordID"].to_list(), []
singles, whole = [of([each]) for each in ids[:200]], of(ids)
for name in ("summit", "auto"):
    model = uf.load(max(RESULTS.glob(f"physionet-{name}-None-*"), key=lambda path: path.stat().st_mtime))
    times = [1000 * seconds(partial(predict, model, *frames)) for frames in singles]
    throughput = len(ids) / min(seconds(partial(predict, model, *whole)) for _ in range(2))
    rows.append([name, *(f"{x:.0f}" for x in (*np.quantile(times, [0.5, 0.95]), throughput))])
print_table(["Model", "One stay, median (ms)", "95th percentile", "Stays a second"], rows)
own, torch = starting("-m", "unfilled", "--help"), starting("-c", "import torch")
print(f"--help takes {own:.2f} s, which is {own / torch:.2f} of the time of `import torch`.")
