"""The points of ROC, precision-recall, calibration and decision curves.

A sample counts as a case with one weight and as a control with another, which is how censoring is corrected for.
"""

from typing import NamedTuple

import numpy as np

from unfilled.metrics.bootstrap import Z_95
from unfilled.metrics.classification import decision_scores, wilson
from unfilled.metrics.incidence import FollowUp

_MOST_POINTS = 400
_MOST_BINS = 10
_IN_EACH_BIN = 20


class Risks(NamedTuple):
    risk: np.ndarray
    case: np.ndarray
    control: np.ndarray

    @classmethod
    def of(cls, risk: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> "Risks":
        return cls(risk, weights * is_case, weights * ~is_case)


def roc(risks: Risks) -> tuple[np.ndarray, np.ndarray]:
    """The ROC curve's 1 - specificity and sensitivity, from (0, 0)."""
    cases, controls = _from_the_top(risks)
    return np.append(0, controls / controls[-1]), np.append(0, cases / cases[-1])


def precision_recall(risks: Risks) -> tuple[np.ndarray, np.ndarray]:
    cases, controls = _from_the_top(risks)
    return cases / cases[-1], cases / (cases + controls)


def _from_the_top(risks: Risks) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the cases and of the controls at or above each of some falling thresholds."""
    known = risks.case + risks.control > 0
    rank = np.unique(-risks.risk[known], return_inverse=True)[1]
    kept = np.unique(np.linspace(0, rank.max(), _MOST_POINTS).round().astype(int))
    cases, controls = (np.bincount(rank, weight[known]).cumsum()[kept] for weight in risks[1:])
    return cases, controls


def net_benefit(risks: Risks, thresholds: np.ndarray) -> np.ndarray:
    """The net benefit of acting on the risks from each threshold."""
    scores = (decision_scores(risks.risk >= at, risks.case, risks.control, at) for at in thresholds)
    return np.array([each["net_benefit"] for each in scores])


def bins_by(predicted: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The samples that have a weight, in up to ten even bins by rising prediction. Ties stay together."""
    rows = np.flatnonzero(weights)
    n_bins = int(np.clip(len(rows) // _IN_EACH_BIN, 1, _MOST_BINS))
    which = np.searchsorted(np.quantile(predicted[rows], np.arange(1, n_bins) / n_bins), predicted[rows])
    return [rows[which == each] for each in np.unique(which)]


def _effective_size(groups: np.ndarray, weights: np.ndarray) -> float:
    """How many independent samples these are worth: their groups, and fewer as their weights differ (Kish 1965)."""
    if not len(groups):
        return 1.0
    return max(min(len(np.unique(groups)), weights.sum() ** 2 / (weights @ weights)), 1.0)


def calibration(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, groups: np.ndarray, *, are_shares: bool
) -> np.ndarray:
    """For each bin: the mean prediction, the mean outcome, and its 95% interval, as (4, bins)."""
    points = []
    for rows in bins_by(predicted, weights):
        mean = np.average(observed[rows], weights=weights[rows])
        size = _effective_size(groups[rows], weights[rows])
        half = (
            Z_95 * (np.average((observed[rows] - mean) ** 2, weights=weights[rows]) / max(size - 1, 1)) ** 0.5
        )
        low, high = wilson(min(mean, 1), size) if are_shares else (mean - half, mean + half)
        points.append((np.average(predicted[rows], weights=weights[rows]), mean, low, high))
    return np.array(points).T


def censored_calibration(
    risk: np.ndarray, follow_up: FollowUp, horizon: float, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """`calibration`, against each bin's Aalen-Johansen risk by the horizon. Its size is those with a known outcome.

    A bin that is not followed that long is left out.
    """
    points = []
    for rows in bins_by(risk, weights):
        known = follow_up[rows].known_by(horizon, weights[rows])
        if not np.isnan(known.risk):
            own = known.case + known.control
            interval = wilson(min(known.risk, 1), _effective_size(groups[rows][own > 0], own[own > 0]))
            points.append((np.average(risk[rows], weights=weights[rows]), known.risk, *interval))
    return np.array(points).reshape(-1, 4).T
