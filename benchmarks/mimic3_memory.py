"""The MIMIC-III demo's cohort, and the peak memory of reading it as its chart file grows by items that are not used."""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import unfilled as uf
from common import DATA, peak_gib, print_table, seconds
from unfilled.datasets.mimic_iii import CODES

DEMO = DATA / "mimic-iii-demo"


def read(folder):
    cohorts = []
    elapsed = seconds(lambda: cohorts.append(uf.datasets.mimic3(folder)))
    cohort = cohorts[0]
    counts = [len(cohort), len(np.unique(cohort.groups)), int(cohort.labels("hospital_expire_flag").sum())]
    print(json.dumps([*counts, len(cohort._data.store.time), f"{elapsed:.1f}", peak_gib()]))


def padded(folder, times):
    """The demo, with the unused rows of its chart file repeated until it has `times` as many rows."""
    shutil.copytree(
        DEMO,
        folder,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
        ignore=shutil.ignore_patterns("CHART*"),
    )
    folder.chmod(0o700)
    used = {line.split(b",")[0] for line in CODES.read_bytes().splitlines()}
    with gzip.open(DEMO / "CHARTEVENTS.csv.gz") as source, (folder / "CHARTEVENTS.csv").open("wb") as file:
        n_rows = sum(bool(file.write(line)) for line in source) - 1
        n_more = (times - 1) * n_rows
        while n_more:
            source.seek(0)
            next(source)
            for line in source:
                if n_more and line.split(b",")[4] not in used:
                    n_more -= bool(file.write(line))
    return times * n_rows


if sys.argv[1:]:
    read(sys.argv[1])
else:
    rows = []
    for times in (1, 20):
        with tempfile.TemporaryDirectory() as folder:
            n_rows = padded(Path(folder), times)
            done = subprocess.run([sys.executable, __file__, folder], capture_output=True, check=True)
        rows.append([f"{n_rows:,}", *json.loads(done.stdout)])
    print_table(["Chart rows", "Stays", "Patients", "Deaths", "Observations", "Seconds", "Peak GiB"], rows)
    print(f"Ratio of the peaks: {rows[1][-1] / rows[0][-1]:.2f}")
    assert rows[0][1:5] == rows[1][1:5]
    assert rows[0][1:4] == [110, 79, 33]
