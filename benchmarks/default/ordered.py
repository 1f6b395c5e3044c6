"""IST's four outcomes at six months, as ordered classes and as unordered ones. Every fifth patient is the test."""

import numpy as np

import unfilled as uf
from benchmarks.harness import Table, bootstrap
from benchmarks.studies import ist_levels

DRAWS = {500: 10, 2_000: 3, None: 1}
"""For each size of the training data, how many are drawn. `None` is all of it."""


def measure(run):
    rows = []
    for size, n_draws in run.size(DRAWS, {50: 1, None: 1}).items():
        ordered, plain = np.mean([run.keep(contest, size, draw) for draw in range(n_draws)], axis=0)
        gain = bootstrap(
            run, lambda w, each=ordered - plain: np.average(each, weights=w), np.arange(len(plain))
        )
        means = [f"{each.mean():.4f}" for each in (ordered, plain)]
        rows.append([size or "All", *means, "{:+.4f} ({:+.4f} to {:+.4f})".format(*gain)])
    return {"rps": Table(["Patients to learn from", "`ordered=True`", "Unordered", "Difference"], rows)}


def contest(run, size, draw):
    """Each test patient's ranked probability score, under both models."""
    X, y = ist_levels(run)
    is_test = np.arange(len(y)) % 5 == 0
    train = np.random.default_rng(draw).permutation(np.flatnonzero(~is_test))[:size]
    scores = []
    for ordered in (True, None):
        model = run.estimator(uf.Classifier, ordered=ordered).fit(X[train], y[train])
        errors = model.predict_proba(X.filter(is_test)).cumsum(axis=1) - (y[is_test, None] <= model.classes_)
        scores.append((errors[:, :-1] ** 2).mean(axis=1).round(5))
    return scores
