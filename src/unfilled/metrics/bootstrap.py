"""95% intervals from resampling whole groups."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

N_RESAMPLES = 1_000
Name = TypeVar("Name")


Z_95 = 1.96
"""The half width of a normal 95% interval, in standard errors."""


class Estimate(NamedTuple):
    """A score with its 95% interval. NaN stands for what the data cannot support."""

    value: float
    low: float
    high: float


def estimate_columns(name: str, estimate: Estimate) -> dict[str, float]:
    """An estimate as the columns `name`, `name_low` and `name_high` of a table."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def intervals(
    scores: Callable[[np.ndarray], dict[Name, float]],
    groups: np.ndarray,
    rng: np.random.Generator,
    most: int | None = None,
) -> dict[Name, Estimate]:
    """Each of `scores(weight of each sample)` with its percentile interval, from at `most` so many resamples.

    Resamples in which a score is undefined are passed over; if more than a tenth are, it has no interval.
    """
    group = np.unique(groups, return_inverse=True)[1]
    n_groups = int(group.max()) + 1
    point = scores(np.ones(len(group)))
    draws = np.full((min(most or N_RESAMPLES, N_RESAMPLES), len(point)), np.nan)
    for draw in draws if n_groups > 1 else ():
        times = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
        draw[:] = list(scores(times[group].astype(np.float64)).values())
    estimates = {}
    for (name, value), column in zip(point.items(), draws.T, strict=True):
        defined = column[~np.isnan(column)]
        low = high = np.nan
        if len(defined) >= 0.9 * len(draws):
            low, high = np.quantile(defined, [0.025, 0.975])
            # Resampling adds to a mean distance such as the ICI, so a small one may lie below all its draws.
            low = min(low, value)
            high = max(high, value)
        estimates[name] = Estimate(float(value), float(low), float(high))
    return estimates
