"""What an estimator asks of a model, and what it gets back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from sklearn.base import BaseEstimator

from unfilled.data.cohort import Cohort
from unfilled.data.vocabulary import Vocabulary
from unfilled.data.windows import Window
from unfilled.errors import warn
from unfilled.models import rules
from unfilled.models.tasks import Task
from unfilled.training.trainer import History, Run


@dataclass(frozen=True)
class View:
    """What a model sees of any cohort: a window, and the variables that it knows."""

    window: Window
    vocabulary: Vocabulary

    def check(self, cohort: Cohort) -> None:
        """Refuse a cohort that cannot be seen in this way, and warn of what it lacks or adds."""
        self.window.check(cohort)
        for note in self.vocabulary.differences(cohort, self.window):
            warn(note)


@dataclass(frozen=True)
class Problem:
    """The data of one fit. `validation` may be empty."""

    task: Task
    view: View
    step: Any
    train: Cohort
    targets: np.ndarray
    validation: Cohort
    validation_targets: np.ndarray


class Fitted(Protocol):
    history: History

    def outputs(self, cohort: Cohort, device: torch.device) -> np.ndarray:
        """The task's outputs, as (samples, d_out)."""

    def embed(self, cohort: Cohort, device: torch.device) -> np.ndarray: ...

    def state(self) -> dict[str, Any]:
        """Everything that `Model._restore` needs, as JSON values and arrays."""


class Model(BaseEstimator, ABC):
    """The settings of one kind of model, which know how to fit it and how to restore it from a file."""

    _rules: ClassVar[dict[str, rules.Rule]] = {}

    def _check(self) -> None:
        rules.check(self, self._rules)

    def _is_quick(self, n_samples: int) -> bool:
        """Whether several fits on this many samples take only seconds."""
        return False

    @abstractmethod
    def _fit(self, problem: Problem, run: Run) -> Fitted: ...

    @abstractmethod
    def _restore(self, state: dict[str, Any], view: View, task: Task) -> Fitted: ...
