"""Clustering accuracy on two whole tables as cells are removed, at random and by their value."""

from functools import partial

import numpy as np
from sklearn.impute import KNNImputer, SimpleImputer

import unfilled as uf
from benchmarks.data import uci
from benchmarks.harness import Table, bold
from benchmarks.papers._clustering import (
    SHARES,
    imputed_k_means,
    marginalised_mixture,
    matched_accuracy,
    without_cells,
)

OURS = {
    "AnyNet, default": {"model": "anynet"},
    "AnyNet, one start": {"model": "anynet", "n_init": 1},
    "AnyNet, the paper's form, one start": {
        "model": uf.models.AnyNet.paper(),
        "n_init": 1,
        "init": "k-means",
    },
    "MLP, zero imputation, one start": {"model": uf.models.MLP(impute="zero"), "n_init": 1},
    "MLP, mean imputation, one start": {"model": uf.models.MLP(impute="mean"), "n_init": 1},
    "MLP, k-NN imputation, one start": {"model": uf.models.MLP(impute="knn"), "n_init": 1},
}
PEERS = {
    "Mean imputation, k-means": partial(imputed_k_means, SimpleImputer()),
    "k-NN imputation, k-means": partial(imputed_k_means, KNNImputer()),
    "Diagonal Gaussian mixture, gaps marginalised": marginalised_mixture,
}


def measure(run):
    methods = [*OURS, *PEERS]
    shares = run.size(SHARES, SHARES[:1])
    columns = {"Method": methods}
    for removal in ("at random", "by value"):
        for name in ("Breast cancer", "Thyroid"):
            title = f"{name}, {removal}"
            scores = np.array(
                [[run.keep(accuracy, name, removal, method, share) for share in shares] for method in methods]
            )
            columns[title] = bold(scores.mean(axis=1))
            last = [f"{method} {score:.3f}" for method, score in zip(methods, scores[:, -1], strict=True)]
            run.notes.append(f"{title}, with {shares[-1]:.0%} removed: {'; '.join(last)}.")
    return {"scores": Table(list(columns), zip(*columns.values(), strict=True))}


def accuracy(run, name, removal, method, share):
    """A method's matched accuracy on a table without this share of its cells, as the mean over the seeds."""
    frame, classes = uci(run, name)
    n_clusters = len(set(classes))
    scores = []
    for seed in range(run.size(3, 1)):
        X = without_cells(frame, share, seed, by_value=removal == "by value")
        if method in PEERS:
            clusters = PEERS[method](X, n_clusters, seed)
        else:
            model = run.estimator(uf.Clusterer, n_clusters=n_clusters, random_state=seed, **OURS[method])
            clusters = model.fit_predict(X)
        scores.append(matched_accuracy(classes, clusters))
    return np.mean(scores)
