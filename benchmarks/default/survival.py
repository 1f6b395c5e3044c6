"""`Survival()` beside a Cox model: on primary biliary cholangitis from a year of visits, and from Rotterdam to GBSG.

The first also has the SUMMIT paper's task. Its folds are ids modulo 5, and a transplant counts as censoring.
"""

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit
from sksurv.metrics import concordance_index_censored

import unfilled as uf
from benchmarks import follow_up
from benchmarks.data import pbc_file
from benchmarks.harness import Table, interval

YEAR = 365
FIVE_YEARS = 5 * 365.25


def measure(run):
    file = pbc_file(run)
    visits = uf.read_events(file, id="id", time="day", end=YEAR, at_risk="futime", outcomes="status")
    y = visits.survival(time="futime", event="status", event_value=2, censored=[0, 1])
    fold = visits.ids % run.size(5, 2)

    def mean_of_folds(scores):
        return np.mean([c_index(y[fold == number], scores[fold == number]) for number in np.unique(fold)])

    model = run.estimator(uf.Survival)
    own = uf.cross_validate(model, visits, y, cv=PredefinedSplit(fold))
    peer = ridge_cox(run, file, y, fold)
    rows = [
        [
            "`Survival()`",
            mean_of_folds(own.predictions["prediction"].to_numpy()),
            interval(own.metrics["c_index"], sign=""),
        ],
        ["Ridge Cox on last values", mean_of_folds(peer), c_index(y, peer)],
    ]
    run.notes.append(f"There are {len(y)} patients and {y['event'].sum()} deaths.")
    run.notes.append(papers_task(run, visits, y, fold))
    return {
        "scores": Table(["Harrell's c-index", "Mean of the folds", "Pooled"], rows),
        "external": external(run),
    }


def external(run):
    """Both learn from Rotterdam's whole follow-up, and are scored in GBSG by 5 years."""
    train, test = follow_up.rotterdam_and_gbsg(run)
    model = run.estimator(uf.Survival, horizon=5).fit(train, follow_up.Y)
    result = uf.evaluate(model, test, against=follow_up.cox_risks(run, train, test, [5])[:, 0])
    rows = [
        [title, result[key], result.against[key].value, interval(result.differences[key])]
        for title, key in (("Harrell's c-index", "c_index"), ("AUROC", "auroc"))
    ]
    unaided = uf.evaluate(model.set_params(horizon=None), test)["c_index"]
    run.notes.append(
        f"In GBSG, observed over expected is {result['observed_over_expected']:.2f} and the calibration slope "
        f"{result['calibration_slope']:.2f}. Without a horizon, the c-index over all follow-up is {unaided:.3f}."
    )
    return Table(["By 5 years", "`Survival(horizon=5)`", "Ridge Cox", "Difference"], rows)


def c_index(y, scores):
    return concordance_index_censored(y["event"], y["time"], scores)[0]


def ridge_cox(run, file, y, fold):
    """Out-of-fold scores from last values as normal quantiles, with the penalty chosen inside each fold."""
    rows = pl.read_csv(file).filter(pl.col("day") <= YEAR, pl.col("futime") > YEAR).sort("id", "day")
    last = rows.group_by("id", maintain_order=True).agg(pl.all().drop_nulls().last())
    X = last.with_columns(pl.col("sex") == "f").drop("id", "rownames", "futime", "status", "day").to_numpy()
    scores = np.zeros(len(y))
    for number in np.unique(fold):
        scores[fold == number] = follow_up.cox(run, X[fold != number], y[fold != number]).predict(
            X[fold == number]
        )
    return scores


def papers_task(run, visits, y, fold):
    """Death within five years of the prediction time. Those censored before then train and score no class."""
    died = y["event"] & (y["time"] <= FIVE_YEARS)
    known = died | (y["time"] > FIVE_YEARS)
    risk = np.zeros(len(y))
    for number in np.unique(fold):
        train = known & (fold != number)
        summit = uf.models.Summit(n_layers=run.size(8, 1))
        model = run.estimator(uf.Classifier, summit, window=YEAR, step=90).fit(visits[train], died[train])
        risk[fold == number] = model.predict_proba(visits[fold == number])[:, 1]
    auprc = average_precision_score(died[known], risk[known])
    auroc = roc_auc_score(died[known], risk[known])
    return (
        f"On the {known.sum()} patients with a known outcome ({died.sum()} deaths), SUMMIT has an AUPRC of "
        f"{auprc:.3f} and an AUROC of {auroc:.3f}. Its pooled c-index on all is {c_index(y, risk):.3f}."
    )
