"""The negative log likelihood of each task, summed over samples, with its gradient in the outputs.

outputs  (samples, d_out)
"""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

Likelihood = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]

LARGEST_LOG_HAZARD = 30.0


def of_classes(logits: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    log_p, rows = log_softmax(logits, axis=1), np.arange(len(classes))
    gradient = np.exp(log_p)
    gradient[rows, classes] -= 1
    return -float(log_p[rows, classes].sum()), gradient


def of_numbers(outputs: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Half the squared error."""
    residual = outputs - targets[:, None]
    return float((residual**2).sum() / 2), residual


def of_hazards(log_ratios: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The piecewise-exponential likelihood.

    `targets` is (samples, 2, intervals): whether the event fell in each interval, and the events expected
    there at the baseline hazard, which is that hazard times the time at risk.
    """
    events, expected = targets[:, 0], targets[:, 1] * np.exp(log_ratios.clip(max=LARGEST_LOG_HAZARD))
    return float((expected - events * log_ratios).sum()), expected - events
