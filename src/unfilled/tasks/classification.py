"""Classes: one logit for each. Targets are class numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from torch import Tensor

from unfilled.metrics.classification import ClassScores
from unfilled.metrics.likelihoods import Likelihood, of_classes
from unfilled.nn.losses import focal_loss
from unfilled.tasks.base import Task
from unfilled.trees.job import Objective


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: np.ndarray
    """The user's labels, sorted."""
    positive: int | None = None
    name: ClassVar[str] = "classes"
    score_name: ClassVar[str] = "auroc"

    @property
    def d_out(self) -> int:
        return len(self.classes)

    @property
    def likelihood(self) -> Likelihood:
        return of_classes

    @property
    def directions(self) -> np.ndarray:
        return np.array([[0.0, 1.0]]) if self.d_out == 2 else np.eye(self.d_out)

    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        return focal_loss(outputs, targets, gamma=focus)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def objective(self, targets: np.ndarray) -> Objective:
        prior = np.log(np.bincount(targets, minlength=self.d_out) + 0.5)
        return Objective("binary" if self.d_out == 2 else "multiclass", targets, prior - prior[0])

    def scores(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        scores = ClassScores(targets, softmax(outputs, axis=1), outputs.argmax(axis=1), self.positive)
        return scores(np.ones(len(targets)))

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return self.scores(outputs, targets)["auroc"]

    def state(self) -> dict[str, Any]:
        return {"labels": self.classes.tolist(), "dtype": self.classes.dtype.str, "positive": self.positive}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        classes = np.array(state["labels"], dtype=str if "U" in state["dtype"] else state["dtype"])
        return cls(classes, {None: None, 0: 0, 1: 1}[state["positive"]])
