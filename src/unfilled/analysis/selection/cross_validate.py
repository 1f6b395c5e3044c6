"""`cross_validate`: an evaluation in which every sample is predicted by a model that never saw its group."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, LeavePGroupsOut, check_cv

from unfilled.analysis.evaluation.evidence import Evidence, evaluation_of, predictions_of, scorer_for
from unfilled.analysis.evaluation.result import CrossValidation
from unfilled.analysis.inspection.subgroups import Subgroup, names_by, subgroups_of
from unfilled.analysis.selection.comparison import Seconds
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.splits import GroupFolds
from unfilled.errors import InputError, counted, kw, listed, quoted
from unfilled.estimators.fits import Fits
from unfilled.estimators.labelled import Labelled, training_data
from unfilled.estimators.predictions import per_sample
from unfilled.estimators.supervised import Supervised, check_supervised, task_for, task_type_of
from unfilled.fitting.workers import Shared
from unfilled.tasks.base import Task
from unfilled.tasks.scoring import Scorer


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    leave_out: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    threshold: float | None = None,
    horizon: Any = None,
    by: Any = None,
    random_state: Any = 0,
) -> CrossValidation:
    """Score copies of `model` on pooled out-of-fold predictions, which the result has as `.predictions`.

    `cv` is a number of folds, stratified and by group, or a scikit-learn splitter that tests each sample once.
    In its place, `leave_out` is a column of centres, or an array of them. Each is then predicted by a fit on the
    others, and the result has their `centres` and `pooled`.

    `threshold`, `horizon` and `by` are those of `evaluate`, and `sample_weight` counts in the fits and in the scores.
    `random_state` seeds the folds and the intervals, and the fits too if the model has no seed of its own.
    """
    check_supervised(model, "cross_validate")
    data = training_data(
        X, y, groups, task_type_of(model), sample_weight, [leave_out] if isinstance(leave_out, str) else ()
    )
    if leave_out is not None:  # A centre without a weight would have no fold.
        data = data[data.weights > 0]
    task = task_for(model, data)
    scorer = scorer_for(model, task, data, horizon, threshold, is_pooled=True)
    subgroups = subgroups_of(data, by)
    centres = _centres(data, leave_out, cv)
    folds = _by_centre(task, data, centres) if centres else folds_of(task, cv, data, random_state)
    tests = SplitTests(
        [(Fits(data[train], random_state=random_state), test) for train, test in folds], data, scorer
    )
    results = Shared(tests).map(partial(SplitTests.run, estimator=model, at=at) for at in range(len(folds)))
    fits, predictions = tests.pooled(list(results))
    tested = [test for _, test in folds]
    fold = pooled([np.full(len(rows), number) for number, rows in enumerate(tested)], tested)
    note = f"Predictions are out of fold, pooled over {counted(len(folds), 'centre' if centres else 'fold')}."
    evidence = Evidence(fits, data, scorer, predictions, random_state, subgroups=subgroups, centres=centres)
    result = evaluation_of(evidence, [note])
    table = per_sample(
        data.cohort,
        {"fold": np.array(list(centres))[fold] if centres else fold} | scorer.columns(predictions),
    )
    return CrossValidation(**vars(result), predictions=table)


def _centres(data: Labelled, leave_out: Any, cv: Any) -> dict[str, Subgroup]:
    if leave_out is None:
        return {}
    if cv != 5:
        raise InputError(f"{kw.leave_out} makes a fold of each centre. Leave out {kw.cv}.")
    if isinstance(leave_out, str) and leave_out in data.cohort.store.variables:
        raise InputError(
            f"{quoted(leave_out)} is an input, but a model cannot know a centre that it leaves out. Read the data with "
            f"{kw.outcomes([leave_out])}."
        )
    if len(names_by(leave_out)) > 1 and len(leave_out) != data.n_given:
        raise InputError(f"{kw.leave_out} takes one column of centres, or an array with each sample's.")
    if len(centres := subgroups_of(data, leave_out, "leave_out")) < 2:
        raise InputError(f"{kw.leave_out} has only one centre, {listed(centres)}. Give it two or more.")
    return centres


def _by_centre(
    task: Task, data: Labelled, centres: dict[str, Subgroup]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test positions of each centre's fold. A patient of two centres trains the fit for neither."""
    folds = [(np.flatnonzero(~np.isin(data.groups, data.groups[rows])), rows) for rows, _ in centres.values()]
    for name, (train, _) in zip(centres, folds, strict=True):
        if lack := task.lacks(data.values[train]) if len(train) else "no patient":
            raise InputError(
                f"Without {quoted(name)} there is {lack} to train on. Join it with another centre."
            )
    return folds


class SplitResult(NamedTuple):
    """One fit, and its predictions for the samples that it is tested on."""

    model: Supervised
    predictions: np.ndarray
    seconds: Seconds


@dataclass(frozen=True, eq=False)
class SplitTests:
    """The splits on which an estimator is fitted and tested."""

    splits: list[tuple[Fits, np.ndarray]]
    """What to fit on, and the positions in `tested` to predict."""
    tested: Labelled
    scorer: Scorer

    def run(self, estimator: Supervised, at: int) -> SplitResult:
        """Fit and test on split number `at`."""
        fits, rows = self.splits[at]
        model, seconds = fits.fitted(estimator)
        began = time.perf_counter()
        predictions = predictions_of(model, self.tested.cohort[rows], self.scorer)
        return SplitResult(model, predictions, Seconds(seconds, time.perf_counter() - began))

    def pooled(self, results: list[SplitResult]) -> tuple[list[tuple[Supervised, np.ndarray]], np.ndarray]:
        """Each model with the positions that it predicted, and all predictions in sample order."""
        tested = [rows for _, rows in self.splits]
        fits = [(each.model, rows) for each, rows in zip(results, tested, strict=True)]
        return fits, pooled([each.predictions for each in results], tested)


def pooled(parts: list[np.ndarray], positions: list[np.ndarray]) -> np.ndarray:
    """The folds' results in sample order."""
    return np.concatenate(parts)[np.argsort(np.concatenate(positions))]


def _led_by(rows: np.ndarray, leader: np.ndarray) -> np.ndarray:
    """The rows whose leader is among `rows`; these themselves if each row is its own."""
    return rows if (leader == np.arange(len(leader))).all() else np.flatnonzero(np.isin(leader, rows))


def folds_of(task: Task, cv: Any, data: Labelled, random_state: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test positions of each fold."""
    strata = task.strata(task.targets(data.values))
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        cv = GroupFolds(cv, random_state)
    # scikit-learn's splitters warn when they are handed groups that they do not use.
    groups = data.groups if "Group" in type(cv).__name__ else None
    if isinstance(cv, LeaveOneGroupOut | LeavePGroupsOut) and not data.has_repeats:
        raise InputError(
            f"{type(cv).__name__} would fit once for each sample, since none share a group. Pass {kw.groups}, such as "
            "the column of centres, or a number of folds as cv."
        )
    try:
        folds = [
            (np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(Cohort(data.cohort), strata, groups)
        ]
    except ValueError as error:
        raise InputError(str(error)) from None
    if not data.has_repeats:
        # Nobody named the groups of copied rows, so no splitter could know them. Each follows its first row.
        _, first, which = np.unique(data.groups, return_index=True, return_inverse=True)
        folds = [(_led_by(train, first[which]), _led_by(test, first[which])) for train, test in folds]
    if any(not set(data.groups[train]).isdisjoint(data.groups[test]) for train, test in folds):
        raise InputError("This splitter puts one group on both sides. Pass a number of folds as cv.")
    if sorted(position for _, test in folds for position in test) != list(range(len(strata))):
        raise InputError(
            "This splitter does not test each sample exactly once. Pass a number of folds as cv."
        )
    for number, (train, _) in enumerate(folds, 1):
        if lack := task.lacks(data.values[train]):
            raise InputError(
                f"Fold {number} leaves {lack} to train on. Each outcome needs at least two groups."
            )
    return folds
