"""Fitting a model so that there are held-out outputs to stop by and to calibrate on."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unfilled.checks.doubts import judge
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import Split, folds, hold_out
from unfilled.errors import warn
from unfilled.features.view import View
from unfilled.fitting.run import Run
from unfilled.models.base import Model, Part, Problem, Validated
from unfilled.tasks.base import Task

_HELD_OUT_SHARE = 0.2
_N_FOLDS = 3
_FEWEST_HELD_OUT = 5

FitView = Callable[[CohortData], tuple[View, Any]]
"""From training samples to the view and the step."""


def problem_with_given(model: Model, task: Task, train: Part, validation: Part, fit_view: FitView) -> Problem:
    """The problem with the user's validation data. A bagged model trains on the same samples from several seeds."""
    view, step = fit_view(train.cohort)
    splits = [_split(len(train), len(validation))] * (model._n_bagged(len(train)) or 1)
    return Problem(task, view, step, train, validation, splits)


def problem_with_own(
    model: Model, task: Task, data: Part, fit_view: FitView, rng: np.random.Generator
) -> Problem:
    """The problem that holds out a fifth of the groups or, for a model that is bagged or quick, each fold in turn."""
    groups = data.groups
    strata = task.strata(data.targets)
    n_bagged = model._n_bagged(len(data))
    n_groups = len(np.unique(groups))
    train = validation = data
    if (n_bagged or model._is_quick(len(data))) and n_groups > 1 and len(data) >= 2 * _FEWEST_HELD_OUT:
        splits = folds(groups, min(n_bagged or _N_FOLDS, n_groups), strata, rng)
    else:
        kept, held = hold_out(groups, _HELD_OUT_SHARE, strata, rng)
        if len(held) < _FEWEST_HELD_OUT:
            warn(
                "There are too few samples or groups to hold any out, so the model is not validated or calibrated."
            )
            splits = [_split(len(data), 0)]
        else:
            train = data[kept]
            validation = data[held]
            splits = [_split(len(kept), len(held))]
    return Problem(task, *fit_view(train.cohort), train, validation, splits)


def fit_validated(model: Model, problem: Problem, run: Run) -> Validated:
    """Fit the model. If it has folds but is not bagged, they only validate it, and all the samples then train it.

    On small data, a fifth is both too much to lose and too little to judge by.
    """
    if len(problem.splits) == 1 or model._n_bagged(len(problem.train)):
        return model._fit(problem, run)
    tried = model._fit(problem, run.with_time(_N_FOLDS / (_N_FOLDS + 1)).of("trial"))
    if tried.history.stopped in ("interrupted", "time limit") or len(tried.histories) < _N_FOLDS:
        return tried
    whole = replace(problem, splits=[_split(len(problem.train), 0)])
    with contextlib.suppress(KeyboardInterrupt):
        final = model._fit(whole, replace(run, until=tried.history.best_share))
        if final.history.stopped != "interrupted":
            return replace(tried, fitted=final.fitted)
    tried.history.stopped = "interrupted"
    return tried


def check_validation(cohort: CohortData, view: View) -> None:
    """Refuse validation data that is laid out otherwise than the training data, and warn if it is doubtful."""
    doubts = judge(cohort, view.window, view.vocabulary, view.profile, may_be_open=False)
    if doubts.shifts:
        warn(f"X_val is unlike X. {doubts.summary()}")


def _split(n_train: int, n_held: int) -> Split:
    return Split(np.arange(n_train), np.arange(n_held))
