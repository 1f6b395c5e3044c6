"""A number: one output, in standard deviations from the training mean. So are the targets."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from unfilled.metrics.likelihoods import Likelihood, of_numbers
from unfilled.tasks.base import Task
from unfilled.trees.job import Objective

_N_STRATA = 4


@dataclass(frozen=True)
class Regression(Task):
    mean: float
    spread: float
    """0 for a constant outcome, which is then predicted exactly."""
    name: ClassVar[str] = "regression"
    score_name: ClassVar[str] = "rmse"

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        if values.min() == values.max():
            return cls(float(values[0]), 0.0)
        return cls(float(values.mean()), float(values.std()))

    def targets(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / (self.spread or 1.0)

    def values(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * outputs[:, 0]

    @property
    def d_out(self) -> int:
        return 1

    @property
    def likelihood(self) -> Likelihood:
        return of_numbers

    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        return (outputs[:, 0] - targets).square().mean() / 2

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.quantile(targets, np.arange(1, _N_STRATA) / _N_STRATA), targets)

    def objective(self, targets: np.ndarray) -> Objective:
        return Objective("regression", targets, np.zeros(1))

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return self.spread * float(np.sqrt(np.mean((outputs[:, 0] - targets) ** 2)))

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(float(state["mean"]), float(state["spread"]))
