"""Fitting a model so that there are held-out outputs to stop by and to calibrate on."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.data.splits import fold_numbers, hold_out
from unfilled.errors import warn
from unfilled.models.base import Fitted, Model, Problem, View
from unfilled.models.tasks import Task
from unfilled.training.trainer import Run

_SHARE, _N_FOLDS, _FEWEST = 0.2, 3, 5

Part = tuple[Cohort, np.ndarray]
"""Samples and their targets."""


@dataclass(frozen=True, eq=False)
class Validated:
    view: View
    fitted: Fitted
    outputs: np.ndarray
    """For held-out samples, which may be none."""
    targets: np.ndarray


@dataclass(frozen=True)
class Validator:
    model: Model
    task: Task
    fit_view: Callable[[Cohort], tuple[View, Any]]
    """The view and the step, from training samples."""
    run: Run

    def with_given(self, train: Part, validation: Part) -> Validated:
        view, step = self.fit_view(train[0])
        view.check(validation[0])
        return self._fit(view, step, train, validation, self.run)

    def with_own(self, data: Part, groups: np.ndarray, classes: np.ndarray | None) -> Validated:
        """Hold out a fifth of the groups or, where the model is quick enough, each third in turn."""
        if self.model._is_quick(len(groups)) and len(np.unique(groups)) >= 2 * _FEWEST:
            return self._by_folds(data, fold_numbers(groups, _N_FOLDS, classes, self.run.rng))
        kept, held = hold_out(groups, _SHARE, classes, self.run.rng)
        if len(held) < _FEWEST:
            warn(
                "There are too few samples or groups to hold any out, so the model is not validated or calibrated."
            )
            kept, held = np.arange(len(groups)), held[:0]
        train = _select(data, kept)
        return self._fit(*self.fit_view(train[0]), train, _select(data, held), self.run)

    def _by_folds(self, data: Part, fold: np.ndarray) -> Validated:
        """The folds settle when to stop and give the held-out outputs; then all the samples train one model.

        On small data, a fifth is both too much to lose and too little to judge by.
        """
        view, step = self.fit_view(data[0])
        tried: list[Validated] = []
        with contextlib.suppress(KeyboardInterrupt):
            for number in range(_N_FOLDS):
                train, held = _select(data, fold != number), _select(data, fold == number)
                tried.append(
                    self._fit(view, step, train, held, self.run.with_time(1 / (_N_FOLDS + 1 - number)))
                )
                if tried[-1].fitted.history.stopped == "interrupted":
                    raise KeyboardInterrupt
                if self.run.out_of_time:
                    return tried[0]
            until = math.fsum(each.fitted.history.best_share for each in tried) / _N_FOLDS
            final = self._fit(
                view, step, data, _select(data, fold < 0), replace(self.run, until=until)
            ).fitted
            if final.history.stopped != "interrupted":
                outputs = np.concatenate([each.outputs for each in tried])
                return Validated(view, final, outputs, np.concatenate([each.targets for each in tried]))
        if not tried:
            raise KeyboardInterrupt
        tried[0].fitted.history.stopped = "interrupted"
        return tried[0]

    def _fit(self, view: View, step: Any, train: Part, validation: Part, run: Run) -> Validated:
        fitted = self.model._fit(Problem(self.task, view, step, *train, *validation), run)
        outputs = (
            fitted.outputs(validation[0], run.device)
            if len(validation[0])
            else np.zeros((0, self.task.d_out))
        )
        return Validated(view, fitted, outputs, validation[1])


def _select(data: Part, key: np.ndarray) -> Part:
    return data[0][key], data[1][key]
