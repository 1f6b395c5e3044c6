"""`Survival()` under competing events: against Aalen-Johansen, cause-specific Cox models and SurvivalBoost.

It needs the package `hazardous`. A smoke run without it repeats the Cox models in its place.
"""

import importlib.util

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks import follow_up
from benchmarks.follow_up import Y, cox_risks, folds, inputs, observed
from benchmarks.harness import MissingDataError, Table, bootstrap, interval
from benchmarks.internals import FollowUp

HORIZONS = {"mgus2": [5, 10, 20], "van Geloven": [1, 3, 4.99], "PBC": [2, 4, 8]}
"""In years."""
SETTINGS = [
    {},
    {"max_leaf_nodes": 4, "n_iter": 100},
    {"max_leaf_nodes": 4, "n_iter": 40, "min_samples_leaf": 20},
    {"max_leaf_nodes": 8, "n_iter": 60},
]
"""Those of SurvivalBoost, among which a quarter of the training data chooses."""


def measure(run):
    if not run.smoke and not importlib.util.find_spec("hazardous"):
        raise MissingDataError("Install the peer: pip install hazardous.")
    risks = {name: np.array(run.keep(contest, name)) for name in HORIZONS}
    rows = [brier_row(run, name, each) for name, each in risks.items()]
    columns = ["Brier score", "`Survival()`", "Cox", "SurvivalBoost", "Less Cox", "Less SurvivalBoost"]
    return {"risks": mean_risks(run, risks["mgus2"]), "brier": Table(columns, rows)}


def cohorts(run, name):
    """The pairs of training and test data."""
    if name == "van Geloven":
        return [follow_up.van_geloven(run)]
    frame = follow_up.mgus2(run) if name == "mgus2" else follow_up.pbc(run)
    return [(frame.filter(~rows), frame.filter(rows)) for rows in folds(run, frame)]


def tested(run, name):
    return pl.concat(test for _, test in cohorts(run, name))


def contest(run, name):
    """The risks of the three models, as (models, tested samples, horizons)."""
    parts = []
    for train, test in cohorts(run, name):
        own = run.estimator(uf.Survival).fit(train, Y)
        ours = np.column_stack([own.predict_risk(test, horizon) for horizon in HORIZONS[name]])
        cox = cox_risks(run, train, test, HORIZONS[name])
        parts.append([ours, cox, cox if run.smoke else survival_boost(train, test, HORIZONS[name])])
    return np.concatenate(parts, axis=1)


def survival_boost(train, test, horizons):
    from hazardous import SurvivalBoost

    def risks(rows, new, settings):
        y = rows.select(event="status", duration="time").to_pandas()
        model = SurvivalBoost(show_progressbar=False, random_state=0, **settings).fit(inputs(rows), y)
        return model.predict_cumulative_incidence(inputs(new), np.array(horizons, dtype=float))[:, 1]

    is_held = np.arange(len(train)) % 4 == 0
    kept, held = train.filter(~is_held), train.filter(is_held)
    best = min(SETTINGS, key=lambda each: brier(held, risks(kept, held, each), horizons)(np.ones(len(held))))
    return risks(train, test, best)


def brier(frame, risks, horizons):
    """From the samples' weights to the mean of the Brier scores by the horizons."""
    time, status = frame["time"].to_numpy(), frame["status"].to_numpy()
    ended = FollowUp.of(time, status == 1, status == 2)

    def score(weight):
        known = [ended.known_by(horizon, weight * 1.0) for horizon in horizons]
        sums = [
            each.case @ (1 - risk) ** 2 + each.control @ risk**2
            for each, risk in zip(known, risks.T, strict=True)
        ]
        return np.mean(sums) / weight.sum()

    return score


def brier_row(run, name, risks):
    test = tested(run, name)
    own, *peers = scores = [brier(test, each, HORIZONS[name]) for each in risks]
    gains = [bootstrap(run, lambda w, peer=peer: own(w) - peer(w), np.arange(len(test))) for peer in peers]
    values = [f"{each(np.ones(len(test))):.4f}" for each in scores]
    return [name, *values, *("{:+.4f} ({:+.4f} to {:+.4f})".format(*each) for each in gains)]


def mean_risks(run, risks):
    """mgus2's mean predicted risks beside the observed ones."""
    test, rows = tested(run, "mgus2"), []
    for title, youngest in (("All", 0), ("80 and over", 80)):
        among = (test["age"] >= youngest).to_numpy()
        for at, horizon in list(enumerate(HORIZONS["mgus2"]))[1:]:
            truth = interval(observed(test.filter(among), horizon), sign="")
            rows.append([f"{title}, by {horizon} years", truth, *risks[:, among, at].mean(axis=1)])
    return Table(["Progression", "Aalen-Johansen", "`Survival()`", "Cox", "SurvivalBoost"], rows)
