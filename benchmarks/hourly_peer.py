"""The pipeline to beat at hourly sepsis: LightGBM on trailing summaries, made with polars alone.

Each variable has its last value, count, mean, minimum and maximum over 24 hours and its mean over 6, beside the
static columns and the clock. It learns from every training hour, and its settings are chosen on validation data.
"""

import itertools

import lightgbm
import numpy as np
import polars as pl
from boosted_peer import SETTINGS

from unfilled.datasets.physionet_2019 import _CLOCK, _LABEL, _STATIC, _rows


def trailing(column):
    day = {"window_size": 24, "min_samples": 1}
    return {
        "last": column.forward_fill(limit=23),
        "count": column.is_not_null().cast(pl.Int32).rolling_sum(**day),
        "mean": column.rolling_mean(**day),
        "min": column.rolling_min(**day),
        "max": column.rolling_max(**day),
        "recent": column.rolling_mean(6, min_samples=1),
    }


def hourly_lightgbm(folder):
    """Risks for the hours of the ids that are 1 and 0 modulo 5, in order, and the settings that won."""
    rows = _rows(folder).sort("id", _CLOCK)
    timed = [name for name in rows.columns if name not in ("id", _CLOCK, _LABEL, *_STATIC)]
    summaries = {
        f"{name} {kind}": each.over("id") for name in timed for kind, each in trailing(pl.col(name)).items()
    }
    X = np.column_stack(
        [rows.select(each).cast(pl.Float32) for each in (*_STATIC, _CLOCK, *summaries.values())]
    )
    y, part = rows[_LABEL].to_numpy(), rows["id"].to_numpy() % 5
    train = lightgbm.Dataset(X[part > 1], y[part > 1], params={"feature_pre_filter": False})
    validation, fits = train.create_valid(X[part == 1], y[part == 1]), []
    for leaves, leaf_size in itertools.product((7, 31), (100, 2000)):
        own = {
            "num_leaves": leaves,
            "min_data_in_leaf": leaf_size,
            "learning_rate": 0.04,
            "feature_fraction": 0.3,
        }
        stop = lightgbm.early_stopping(60, verbose=False)
        fits.append((lightgbm.train(SETTINGS | own, train, 3000, [validation], callbacks=[stop]), own))
    booster, settings = min(fits, key=lambda fit: fit[0].best_score["valid_0"]["binary_logloss"])
    return booster.predict(X[part == 1]), booster.predict(X[part == 0]), settings
