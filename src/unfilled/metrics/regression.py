"""Scores of predicted numbers, under weights so that they can be bootstrapped."""

import numpy as np


class NumberScores:
    def __init__(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        self._truth = truth
        self._predicted = predicted

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        def mean(values: np.ndarray) -> float:
            return float((weight * values).sum() / weight.sum())

        def centred(values: np.ndarray) -> np.ndarray:
            # Taken from a value that was drawn, so that equal values come to exactly 0.
            values = values - values[weight.argmax()]
            return values - mean(values)

        error = self._predicted - self._truth
        y = centred(self._truth)
        p = centred(self._predicted)
        return {
            "rmse": mean(error**2) ** 0.5,
            "mae": mean(np.abs(error)),
            "r2": 1 - mean(error**2) / (mean(y**2) or np.nan),
            "calibration_slope": mean(y * p) / (mean(p**2) or np.nan),
            "calibration_intercept": -mean(error),
        }
