"""`"additive"` with 8 and 12 variables, beside `"auto"` and regressions after imputation.

Large studies are tested on every fifth patient, and small ones on three folds. Scores are AUROC or Harrell's c-index.
"""

import numpy as np
import polars as pl
from scipy.stats import skew
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, lasso_path
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import unfilled as uf
from benchmarks import follow_up
from benchmarks.default import series
from benchmarks.harness import Table, bold
from benchmarks.internals import bedside_summaries
from benchmarks.studies import STUDIES, study

LARGE = 3_000
SIZES = [8, 12]
MODELS = ['`"additive"`: 8', "12", '`"linear"`', '`"auto"`', "Imputed regression: 12", "All"]


def measure(run):
    names = run.size([*STUDIES, "PhysioNet 2012"], ["eICU", "IST", "PhysioNet 2012"])
    rows = [[name, *bold(run.keep(contest, name))] for name in names]
    names = run.size(["Rotterdam to GBSG", "mgus2", "PBC"], ["Rotterdam to GBSG"])
    rows += [[f"{name}, c-index", *bold(run.keep(over_time, name))] for name in names]
    return {"scores": Table(["AUROC", *MODELS], rows)}


def splits(run, name):
    """Pairs of training and test cohorts, the target and the window."""
    if name == "PhysioNet 2012":
        train, test, target, window = series.task(run, "split")
        return [(train, test)], target, window
    cohort = study(run, name).cohort()
    if len(cohort) > run.size(LARGE, 0):
        return [(cohort[(rows := np.arange(len(cohort))) % 5 > 0], cohort[rows % 5 == 0])], "y", None
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=3, random_state=0).split(
        cohort.ids, cohort.labels("y")
    )
    return [(cohort[train], cohort[test]) for train, test in folds], "y", None


def models(run):
    return [
        *(uf.models.Additive(max_variables=size, n_folds=run.size(None, 2)) for size in SIZES),
        "linear",
        "auto",
    ]


def contest(run, name):
    """Each model's mean AUROC."""
    (pairs, target, window), scores = splits(run, name), []
    for train, test in pairs:
        fits = (run.estimator(uf.Classifier, each, window=window).fit(train, target) for each in models(run))
        risks = [each.predict_proba(test)[:, 1] for each in fits]
        (X, new), variable = imputed(*bedside_summaries([train, test], window))
        y = train.labels(target) * 1
        for kept in (by_lasso(X, y, variable), slice(None)):
            ridge = LogisticRegressionCV(
                Cs=np.logspace(-3, 1, run.size(9, 2)),
                l1_ratios=[0],
                scoring="neg_log_loss",
                max_iter=500,
                use_legacy_attributes=False,
            )
            risks.append(ridge.fit(X[:, kept], y).predict_proba(new[:, kept])[:, 1])
        scores.append([roc_auc_score(test.labels(target), each) for each in risks])
    return np.mean(scores, axis=0)


def imputed(tables, n_levels):
    """The tables as a statistician would prepare them, and the variable that each of their columns is of.

    Skewed numbers are logged, the median is imputed, outliers are clipped, and each level has a column.
    """
    parts, variable = [], []
    for at, n in enumerate(n_levels):
        own = [table[:, [at]] for table in tables]
        if n:
            own = [1.0 * (each == np.arange(n)) for each in own]
        elif (
            np.nanmin(own[0], initial=0) >= 0
            and np.nanstd(own[0]) > 0
            and skew(own[0], nan_policy="omit") > 1
        ):
            own = [np.log1p(each.clip(0)) for each in own]
        imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(own[0])
        scaler = StandardScaler().fit(imputer.transform(own[0]))
        parts.append([scaler.transform(imputer.transform(each)).clip(-4, 4) for each in own])
        variable += [at] * own[0].shape[1]
    return [np.hstack(each) for each in zip(*parts, strict=True)], np.array(variable)


def by_lasso(X, y, variable):
    """The columns of the first variables that enter a lasso's path."""
    is_in = lasso_path(X - X.mean(axis=0), y - y.mean(), eps=1e-2, tol=1e-3)[1] != 0
    order = np.argsort(np.where(is_in.any(axis=1), is_in.argmax(axis=1), np.inf), kind="stable")
    return np.isin(variable, list(dict.fromkeys(variable[order]))[: SIZES[-1]])


def over_time(run, name):
    """Each model's mean c-index for the event of interest, with competing events as censoring."""
    if name == "Rotterdam to GBSG":
        pairs = [follow_up.rotterdam_and_gbsg(run)]
    else:
        frame = follow_up.mgus2(run) if name == "mgus2" else follow_up.pbc(run)
        frame = frame.with_columns(status=(pl.col("status") == 1).cast(int))
        pairs = [(frame.filter(~rows), frame.filter(rows)) for rows in follow_up.folds(run, frame)]
    scores = []
    for train, test in pairs:
        risks = [
            run.estimator(uf.Survival, each).fit(train, follow_up.Y).predict(test) for each in models(run)
        ]
        X, new, y = (
            follow_up.inputs(train),
            follow_up.inputs(test),
            Surv.from_arrays(train["status"], train["time"]),
        )
        (scaled,), variable = imputed([X], [0] * X.shape[1])
        for kept in (by_lasso(scaled, martingale_residuals(y), variable), slice(None)):
            risks.append(follow_up.cox(run, X[:, kept], y).predict(new[:, kept]))
        ended = test["status"].to_numpy() == 1, test["time"].to_numpy()
        scores.append([concordance_index_censored(*ended, each)[0] for each in risks])
    return np.mean(scores, axis=0)


def martingale_residuals(y):
    """Each patient's event less that expected by the Nelson-Aalen curve."""
    is_at_risk = y["time"] >= y["time"][y["event"], None]
    return y["event"] - (is_at_risk / is_at_risk.sum(axis=1, keepdims=True)).sum(axis=0)
