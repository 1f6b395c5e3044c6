"""A model moves to a site that it has not seen, and is updated with some of that site's patients.

The sites are the ICU types of PhysioNet 2012, and the largest countries of IST. The scores are log losses.
"""

import copy

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import unfilled as uf
from benchmarks import data
from benchmarks.harness import Table, bold
from benchmarks.internals import summaries
from benchmarks.peers import bagged_lightgbm
from benchmarks.studies import ist_countries, study

SITES = {
    "Coronary care": "coronary",
    "Cardiac surgery": "cardiac surgery",
    "Medical ICU": "medical",
    "Surgical ICU": "surgical",
    "IST, United Kingdom": "UK",
    "IST, Italy": "ITAL",
    "IST, Switzerland": "SWIT",
}
DRAWS = {200: 4, 500: 2, 2000: 1}
"""How many times each number of local patients is drawn."""
FEWEST_TESTED = 1000
MODELS = ["Moved", "Recalibrated", "Local", "`update`", "LightGBM: moved", "Local", "Mean of both"]


def measure(run):
    rows, leads = [], []
    for site in run.size(SITES, ["Medical ICU", "IST, Italy"]):
        for size, losses in run.keep(contest, site):
            rows.append([site, size, *bold(losses, min)])
            leads.append(min(losses[0], losses[2]) - losses[3])
    run.notes.append(
        f"Lead of update over the better of moved and local: mean {np.mean(leads):+.4f}, from {min(leads):+.4f} to "
        f"{max(leads):+.4f}; ahead in {np.sum(np.array(leads) > 0)} of {len(leads)}."
    )
    return {"losses": Table(["Site", "Local patients", *MODELS], rows)}


def task(run, site):
    """The cohort, its target and window, and which samples are of the site. The ICU type is no input."""
    if site.startswith("IST"):
        return study(run, "IST").cohort(), "y", None, ist_countries(run) == SITES[site]
    events, static, labels = data.icu_tables(run)
    if run.smoke:
        static = static.with_columns(ICUType=np.resize(["medical", "surgical"], len(static)))
    labels = labels.join(static.select("RecordID", "ICUType"), on="RecordID")
    cohort = uf.read_events(
        events, **data.ICU_ROLES, static=static.drop("ICUType"), labels=labels, copies="keep"
    )
    return cohort, data.DEATH, 48, cohort.labels("ICUType") == SITES[site]


def contest(run, site):
    """For each number of local patients, each model's mean loss on those of the site who were not drawn."""
    cohort, target, window, is_local = task(run, site)
    y, elsewhere = cohort.labels(target), np.flatnonzero(~is_local)
    moved = run.estimator(uf.Classifier, window=window).fit(cohort[elsewhere], target)
    (_, X), categories = summaries([cohort[elsewhere], cohort], window)

    def peer(train):
        folds = StratifiedKFold(run.size(5, 2), shuffle=True, random_state=0).split(train, y[train])
        smaller = {"min_data_in_leaf": 10, "num_leaves": 8} if len(train) < 1000 else {}
        return bagged_lightgbm(run, X[train], y[train], categories, folds, X, **smaller)

    moved_peer, rng, results = peer(elsewhere), np.random.default_rng(0), []
    for size, n_draws in run.size(DRAWS, {30: 1}).items():
        if not run.smoke and is_local.sum() < size + FEWEST_TESTED:
            break
        losses = []
        for _ in range(n_draws):
            train, test = np.split(rng.permutation(np.flatnonzero(is_local)), [size])
            models = [
                moved,
                copy.copy(moved).recalibrate(cohort[train]),
                run.estimator(uf.Classifier, window=window).fit(cohort[train], target),
                copy.copy(moved).update(cohort[train]),
            ]
            risks = [model.predict_proba(cohort[test])[:, 1] for model in models]
            peers = moved_peer[test], peer(train)[test]
            losses.append([log_loss(y[test], p) for p in (*risks, *peers, expit(logit(peers).mean(axis=0)))])
        results.append([size, np.mean(losses, axis=0)])
    return results
