"""What an estimator asks of a model, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import Split
from unfilled.features.view import View
from unfilled.fitting.plans import Piece, Plan
from unfilled.fitting.run import History, Run
from unfilled.tasks.base import Targets, Task
from unfilled.threads import side_by_side

_PREDICTED_AT_ONCE = 1024


def in_blocks(function: Callable[[CohortData], np.ndarray], cohort: CohortData) -> np.ndarray:
    """`function` of all the samples, from blocks of them side by side, so that predicting takes bounded memory."""
    firsts = range(0, max(len(cohort), 1), _PREDICTED_AT_ONCE)
    return np.concatenate(side_by_side(lambda at: function(cohort[at : at + _PREDICTED_AT_ONCE]), firsts))


@dataclass(frozen=True, eq=False)
class Part:
    """Samples, and what a model is to learn of them."""

    cohort: CohortData
    targets: Targets
    groups: np.ndarray
    n_copies: int = 0
    """How many of the last samples are damaged copies of others. A selection by `[]` does not keep count."""

    @property
    def n_real(self) -> int:
        return len(self) - self.n_copies

    @property
    def is_copy(self) -> np.ndarray:
        return np.arange(len(self)) >= self.n_real

    @property
    def real(self) -> CohortData:
        return self.cohort[: self.n_real]

    def __len__(self) -> int:
        return len(self.cohort)

    def __getitem__(self, rows: np.ndarray) -> "Part":
        return Part(self.cohort[rows], self.targets[rows], self.groups[rows])


@dataclass(frozen=True)
class Problem:
    """The data of one fit. A model is trained once for each split, and predicts the mean of them all."""

    task: Task
    view: View
    step: Any
    train: Part
    validation: Part
    """For folds, `train` itself."""
    splits: list[Split]
    """Positions in `train` to learn from, and positions in `validation` to judge by, which may be none."""

    @property
    def has_folds(self) -> bool:
        """Whether the held-out samples are among the training samples."""
        return self.validation is self.train

    def held_out(self, outputs: Iterable[np.ndarray]) -> np.ndarray:
        """Pool the outputs that each of the first splits gave for its held-out samples.

        Returns:
            (validation samples, d_out): their mean, or NaN for a sample that none of those splits held out.
        """
        total = np.zeros((len(self.validation), self.task.d_out))
        count = np.zeros((len(self.validation), 1))
        for split, part in zip(self.splits, outputs, strict=False):
            total[split.held] += part
            count[split.held] += 1
        return total / np.where(count, count, np.nan)

    def known(self, outputs: np.ndarray, *, real: bool = False) -> tuple[np.ndarray, Targets]:
        """The rows of what `held_out` gave that have outputs, and their targets. With `real`, copies are left out."""
        is_known = ~np.isnan(outputs[:, 0])
        if real:
            is_known[self.validation.n_real :] = False
        return outputs[is_known], self.validation.targets[is_known]


class Fitted(Protocol):
    """A trained model of any kind."""

    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        """The outputs before calibration, as (samples, d_out), of one of `in_blocks`. Networks use the `device`."""

    def state(self) -> dict[str, Any]:
        """Everything that `Model._restore` needs, as JSON values and arrays."""


@runtime_checkable
class OneNetwork(Fitted, Protocol):
    """A trained model that is a network, and so has a vector for each sample."""

    def embed(self, cohort: CohortData, device: str) -> np.ndarray:
        """Those vectors, as (samples, width)."""


@dataclass(frozen=True, eq=False)
class Validated:
    """A trained model, and its outputs for the samples that it was not trained on."""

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
    """The settings of one kind of model, which know how to fit it and how to restore it from a file.

    Users hold these objects, so all but the settings is private. Other packages use this package's functions.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {}
    _space: ClassVar[dict[str, Any]] = {}
    """What `tune` searches by default: for each setting a list of choices, or a range as `(low, high)`."""
    _cost: ClassVar[int] = 4
    """Its share of an ensemble's time limit, beside those of the other members."""
    _needs_events: ClassVar[bool] = False
    _takes_rows: ClassVar[bool] = False
    """Whether it is a network on rows, which can also be an autoencoder."""

    def _check(self) -> None:
        rules.check(self, self._rules)

    def _serves(self, task: type[Task]) -> bool:
        """Whether it can learn this kind of outcome."""
        return True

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
    def _fit(self, problem: Problem, run: Run) -> Validated:
        """Train once for each of the problem's splits, on the task's likelihood.

        Args:
            problem: The data. Only the training rows of a split may move its weights; its held-out rows may choose
                when to stop, or a penalty.
            run: The generator that all chance must come from, and the deadline. What that cuts short is added to
                `run.cuts`. Ctrl-C keeps the best so far and marks its history, or is raised if there is none.

        Returns:
            The mean of the splits' models, and their outputs for the held-out samples, before calibration.
        """

    def _plan(self, problem: Problem, run: Run) -> Plan[Validated]:
        """The fit in pieces that a cluster can run side by side."""
        return Plan([Piece(self._fit, run)], lambda done: done[0])

    @abstractmethod
    def _restore(self, state: dict[str, Any], view: View, task: Task) -> Fitted:
        """The model whose `Fitted.state` was `state`, after a fit with these settings, this view and this task.

        Shapes must be checked against them. Any error is reported as damage to the file.
        """


@dataclass(kw_only=True, repr=False, eq=False)
class BaggedModel(Model):
    """A model that is trained on several folds, and predicts their mean."""

    n_folds: int | None = None
    damaged_copies: int = 2

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "n_folds": rules.between(2, 100).or_none(),
        "damaged_copies": rules.between(0, 20),
    }

    def _n_bagged(self, n_samples: int) -> int:
        """Small data gets more folds, so that each loses less of it, and large data fewer."""
        return self.n_folds or (8 if n_samples <= 500 else 5 if n_samples <= 50_000 else 3)


def restore(model: Model, state: dict[str, Any], view: View, task: Task) -> Fitted:
    """The fitted `model` from its state in a file."""
    return model._restore(state, view, task)


def imputes(model: Model) -> bool:
    """Whether the model fills in gaps, as the baselines do."""
    return model._imputes


def n_copies_of(model: Model) -> int:
    """On how many damaged copies of each sample the model is trained."""
    return model.damaged_copies if isinstance(model, BaggedModel) else 0


def changed_settings(settings: BaseEstimator) -> dict[str, Any]:
    """The arguments of a model or an estimator that differ from its defaults.

    One that a later release adds is not among them, so they can name stored work.
    """
    usual = type(settings)().get_params(deep=False)
    given = settings.get_params(deep=False)
    return {name: value for name, value in given.items() if as_json(value) != usual[name]}


def as_json(setting: Any) -> Any:
    """A setting as JSON values; a settings object as its class and what is changed in it."""
    if isinstance(setting, BaseEstimator):
        return [
            type(setting).__name__,
            {name: as_json(each) for name, each in changed_settings(setting).items()},
        ]
    if isinstance(setting, Set):
        return sorted(map(as_json, setting), key=str)
    if isinstance(setting, Iterable) and not isinstance(setting, str | Mapping):
        return [as_json(each) for each in setting]
    return setting.item() if isinstance(setting, np.generic) else setting
