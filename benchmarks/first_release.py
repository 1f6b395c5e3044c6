"""Running one job with this package and with its first release, each in a process of its own."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile

from benchmarks.data import icu_tables
from benchmarks.harness import HERE

COMMIT = "47a64a4"
_KEPT = HERE / "results" / COMMIT
"""Its source and its models, which never change."""


def both(run, job, data):
    """The results of a job of `speed/_job.py`, under the first release and now. A smoke run has this package twice."""
    settings = json.dumps({"random_state": 0} | run.size({}, {"model": "linear", "max_epochs": 1}))

    def result(folder, environment):
        command = [
            sys.executable,
            HERE / "speed" / "_job.py",
            job,
            data,
            folder / f"{job}.unfilled",
            settings,
        ]
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    if run.smoke:
        return [result(run.folder, {})] * 2
    return result(_KEPT, {"PYTHONPATH": str(_source())}), result(run.folder, {})


def icu_files(run):
    """A folder with PhysioNet 2012 as three Parquet files."""
    (folder := run.folder / "physionet2012").mkdir(exist_ok=True)
    for name, table in zip(("events", "static", "labels"), icu_tables(run), strict=True):
        table.write_parquet(folder / f"{name}.parquet")
    return folder


def _source():
    if not (_KEPT / "src").is_dir():
        with tempfile.TemporaryFile() as packed:
            subprocess.run(["git", "archive", COMMIT, "src"], cwd=HERE.parent, stdout=packed, check=True)
            packed.seek(0)
            with tarfile.open(fileobj=packed) as archive:
                archive.extractall(_KEPT, filter="data")
    return _KEPT / "src"
