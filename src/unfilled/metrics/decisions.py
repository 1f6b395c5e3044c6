"""Scores of the decision to act on every sample whose risk is at or above a threshold."""

import numpy as np


def ratio(a: float, b: float) -> float:
    return float(a / b) if b > 0 else np.nan


def decision_scores(
    alert: np.ndarray, case: np.ndarray, control: np.ndarray, size: float, threshold: float
) -> dict[str, float]:
    """`case` and `control` are each sample's weight as one, and `size` is the weight of all samples."""
    caught, false = case[alert].sum(), control[alert].sum()
    missed, spared = case[~alert].sum(), control[~alert].sum()
    return {
        "sensitivity": ratio(caught, caught + missed),
        "specificity": ratio(spared, spared + false),
        "ppv": ratio(caught, caught + false),
        "npv": ratio(spared, spared + missed),
        "net_benefit": ratio(caught * (1 - threshold) - false * threshold, size * (1 - threshold)),
    }


def wilson(share: float, size: int) -> tuple[float, float]:
    """The 95% interval of a share of this many."""
    pull = 1.96**2 / size
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max(min((share + pull / 2 - half) / (1 + pull), share), 0.0), min(
        max((share + pull / 2 + half) / (1 + pull), share), 1.0
    )
