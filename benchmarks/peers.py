"""LightGBM as a careful user would run it, which is the pipeline to beat on series."""

import lightgbm
import numpy as np
from scipy.special import expit

SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.02,
    "num_leaves": 15,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.15,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 5,
    "verbosity": -1,
}
"""Tuned on PhysioNet 2012."""


def stopped_lightgbm(run, train, validation, categories="auto", *, n_rounds=5000, patience=100, **settings):
    """One booster that stops early. `train` and `validation` are each a pair of inputs and outcomes."""
    if run.smoke:
        settings["min_data_in_leaf"] = 3
        n_rounds = 20
    data = lightgbm.Dataset(*train, categorical_feature=categories)
    stopping = lightgbm.early_stopping(patience, verbose=False)
    return lightgbm.train(
        SETTINGS | settings, data, n_rounds, [data.create_valid(*validation)], callbacks=[stopping]
    )


def bagged_lightgbm(run, X, y, categories, folds, X_test, **settings):
    """Probabilities for `X_test`, from one booster for each fold."""
    boosters = [
        stopped_lightgbm(run, (X[train], y[train]), (X[held], y[held]), categories, seed=seed, **settings)
        for seed, (train, held) in enumerate(folds)
    ]
    return expit(np.mean([booster.predict(X_test, raw_score=True) for booster in boosters], axis=0))
