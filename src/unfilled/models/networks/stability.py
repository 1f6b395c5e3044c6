"""Choosing the number of clusters by how well each survives resampling."""

from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_rand_score

from unfilled.errors import InputError
from unfilled.features.rows import Rows
from unfilled.fitting.run import Run
from unfilled.models.networks.autoencoding import pretrain
from unfilled.models.networks.clustering import axes_of, k_means
from unfilled.models.networks.fitted import Preparation, run_on
from unfilled.models.networks.rows import RowModel

MOST_CLUSTERS = 10
_N_RESAMPLES, _SHARE, _MOST_ROWS = 8, 0.6, 2_000
_TOLERANCE = 0.05
"""Merging two true clusters is stable too, so the most clusters within this of the best stability win."""


def stabilities(
    model: RowModel, preparation: Preparation, rows: Rows, groups: np.ndarray, run: Run
) -> dict[str, list[float]]:
    """For each number of clusters, how well the fits on different resamples agree.

    Each resample of the groups trains its own autoencoder, whose k-means clusters then label the same rows.
    Agreement is the adjusted Rand index of each pair of resamples.
    """
    group = np.unique(groups, return_inverse=True)[1]
    judged = run.rng.permutation(len(rows))[:_MOST_ROWS]
    labels: dict[int, list[np.ndarray]] = {k: [] for k in range(2, MOST_CLUSTERS + 1)}
    for number in range(_N_RESAMPLES):
        order = run.rng.permutation(group.max() + 1)[group].argsort(kind="stable")
        part = Rows(rows.table[order[: min(int(np.ceil(_SHARE * len(rows))), _MOST_ROWS)]])
        timed = run.with_time(1 / (_N_RESAMPLES - number))
        network, history = pretrain(model, preparation, part, timed.of(f"resample {number + 1}"))
        axes = axes_of(model, network, part, run)
        own, common = (
            (run_on(network.embed, r, run.device, s) @ axes).cpu().numpy()
            for r, s in ((part, None), (rows, judged))
        )
        most = min(len(np.unique(own, axis=0)), len(own) // 3)
        labels = {
            k: [*found, k_means(own, k, run.rng).predict(common)] for k, found in labels.items() if k <= most
        }
        if history.stopped == "interrupted":
            raise KeyboardInterrupt  # Until the number is chosen, there is no model to keep.
        if number and run.out_of_time:  # Agreement needs two.
            break
    if not labels:
        raise InputError("There are too few distinct rows to choose the number of clusters. Pass a number.")
    scores = [[adjusted_rand_score(*pair) for pair in combinations(found, 2)] for found in labels.values()]
    return {
        "n_clusters": list(labels),
        "stability": np.mean(scores, 1).tolist(),
        "std": np.std(scores, 1).tolist(),
    }


def most_stable(evidence: dict[str, list[float]]) -> int:
    stability = np.array(evidence["stability"])
    return int(evidence["n_clusters"][np.flatnonzero(stability >= stability.max() - _TOLERANCE)[-1]])
