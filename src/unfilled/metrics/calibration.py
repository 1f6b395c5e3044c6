"""The map from a model's logits to probabilities that can be taken at their word."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_PULL = 1.0
"""The weight of the pull toward no correction. It counts as a few rows, so it fades as they grow."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope * logits + biases). For two classes, a slope and an intercept on the log odds."""

    slope: float
    biases: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, classes: np.ndarray) -> tuple["Calibration", float]:
        """The map with the least penalised log loss on held-out rows, and that loss per row."""
        logits, rows = logits.astype(np.float64), np.arange(len(classes))

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(theta[0]) * logits
            log_p = log_softmax(scaled + theta[1:], axis=1)
            residual = np.exp(log_p)
            residual[rows, classes] -= 1
            gradient = np.concatenate([[(residual * scaled).sum()], residual.sum(axis=0)]) + _PULL * theta
            return (_PULL * (theta**2).sum() / 2 - log_p[rows, classes].sum()) / len(rows), gradient / len(
                rows
            )

        start = np.zeros(1 + logits.shape[1])
        if not len(rows) or not np.isfinite(logits).all():
            return cls(1.0, start[1:]), np.nan
        bounds = [(-6, 6)] + [(None, None)] * logits.shape[1]
        best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-7})
        return cls(float(np.exp(best.x[0])), best.x[1:]), float(best.fun)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.slope * logits.astype(np.float64) + self.biases, axis=1)

    def state(self) -> dict[str, Any]:
        return {"slope": self.slope, "biases": self.biases}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_classes: int) -> "Calibration":
        return cls(float(state["slope"]), state["biases"].reshape(n_classes))
