"""`cross_validate`: an evaluation in which every sample is predicted by a model that never saw its group."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from unfilled.data.notes import Notes
from unfilled.data.splits import GroupFolds
from unfilled.errors import InputError, counted
from unfilled.estimators import supervised
from unfilled.estimators.classes import class_numbers, decide, find_classes, label_array, positive_class
from unfilled.estimators.classifier import Classifier
from unfilled.evaluation.evaluate import ClassPredictions, scored
from unfilled.evaluation.predictions import per_sample, probability_columns
from unfilled.evaluation.result import CrossValidation


def cross_validate(
    model: Classifier, X: Any, y: Any, *, cv: Any = 5, groups: Any = None, random_state: Any = 0
) -> CrossValidation:
    """Score copies of `model` on pooled out-of-fold predictions, which the result has as `.predictions`.

    `cv` is a number of folds, stratified and by group, or a scikit-learn splitter that tests each sample once.
    `random_state` seeds the folds and the intervals, and the fits too if the model has no seed of its own.
    """
    if not isinstance(model, Classifier):
        raise InputError(f"cross_validate takes an unfilled Classifier, not {type(model).__name__}.")
    data = supervised.training_data(X, y, groups)
    labels = label_array(data.outcomes)
    classes = find_classes(labels)
    truth = class_numbers(labels, classes)
    positive = positive_class(classes, truth, model.pos_label)
    probabilities, fold = np.zeros((len(truth), len(classes))), np.zeros(len(truth), dtype=int)
    for number, (train, test) in enumerate(_folds(cv, data, truth, random_state)):
        fold[test] = number
        if len(np.unique(truth[train])) < 2:
            raise InputError(
                f"Fold {number + 1} leaves only one class to train on. Each needs at least two groups."
            )
        member = (
            clone(model)
            if model.random_state is not None
            else clone(model).set_params(random_state=random_state)
        )
        part = replace(data, cohort=data.cohort[train], outcomes=labels[train], groups=data.groups[train])
        member._fit(part, None, member._begin())
        if member._fitted.history.stopped == "interrupted":
            raise KeyboardInterrupt
        probabilities[np.ix_(test, class_numbers(member.classes_, classes))] = member._probabilities(
            data.cohort[test]
        )
    decisions = decide(probabilities, positive, model.threshold)
    notes = Notes([f"Predictions are out of fold, pooled over {counted(fold.max() + 1, 'fold')}."])
    result = scored(
        ClassPredictions(classes, positive, truth, probabilities, decisions), data.groups, notes, random_state
    )
    columns = {"fold": fold, "observed": labels, "prediction": classes[decisions]}
    predictions = per_sample(data.cohort, columns | probability_columns(classes, probabilities))
    return CrossValidation(**vars(result), predictions=predictions)


def _folds(
    cv: Any, data: supervised.Labelled, truth: np.ndarray, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test positions of each fold."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        cv = GroupFolds(cv, random_state)
    # scikit-learn's splitters warn when they are handed groups that they do not use.
    groups = data.groups if "Group" in type(cv).__name__ else None
    try:
        folds = [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(data.cohort, truth, groups)]
    except ValueError as error:
        raise InputError(str(error)) from None
    if any(not set(data.groups[train]).isdisjoint(data.groups[test]) for train, test in folds):
        raise InputError("This splitter puts one group on both sides. Pass a number of folds as cv.")
    if sorted(position for _, test in folds for position in test) != list(range(len(truth))):
        raise InputError(
            "This splitter does not test each sample exactly once. Pass a number of folds as cv."
        )
    return folds
