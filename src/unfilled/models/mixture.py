"""Some steps of a mixture model on observed cells, to correct a start from k-means.

K-means takes all clusters to be alike in size and spread. Clinical groups seldom are: a large, tight group of
normal results usually lies beside small, scattered ones, whose milder members k-means hands to it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax


class Mixture(NamedTuple):
    n_steps: int = 20
    floor: float = 0.02
    """What is added to a cluster's variance, as a share of the column's, so that none collapses onto tied values."""
    weight: float = 5.0
    """Of the loss by which a network learns the memberships, beside its reconstruction."""


def responsibilities(
    table: np.ndarray, n_levels: np.ndarray, labels: np.ndarray, n_clusters: int, mixture: Mixture
) -> np.ndarray:
    """Memberships as (samples, clusters), by EM from `labels`. Features are independent, and gaps drop out."""
    weights = np.eye(n_clusters)[labels]
    for _ in range(mixture.n_steps):
        joint = np.tile(np.log(weights.sum(axis=0) + 1), (len(table), 1))
        for column, n in zip(table.T, n_levels, strict=True):
            seen = ~np.isnan(column)
            if seen.any():
                values = column[seen].astype(np.float64)
                joint[seen] += (
                    _of_levels(values, n, weights[seen])
                    if n
                    else _of_numbers(values, weights[seen], mixture.floor)
                )
        weights = softmax(joint, axis=1)
    return weights


def _of_numbers(values: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    """Normal log densities. Each cluster has one extra row's worth of the whole column."""
    centred = (values - values.mean()) / (values.std() or 1.0)
    counts = weights.sum(axis=0) + 1
    squared = (centred[:, None] - centred @ weights / counts) ** 2
    variance = ((squared * weights).sum(axis=0) + 1) / counts + floor
    return -(squared / variance + np.log(variance)) / 2


def _of_levels(values: np.ndarray, n_levels: int, weights: np.ndarray) -> np.ndarray:
    levels = values.astype(int)
    counts = np.ones((n_levels, weights.shape[1]))
    np.add.at(counts, levels, weights)
    return np.log(counts / counts.sum(axis=0))[levels]
