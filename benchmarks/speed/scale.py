"""Reading Parquet and training for an epoch: PhysioNet 2012, ten copies of it, and one with 7,000 codes.

Each job runs in a process of its own.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.data import DEATH, ICU_ROLES, icu_tables
from benchmarks.harness import Table, peak_gib, seconds, timed
from benchmarks.internals import store_sizes

MODELS = ["summit", "setgru"]


def measure(run):
    n_copies = run.size(10, 2)
    once = [run.keep(job, 1, "by stay", model) for model in MODELS]
    copies = [run.keep(job, n_copies, "by stay", model) for model in MODELS]
    codes = [run.keep(job, 1, "many codes", model) for model in MODELS]
    rows = [
        row("PhysioNet 2012", once),
        row("Ten copies", copies),
        row(f"{codes[0]['variables']:,} variables", codes),
    ]
    for model, small, large in zip(MODELS, once, copies, strict=True):
        run.notes.append(
            f"With {model}, the copies take {large['in all'] / small['in all']:.1f} times as long."
        )
    shuffled = run.keep(job, n_copies, "shuffled", None)
    run.notes.append(
        f"In no order, reading takes {shuffled['reading']:.0f} seconds and {shuffled['peak']:.2f} GiB."
    )
    costs = [title for model in MODELS for title in (f'With `"{model}"` (s)', "Peak GiB")]
    return {"costs": Table(["Data", "Stays", "Observations", "Read (s)", *costs], rows)}


def row(label, results):
    """The row of one form of the data, from each model's result."""
    first = results[0]
    costs = [cell for result in results for cell in (round(result["in all"]), f"{result['peak']:.2f}")]
    return [
        label,
        first["stays"],
        f"{first['observations'] / 1e6:.1f} million",
        round(first["reading"]),
        *costs,
    ]


def job(run, n_copies, form, model):
    with tempfile.TemporaryDirectory() as folder:
        run.apart(write, Path(folder), n_copies, form)
        return run.apart(read_and_train, Path(folder), model)


def write(run, folder, n_copies, form):
    """Write the three tables. Copies have new ids. For many codes, a variable has one of many names in each stay."""
    for name, table in zip(("events", "static", "labels"), icu_tables(run), strict=True):
        table = pl.concat(table.with_columns(pl.col("RecordID") + 1_000_000 * at) for at in range(n_copies))
        if name == "events" and form == "shuffled":
            table = table[np.random.default_rng(0).permutation(len(table))]
        if name == "events" and form == "many codes":
            n_names = int(np.ceil(run.size(7000, 20) / table["Parameter"].n_unique()))
            code = pl.struct("RecordID", "Parameter").hash(0) % n_names
            table = table.with_columns(Parameter=pl.format("{} {}", "Parameter", code))
        table.write_parquet(folder / f"{name}.parquet")


def read_and_train(run, folder, model):
    """The sizes of the data, and the costs of reading it and training any `model` for an epoch."""
    uf.models.Summit()  # Loads torch, so that it counts in the memory of reading and not in any time.
    estimator = run.estimator(uf.Classifier, model, window=48, step=2, max_epochs=1)
    sides = {name: folder / f"{name}.parquet" for name in ("static", "labels")}
    cohort, reading = timed(uf.read_events, folder / "events.parquet", **ICU_ROLES, **sides)
    training = seconds(estimator.fit, cohort, DEATH) if model else 0
    n_observations, n_variables = store_sizes(cohort)
    sizes = {"stays": len(cohort), "observations": n_observations, "variables": n_variables}
    return sizes | {"reading": reading, "in all": reading + training, "peak": peak_gib()}
