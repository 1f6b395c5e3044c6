"""AnyNet and the paper's imputing baselines on two tables: default settings, 5 stratified folds, 3 seeds."""

import warnings
from functools import partial

import numpy as np
from uci import table

import unfilled as uf
from common import print_table, remembered

MODELS = {"AnyNet": "anynet", **{f"MLP, {how}": uf.models.MLP(impute=how) for how in ("zero", "mean", "knn")}}
NAMES = ["kidney", "mammographic"]
warnings.simplefilter("ignore", uf.DataWarning)


def run(name, model, seed):
    result = uf.cross_validate(uf.Classifier(MODELS[model]), *table(name), cv=5, random_state=seed)
    return [result["accuracy"], result["log_loss"]]


rows = []
for model in MODELS:
    scores = [
        [remembered("anynet_classify", [n, model, s], partial(run, n, model, s)) for s in range(3)]
        for n in NAMES
    ]
    rows.append([model, *(f"{score:.4f}" for score in np.mean(scores, axis=1).ravel())])
print_table(["Model", *(f"{name}: {metric}" for name in NAMES for metric in ("accuracy", "log loss"))], rows)
