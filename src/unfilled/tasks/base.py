"""What each kind of model asks of a task."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from unfilled.metrics.calibration import Calibration
from unfilled.metrics.likelihoods import Likelihood
from unfilled.trees.job import Objective


class Task(ABC):
    """Fitted on the training outcomes. `targets` are outcomes in the form that the likelihood takes."""

    name: ClassVar[str]
    """Its key in a model file."""
    score_name: ClassVar[str]

    @property
    @abstractmethod
    def d_out(self) -> int: ...

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        """The loss that a network trains on. `focus` is the weight of hard samples, where that applies."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A few classes of samples, which folds keep in balance."""

    @abstractmethod
    def objective(self, targets: np.ndarray) -> Objective:
        """The task as trees learn it."""

    @abstractmethod
    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """The familiar measure that `score_name` names, of calibrated outputs."""

    @property
    def directions(self) -> np.ndarray:
        """The ways in which a linear model may move the outputs, as rows. Shorter ones cost it more."""
        return np.eye(self.d_out)

    def held_out_loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """The loss by which training stops. It is taken after calibration, as the outputs will be used."""
        return Calibration.fit(outputs, targets, self.likelihood)[1]

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...
