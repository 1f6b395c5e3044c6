"""For each kind of estimator: its predictions as one array, and how they are scored against known outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.data.labels import class_numbers
from unfilled.data.survival import COMPETING, has_competing_events
from unfilled.errors import InputError
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.survival import Survival, length_of
from unfilled.evaluation.predictions import probability_columns
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.classification import ClassScores
from unfilled.metrics.regression import NumberScores
from unfilled.metrics.survival import SurvivalScores

Scores = Callable[[np.ndarray], dict[str, float]]
"""From the weight of each sample to each metric."""


class Scorer(ABC):
    @abstractmethod
    def predictions(self, model: Any, cohort: Cohort) -> np.ndarray:
        """(samples, any)."""

    @abstractmethod
    def scores(self, predictions: np.ndarray) -> Scores: ...

    @abstractmethod
    def scores_of_given(self, given: np.ndarray) -> Scores:
        """The metrics that a user's array of scores can support."""

    @abstractmethod
    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Outcomes and predictions, as a user's table shows them."""

    def facts(self) -> dict[str, Any]:
        """Further fields of an `Evaluation`."""
        return {}

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        return []


def scorer_for(model: Supervised, task: Any, data: Labelled, horizon: Any, *, pooled: bool = False) -> Scorer:
    """With `pooled`, the predictions come from several fits of `model`."""
    if isinstance(model, Survival):
        return SurvivalScorer(data, task.cuts[-1], horizon, pooled)
    if horizon is not None:
        raise InputError(f"horizon= applies to a Survival model, not a {type(model).__name__}. Leave it out.")
    if isinstance(model, Classifier):
        return ClassScorer(task.classes, task.positive, class_numbers(data.outcomes, task.classes))
    return NumberScorer(data.outcomes)


def _only(scores: Scores, *names: str) -> Scores:
    return lambda weight: {name: value for name, value in scores(weight).items() if name in names}


def _one_each(given: np.ndarray) -> np.ndarray:
    if given.size != len(given):
        raise InputError(f"against has shape {given.shape}. Pass one score for each sample.")
    return given.ravel()


class ClassScorer(Scorer):
    """A row of predictions is each class's probability, and then the number of the predicted class."""

    def __init__(self, classes: np.ndarray, positive: int | None, truth: np.ndarray) -> None:
        self.classes, self.positive, self.truth = classes, positive, truth

    def predictions(self, model: Classifier, cohort: Cohort) -> np.ndarray:
        own, numbers = model._probabilities(cohort), class_numbers(model.classes_, self.classes, "against")
        rows = np.zeros((len(cohort), len(self.classes) + 1))
        rows[:, numbers], rows[:, -1] = own, numbers[model._decide(own)]
        return rows

    def scores(self, predictions: np.ndarray) -> Scores:
        return ClassScores(self.truth, predictions[:, :-1], predictions[:, -1], self.positive)

    def scores_of_given(self, given: np.ndarray) -> Scores:
        if (
            given.shape[1:] == (len(self.classes),)
            and given.min() >= 0
            and np.allclose(given.sum(axis=1), 1, atol=1e-3)
        ):
            return self.scores(np.column_stack([given, given.argmax(axis=1)]))
        if self.positive is None or given.size != len(given):
            raise InputError(
                f"against has shape {given.shape}. Pass probabilities that sum to 1, with a column for each of "
                "classes_ or, of two classes, one score that is higher for the positive one."
            )
        score, are_probabilities = given.ravel(), given.min() >= 0 and given.max() <= 1
        if not are_probabilities:
            score = (np.unique(score, return_inverse=True)[1] + 1) / (len(score) + 1)
        scores = self.scores_of_given(np.column_stack([1 - score, score])[:, :: 1 if self.positive else -1])
        return scores if are_probabilities else _only(scores, "auprc", "auroc")

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        labels = {
            "observed": self.classes[self.truth],
            "prediction": self.classes[predictions[:, -1].astype(int)],
        }
        return labels | probability_columns(self.classes, predictions[:, :-1])

    def facts(self) -> dict[str, Any]:
        labels, counts = self.classes.tolist(), np.bincount(self.truth, minlength=len(self.classes)).tolist()
        return {
            "class_counts": dict(zip(labels, counts, strict=True)),
            "pos_label": None if self.positive is None else labels[self.positive],
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        if np.isnan(metrics["auroc"].value):
            return ["Only one class is present, so ranking and calibration cannot be judged."]
        if np.isnan(metrics["calibration_slope"].value):
            return ["The predictions separate the classes or do not vary, so there is no calibration slope."]
        return []


class NumberScorer(Scorer):
    def __init__(self, truth: np.ndarray) -> None:
        self.truth = truth

    def predictions(self, model: Regressor, cohort: Cohort) -> np.ndarray:
        return model._numbers(cohort)[:, None]

    def scores(self, predictions: np.ndarray) -> Scores:
        return NumberScores(self.truth, predictions[:, 0])

    def scores_of_given(self, given: np.ndarray) -> Scores:
        return NumberScores(self.truth, _one_each(given))

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"observed": self.truth, "prediction": predictions[:, 0]}


class SurvivalScorer(Scorer):
    """A row of predictions is the risk score, and the risk by the horizon."""

    def __init__(self, data: Labelled, last_cut: float, horizon: Any, pooled: bool) -> None:
        self.outcomes, self.event, self.time = data.outcomes, data.outcomes["event"], data.outcomes["time"]
        # Each fit has a last cut of its own, so pooled scores are all taken at one time.
        self._scored_at = last_cut if pooled else None
        self.horizon = float(
            min(np.median(self.time[self.event] if self.event.any() else self.time), last_cut)
        )
        if horizon is not None:
            self.horizon = length_of(horizon, data.cohort._store.clock, "horizon")
        self._last_cut = last_cut

    def predictions(self, model: Survival, cohort: Cohort) -> np.ndarray:
        times = np.array([self._scored_at or model._task.cuts[-1], self.horizon])
        cumulative = model._task.cumulative(model._calibrated(cohort), times)
        return np.column_stack([np.log(cumulative[:, 0]), -np.expm1(-cumulative[:, 1])])

    def scores(self, predictions: np.ndarray) -> Scores:
        return SurvivalScores(self.event, self.time, predictions[:, 0], predictions[:, 1], self.horizon)

    def scores_of_given(self, given: np.ndarray) -> Scores:
        score = _one_each(given)
        return _only(self.scores(np.column_stack([score, score])), "c_index", "uno_c_index", "auroc")

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "event": self.event,
            "time": self.time,
            "prediction": predictions[:, 0],
            "risk": predictions[:, 1],
        }

    def facts(self) -> dict[str, Any]:
        return {"n_events": int(self.event.sum()), "horizon": self.horizon}

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        notes = {
            COMPETING: has_competing_events(self.outcomes),
            "No sample here is followed to the horizon. Choose an earlier horizon=.": self.time.max()
            < self.horizon,
            "No event here is by the horizon.": not (self.event & (self.time <= self.horizon)).any(),
            f"No training sample was followed past {self._last_cut:g}, so the risks assume that the last hazard "
            "goes on.": self.horizon > self._last_cut,
        }
        return [note for note, applies in notes.items() if applies]
