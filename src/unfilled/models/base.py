"""What an estimator asks of a model, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from sklearn.base import BaseEstimator

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import Split
from unfilled.features.drift import Profile
from unfilled.features.fingerprint import sample_hashes
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.fitting.plans import Piece, Plan
from unfilled.fitting.run import Run
from unfilled.tasks import Task
from unfilled.training.trainer import History

_TRANSFORMED_AT_ONCE = 4096


@dataclass(frozen=True)
class View:
    """What a model sees of any cohort: a window, the variables that it knows, and how they were in training."""

    window: Window
    vocabulary: Vocabulary
    profile: Profile

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> "View":
        return cls(window, vocabulary, Profile.fit(cohort, window, vocabulary))

    def hashes(self, cohort: CohortData) -> np.ndarray:
        """A hash of what is seen of each sample."""
        return sample_hashes(cohort, self.window, self.vocabulary)

    def state(self) -> dict[str, Any]:
        return {name: part.state() for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "View":
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        profile = Profile.from_state(state["profile"], len(vocabulary))
        return cls(Window.from_state(state["window"]), vocabulary, profile)


def blocks(cohort: CohortData) -> Iterator[CohortData]:
    """Consecutive parts, so that predicting takes bounded memory."""
    return (cohort[at : at + _TRANSFORMED_AT_ONCE] for at in range(0, len(cohort), _TRANSFORMED_AT_ONCE))


@dataclass(frozen=True)
class Problem:
    """The data of one fit. A model is trained once for each split, and predicts the mean of them all."""

    task: Task
    view: View
    step: Any
    train: CohortData
    targets: np.ndarray
    validation: CohortData
    """For folds, `train` itself."""
    validation_targets: np.ndarray
    splits: list[Split]
    """Positions in `train` to learn from, and positions in `validation` to judge by, which may be none."""

    def held_out(self, outputs: Iterable[np.ndarray]) -> np.ndarray:
        """(validation samples, d_out), from the outputs of the first splits for their own; else NaN."""
        total, count = np.zeros((len(self.validation), self.task.d_out)), np.zeros((len(self.validation), 1))
        for split, part in zip(self.splits, outputs, strict=False):
            total[split.held] += part
            count[split.held] += 1
        return total / np.where(count, count, np.nan)

    def loss_of(self, outputs: np.ndarray) -> float:
        """The task's held-out loss of what `held_out` gave."""
        known = ~np.isnan(outputs[:, 0])
        return self.task.held_out_loss(outputs[known], self.validation_targets[known])


class Fitted(Protocol):
    history: History

    def outputs(self, cohort: CohortData, device: torch.device) -> np.ndarray:
        """The task's outputs, as (samples, d_out)."""

    def state(self) -> dict[str, Any]:
        """Everything that `Model._restore` needs, as JSON values and arrays."""


@dataclass(frozen=True, eq=False)
class Validated:
    fitted: Fitted
    outputs: np.ndarray
    """See `Problem.held_out`."""
    histories: list[History]
    """One for each split that was trained. A time limit or Ctrl-C drops the last ones."""

    @property
    def history(self) -> History:
        return self.fitted.history

    @property
    def held(self) -> np.ndarray:
        """Which validation samples have outputs."""
        return ~np.isnan(self.outputs[:, 0])


class Model(BaseEstimator, ABC):
    """The settings of one kind of model, which know how to fit it and how to restore it from a file."""

    _rules: ClassVar[dict[str, rules.Rule]] = {}
    _needs_events: ClassVar[bool] = False
    _survives: ClassVar[bool] = True
    """Whether it serves `Survival`."""

    def _check(self) -> None:
        rules.check(self, self._rules)

    @property
    def _imputes(self) -> bool:
        return False

    def _settings(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _is_quick(self, n_samples: int) -> bool:
        """Whether several fits on this many samples take only seconds."""
        return False

    def _n_bagged(self, n_samples: int) -> int:
        """On how many folds it is trained, to predict their mean; 0 for a model that is one fit."""
        return 0

    @abstractmethod
    def _fit(self, problem: Problem, run: Run) -> Validated: ...

    def _plan(self, problem: Problem, run: Run) -> Plan[Validated]:
        """The fit in pieces that a cluster can run side by side."""
        return Plan([Piece(self._fit, run)], lambda done: done[0])

    @abstractmethod
    def _restore(self, state: dict[str, Any], view: View, task: Task) -> Fitted: ...


@dataclass(kw_only=True, repr=False, eq=False)
class BaggedModel(Model):
    n_folds: int | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = {"n_folds": rules.between(2, 100).or_none()}

    def _n_bagged(self, n_samples: int) -> int:
        """Small data gets more folds, so that each loses less of it, and large data fewer."""
        return self.n_folds or (8 if n_samples <= 500 else 5 if n_samples <= 50_000 else 3)
