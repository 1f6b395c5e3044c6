"""`evaluate`: how well a fitted model predicts on data with known outcomes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from unfilled.data.notes import Notes
from unfilled.data.splits import generator
from unfilled.errors import InputError
from unfilled.estimators.classifier import Classifier
from unfilled.evaluation.result import Evaluation
from unfilled.metrics.bootstrap import intervals
from unfilled.metrics.classification import ClassScores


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
    scores = ClassScores(classes, probabilities, model._decide(probabilities), model._positive)
    metrics = intervals(scores, cohort.groups, generator(random_state))
    if np.isnan(metrics["auroc"].value):
        notes.append("Only one class is present, so ranking and calibration cannot be judged.")
    elif np.isnan(metrics["calibration_slope"].value):
        notes.append("The predictions separate the classes or do not vary, so there is no calibration slope.")
    counts = np.bincount(classes, minlength=len(model.classes_)).tolist()
    return Evaluation(
        metrics,
        n_samples=len(cohort),
        n_groups=len(np.unique(cohort.groups)),
        class_counts=dict(zip(model.classes_.tolist(), counts, strict=True)),
        pos_label=model.pos_label_,
        notes=tuple(notes.lines),
    )
