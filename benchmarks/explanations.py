"""Whether the observations that an explanation ranks first are those that a model relies on, on PhysioNet 2012.

For each of some test stays, a tenth of its observations is removed, and the change in the log odds is measured.
"""

from functools import partial

import numpy as np
from scipy.special import logit

import unfilled as uf
from common import DEATH, horn_split, physionet_folder, print_table, remembered, seconds
from unfilled.analysis.explanation.observed import Observed

N_STAYS, N_DRAWS = 30, 20
train, validation, test = horn_split(uf.datasets.physionet2012(physionet_folder()))
stays = test[np.random.default_rng(0).permutation(len(test))[:N_STAYS]]


def ranks(model, stay, method):
    """A score for each observation. Rollout gives a cell's observations its share."""
    found = uf.explain(model, stay, method=method).to_frame()
    if method == "attribution":
        return found["attribution"].to_numpy()
    seen = Observed.of(stay, model._view)
    own = seen.frame().with_columns(bin=model._fitted.preparation.bins.of(seen.time))
    return own.join(found, on=["variable", "bin"], how="left", maintain_order="left")[
        "attribution"
    ].to_numpy()


def moves(model, stay, methods, rng):
    """How far the log odds move without a random tenth, and without each method's first tenth."""
    seen = Observed.of(stay, model._view)
    n_removed = max(len(seen.sample) // 10, 1)
    orders = [rng.permutation(len(seen.sample)) for _ in range(N_DRAWS)]
    for method in methods:
        scores = ranks(model, stay, method)
        orders.append(np.argsort(-np.abs(scores)))
        if method == "attribution":
            orders.append(np.argsort(-scores))
    kept = [np.arange(len(seen.sample)), *(np.sort(order[n_removed:]) for order in orders)]
    whole, *without = logit(model._probabilities(seen.cohort_of(kept))[:, 1])
    distances = np.abs(np.array(without) - whole)
    return [distances[:N_DRAWS].mean(), *distances[N_DRAWS:]]


def run(name, methods):
    if name == "auto":
        model = uf.Classifier(window=48, random_state=0).fit(train, DEATH)
    else:
        model = uf.Classifier(name, window=48, step=2, random_state=0).fit(train, DEATH, X_val=validation)
    rng = np.random.default_rng(0)
    found = np.mean([moves(model, stays[at], methods, rng) for at in range(N_STAYS)], axis=0)
    times = [
        np.median([seconds(partial(uf.explain, model, stays[at], method=each)) for at in range(5)])
        for each in methods
    ]
    return {"moves": found.tolist(), "seconds": [times[0], *times]}


rows = []
for name, methods in {"auto": ["attribution"], "summit": ["attribution", "rollout", "plain-rollout"]}.items():
    result = remembered("explanations", [name], partial(run, name, methods))
    chance, *found = result["moves"]
    labels = ["attribution, largest in size", "attribution, most positive", *methods[1:]]
    rows += [
        [name, *row, chance, f"{row[1] / chance:.1f}", f"{t:.2f}"]
        for *row, t in zip(labels, found, result["seconds"], strict=True)
    ]
print_table(["Model", "Ranked by", "Log odds moved", "At random", "Ratio", "Seconds for a stay"], rows)
