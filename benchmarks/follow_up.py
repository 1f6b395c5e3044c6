"""Cohorts with a time to an event, as frames of inputs with a `time` and a `status`, and a Cox model for them.

A status is 0 for censoring, 1 for the event and 2 for one that competes with it.
"""

import numpy as np
import polars as pl
from scipy.stats import skew
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import cumulative_incidence_competing_risks
from sksurv.util import Surv

import unfilled as uf
from benchmarks.data import pbc_file

Y = {"time": "time", "event": "status", "event_value": 1}
YEAR = 365.25


def simulated(n_causes=2, seed=0, n=150):
    """What a smoke run has in place of any cohort. Its times are years."""
    rng = np.random.default_rng(seed)
    age = rng.integers(50, 95, n)
    times = np.stack([rng.uniform(15, 40, n), *rng.exponential(1500 / age, (n_causes, n))])
    return pl.DataFrame(
        {
            "age": age,
            "male": rng.integers(2, size=n),
            "time": times.min(axis=0),
            "status": times.argmin(axis=0),
        }
    )


def study(run, name):
    return uf.read_table(run.data(f"studies/{name}.csv.gz"))


def mgus2(run):
    """Progression, with which death competes."""
    if run.smoke:
        return simulated()
    status = pl.when(pstat=1).then(1).otherwise(2 * pl.col("death"))
    inputs = ["age", pl.col("sex") == "M", "hgb", "creat", "mspike"]
    return study(run, "mgus2").select(*inputs, time=pl.col("ptime") / 12, status=status)


def van_geloven(run):
    """The development and validation cohorts: recurrence of breast cancer, with which death competes."""
    if run.smoke:
        return simulated(), simulated(seed=1)
    inputs = ["age", "size", pl.col("ncat") == "positive", pl.col("hr_status").str.ends_with("+")]
    parts = (study(run, f"breast-{part}") for part in ("development", "validation"))
    return tuple(each.select(*inputs, "time", status=pl.col("status_num").cast(int)) for each in parts)


def pbc(run):
    """Death after the first year, with which a transplant competes, from the last values of that year."""
    if run.smoke:
        return simulated()
    rows = pl.read_csv(pbc_file(run)).filter(pl.col("day") <= 365, pl.col("futime") > 365).sort("id", "day")
    last = rows.group_by("id", maintain_order=True).agg(pl.all().drop_nulls().last())
    outcome = {"time": (pl.col("futime") - 365) / YEAR, "status": pl.col("status").replace({1: 2, 2: 1})}
    return last.with_columns(pl.col("sex") == "f", **outcome).drop("id", "rownames", "futime", "day")


def rotterdam_and_gbsg(run):
    """Recurrence or death, with the inputs that both cohorts have."""
    if run.smoke:
        return simulated(1), simulated(1, seed=1)
    shared = ["age", "meno", "grade", "nodes", "pgr", "er", "hormon"]
    rotterdam = study(run, "rotterdam").select(
        *shared,
        pl.col("size").replace_strict({"<=20": 0, "20-50": 1, ">50": 2}),
        time=pl.when(recur=0, death=1).then("dtime").otherwise("rtime") / YEAR,
        status=pl.max_horizontal("recur", "death"),
    )
    size = (pl.col("size") > 20).cast(int) + (pl.col("size") > 50).cast(int)
    return rotterdam, study(run, "gbsg").select(*shared, size, time=pl.col("rfstime") / YEAR, status="status")


def inputs(frame):
    return frame.drop("time", "status").cast(float).to_numpy()


def folds(run, frame, n_folds=5):
    """For each fold of the rows' numbers, whether a row is in it."""
    n_folds = run.size(n_folds, 2)
    return [np.arange(len(frame)) % n_folds == fold for fold in range(n_folds)]


def observed(frame, horizon):
    """scikit-survival's Aalen-Johansen risk of the event by the horizon, and the ends of its 95% interval."""
    status, time = frame["status"].to_numpy(), frame["time"].to_numpy()
    times, risks, ends = cumulative_incidence_competing_risks(status, time, conf_type="log-log")
    at = np.searchsorted(times, horizon, side="right") - 1
    return risks[1, at], *ends[1, :, at]


def cox(run, X, y):
    """Ridge Cox regression with the logs of skewed inputs, the mean imputed, and the penalty by cross-validation."""
    is_skewed = (skew(X, nan_policy="omit") > 1) & (np.nanmin(X, axis=0) >= 0)
    logged = FunctionTransformer(lambda X: np.where(is_skewed, np.log1p(np.abs(X)), X))
    penalties = {"alpha": run.size([0.1, 3, 10, 30, 100, 300], [1])}
    search = GridSearchCV(
        CoxPHSurvivalAnalysis(),
        penalties,
        scoring=_partial_likelihood,
        cv=KFold(shuffle=True, random_state=0),
    )
    return make_pipeline(logged, SimpleImputer(), StandardScaler(), search).fit(X, y)


def _partial_likelihood(model, X, y):
    scores = model.predict(X)
    at_risk = y["time"] >= y["time"][y["event"], None]
    return (scores[y["event"]] - np.log(at_risk @ np.exp(scores))).sum()


def cox_risks(run, train, test, horizons):
    """The event's cumulative incidence from a Cox model of each cause, as (samples, horizons)."""
    times, steps = np.unique(train["time"]), []
    for cause in range(1, train["status"].max() + 1):
        fitted = cox(run, inputs(train), Surv.from_arrays(train["status"] == cause, train["time"]))
        hazards = fitted[-1].best_estimator_.predict_cumulative_hazard_function(
            fitted[:-1].transform(inputs(test)), return_array=True
        )
        steps.append(np.diff(hazards, prepend=0))
    return incidence(steps)[:, np.searchsorted(times, horizons, side="right") - 1]


def incidence(steps):
    """The first cause's cumulative incidence, from each cause's steps of hazard as (samples, times)."""
    total = sum(steps)
    ending = np.exp(total - total.cumsum(axis=1)) * -np.expm1(-total)
    return (ending * steps[0] / np.maximum(total, 1e-300)).cumsum(axis=1)
