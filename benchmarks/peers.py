"""Clustering baselines from outside the package, on arrays with NaN."""

import numpy as np
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def _imputed_k_means(imputer):
    return lambda X, k, seed: make_pipeline(
        StandardScaler(), imputer, KMeans(k, n_init=10, random_state=seed)
    ).fit_predict(X)


def marginalised_mixture(X, k, seed, n_starts=10, floor=0.05):
    """A diagonal Gaussian mixture by EM, in which a missing cell drops out of the likelihood.

    The floor under the variances keeps a component from collapsing onto tied values.
    """
    X = StandardScaler().fit_transform(X)
    seen, filled, best = ~np.isnan(X), np.nan_to_num(X), (-np.inf, None)
    for start in range(n_starts):
        weights = np.eye(k)[KMeans(k, n_init=1, random_state=seed * n_starts + start).fit_predict(filled)]
        for _ in range(100):
            counts = weights.T @ seen + 1e-9
            mean = weights.T @ filled / counts
            variance = weights.T @ filled**2 / counts - mean**2 + floor
            cells = ((filled[:, None] - mean) ** 2 / variance + np.log(variance)) * seen[:, None]
            joint = np.log(weights.mean(axis=0) + 1e-12) - cells.sum(axis=2) / 2
            total = logsumexp(joint, axis=1, keepdims=True)
            weights = np.exp(joint - total)
        best = max(best, (total.sum(), weights.argmax(axis=1)), key=lambda pair: pair[0])
    return best[1]


CLUSTERERS = {
    "Mean imputation, k-means": _imputed_k_means(SimpleImputer()),
    "k-NN imputation, k-means": _imputed_k_means(KNNImputer()),
    "Gaussian mixture, gaps marginalised": marginalised_mixture,
}
