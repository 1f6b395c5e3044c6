"""`evaluate`: how well a fitted model predicts on data with known outcomes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from unfilled.data.notes import Notes
from unfilled.data.splits import generator
from unfilled.errors import InputError
from unfilled.estimators.classifier import Classifier
from unfilled.evaluation.result import Evaluation
from unfilled.metrics.bootstrap import intervals
from unfilled.metrics.classification import ClassScores


class ClassPredictions(NamedTuple):
    """All but `classes` are in class numbers."""

    classes: np.ndarray
    positive: int | None
    truth: np.ndarray
    probabilities: np.ndarray
    decisions: np.ndarray


def evaluate(model: Classifier, X: Any, y: Any = None, *, random_state: Any = 0) -> Evaluation:
    """Score a fitted model, with 95% intervals from 1,000 bootstrap samples of the groups.

    `y` is an array or an outcome's name; by default, the name that the model was fitted on.
    """
    if not isinstance(model, Classifier):
        raise InputError(f"evaluate takes a fitted unfilled Classifier, not {type(model).__name__}.")
    check_is_fitted(model)
    cohort, classes = model._labelled(X, model._training["target"] if y is None else y)
    notes = Notes()
    if model._was_trained_on(cohort):
        notes.warn(
            "This is the data that the model was trained on, so the scores are too good. Use held-out data."
        )
    probabilities = model._probabilities(cohort)
    decisions = model._decide(probabilities)
    return scored(
        ClassPredictions(model.classes_, model._positive, classes, probabilities, decisions),
        cohort.groups,
        notes,
        random_state,
    )


def scored(predicted: ClassPredictions, groups: np.ndarray, notes: Notes, random_state: Any) -> Evaluation:
    scores = ClassScores(predicted.truth, predicted.probabilities, predicted.decisions, predicted.positive)
    metrics = intervals(scores, groups, generator(random_state))
    if np.isnan(metrics["auroc"].value):
        notes.append("Only one class is present, so ranking and calibration cannot be judged.")
    elif np.isnan(metrics["calibration_slope"].value):
        notes.append("The predictions separate the classes or do not vary, so there is no calibration slope.")
    labels = predicted.classes.tolist()
    return Evaluation(
        metrics,
        n_samples=len(groups),
        n_groups=len(np.unique(groups)),
        class_counts=dict(
            zip(labels, np.bincount(predicted.truth, minlength=len(labels)).tolist(), strict=True)
        ),
        pos_label=None if predicted.positive is None else labels[predicted.positive],
        notes=tuple(notes.lines),
    )
