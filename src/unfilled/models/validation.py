"""Fitting a model so that there are held-out outputs to stop by and to calibrate on."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.checks.doubts import judge
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import Split, folds, hold_out
from unfilled.errors import warn
from unfilled.fitting.run import Run
from unfilled.models.base import Model, Problem, Validated, View
from unfilled.tasks import Task

_SHARE, _N_FOLDS, _FEWEST = 0.2, 3, 5

Part = tuple[CohortData, np.ndarray]
"""Samples and their targets."""


@dataclass(frozen=True)
class Validator:
    model: Model
    task: Task
    fit_view: Callable[[CohortData], tuple[View, Any]]
    """The view and the step, from training samples."""
    run: Run
    resumable: Callable[[View], Run]
    """`run` with any checkpoints, which belong to one view."""

    def with_given(self, train: Part, validation: Part) -> tuple[Problem, Validated]:
        """A model that is bagged is trained on the same samples each time, from other seeds."""
        problem = self._problem(train, validation)
        check_validation(validation[0], problem.view)
        return self._fit(replace(problem, splits=problem.splits * (self.model._n_bagged(len(train[0])) or 1)))

    def with_own(self, data: Part, groups: np.ndarray) -> tuple[Problem, Validated]:
        """Hold out a fifth of the groups or, for a model that is bagged or quick, each fold in turn."""
        n_bagged, n_groups = self.model._n_bagged(len(groups)), len(np.unique(groups))
        strata, rng = self.task.strata(data[1]), self.run.rng
        if (n_bagged or self.model._is_quick(len(groups))) and n_groups > 1 and len(groups) >= 2 * _FEWEST:
            splits = folds(groups, min(n_bagged or _N_FOLDS, n_groups), strata, rng)
            problem = replace(self._problem(data, data), splits=splits)
            return self._fit(problem) if n_bagged else (problem, self._refitted(problem))
        kept, held = hold_out(groups, _SHARE, strata, rng)
        if len(held) < _FEWEST:
            warn(
                "There are too few samples or groups to hold any out, so the model is not validated or calibrated."
            )
            return self._fit(replace(self._problem(data, data), splits=[_whole(data[0])]))
        return self._fit(self._problem(*((data[0][rows], data[1][rows]) for rows in (kept, held))))

    def _problem(self, train: Part, validation: Part) -> Problem:
        split = Split(np.arange(len(train[0])), np.arange(len(validation[0])))
        return Problem(self.task, *self.fit_view(train[0]), *train, *validation, [split])

    def _fit(self, problem: Problem) -> tuple[Problem, Validated]:
        return problem, self.model._fit(problem, self.resumable(problem.view))

    def _refitted(self, problem: Problem) -> Validated:
        """The folds settle when to stop and give the held-out outputs; then all the samples train one model.

        On small data, a fifth is both too much to lose and too little to judge by.
        """
        run = self.resumable(problem.view)
        tried = self.model._fit(problem, run.with_time(_N_FOLDS / (_N_FOLDS + 1)).of("trial"))
        if tried.history.stopped in ("interrupted", "time limit") or len(tried.histories) < _N_FOLDS:
            return tried
        run = replace(run, until=tried.history.best_share)
        with contextlib.suppress(KeyboardInterrupt):
            final = self.model._fit(replace(problem, splits=[_whole(problem.train)]), run)
            if final.history.stopped != "interrupted":
                return replace(tried, fitted=final.fitted)
        tried.history.stopped = "interrupted"
        return tried


def check_validation(cohort: CohortData, view: View) -> None:
    """Refuse validation data that is laid out otherwise than the training data, and warn if it is doubtful."""
    doubts = judge(cohort, view.window, view.vocabulary, view.profile, may_be_open=False)
    if doubts.shifts:
        warn(f"X_val is unlike X. {doubts.summary()}")


def _whole(cohort: CohortData) -> Split:
    return Split(np.arange(len(cohort)), np.arange(0))
