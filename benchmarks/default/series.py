"""`Classifier()` beside bagged LightGBM, on PhysioNet 2012 and on sepsis from a stay's first 12 hours."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import unfilled as uf
from benchmarks import data
from benchmarks.harness import Table, bootstrap, interval, peak_gib, timed
from benchmarks.internals import out_of_fold, own_folds, summaries
from benchmarks.peers import bagged_lightgbm

RANKING = {"AUPRC": average_precision_score, "AUROC": roc_auc_score}


def measure(run):
    icu = run.keep(contest, "split")
    sepsis = run.keep(contest, "sepsis")
    raindrop = [run.keep(contest, f"raindrop{number}") for number in range(1, run.size(5, 2) + 1)]
    rows = [
        ["**PhysioNet 2012**, Horn's test split, fitted on the other 9,588 stays"],
        *ranking_rows(icu["test"], "test"),
        ["Calibration slope, test", *icu["slopes"]],
        *ranking_rows(icu["out of fold"], "out of fold"),
        ["Seconds to fit", *map(round, icu["seconds"])],
        ["**Sepsis**, any later label from a stay's first 12 hours, tested on ids divisible by 5"],
        *ranking_rows(sepsis["test"], "test"),
        *ranking_rows(sepsis["out of fold"], "out of fold"),
        ["**PhysioNet 2012**, Raindrop's five splits: mean (standard deviation)"],
    ]
    for metric in RANKING:
        scores = np.transpose([result["test"][metric][:2] for result in raindrop])
        rows.append([metric, *(f"{each.mean():.3f} ({each.std(ddof=1):.3f})" for each in scores)])
    run.notes.append(f"Reading and fitting PhysioNet 2012 peak at {icu['peak']:.1f} GiB.")
    run.notes.append(run.keep(with_time_limit))
    return {"scores": Table(["", '`"auto"`', "LightGBM", "Difference"], rows)}


def ranking_rows(scores, part):
    return [[f"{metric}, {part}", own, peer, interval(gain)] for metric, (own, peer, gain) in scores.items()]


def task(run, split):
    """The training and test cohorts, the target and the window, of sepsis or of a split of PhysioNet 2012."""
    if split == "sepsis":
        cohort = uf.datasets.physionet2019(data.sepsis_files(run), hours=12)
        is_test = cohort.ids % 5 == 0
        return cohort[~is_test], cohort[is_test], data.SEPSIS, 12
    cohort = data.icu(run)
    is_test = cohort.labels(split) == "test"
    return cohort[~is_test], cohort[is_test], data.DEATH, 48


def contest(run, split):
    """Both models' scores and costs. Raindrop's splits get none out of fold."""
    train, test, target, window = task(run, split)
    y = train.labels(target)
    model, own_seconds = timed(run.estimator(uf.Classifier, window=window).fit, train, target)
    peak = peak_gib()
    folds = own_folds(model, train, target)

    def peer():
        (X, X_test), categories = summaries([train, test], window)
        return bagged_lightgbm(run, X, y, categories, folds, X_test)

    (peer_out_of_fold, peer_on_test), peer_seconds = timed(peer)
    tested = uf.evaluate(model, test, against=peer_on_test)
    result = {
        "test": {
            title: [tested[key], tested.against[key].value, tested.differences[key]]
            for title, key in zip(RANKING, ("auprc", "auroc"), strict=True)
        },
        "slopes": [tested["calibration_slope"], tested.against["calibration_slope"].value],
        "seconds": [own_seconds, peer_seconds],
        "peak": peak,
    }
    if not split.startswith("raindrop"):
        own = out_of_fold(model, train, target)
        result["out of fold"] = {
            title: paired(run, score, y, own, peer_out_of_fold) for title, score in RANKING.items()
        }
    return result


def paired(run, score, y, own, peer):
    """Each model's score, and their difference with its interval."""

    def gain(weight):
        return score(y, own, sample_weight=weight) - score(y, peer, sample_weight=weight)

    return [score(y, own), score(y, peer), bootstrap(run, gain, np.arange(len(y)))]


def with_time_limit(run):
    train, test, target, window = task(run, "split")
    model, elapsed = timed(run.estimator(uf.Classifier, window=window, time_limit=60).fit, train, target)
    scores = uf.evaluate(model, test)
    return (
        f"With time_limit=60 the fit took {elapsed:.0f} seconds, and scored {scores['auprc']:.3f} and "
        f"{scores['auroc']:.3f}, with observed over expected {scores['observed_over_expected']:.2f}. "
        f"Folds: {dict(model.members_.select('name', 'folds').rows())}."
    )
