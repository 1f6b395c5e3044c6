"""Clustering accuracy on two whole tables as cells are removed, at random and by their value.

Pass `random` or `value` to run only that part.
"""

import sys
import warnings
from functools import partial

import numpy as np
from peers import CLUSTERERS
from uci import matched_accuracy, table, without_cells

import unfilled as uf
from common import print_table, remembered

NAMES, SHARES, SEEDS = ["breast cancer", "thyroid"], [0.1, 0.3, 0.5, 0.7], range(3)
PAPER = uf.models.AnyNet(scaling="minmax", hide_unsupervised=0, n_decoder_layers=1, balance_latent=False)
warnings.simplefilter("ignore", uf.DataWarning)


def ours(**settings):
    return lambda X, k, seed: uf.Clusterer(k, random_state=seed, **settings).fit_predict(X)


METHODS = {
    "AnyNet, default": ours(),
    "AnyNet, one start": ours(n_init=1),
    "AnyNet, the paper's form": ours(model=PAPER, n_init=1, init="k-means"),
    **{
        f"MLP, {how}, one start": ours(model=uf.models.MLP(impute=how), n_init=1)
        for how in ("zero", "mean", "knn")
    },
    **CLUSTERERS,
}


def run(name, method, share, seed, by_value):
    frame, classes = table(name)
    X = without_cells(frame, share, seed, by_value).to_numpy().astype(float)
    return matched_accuracy(classes, METHODS[method](X, len(set(classes)), seed))


for how in sys.argv[1:] or ("random", "value"):
    rows = []
    for method in METHODS:
        rows.append([method])
        for name in NAMES:
            jobs = [(name, method, share, seed, how == "value") for share in SHARES for seed in SEEDS]
            scores = np.reshape(
                [remembered("anynet_cluster", job, partial(run, *job)) for job in jobs], (len(SHARES), -1)
            )
            rows[-1] += [" ".join(f"{score:.3f}" for score in scores.mean(axis=1)), float(scores.mean())]
    print_table([f"Removed by: {how}", *(part for name in NAMES for part in (name, "Mean"))], rows)
