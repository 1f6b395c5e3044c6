"""The points of ROC, precision-recall, calibration and decision curves.

A sample counts as a case with one weight and as a control with another, which is how censoring is corrected for.
"""

from typing import NamedTuple

import numpy as np

from unfilled.metrics.classification import wilson
from unfilled.metrics.survival import kaplan_meier

_MOST_POINTS, _MOST_BINS, _IN_EACH_BIN = 400, 10, 20


class Risks(NamedTuple):
    risk: np.ndarray
    case: np.ndarray
    control: np.ndarray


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
    """The net benefit of Vickers and Elkin at each threshold.

    That is true alerts less false ones, weighted by the threshold's odds, for each sample.
    """
    found = np.array([[weight[risks.risk >= at].sum() for at in thresholds] for weight in risks[1:]])
    return (found[0] - found[1] * thresholds / (1 - thresholds)) / len(risks.risk)


def bins_by(predicted: np.ndarray) -> list[np.ndarray]:
    """The samples in up to ten bins of about equal size, by rising prediction. Ties stay together."""
    n_bins = int(np.clip(len(predicted) // _IN_EACH_BIN, 1, _MOST_BINS))
    which = np.searchsorted(np.quantile(predicted, np.arange(1, n_bins) / n_bins), predicted)
    return [np.flatnonzero(which == each) for each in np.unique(which)]


def calibration(
    predicted: np.ndarray, observed: np.ndarray, groups: np.ndarray, *, are_shares: bool
) -> np.ndarray:
    """For each bin: the mean prediction, the mean outcome, and its 95% interval, as (4, bins).

    Samples of one group are not taken for independent: a bin's size counts as its number of groups.
    """
    points = []
    for rows in bins_by(predicted):
        mean, size = observed[rows].mean(), len(np.unique(groups[rows]))
        half = 1.96 * observed[rows].std() / max(size - 1, 1) ** 0.5
        low, high = wilson(mean, size) if are_shares else (mean - half, mean + half)
        points.append((predicted[rows].mean(), mean, low, high))
    return np.array(points).T


def censored_calibration(
    risk: np.ndarray, event: np.ndarray, time: np.ndarray, horizon: float, groups: np.ndarray
) -> np.ndarray:
    """`calibration`, against each bin's Kaplan-Meier risk by the horizon. Its size is those with a known outcome.

    A bin that is not followed that long is left out.
    """
    points = []
    for rows in bins_by(risk):
        times, curve = kaplan_meier(event[rows], time[rows])
        observed = 1 - curve[np.searchsorted(times, horizon, side="right")]
        if times[-1] < horizon and observed < 1:
            continue
        known = rows[event[rows] | (time[rows] >= horizon)]
        points.append((risk[rows].mean(), observed, *wilson(observed, max(len(np.unique(groups[known])), 1))))
    return np.array(points).reshape(-1, 4).T
