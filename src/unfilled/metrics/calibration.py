"""Maps fitted on held-out outputs: to make one model's mean what they say, and to blend several models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from unfilled.metrics.likelihoods import Likelihood, of_classes, of_numbers

_PULL = 1.0
"""The weight of the pull toward no correction. It counts as a few rows, so it fades as they grow."""
_BLEND_PULL = 16.0
"""The same toward the expected blend: as if each weight were known to within a quarter."""

_PRIOR_FREEDOM, _PRIOR_SCALE = 3, 0.2
"""Of the prior of an `adjustment`. For two classes, it is worth about 17 events."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """slope * outputs + biases. For two classes, that is a slope and an intercept on the log odds."""

    slope: float
    biases: np.ndarray

    @classmethod
    def fit(
        cls, outputs: np.ndarray, targets: np.ndarray, likelihood: Likelihood = of_classes
    ) -> tuple["Calibration", float]:
        """The map with the least penalised loss on held-out rows, and that loss per row."""
        if not len(targets) or not np.isfinite(outputs).all():
            return cls(1.0, np.zeros(outputs.shape[1])), np.nan
        return _fit(outputs[None], targets, likelihood, np.ones(1))[1:]

    @classmethod
    def adjustment(cls, outputs: np.ndarray, targets: np.ndarray, likelihood: Likelihood) -> "Calibration":
        """The map for outputs that were calibrated elsewhere: little evidence changes little, and much is followed.

        The log of the slope and the intercepts, at the mean output, each have a prior of Student's t around no
        change. Unlike a normal prior, its pull fades once the data clearly shows a large difference.
        """
        centre = outputs.mean(axis=0)
        spread = outputs - centre
        noise = _noise(outputs[:, 0], targets) if likelihood is of_numbers else 1.0

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            slope = np.exp(theta[0])
            loss, residual = likelihood(centre + slope * spread + theta[1] + theta[2:], targets)
            gradient = np.concatenate(
                [[slope * (residual * spread).sum(), residual.sum()], residual.sum(axis=0)]
            )
            room = _PRIOR_FREEDOM * _PRIOR_SCALE**2 + theta**2
            loss = loss / noise + (_PRIOR_FREEDOM + 1) / 2 * np.log(room).sum()
            return loss, gradient / noise + (_PRIOR_FREEDOM + 1) * theta / room

        bounds = [(-6, 6)] + [(None, None)] * (1 + len(centre))
        theta = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
        slope = float(np.exp(theta[0]))
        return cls(slope, (1 - slope) * centre + theta[1] + theta[2:])

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return self.slope * outputs.astype(np.float64) + self.biases

    def shifted(self, shift: Any) -> "Calibration":
        return Calibration(self.slope, self.biases + shift)

    def state(self) -> dict[str, Any]:
        return {"slope": self.slope, "biases": self.biases}

    @classmethod
    def from_state(cls, state: dict[str, Any], d_out: int) -> "Calibration":
        return cls(float(state["slope"]), state["biases"].reshape(d_out))


def blend_weights(
    outputs: np.ndarray, targets: np.ndarray, likelihood: Likelihood, expected: np.ndarray
) -> np.ndarray:
    """Weights from 0 that sum to 1, under which (models, samples, d_out) calibrates best.

    Where rows are few, they stay near the `expected` ones.
    """
    return _fit(outputs, targets, likelihood, expected)[0] if len(targets) else expected


def _fit(
    outputs: np.ndarray, targets: np.ndarray, likelihood: Likelihood, expected: np.ndarray
) -> tuple[np.ndarray, Calibration, float]:
    outputs, n_models = outputs.astype(np.float64), len(outputs)
    # The weights, the log of the slope, an intercept for all outputs, and one for each.
    start = np.concatenate([expected, np.zeros(2 + outputs.shape[2])])
    pull = np.where(np.arange(len(start)) < n_models, _BLEND_PULL, _PULL)
    noise = min(_noise(each[:, 0], targets) for each in outputs) if likelihood is of_numbers else 1.0

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope = theta[:n_models].sum(), np.exp(theta[n_models])
        blend = np.einsum("m,mnd->nd", theta[:n_models] / total, outputs)
        loss, residual = likelihood(slope * blend + theta[n_models + 1] + theta[n_models + 2 :], targets)
        along = slope * np.einsum("nd,nd->", residual, blend)
        each = slope * np.einsum("nd,mnd->m", residual, outputs)
        gradient = np.concatenate([(each - along) / total, [along, residual.sum()], residual.sum(axis=0)])
        loss = loss / noise + (pull * (theta - start) ** 2).sum() / 2
        return loss / len(targets), (gradient / noise + pull * (theta - start)) / len(targets)

    bounds = [(1e-9, None)] * n_models + [(-6, 6)] + [(None, None)] * (1 + outputs.shape[2])
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-7})
    weights = np.where(best.x[:n_models] > 1e-6, best.x[:n_models], 0)
    calibration = Calibration(float(np.exp(best.x[n_models])), best.x[n_models + 1] + best.x[n_models + 2 :])
    return weights / weights.sum(), calibration, float(best.fun * noise)


def _noise(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The variance about the best line, beside which a squared error says how much a row is worth.

    A few rows cannot show it, so they are made up to ten with rows that vary as standardised targets do.
    """
    line = np.column_stack([outputs, np.ones(len(outputs))])
    squared = ((line @ np.linalg.lstsq(line, targets)[0] - targets) ** 2).sum()
    n_free = max(len(targets) - 2, 0)
    return max(float(squared + max(8 - n_free, 0)) / max(n_free, 8), 1e-12)
