"""Test AUPRC against the time to fit, on PhysioNet 2012 with Horn's split, for our models and the peers.

PyPOTS runs in an environment of its own, whose Python is `PYPOTS_PYTHON`. A smoke run without it skips that peer.
One network stops by the validation part. A bagged model makes its own folds of both parts.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import fill

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

import unfilled as uf
from benchmarks.data import DEATH, horn_split, icu, icu_tables
from benchmarks.harness import MissingDataError, Table, timed
from benchmarks.internals import n_threads, summaries
from benchmarks.peers import stopped_lightgbm

PYPOTS_PYTHON = os.environ.get("PYPOTS_PYTHON")
NETWORKS = ["setgru", "summit"]
OURS = [
    ("setgru", None),
    ("summit", None),
    ("linear", None),
    ("boosting", None),
    ("auto", 20),
    ("auto", None),
]
"""Each model's name and time limit."""


def measure(run):
    if not PYPOTS_PYTHON and not run.smoke:
        raise MissingDataError("Set PYPOTS_PYTHON to the Python of an environment that has pypots.")
    peers = {}
    for hours in (1, 2) if PYPOTS_PYTHON else ():
        peers[f"PyPOTS GRU-D, {hours}-hour bins"] = run.keep(pypots, hours)
    peers["One LightGBM on our summaries"] = run.keep(one_lightgbm)
    rows = [row(label, "The training part", result) for label, result in peers.items()]
    own = {}
    for name, limit in OURS:
        result = run.keep(ours, name, limit)
        own[f"{name}, {limit} s limit" if limit else name] = result
        label = f'`"{name}"`, `time_limit={limit}`' if limit else f'`"{name}"`'
        source = "The training part" if name in NETWORKS else "Folds of training and validation"
        rows.append(row(label, source, result))
    draw(own, peers, run.picture("quality-time.png"))
    return {"times": Table(["Model", "Learns from", "AUPRC", "AUROC", "Fit (s)", "Predict (s)"], rows)}


def row(label, source, result):
    return [label, source, result["auprc"], result["auroc"], round(result["fit"]), f"{result['predict']:.2f}"]


def scored(test, risk, fitting, predicting):
    """A model's test scores, with its seconds."""
    deaths = test.labels(DEATH)
    scores = {"auprc": average_precision_score(deaths, risk), "auroc": roc_auc_score(deaths, risk)}
    return scores | {"fit": fitting, "predict": predicting}


def ours(run, name, time_limit):
    """The result from a cohort to a calibrated model and to probabilities, and the model's file."""
    cohort = icu(run)
    train, validation, test = horn_split(cohort)
    step = 2 if name == "summit" else None
    model = run.estimator(uf.Classifier, name, window=48, step=step, time_limit=time_limit)
    if name in NETWORKS:
        _, fitting = timed(model.fit, train, DEATH, X_val=validation)
    else:
        _, fitting = timed(model.fit, cohort[cohort.labels("split") != "test"], DEATH)
    file = f"physionet-{name}-{time_limit}.unfilled"
    model.save(run.folder / file)
    probabilities, predicting = timed(model.predict_proba, test)
    return scored(test, probabilities[:, 1], fitting, predicting) | {"file": file}


def one_lightgbm(run):
    """The result of one booster on our summaries, whose making is not timed."""
    train, validation, test = horn_split(icu(run))
    (X, X_val, X_test), categories = summaries([train, validation, test], 48)
    booster, fitting = timed(
        stopped_lightgbm, run, (X, train.labels(DEATH)), (X_val, validation.labels(DEATH)), categories
    )
    risk, predicting = timed(booster.predict, X_test)
    return scored(test, risk, fitting, predicting)


def pypots(run, hours, width=128):
    """The result of PyPOTS' GRU-D from ready arrays: binning and scaling are not timed."""
    cohort = icu(run)
    X = grid(run, cohort, hours)
    y = cohort.labels(DEATH)
    split = cohort.labels("split")
    with tempfile.TemporaryDirectory() as folder:
        for part in ("train", "val", "test"):
            np.savez(Path(folder, part), X=X[split == part], y=y[split == part])
        script = Path(__file__).with_name("_pypots.py")
        subprocess.run([PYPOTS_PYTHON, script, folder, str(width)], stdout=sys.stderr, check=True)
        result = json.loads(Path(folder, "result.json").read_text())
    return scored(cohort[split == "test"], result["test"], result["fit"], result["predict"])


def grid(run, cohort, hours):
    """Each bin's mean and the static variables, as z-scores within 5, in the cohort's order."""
    events, static, _ = icu_tables(run)
    n_bins = 48 // hours
    stay = pl.col("RecordID").replace_strict(cohort.ids, np.arange(len(cohort)))
    cells = events.group_by(
        stay, (pl.col("hour") // hours).clip(0, n_bins - 1).cast(int), pl.col("Parameter").rank("dense") - 1
    ).agg(pl.mean("Value"))
    series = np.full((len(cohort), n_bins, events["Parameter"].n_unique()), np.nan)
    series[tuple(cells[:, :3].to_numpy().T)] = cells["Value"]
    fixed = static.sort(stay).drop("RecordID").to_dummies(pl.selectors.string(), drop_nulls=True).to_numpy()
    X = np.concatenate([series, fixed[:, None].repeat(n_bins, axis=1)], axis=2)
    known = X[cohort.labels("split") == "train"]
    spread = np.nanstd(known, axis=(0, 1))
    return ((X - np.nanmean(known, axis=(0, 1))) / np.where(spread, spread, 1)).clip(-5, 5).astype(np.float32)


def draw(own, peers, path):
    """Draw each result's AUPRC against its seconds to fit."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, results, colour, marker in (
        ("unfilled", own, "#0072b2", "o"),
        ("peers", peers, "#d55e00", "s"),
    ):
        points = {name: (result["fit"], result["auprc"]) for name, result in results.items()}
        axes.scatter(*zip(*points.values(), strict=True), label=label, c=colour, marker=marker)
        for name, point in points.items():
            is_crowded = any(1 < point[0] / x < 1.5 and abs(point[1] - y) < 0.003 for x, y in points.values())
            offset = (0, -14 if is_crowded else 6)
            axes.annotate(fill(name, 17), point, offset, textcoords="offset points", ha="center", fontsize=8)
    axes.set(xscale="log", ylabel="Test AUPRC", title="PhysioNet 2012, one seed")
    axes.set_xlabel("Seconds to fit, on " + ("1 core" if n_threads() == 1 else f"{n_threads()} cores"))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.12)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=120)
