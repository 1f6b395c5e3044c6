"""Maps that are fitted on held-out outputs: to make one model's outputs mean what they say, and to blend several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

_PULL = 1.0
"""The weight of the penalty on any correction. It counts as a few rows, so it fades as they grow."""
_BLEND_PULL = 16.0
"""The same on leaving the expected blend: as if each weight were known to within a quarter."""

_PRIOR_FREEDOM, _PRIOR_SCALE = 3, 0.2
"""Of the prior of an `adjustment`. For two classes, it is worth about 17 events."""


class HeldOut(NamedTuple):
    """The outcomes of held-out samples, as far as a calibration needs to know them."""

    likelihood: Callable[[np.ndarray], tuple[float, np.ndarray]]
    """From outputs, as (samples, d_out), to their summed negative log likelihood and its gradient."""
    size: float
    """The sum of the samples' weights."""
    dispersion: float
    """What the likelihood must be divided by to be weighed against a prior."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map from outputs to `slope * outputs + biases`.

    For two classes, that is a slope and an intercept on the log odds.
    """

    slope: float
    biases: np.ndarray

    @classmethod
    def adjustment(cls, outputs: np.ndarray, held_out: HeldOut) -> "Calibration":
        """The map for outputs that were calibrated elsewhere: little evidence changes little, and much is followed.

        The log of the slope and the intercepts, at the mean output, each have a prior of Student's t around no
        change. Unlike a normal prior, its pull fades once the data clearly shows a large difference.
        """
        centre = outputs.mean(axis=0)
        spread = outputs - centre

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            slope = np.exp(theta[0])
            loss, residual = held_out.likelihood(centre + slope * spread + theta[1] + theta[2:])
            gradient = np.concatenate(
                [[slope * (residual * spread).sum(), residual.sum()], residual.sum(axis=0)]
            )
            room = _PRIOR_FREEDOM * _PRIOR_SCALE**2 + theta**2
            loss = loss / held_out.dispersion + (_PRIOR_FREEDOM + 1) / 2 * np.log(room).sum()
            return loss, gradient / held_out.dispersion + (_PRIOR_FREEDOM + 1) * theta / room

        bounds = [(-6, 6)] + [(None, None)] * (1 + len(centre))
        theta = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
        slope = float(np.exp(theta[0]))
        return cls(slope, (1 - slope) * centre + theta[1] + theta[2:])

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return self.slope * outputs.astype(np.float64) + self.biases

    def then(self, later: "Calibration") -> "Calibration":
        """This map followed by another."""
        return Calibration(later.slope * self.slope, later(self.biases))

    def shifted(self, shift: Any) -> "Calibration":
        return Calibration(self.slope, self.biases + shift)

    def state(self) -> dict[str, Any]:
        return {"slope": self.slope, "biases": self.biases}

    @classmethod
    def from_state(cls, state: dict[str, Any], d_out: int) -> "Calibration":
        return cls(float(state["slope"]), state["biases"].reshape(d_out))


def fit_blend(
    outputs: np.ndarray, held_out: HeldOut, expected: np.ndarray
) -> tuple[np.ndarray, Calibration, float]:
    """The blend of some models' outputs, and the calibration of it, with the least penalised loss.

    Args:
        outputs: (models, samples, d_out). There may be only one model.
        held_out: The outcomes of those samples.
        expected: The weights to stay near where samples are few.

    Returns:
        Non-negative weights that sum to 1, the calibration, and the loss per sample.
    """
    outputs = outputs.astype(np.float64)
    n_models = len(outputs)
    likelihood, size, dispersion = held_out
    # The weights, the log of the slope, an intercept for all outputs, and one for each.
    start = np.concatenate([expected, np.zeros(2 + outputs.shape[2])])
    pull = np.where(np.arange(len(start)) < n_models, _BLEND_PULL, _PULL)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        total = theta[:n_models].sum()
        slope = np.exp(theta[n_models])
        blend = np.einsum("m,mnd->nd", theta[:n_models] / total, outputs)
        loss, residual = likelihood(slope * blend + theta[n_models + 1] + theta[n_models + 2 :])
        along = slope * np.einsum("nd,nd->", residual, blend)
        each = slope * np.einsum("nd,mnd->m", residual, outputs)
        gradient = np.concatenate([(each - along) / total, [along, residual.sum()], residual.sum(axis=0)])
        loss = loss / dispersion + (pull * (theta - start) ** 2).sum() / 2
        return loss / size, (gradient / dispersion + pull * (theta - start)) / size

    bounds = [(1e-9, None)] * n_models + [(-6, 6)] + [(None, None)] * (1 + outputs.shape[2])
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-7})
    weights = np.where(best.x[:n_models] > 1e-6, best.x[:n_models], 0)
    calibration = Calibration(float(np.exp(best.x[n_models])), best.x[n_models + 1] + best.x[n_models + 2 :])
    return weights / weights.sum(), calibration, float(best.fun * dispersion)
