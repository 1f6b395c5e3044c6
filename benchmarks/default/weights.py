"""Death within 10 years in NAFLD, out of fold: from `with_outcome`, and from a weighted case-cohort sample."""

import numpy as np
import polars as pl
from sksurv.nonparametric import kaplan_meier_estimator

import unfilled as uf
from benchmarks import follow_up
from benchmarks.follow_up import YEAR, Y, folds
from benchmarks.harness import Table, interval

HORIZON = 10
SUBCOHORT = 0.1


def measure(run):
    people = nafld(run)
    times, free, ends = kaplan_meier_estimator(
        people["status"].to_numpy() == 1, people["time"], conf_type="log-log"
    )
    at = np.searchsorted(times, HORIZON, side="right") - 1
    rows = [["Kaplan-Meier", interval(1 - np.array([free[at], ends[1, at], ends[0, at]]), sign="")]]
    ways = {
        "`with_outcome`": (within, True),
        '`"linear"` without those weights': (within, False),
        "`Survival()` on a case-cohort sample, weighted": (case_cohort, True),
        '`"linear"` on it, unweighted': (case_cohort, False),
    }
    rows += [[title, run.keep(way, is_weighted)] for title, (way, is_weighted) in ways.items()]
    return {"risks": Table(["", "Mean risk of the whole cohort"], rows)}


def nafld(run):
    if run.smoke:
        return follow_up.simulated(1).with_columns(
            pl.col("time").clip(upper_bound=pl.int_range(150) % 20 + 1)
        )
    people = follow_up.study(run, "nafld1")
    return people.select(
        "age", "male", "weight", "height", "bmi", time=pl.col("futime") / YEAR, status="status"
    )


def within(run, is_weighted):
    people = nafld(run).with_row_index("id")
    labels = people.select("id", died_at=pl.when(status=1).then("time"), last_seen="time")
    visits = people.drop("time", "status").with_columns(year=0)
    cohort, risks = uf.read_events(visits, id="id", time="year", labels=labels, end=0), []
    for is_test in folds(run, people, 3):
        train = cohort[~is_test].with_outcome("dead", event="died_at", within=HORIZON, until="last_seen")
        y = train.labels("dead")
        if not is_weighted:
            train = cohort[np.isin(cohort.ids, train.ids)]
        model = run.estimator(uf.Classifier, "auto" if is_weighted else "linear")
        risks.append(model.fit(train, y).predict_proba(cohort[is_test])[:, 1])
    return np.concatenate(risks).mean()


def case_cohort(run, is_weighted):
    """All who die, and those others who are in a random subcohort."""
    people, share, risks = nafld(run), run.size(SUBCOHORT, 0.5), []
    is_drawn = (np.random.default_rng(0).random(len(people)) < share) | (people["status"] == 1).to_numpy()
    for is_test in folds(run, people, 3):
        train = people.filter(is_drawn & ~is_test)
        weights = np.where(train["status"] == 1, 1, 1 / share) if is_weighted else None
        model = run.estimator(uf.Survival, "auto" if is_weighted else "linear")
        model.fit(train, Y, sample_weight=weights)
        risks.append(model.predict_risk(people.filter(is_test), HORIZON))
    return np.concatenate(risks).mean()
