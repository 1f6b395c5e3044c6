"""What the clustering benchmarks share: removing cells, the score, and peers for arrays with NaN."""

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SHARES = [0.1, 0.3, 0.5, 0.7]
"""How much of a table is removed."""


def without_cells(frame, share, seed, by_value=False):
    """`frame` as an array, with each cell removed with a mean probability `share`.

    `by_value`, a number's odds of removal fall ninefold for each third of its column that it ranks higher,
    as when normal results go unrecorded.
    """
    rng = np.random.default_rng(seed)
    columns = []
    for column in frame:
        chance = np.full(len(column), share)
        if by_value:
            odds = 9.0 ** (-3 * (column.rank() / column.count()).fill_null(0.5).to_numpy())
            scales = np.geomspace(1e-3, 1e5, 2000)[:, None]
            chances = scales * odds / (1 + scales * odds)
            chance = chances[np.abs(chances.mean(axis=1) - share).argmin()]
        columns.append(column.set(pl.Series(rng.random(len(column)) < chance), None))
    return pl.DataFrame(columns).to_numpy().astype(float)


def matched_accuracy(classes, clusters):
    """Accuracy under the best one-to-one matching of clusters to classes."""
    counts = contingency_matrix(classes, clusters)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(classes))


def imputed_k_means(imputer, X, n_clusters, seed):
    """The clusters of k-means, after scaling and imputation."""
    k_means = KMeans(n_clusters, n_init=10, random_state=seed)
    return make_pipeline(StandardScaler(), imputer, k_means).fit_predict(X)


def marginalised_mixture(X, n_clusters, seed, n_starts=10, floor=0.05):
    """The clusters of a diagonal Gaussian mixture by EM, in which a missing cell drops out of the likelihood.

    The floor under the variances keeps a component from collapsing onto tied values.
    """
    X = StandardScaler().fit_transform(X)
    seen = ~np.isnan(X)
    filled = np.nan_to_num(X)
    fits = []
    for start in range(n_starts):
        k_means = KMeans(n_clusters, n_init=1, random_state=seed * n_starts + start)
        weights = np.eye(n_clusters)[k_means.fit_predict(filled)]
        for _ in range(100):
            counts = weights.T @ seen + 1e-9
            mean = weights.T @ filled / counts
            variance = weights.T @ filled**2 / counts - mean**2 + floor
            cells = ((filled[:, None] - mean) ** 2 / variance + np.log(variance)) * seen[:, None]
            joint = np.log(weights.mean(axis=0) + 1e-12) - cells.sum(axis=2) / 2
            total = logsumexp(joint, axis=1, keepdims=True)
            weights = np.exp(joint - total)
        fits.append((total.sum(), weights.argmax(axis=1)))
    return max(fits, key=lambda fit: fit[0])[1]
