"""Primary biliary cholangitis from a year of visits: `Survival()` beside a Cox model, and the SUMMIT paper's task.

Folds are ids modulo 5. A transplant counts as censoring.
"""

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

import unfilled as uf
from benchmarks.data import pbc_file
from benchmarks.harness import Table, interval

YEAR = 365
FOUR_MORE_YEARS = 1461
FIVE_YEARS = 5 * 365.25


def measure(run):
    file = pbc_file(run)
    visits = uf.read_events(file, id="id", time="day", end=YEAR, at_risk="futime", outcomes="status")
    y = visits.survival(time="futime", event="status", event_value=2)
    fold = visits.ids % run.size(5, 2)

    def mean_of_folds(scores):
        return np.mean([c_index(y[fold == number], scores[fold == number]) for number in np.unique(fold)])

    model = run.estimator(uf.Survival)
    own = uf.cross_validate(model, visits, y, cv=PredefinedSplit(fold), horizon=FOUR_MORE_YEARS)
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
    return {"scores": Table(["Harrell's c-index", "Mean of the folds", "Pooled"], rows)}


def c_index(y, scores):
    return concordance_index_censored(y["event"], y["time"], scores)[0]


def ridge_cox(run, file, y, fold):
    """Out-of-fold scores from last values as normal quantiles, with the penalty chosen inside each fold."""
    rows = pl.read_csv(file).filter(pl.col("day") <= YEAR, pl.col("futime") > YEAR).sort("id", "day")
    last = rows.group_by("id", maintain_order=True).agg(pl.all().drop_nulls().last())
    X = last.with_columns(pl.col("sex") == "f").drop("id", "rownames", "futime", "status", "day").to_numpy()
    search = GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": run.size([1, 10, 30, 100, 300], [1])})
    normal = QuantileTransformer(n_quantiles=50, output_distribution="normal")
    return cross_val_predict(make_pipeline(normal, SimpleImputer(), search), X, y, cv=PredefinedSplit(fold))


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
