"""Reading Parquet and training for an epoch: PhysioNet 2012, ten copies of it, and one with 7,000 codes.

Each job runs in a process of its own. Pass the names of some to run only those.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from common import DEATH, peak_gib, physionet_folder, print_table, remembered
from unfilled.datasets.physionet_2012 import tables

N_CODES = 7_000
JOBS = {
    "once": (1, "by stay", "summit"),
    "tenfold": (10, "by stay", "summit"),
    "shuffled": (10, "shuffled", None),
    "codes": (1, "many codes", "summit"),
    "setgru": (1, "by stay", "setgru"),
    "setgru-tenfold": (10, "by stay", "setgru"),
    "setgru-codes": (1, "many codes", "setgru"),
}


def write(folder, n_copies, form):
    """Copies have new ids. For many codes, each variable has one of 189 or 190 names in each stay."""
    for name, table in zip(("events", "static", "labels"), tables(physionet_folder()), strict=True):
        table = pl.concat(table.with_columns(pl.col("RecordID") + 1_000_000 * at) for at in range(n_copies))
        if name == "events" and form == "shuffled":
            table = table[np.random.default_rng(0).permutation(len(table))]
        if name == "events" and form == "many codes":
            code = pl.struct("RecordID", "Parameter").hash(0) % -(-N_CODES // table["Parameter"].n_unique())
            table = table.with_columns(Parameter=pl.format("{} {}", "Parameter", code))
        table.write_parquet(folder / f"{name}.parquet")


def read_and_train(folder, model):
    """Torch is loaded first, so that it counts in the memory of reading and not in any time."""
    estimator = uf.Classifier(model or "summit", window=48, step=2, max_epochs=1, random_state=0)
    began = time.perf_counter()
    sides = {name: folder / f"{name}.parquet" for name in ("static", "labels")}
    roles = {"id": "RecordID", "time": "hour", "variable": "Parameter", "value": "Value"}
    cohort = uf.read_events(folder / "events.parquet", **roles, **sides, start=0)
    reading = time.perf_counter() - began
    if model:
        estimator.fit(cohort, DEATH)
    sizes = [len(cohort), len(cohort._data.store.time), len(cohort._data.store.variables)]
    return [*sizes, reading, time.perf_counter() - began, peak_gib()]


def apart(*arguments):
    command = [sys.executable, __file__, "--apart", json.dumps(arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def job(n_copies, form, model):
    with tempfile.TemporaryDirectory() as folder:
        apart("write", folder, n_copies, form)
        return apart("read_and_train", folder, model)


if __name__ == "__main__" and sys.argv[1:2] == ["--apart"]:
    function, folder, *arguments = json.loads(sys.argv[2])
    print(json.dumps(globals()[function](Path(folder), *arguments)))
elif __name__ == "__main__":
    results = {
        name: remembered("scale", [name], lambda n=name: job(*JOBS[n])) for name in sys.argv[1:] or JOBS
    }
    rows = [
        [name, *(f"{n:,}" for n in each[:3]), f"{each[3]:.1f}", f"{each[4]:.0f}", f"{each[5]:.2f}"]
        for name, each in results.items()
    ]
    print_table(["Job", "Stays", "Observations", "Variables", "Read (s)", "In all (s)", "Peak GiB"], rows)
    for small, large in (("once", "tenfold"), ("setgru", "setgru-tenfold")):
        if small in results and large in results:
            print(f"{large} / {small}: {results[large][4] / results[small][4]:.1f} times the time.")
