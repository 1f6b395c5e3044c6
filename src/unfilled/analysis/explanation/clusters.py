"""What sets each cluster apart, and where its samples lie."""

import numpy as np
import polars as pl

from unfilled.analysis.explanation.observed import Observed
from unfilled.data.cohort.samples import CohortData
from unfilled.features.view import View

_FEWEST = 3
_MOST_LEVELS = 20


def cluster_map(vectors: np.ndarray, cluster: np.ndarray) -> pl.DataFrame:
    """Each sample's `cluster`, and `x` and `y` on the two principal axes of the embedding."""
    vectors = vectors.astype(np.float64)
    vectors -= vectors.mean(axis=0)
    x, y = np.pad(vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:2].T, ((0, 0), (0, 2))).T[:2]
    return pl.DataFrame({"cluster": cluster, "x": x, "y": y})


def contrasts(view: View, cohort: CohortData, cluster: pl.Series) -> pl.DataFrame:
    """For each cluster and variable or level: its mean `inside` and `outside`, and their `difference`.

    That is in standard deviations of all samples. A sample counts with the mean of its numbers, the share of
    its levels, or the number of its events. `missing` is the share of the cluster without the variable.
    """
    rows = Observed.of(cohort, view).frame()
    keys = ["variable", "level"]
    having = rows.group_by("sample", "variable").agg(
        pl.col("value").mean(), n=pl.len(), is_level=pl.col("level").is_not_null().any()
    )
    counts = rows.drop_nulls("level").group_by("sample", *keys).len()
    levels = (
        counts.group_by(keys)
        .agg(pl.col("len").sum())
        .sort("len", "level", descending=True)
        .group_by("variable")
        .head(_MOST_LEVELS)
    )
    events = having.filter(pl.col("value").is_null(), ~pl.col("is_level"))
    every = pl.DataFrame({"sample": np.arange(len(cohort))}).join(
        events.select("variable").unique(), how="cross"
    )
    values = pl.concat(
        [
            having.drop_nulls("value"),
            having.join(levels.select(keys), on="variable")
            .join(counts, on=["sample", *keys], how="left")
            .with_columns(value=pl.col("len").fill_null(0) / pl.col("n")),
            every.join(events, on=["sample", "variable"], how="left").with_columns(
                value=pl.col("n").fill_null(0).cast(pl.Float64)
            ),
        ],
        how="diagonal",
    ).with_columns(cluster=pl.lit(cluster).gather("sample"))
    value = pl.col("value")
    whole = ("variable", "level")
    totals = values.group_by(whole).agg(all_n=pl.len(), all_sum=value.sum(), spread=value.std())
    found = (
        values.group_by("cluster", *whole)
        .agg(n=pl.len(), sum=value.sum())
        .join(totals, on=keys, nulls_equal=True)
    )
    n = pl.col("n")
    n_others = pl.col("all_n") - pl.col("n")
    inside = pl.col("sum") / n
    outside = (pl.col("all_sum") - pl.col("sum")) / n_others
    sizes = pl.lit(pl.Series(np.bincount(cluster.to_numpy()))).gather("cluster")
    return (
        found.filter(n >= _FEWEST, n_others >= _FEWEST, pl.col("spread") > 0)
        .select(
            "cluster",
            *keys,
            inside=inside,
            outside=outside,
            difference=(inside - outside) / pl.col("spread"),
            missing=1 - n / sizes,
        )
        .sort("cluster", -pl.col("difference").abs().round(9), *keys)
    )
