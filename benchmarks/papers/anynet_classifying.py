"""AnyNet and the paper's imputing baselines on two tables: default settings, 5 stratified folds, 3 seeds."""

import numpy as np

import unfilled as uf
from benchmarks.data import uci
from benchmarks.harness import Table

MODELS = {
    "AnyNet": "anynet",
    "MLP, zero imputation": uf.models.MLP(impute="zero"),
    "MLP, mean imputation": uf.models.MLP(impute="mean"),
    "MLP, k-NN imputation": uf.models.MLP(impute="knn"),
}


def measure(run):
    rows = []
    for label in MODELS:
        kidney = run.keep(mean_scores, "Kidney", label)
        masses = run.keep(mean_scores, "Mammographic", label)
        rows.append([label, f"{kidney[0]:.4f}", kidney[1], *masses])
    columns = ["Model", "Kidney: accuracy", "Log loss", "Mammographic: accuracy", "Log loss"]
    return {"scores": Table(columns, rows)}


def mean_scores(run, name, label):
    """The accuracy and the log loss out of fold, as means over the seeds."""
    frame, y = uci(run, name)
    model = run.estimator(uf.Classifier, MODELS[label], random_state=None)
    results = [
        uf.cross_validate(model, frame, y, cv=run.size(5, 2), random_state=seed)
        for seed in range(run.size(3, 1))
    ]
    return [np.mean([result[metric] for result in results]) for metric in ("accuracy", "log_loss")]
