"""The pipeline to beat: LightGBM on summaries, bagged over folds that each stop early.

It gets the same summaries and the same folds as the default model. Its settings were tuned on PhysioNet 2012.
"""

import lightgbm
import numpy as np
from scipy.special import expit

from unfilled.features.summaries import Summaries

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


def bagged_lightgbm(problem, test):
    """Probabilities out of fold, and for `test`."""
    summaries = Summaries.fit(problem.train, problem.view.window, problem.view.vocabulary)
    X, X_test, y = summaries.transform(problem.train), summaries.transform(test), problem.targets
    categories = np.flatnonzero(summaries.n_levels).tolist()
    out_of_fold, on_test = np.zeros(len(y)), []
    for seed, (train, held) in enumerate(problem.splits):
        data = lightgbm.Dataset(X[train], y[train], categorical_feature=categories)
        booster = lightgbm.train(
            SETTINGS | {"seed": seed},
            data,
            5000,
            valid_sets=[data.create_valid(X[held], y[held])],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        out_of_fold[held] = booster.predict(X[held])
        on_test.append(booster.predict(X_test, raw_score=True))
    return out_of_fold, expit(np.mean(on_test, axis=0))
