"""Data beyond memory: copies of PhysioNet 2012 with new ids in one Parquet file, read with `store=`.

Each job runs in a process of its own. Its memory is what the process itself holds, without the pages of mapped files,
which the system takes back when it needs them.
"""

import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import unfilled as uf
from benchmarks.data import DEATH, ICU_ROLES, icu_tables
from benchmarks.harness import Table, seconds, timed
from benchmarks.internals import store_sizes

TIME_LIMIT = 240
ONE_EPOCH = {"model": "setgru", "step": 2, "max_epochs": 1}


def measure(run):
    n_copies = run.size(20, 2)
    with tempfile.TemporaryDirectory() as folder:
        one, coded, many = (Path(folder, name) for name in ("one", "coded", "many"))
        for sizes in ((one, 1, 1), (coded, 1, run.size(190, 2)), (many, n_copies, 1)):
            run.apart(write, *sizes)
        in_memory, with_codes = (run.apart(job, each, False, ONE_EPOCH) for each in (one, coded))
        stored = run.apart(job, one, True, ONE_EPOCH)
        large = run.apart(job, many, True, ONE_EPOCH)
        default = run.apart(job, many, True, {"time_limit": TIME_LIMIT})
        size = sum(path.stat().st_size for path in (many / "store").rglob("*.npy"))
    assert np.array_equal(in_memory["risks"], stored["risks"])
    rows = [
        row("One copy, in memory", in_memory),
        row(f"The same, as {with_codes['variables']:,} variables", with_codes),
        row("One copy, stored", stored),
        row(f"{n_copies} copies, stored", large),
        row(f'The same, opened again, with `"auto"` and `time_limit={TIME_LIMIT}`', default),
    ]
    ratios = [(large["read"] + large["fit"]) / (each["read"] + each["fit"]) for each in (in_memory, stored)]
    run.notes.append(
        f"Reading and fitting the copies takes {ratios[0]:.1f} times as long as one in memory, and {ratios[1]:.1f} "
        f"times one that is stored. The folder holds {size / 2**30:.1f} GiB. The ensemble has {default['members']}."
    )
    costs = ["Read (s)", "GiB", "Fit (s)", "GiB", "Evaluate (s)", "GiB"]
    return {"costs": Table(["Data", "Observations", *costs, "AUROC"], rows)}


def row(label, result):
    steps = ("read", "fit", "evaluate")
    costs = [cell for step in steps for cell in (f"{result[step]:.1f}", f"{result[f'{step} peak']:.2f}")]
    return [label, f"{result['observations'] / 1e6:.1f} million", *costs, result["auroc"]]


def write(run, folder, n_copies, n_names):
    """Write the three tables. The copies of a stay are one group, so that none is on both sides of a fold.

    In each stay, a variable has one of `n_names` names.
    """
    folder.mkdir()
    events, static, labels = icu_tables(run)
    if n_names > 1:
        code = pl.struct("RecordID", "Parameter").hash(0) % n_names
        events = events.with_columns(Parameter=pl.format("{} {}", "Parameter", code))
    labels = labels.select("RecordID", DEATH, "split", original="RecordID")
    for name, table in (("events", events), ("static", static), ("labels", labels)):
        copies = [table.lazy().with_columns(pl.col("RecordID") + 1_000_000 * at) for at in range(n_copies)]
        pl.concat(copies).sink_parquet(folder / f"{name}.parquet")


def job(run, folder, is_stored, settings):
    """The costs of reading, of fitting on all but the test part, and of evaluating on that."""
    uf.models.SetGRU()  # Loads torch, so that it counts in the memory of reading and not in any time.
    sides = {name: folder / f"{name}.parquet" for name in ("static", "labels")}
    store, result = folder / "store" if is_stored else None, {}
    with watched(result, "read"):
        cohort, result["read"] = timed(
            uf.read_events, folder / "events.parquet", **ICU_ROLES, **sides, group="original", store=store
        )
    is_test = cohort.labels("split") == "test"
    model = run.estimator(uf.Classifier, window=48, **settings)
    with watched(result, "fit"):
        result["fit"] = seconds(model.fit, cohort[~is_test], DEATH)
    with watched(result, "evaluate"):
        scores, result["evaluate"] = timed(uf.evaluate, model, cohort[is_test])
    members = model.members_.select("name", "folds").rows() if hasattr(model, "members_") else None
    facts = dict(zip(("observations", "variables"), store_sizes(cohort), strict=True))
    facts |= {"auroc": scores["auroc"], "members": members}
    return result | facts | {"risks": model.predict_proba(cohort[is_test][:1000])}


@contextmanager
def watched(result, step):
    """Put the peak GiB of the process's own memory in `result`, from a look every 20 ms."""
    process, is_over, peak = psutil.Process(), threading.Event(), 0

    def watch():
        nonlocal peak
        while not is_over.wait(0.02):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        result[f"{step} peak"] = peak / 2**30
