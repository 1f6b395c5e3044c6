"""Test AUPRC against the time to fit, on PhysioNet 2012 with Horn's split, for our models and the peers.

    python -m venv pypots && pypots/bin/pip install pypots
    python benchmarks/quality_time.py pypots/bin/python docs/quality-time.png

One network stops by the validation part. A bagged model makes its own folds of both parts.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from boosted_peer import SETTINGS
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

import unfilled as uf
from common import DEATH, horn_split, physionet_folder, print_table, remembered, results_path, seconds
from unfilled.datasets.physionet_2012 import tables
from unfilled.features.summaries import Summaries
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

cohort = uf.datasets.physionet2012(physionet_folder())
train, validation, test = horn_split(cohort)


def ours(name, time_limit=None):
    """From a cohort to a calibrated model, and to probabilities. `latency.py` uses the saved model."""
    model = uf.Classifier(
        name, window=48, step=2 if name == "summit" else None, time_limit=time_limit, random_state=0
    )
    if name in ("summit", "setgru"):
        fit = seconds(lambda: model.fit(train, DEATH, X_val=validation))
    else:
        fit = seconds(lambda: model.fit(cohort[cohort.labels("split") != "test"], DEATH))
    model.save(results_path(f"physionet-{name}-{time_limit}"))
    began = time.perf_counter()
    risk = model.predict_proba(test)[:, 1]
    return {"fit": fit, "predict": time.perf_counter() - began, "test": risk.tolist()}


def by_hand():
    """One LightGBM on our summaries, whose making is not timed."""
    window = Window.fit(train, 48)
    summaries = Summaries.fit(train, window, Vocabulary.fit(train, window)[0])
    X, X_val, X_test = map(summaries.transform, (train, validation, test))
    began = time.perf_counter()
    data = lightgbm.Dataset(
        X, train.labels(DEATH), categorical_feature=np.flatnonzero(summaries.n_levels).tolist()
    )
    held, stop = (
        data.create_valid(X_val, validation.labels(DEATH)),
        lightgbm.early_stopping(100, verbose=False),
    )
    booster = lightgbm.train(SETTINGS, data, 5000, valid_sets=[held], callbacks=[stop])
    fitted, risk = time.perf_counter(), booster.predict(X_test)
    return {"fit": fitted - began, "predict": time.perf_counter() - fitted, "test": risk.tolist()}


def grid(hours):
    """Each bin's mean and the static variables, as z-scores within 5, in the cohort's order."""
    events, static, _ = tables(physionet_folder())
    n_bins, stay = 48 // hours, pl.col("RecordID").replace_strict(cohort.ids, np.arange(len(cohort)))
    cells = events.group_by(
        stay, (pl.col("hour") // hours).clip(0, n_bins - 1).cast(int), pl.col("Parameter").rank("dense") - 1
    ).agg(pl.mean("Value"))
    timed = np.full((len(cohort), n_bins, events["Parameter"].n_unique()), np.nan)
    timed[tuple(cells[:, :3].to_numpy().T)] = cells["Value"]
    fixed = static.sort(stay).drop("RecordID").to_dummies(["Gender", "ICUType"], drop_nulls=True).to_numpy()
    X = np.concatenate([timed, fixed[:, None].repeat(n_bins, axis=1)], axis=2)
    known = X[cohort.labels("split") == "train"]
    spread = np.nanstd(known, axis=(0, 1))
    return ((X - np.nanmean(known, axis=(0, 1))) / np.where(spread, spread, 1)).clip(-5, 5).astype(np.float32)


def pypots(hours, width):
    """From ready arrays: binning and scaling are not timed."""
    X, y, split = grid(hours), cohort.labels(DEATH), cohort.labels("split")
    with tempfile.TemporaryDirectory() as folder:
        for part in ("train", "val", "test"):
            np.savez(Path(folder, part), X=X[split == part], y=y[split == part])
        peer = Path(__file__).with_name("pypots_peer.py")
        subprocess.run([sys.argv[1], peer, folder, str(width)], stdout=sys.stderr, check=True)
        return json.loads(Path(folder, "result.json").read_text())


def plot(rows, path):
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, names, style in (
        ("unfilled", OURS, {"c": "#0072b2"}),
        ("peers", PEERS, {"c": "#d55e00", "marker": "s"}),
    ):
        own = [row for row in rows if row[0] in names]
        axes.scatter([row[3] for row in own], [row[1] for row in own], label=label, **style)
        for name, auprc, _, fit, _ in own:
            axes.annotate(name, (fit, auprc), (0, 6), textcoords="offset points", ha="center", fontsize=8)
    axes.set(
        xscale="log",
        xlabel="Seconds to fit, on 2 cores",
        ylabel="Test AUPRC",
        title="PhysioNet 2012, one seed",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.12)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=120)


OURS = {name: partial(ours, name) for name in ("linear", "boosting", "setgru", "auto", "summit")}
OURS["auto, 20 s limit"] = partial(ours, "auto", 20)
PEERS = {
    "One LightGBM": by_hand,
    "PyPOTS GRU-D, 1-hour bins": partial(pypots, 1, 128),
    "PyPOTS GRU-D, 2-hour bins": partial(pypots, 2, 128),
}
results = {name: remembered("quality_time", [name], work) for name, work in (PEERS | OURS).items()}
metrics, deaths = (average_precision_score, roc_auc_score), test.labels(DEATH)
rows = [
    [name, *(f(deaths, r["test"]) for f in metrics), r["fit"], r["predict"]] for name, r in results.items()
]
print_table(["Model", "AUPRC", "AUROC", "Fit (s)", "Predict (s)"], rows)
plot(rows, sys.argv[2])
