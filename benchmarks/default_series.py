"""`Classifier()` beside bagged LightGBM on series. Name the parts to run: horn, limit, raindrop, sepsis."""

import functools
import sys
import time
from unittest import mock

import numpy as np
from boosted_peer import bagged_lightgbm
from scipy.special import softmax

import unfilled as uf
from common import DATA, DEATH, peak_gib, physionet_folder, print_table, remembered
from unfilled.analysis.evaluation.evidence import scored
from unfilled.tasks.scoring import ClassScorer


@functools.cache
def icu():
    return uf.datasets.physionet2012(physionet_folder())


def fit_and_watch(train, target, **settings):
    """The fitted default, its seconds, and its own folds with the outputs that they held out."""
    seen, fit = {}, uf.models.Ensemble._fit

    def watched(self, problem, run):
        seen.update(problem=problem, result=fit(self, problem, run))
        return seen["result"]

    began = time.perf_counter()
    with mock.patch.object(uf.models.Ensemble, "_fit", watched):
        model = uf.Classifier(random_state=0, **settings).fit(train, target)
    return model, time.perf_counter() - began, seen["problem"], seen["result"].outputs


def contest(train, test, target, **settings):
    model, seconds, problem, outputs = fit_and_watch(train, target, **settings)
    memory, began = peak_gib(), time.perf_counter()
    peer_out_of_fold, peer_on_test = bagged_lightgbm(problem, test)
    peer_seconds = time.perf_counter() - began
    scorer = ClassScorer(problem.targets, model.classes_, 1)
    own = softmax(model._calibration(outputs), axis=1)
    out_of_fold = scored(scorer, own, train.groups, 0, scorer.given(peer_out_of_fold))
    return {
        "out of fold": out_of_fold.to_dict(),
        "test": uf.evaluate(model, test, against=peer_on_test).to_dict(),
        "members": model.members_.rows(),
        "cost": {"seconds": seconds, "LightGBM's seconds": peer_seconds, "peak GiB": memory},
    }


def report(title, result):
    rows = []
    for part in ("out of fold", "test"):
        for metric in ("auprc", "auroc", "log_loss", "calibration_slope"):
            own, peer, (gain, low, high) = (
                list(result[part][side][metric].values()) for side in ("metrics", "against", "differences")
            )
            rows.append([f"{metric}, {part}", own[0], peer[0], f"{gain:+.3f} ({low:+.3f} to {high:+.3f})"])
    print_table([title, "auto", "LightGBM", "Difference"], rows)
    print_table(["Member", "Weight", "Folds", "Log loss", "AUROC"], result["members"])
    print({name: round(value, 2) for name, value in result["cost"].items()}, end="\n\n", flush=True)


def split_by(column):
    is_test = icu().labels(column) == "test"
    return icu()[~is_test], icu()[is_test]


def on_icu(column):
    return remembered("default_series", [column], lambda: contest(*split_by(column), DEATH, window=48))


def horn():
    report("PhysioNet 2012", on_icu("split"))


def limit():
    train, test = split_by("split")
    model, seconds, *_ = fit_and_watch(train, DEATH, window=48, time_limit=60)
    print(
        f"time_limit=60 took {seconds:.1f} s.", model.members_, uf.evaluate(model, test), sep="\n", flush=True
    )


def raindrop():
    results = [on_icu(f"raindrop{number}")["test"] for number in range(1, 6)]
    rows = []
    for name, side in {"auto": "metrics", "LightGBM": "against"}.items():
        scores = [[result[side][metric]["value"] for result in results] for metric in ("auprc", "auroc")]
        rows.append([name, *(f"{np.mean(each):.3f} (sd {np.std(each, ddof=1):.3f})" for each in scores)])
    print_table(["Raindrop's splits", "AUPRC", "AUROC"], rows)


def sepsis():
    def run():
        cohort = uf.datasets.physionet2019(DATA / "physionet2019", hours=12)
        return contest(cohort[cohort.ids % 5 != 0], cohort[cohort.ids % 5 == 0], "SepsisLabel", window=12)

    report("Sepsis at 12 hours", remembered("default_series", ["sepsis"], run))


PARTS = {part.__name__: part for part in (horn, limit, raindrop, sepsis)}
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
