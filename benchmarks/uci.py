"""The UCI tables, each as a frame of inputs and an array of outcomes."""

import warnings

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import unfilled as uf
from common import DATA


def _numbered(*numbers):
    return [f"column_{number}" for number in numbers]


# The file, its target, and the other columns that are not inputs.
TABLES = {
    "kidney": ("kidney_disease.csv", "classification", ["id"]),
    "mammographic": ("mammographic_masses.data", "column_6", []),
    "breast cancer": ("breast-cancer-wisconsin.data", "column_11", _numbered(1)),
    "thyroid": ("new-thyroid.data", "column_1", []),
    "horse colic": ("horse-colic.data", "column_24", _numbered(3, 23, 25, 26, 27, 28)),
    "liver cancer": ("hcc-data.txt", "column_50", []),
    "heart": ("processed.hungarian.data", "column_14", []),
    "soybean": ("soybean.arff", "class", []),
    "adult": ("adult.data", "column_15", []),
    "auto-mpg": ("auto-mpg.data", "column_1", _numbered(9)),
}
REGRESSION = "auto-mpg"


def table(name):
    file, target, others = TABLES[name]
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
        frame = uf.read_table(DATA / "tables" / file)
    y = frame[target].to_numpy()
    return frame.drop(target, *others), (y > 0) * 1 if name == "heart" else y


def without_cells(frame, share, seed, by_value=False):
    """`frame` with each cell removed with a mean probability `share`.

    `by_value`, a number's odds of removal fall ninefold for each third of its column that it ranks higher,
    as when normal results go unrecorded.
    """
    rng, columns = np.random.default_rng(seed), []
    for column in frame:
        chance = np.full(len(column), share)
        if by_value:
            odds = 9.0 ** (-3 * (column.rank() / column.count()).fill_null(0.5).to_numpy())
            scales = np.geomspace(1e-3, 1e5, 2000)[:, None]
            chances = scales * odds / (1 + scales * odds)
            chance = chances[np.abs(chances.mean(axis=1) - share).argmin()]
        columns.append(column.set(pl.Series(rng.random(len(column)) < chance), None))
    return pl.DataFrame(columns)


def matched_accuracy(classes, clusters):
    """Accuracy under the best one-to-one matching of clusters to classes."""
    counts = contingency_matrix(classes, clusters)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(classes))
