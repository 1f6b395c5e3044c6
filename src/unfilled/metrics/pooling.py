"""Estimates from separate samples, each with its interval: their differences, and their pooling by random effects."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from unfilled.metrics.bootstrap import Z_95, Estimate

_AS_IT_IS = (np.asarray, np.asarray)
SCALES: dict[str, tuple[Callable, Callable]] = {
    "auroc": (logit, expit),
    "c_index": (logit, expit),
    "rps": (np.log, np.exp),
    "rmse": (np.log, np.exp),
    "observed_over_expected": (np.log, np.exp),
    "calibration_slope": _AS_IT_IS,
    "calibration_intercept": _AS_IT_IS,
}
"""The pooled metrics, each with the map to a scale on which it is near normal, and back (Snell et al. 2018)."""


def difference(one: Estimate, other: Estimate) -> Estimate:
    """The first less the second. Its interval keeps the skew of theirs (Zou and Donner 2008).

    >>> difference(Estimate(10, 7, 22), Estimate(4, -1, 8))
    Estimate(value=6, low=1.0, high=19.0)
    """
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    return Estimate(value, value - below, value + math.hypot(one.high - one.value, other.value - other.low))


class Pooled(NamedTuple):
    """The mean over centres with its 95% interval, and the 95% prediction interval for a new centre."""

    value: float
    low: float
    high: float
    new_low: float
    new_high: float
    n_centres: int


def pooled(metric: str, estimates: Sequence[Estimate]) -> Pooled:
    """By restricted maximum likelihood, with Hartung and Knapp's interval and Higgins's prediction interval.

    Estimates without an interval are left out. It takes two others for a mean, and three for a new centre.
    """
    forth, back = SCALES[metric]
    with np.errstate(divide="ignore", invalid="ignore"):
        value, low, high = forth(np.reshape(estimates, (-1, 3))).T
        # An interval that ends at a bound of its scale is as wide there as on its other side.
        half = np.where(np.isfinite(high - low), (high - low) / 2, np.minimum(value - low, high - value))
    is_known = np.isfinite(value) & np.isfinite(half) & (half > 0)
    value, variance, n = value[is_known], (half[is_known] / Z_95) ** 2, int(is_known.sum())
    if n < 2:
        return Pooled(np.nan, np.nan, np.nan, np.nan, np.nan, n)

    def fit(between: float) -> tuple[np.ndarray, float, float]:
        weights = 1 / (variance + between)
        mean = float(np.average(value, weights=weights))
        return weights, mean, float(weights @ (value - mean) ** 2)

    def deviance(spread: float) -> float:
        weights, _, scatter = fit(spread**2)
        return float(scatter - np.log(weights).sum() + np.log(weights.sum()))

    widest = 2 * np.ptp(value) + 1e-9
    between = minimize_scalar(deviance, bounds=(0, widest), options={"xatol": 1e-7 * widest}).x ** 2
    weights, mean, scatter = fit(between)
    doubt = max(scatter / (n - 1), 1) / weights.sum()
    own = stats.t.ppf(0.975, n - 1) * math.sqrt(doubt)
    new = stats.t.ppf(0.975, n - 2) * math.sqrt(doubt + between) if n > 2 else np.nan
    with np.errstate(over="ignore"):
        mean, low, high, new_low, new_high = map(float, back(mean + np.array([0, -own, own, -new, new])))
    return Pooled(mean, low, high, new_low, new_high, n)
