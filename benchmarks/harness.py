"""What a benchmark is given and what it returns, and the instruments that all of them share.

A benchmark is a module in a subject's folder, whose function `measure(run)` returns its `Table`s by name.
"""

import hashlib
import importlib
import json
import multiprocessing
import os
import re
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import unfilled as uf

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
DATA = Path(os.environ.get("UNFILLED_DATA") or HERE.parents[1] / "shared" / "data")
_BAGGED = {"auto": "Ensemble", "boosting": "Boosting", "linear": "Linear"}


class MissingDataError(Exception):
    """A full run lacks a public data set, or a peer."""


@dataclass
class Table:
    """A table of the docs. A float is written with three decimals, and a short row ends in empty cells."""

    columns: list[str]
    rows: list[list[str]]

    def __post_init__(self):
        self.rows = [[*map(_cell, row), *[""] * (len(self.columns) - len(row))] for row in self.rows]


@dataclass(frozen=True)
class Run:
    """One run of a benchmark: in full, or as a smoke run of the same code on tiny data."""

    folder: Path
    """For results and fitted models. Full runs share it while the package is unchanged."""
    smoke: bool = False
    notes: list[str] = field(default_factory=list)
    """Sentences with the figures that the docs quote outside the tables."""

    def size(self, full, smoke):
        """The first value in a full run, and the second in a smoke run."""
        return smoke if self.smoke else full

    def estimator(self, kind, model="auto", **settings):
        """`kind(model, **settings)` with a seed. In a smoke run, it has one epoch and at most two folds."""
        if self.smoke:
            settings["max_epochs"] = 1
            if isinstance(model, str) and model in _BAGGED:
                model = getattr(uf.models, _BAGGED[model])(n_folds=2)
        return kind(model=model, **{"random_state": 0} | settings)

    def keep(self, function, *arguments):
        """`function(run, *arguments)`, kept in the folder so that a stopped run resumes.

        The arguments and the result are JSON values, or numpy's. A change to the function's module discards it.
        """
        source = Path(sys.modules[function.__module__].__file__)
        path = self.folder / f"{function.__module__}-{_version([source])}.jsonl"
        key = [function.__name__, *arguments]
        path.touch()
        for record in map(json.loads, path.read_text().splitlines()):
            if record["key"] == key:
                return record["result"]
        line = json.dumps(
            {"key": key, "result": function(self, *arguments)}, default=lambda each: each.tolist()
        )
        with path.open("a") as file:
            print(line, file=file)
        print(line[:200], file=sys.stderr, flush=True)
        return json.loads(line)["result"]

    def apart(self, function, *arguments):
        """`function(run, *arguments)` in a new process, whose peak memory is its own. A smoke run starts none."""
        if self.smoke:
            return function(self, *arguments)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, self, *arguments).result()

    def data(self, name):
        """The path of a public data set."""
        if not (DATA / name).exists():
            raise MissingDataError(f"There is no {DATA / name}. Set UNFILLED_DATA to the data sets' folder.")
        return DATA / name

    def picture(self, name):
        """Where to draw a picture of the docs."""
        return (self.folder if self.smoke else DOCS) / name


def names():
    """Every benchmark, such as `speed.latency`."""
    return sorted(f"{path.parent.name}.{path.stem}" for path in HERE.glob("*/[a-z]*.py"))


def measure(name, run, *arguments):
    """Run a benchmark, and return its tables."""
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
        return importlib.import_module(f"benchmarks.{name}").measure(run, *arguments)


def results_folder():
    """The folder of full runs, which holds while the package and the benchmarks' shared modules are unchanged."""
    folder = HERE / "results" / _version([*Path(uf.__file__).parent.rglob("*.py"), *HERE.glob("*.py")])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def timed(function, *arguments, **keywords):
    """The result of a call, and its seconds."""
    began = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - began


def cpu_timed(function, *arguments, **keywords):
    """The result of a call, and the seconds of CPU time that all threads of this process spent on it."""
    began = time.process_time()
    result = function(*arguments, **keywords)
    return result, time.process_time() - began


def seconds(function, *arguments, **keywords):
    """The seconds of a call."""
    return timed(function, *arguments, **keywords)[1]


def peak_gib():
    """The peak memory of this process.

    On Linux, `ru_maxrss` starts at the parent's peak, which would hide a smaller one.
    """
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def bootstrap(run, score, groups):
    """`score(weight of each sample)` and the ends of its 95% interval, from resampling whole groups."""
    rng = np.random.default_rng(0)
    group = np.unique(groups, return_inverse=True)[1]
    n_groups = group.max() + 1
    draws = [
        score(np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)[group])
        for _ in range(run.size(1000, 5))
    ]
    return score(np.ones_like(group)), *np.quantile(draws, [0.025, 0.975])


def interval(estimate, sign="+"):
    """A value and the ends of its interval as one cell, such as `+0.019 (+0.005 to +0.032)`."""
    return "{} ({} to {})".format(*(f"{number:{sign}.3f}" for number in estimate))


def bold(cells, best=max):
    """These cells, with the best of the numbers that they begin with in bold."""
    cells = [_cell(cell) for cell in cells]
    top = best((cell.split()[0] for cell in cells), key=float)
    return [re.sub(rf"^{re.escape(top)}(?!\S)", f"**{top}**", cell) for cell in cells]


def _version(files):
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:12]


def _cell(value):
    if isinstance(value, float | np.floating):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int | np.integer) else value
