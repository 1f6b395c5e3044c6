"""The AnyNets paper's protocol: values from 0 to 1, 5 folds, and 15 random-search runs for every method.

The paper's ranges are not published, so `drawn` has our own. Every method has the form of `paper()`.
"""

import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import t as student
from sklearn.model_selection import StratifiedKFold, train_test_split

import unfilled as uf
from benchmarks.data import uci
from benchmarks.harness import Table, bold
from benchmarks.internals import n_threads, trained
from benchmarks.papers._clustering import SHARES, matched_accuracy, without_cells

METHODS = {
    "AnyNet": uf.models.AnyNet.paper,
    "MLP, zero": partial(uf.models.MLP.paper, impute="zero"),
    "MLP, mean": partial(uf.models.MLP.paper, impute="mean"),
    "MLP, k-NN": partial(uf.models.MLP.paper, impute="knn"),
}


def measure(run):
    rows = []
    for name in run.size(["Kidney", "Mammographic"], ["Kidney"]):
        scores = np.array([run.keep(by_fold, name, method, None) for method in METHODS])
        rows.append([f"Classifying {name.lower()}", *bold(scores.mean(axis=1)), lead(scores)])
    for name in run.size(["Breast cancer", "Thyroid"], ["Thyroid"]):
        rows += clustering_rows(run, name)
    columns = ["Accuracy", *METHODS, "AnyNet less the best other (95% interval over folds)"]
    return {"scores": Table(columns, rows)}


def clustering_rows(run, name):
    """The rows of the best and the median run. Clustering has no inner score, so the classes pick the best."""
    shares = run.size(SHARES, SHARES[:1])
    best = []
    median = []
    for method in METHODS:
        scores = np.array(
            [run.keep(by_fold, name, method, share) for share in shares]
        )  # (shares, folds, runs)
        means = scores.mean(axis=1)
        best.append(scores[range(len(shares)), :, means.argmax(axis=1)].mean(axis=0))
        median.append(np.median(means, axis=1).mean())
        run.notes.append(f"{name} with {shares[-1]:.0%} removed: {method} has {means[-1].max():.3f}.")
    return [
        [f"Clustering {name.lower()}", *bold(np.mean(best, axis=1)), lead(np.array(best))],
        ["The same, median run", *bold(median)],
    ]


def lead(scores):
    """Of scores as (methods, folds), the first method's less the best other's, with a 95% interval by Student's t."""
    gaps = scores[0] - max(scores[1:], key=np.mean)
    half = student.ppf(0.975, len(gaps) - 1) * gaps.std(ddof=1) / len(gaps) ** 0.5
    return f"{gaps.mean():+.3f} (±{half:.3f})"


def by_fold(run, name, method, share):
    """Each fold's result of clustering without a `share` of the cells or, if that is `None`, of classifying."""
    frame, y = uci(run, name)
    work = classified if share is None else clustered
    X = frame if share is None else without_cells(frame, share, 0)
    folds = StratifiedKFold(run.size(5, 2), shuffle=True, random_state=0).split(y, y)
    return Parallel(run.size(n_threads(), 1))(delayed(work)(run, X, y, method, *fold) for fold in folds)


def classified(run, X, y, method, train, test):
    """The test accuracy of the run with the least loss on a fifth of the training fold."""
    inner, held = train_test_split(train, test_size=0.2, stratify=y[train], random_state=0)
    models = [run.estimator(uf.Classifier, **settings) for settings, _ in drawn(run, method, len(inner))]
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
        for model in models:
            model.fit(X[inner], y[inner], X_val=X[held], y_val=y[held])
        return min(models, key=lambda model: trained(model).record.loss).score(X[test], y[test])


def clustered(run, X, y, method, train, test):
    """The test accuracy of each run."""
    models = [
        run.estimator(uf.Clusterer, n_clusters=len(set(y)), n_init=1, init="k-means", gamma=gamma, **settings)
        for settings, gamma in drawn(run, method, len(train))
    ]
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
        return [matched_accuracy(y[test], clusters_of(model, X[train], X[test])) for model in models]


def clusters_of(model, train, test):
    """The clusters of the test rows. A network that collapses, as some of the search's do, has them all in one."""
    try:
        return model.fit(train).predict(test)
    except uf.InputError as error:
        if "collapsed" not in str(error):
            raise
        return np.zeros(len(test), dtype=int)


def drawn(run, method, n_rows):
    """The estimator's arguments and gamma of each run of the search. Every method gets the same draws."""
    ranges = {"batch_size": [32, 64, 128], "d_model": [16, 32, 64], "n_layers": [1, 2], "d_latent": [2, 4, 8]}
    for seed in range(run.size(15, 1)):
        rng = np.random.default_rng(seed)
        n_steps, rate, gamma = np.exp(rng.uniform(np.log([60, 2e-3, 0.01]), np.log([300, 3e-2, 1]))).tolist()
        sizes = {name: int(rng.choice(values)) for name, values in ranges.items()}
        model = METHODS[method](**sizes, learning_rate=rate)
        n_epochs = round(n_steps / max(round(n_rows / sizes["batch_size"]), 1))
        yield {"model": model, "max_epochs": n_epochs, "random_state": seed, "n_jobs": 1}, gamma
