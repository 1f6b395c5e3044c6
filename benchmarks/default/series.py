"""`Classifier()` beside bagged LightGBM, on PhysioNet 2012 and on sepsis from a stay's first 12 hours."""

import hashlib

import numpy as np

import unfilled as uf
from benchmarks import data
from benchmarks.harness import Table, interval
from benchmarks.internals import own_folds, summaries
from benchmarks.peers import bagged_lightgbm

RANKING = ["AUPRC", "AUROC"]


def measure(run):
    icu = run.keep(contest, "split")
    sepsis = run.keep(contest, "sepsis")
    raindrop = [run.keep(contest, f"raindrop{number}") for number in range(1, run.size(5, 2) + 1)]
    rows = [
        ["**PhysioNet 2012**, Horn's test split, fitted on the other 9,588 stays"],
        *ranking_rows(icu["test"]),
        ["Calibration slope", *icu["slopes"]],
        ["**Sepsis**, any later label from a stay's first 12 hours, tested on ids divisible by 5"],
        *ranking_rows(sepsis["test"]),
        ["**PhysioNet 2012**, Raindrop's five splits: mean (standard deviation)"],
    ]
    for metric in RANKING:
        scores = np.transpose([result["test"][metric][:2] for result in raindrop])
        rows.append([metric, *(f"{each.mean():.3f} ({each.std(ddof=1):.3f})" for each in scores)])
    return {"scores": Table(["", '`"auto"`', "LightGBM", "Difference"], rows)}


def ranking_rows(scores):
    return [[metric, own, peer, interval(gain)] for metric, (own, peer, gain) in scores.items()]


def task(run, split):
    """The training and test cohorts, the target and the window, of sepsis or of a split of PhysioNet 2012."""
    if split == "sepsis":
        cohort = uf.datasets.physionet2019(data.sepsis_files(run), hours=12)
        is_test = cohort.ids % 5 == 0
        return cohort[~is_test], cohort[is_test], data.SEPSIS, 12
    cohort = data.icu(run)
    is_test = cohort.labels(split) == "test"
    return cohort[~is_test], cohort[is_test], data.DEATH, 48


def fitted_default(run, train, target, window):
    """`Classifier(window=window)` fitted on `train`. The benchmarks share it through the run's folder."""
    path = run.folder / f"default-{hashlib.sha256(train.ids.tobytes()).hexdigest()[:12]}.unfilled"
    if not path.exists():
        run.estimator(uf.Classifier, window=window).fit(train, target).save(path)
    return uf.load(path)


def contest(run, split):
    """Both models' scores."""
    train, test, target, window = task(run, split)
    y = train.labels(target)
    model = fitted_default(run, train, target, window)
    (X, X_test), categories = summaries([train, test], window)
    folds = own_folds(model, train, target)
    peer_on_test = bagged_lightgbm(run, X, y, categories, folds, X_test)
    tested = uf.evaluate(model, test, against=peer_on_test)
    return {
        "test": {
            title: [tested[key], tested.against[key].value, tested.differences[key]]
            for title, key in zip(RANKING, ("auprc", "auroc"), strict=True)
        },
        "slopes": [tested["calibration_slope"], tested.against["calibration_slope"].value],
    }
