"""For each kind of estimator: its predictions as one array, and how they are scored against known outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from unfilled.data.cells.clock import plain_number
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.outcomes import schedule_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.survival import COMPETING, has_competing_events
from unfilled.errors import InputError, listed
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.survival import Survival, length_of
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.classification import ClassScores
from unfilled.metrics.regression import NumberScores
from unfilled.metrics.survival import SurvivalScores
from unfilled.tasks.classes import decide, probability_columns

Scores = Callable[[np.ndarray], dict[str, float]]
"""From the weight of each sample to each metric."""


class Other(NamedTuple):
    """The predictions of what a model is compared with."""

    predictions: np.ndarray
    only: tuple[str, ...] | None = None
    """For scores that only rank, the metrics that they can support."""


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    truth: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows])

    @abstractmethod
    def predictions(self, model: Any, cohort: CohortData) -> np.ndarray:
        """(samples, any)."""

    @abstractmethod
    def scores(self, predictions: np.ndarray) -> Scores: ...

    @abstractmethod
    def given(self, scores: np.ndarray) -> Other:
        """A user's array of scores as predictions."""

    @abstractmethod
    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Outcomes and predictions, as a user's table shows them."""

    def metrics(self) -> list[str]:
        """Their names."""
        uninformed = self.given(np.full((len(self.truth), self.width), 1 / self.width)).predictions
        return list(self.scores(uninformed)(np.ones(len(self.truth))))

    @property
    def width(self) -> int:
        """How many scores `given` takes for each sample."""
        return 1

    def kinds(self) -> list[np.ndarray]:
        """The samples of each kind of outcome. The scarcest bounds what the data can support."""
        return [np.ones(len(self.truth), dtype=bool)]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        """Which samples count as positive, where there is a threshold. Then the first of `kinds` is the cases."""
        return None

    def facts(self) -> dict[str, Any]:
        """Further fields of an `Evaluation`."""
        return {}

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        return []


def scorer_for(
    model: Supervised, task: Any, data: Labelled, horizon: Any, threshold: Any, *, pooled: bool = False
) -> Scorer:
    """With `pooled`, the predictions come from several fits of `model`."""
    if threshold is not None and not 0 < (threshold := plain_number(threshold) or 0) < 1:
        raise InputError("threshold must be a probability between 0 and 1, such as 0.2.")
    if isinstance(model, Survival):
        event, time, last_cut = data.outcomes["event"], data.outcomes["time"], float(task.cuts[-1])
        usual = float(min(np.median(time[event] if event.any() else time), last_cut))
        horizon = usual if horizon is None else length_of(horizon, data.cohort.store.clock, "horizon")
        return SurvivalScorer(data.outcomes, horizon, threshold, last_cut, pooled)
    if horizon is not None:
        raise InputError(f"horizon= applies to a Survival model, not a {type(model).__name__}. Leave it out.")
    if threshold is not None and getattr(task, "positive", None) is None:
        raise InputError("threshold= applies to a risk: of one of two classes, or of an event. Leave it out.")
    if isinstance(model, Classifier):
        truth = class_numbers(data.outcomes, task.classes)
        schedule = None if task.positive is None else schedule_of(data.cohort, data.target)
        return ClassScorer(
            truth, task.classes, task.positive, model.threshold if threshold is None else threshold, schedule
        )
    return NumberScorer(data.outcomes)


def _one_each(given: np.ndarray) -> np.ndarray:
    if given.size != len(given):
        raise InputError(f"against has shape {given.shape}. Pass one score for each sample.")
    return given.reshape(-1, 1)


@dataclass(frozen=True, eq=False)
class ClassScorer(Scorer):
    """A row of predictions is each class's probability."""

    classes: np.ndarray
    positive: int | None
    threshold: float | None = None
    schedule: Schedule | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows], schedule=self.schedule and self.schedule[rows])

    def predictions(self, model: Classifier, cohort: CohortData) -> np.ndarray:
        rows = np.zeros((len(cohort), len(self.classes)))
        rows[:, class_numbers(model.classes_, self.classes, "against")] = model._probabilities(cohort)
        return rows

    def scores(self, predictions: np.ndarray) -> Scores:
        decisions = decide(predictions, self.positive, self.threshold)
        scores = ClassScores(self.truth, predictions, decisions, self.positive, self._cut)
        if self.schedule is None:
            return scores
        alerts = self.alert_scores(self.schedule, decisions == self.positive)
        return lambda weight: scores(weight) | alerts(weight)

    def alert_scores(self, schedule: Schedule, alert: np.ndarray) -> AlertScores:
        return AlertScores(schedule, self.truth == self.positive, alert)

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def _cut(self) -> float:
        return 0.5 if self.threshold is None else float(self.threshold)

    def given(self, scores: np.ndarray) -> Other:
        if (
            scores.shape[1:] == (len(self.classes),)
            and scores.min() >= 0
            and np.allclose(scores.sum(axis=1), 1, atol=1e-3)
        ):
            return Other(scores)
        if self.positive is None or scores.size != len(scores):
            raise InputError(
                f"against has shape {scores.shape}. Pass probabilities that sum to 1, with a column for each of "
                "classes_ or, of two classes, one score that is higher for the positive one."
            )
        score, are_probabilities = scores.ravel(), scores.min() >= 0 and scores.max() <= 1
        if not are_probabilities:
            score = (np.unique(score, return_inverse=True)[1] + 1) / (len(score) + 1)
        both = np.column_stack([1 - score, score])[:, :: 1 if self.positive else -1]
        return Other(both, None if are_probabilities else ("auprc", "auroc"))

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        decisions = decide(predictions, self.positive, self.threshold)
        labels = {"observed": self.classes[self.truth], "prediction": self.classes[decisions]}
        return labels | probability_columns(self.classes, predictions)

    def kinds(self) -> list[np.ndarray]:
        return [
            self.truth == number
            for number in (
                np.unique(self.truth) if self.positive is None else (self.positive, 1 - self.positive)
            )
        ]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        return (
            None
            if self.positive is None
            else decide(predictions, self.positive, self.threshold) == self.positive
        )

    def facts(self) -> dict[str, Any]:
        labels, counts = self.classes.tolist(), np.bincount(self.truth, minlength=len(self.classes)).tolist()
        facts: dict[str, Any] = {"class_counts": dict(zip(labels, counts, strict=True))}
        if self.positive is None:
            return facts
        if self.schedule is not None:
            facts["n_events"] = len(
                self.alert_scores(self.schedule, np.zeros(len(self.truth), dtype=bool)).events
            )
        return facts | {
            "pos_label": labels[self.positive],
            "n_cases": counts[self.positive],
            "threshold": self._cut,
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        over_time = {
            "No threshold was chosen, so alerts are from a risk of 0.5. Pass threshold=, or have the model choose one "
            "on validation data.": self.schedule and self.threshold is None,
            "The times are plain numbers. For false alerts per patient-day, read the data with day=, such as "
            "day=24 for hours.": self.schedule and self.schedule.day is None,
        }
        return self._undefined(metrics) + [note for note, applies in over_time.items() if applies]

    def _undefined(self, metrics: dict[str, Estimate]) -> list[str]:
        if np.isnan(metrics["auroc"].value):
            return ["Only one class is present, so ranking and calibration cannot be judged."]
        if absent := np.delete(self.classes, self.truth).tolist():
            return [f"No sample is of {listed(absent)}, which the means over classes leave out."]
        if np.isnan(metrics["calibration_slope"].value):
            return ["The predictions separate the classes or do not vary, so there is no calibration slope."]
        return []


class NumberScorer(Scorer):
    def predictions(self, model: Regressor, cohort: CohortData) -> np.ndarray:
        return model._numbers(cohort)[:, None]

    def scores(self, predictions: np.ndarray) -> Scores:
        return NumberScores(self.truth, predictions[:, 0])

    def given(self, scores: np.ndarray) -> Other:
        return Other(_one_each(scores))

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"observed": self.truth, "prediction": predictions[:, 0]}


@dataclass(frozen=True, eq=False)
class SurvivalScorer(Scorer):
    """A row of predictions is the risk score, and the risk by the horizon."""

    horizon: float
    threshold: float | None
    last_cut: float
    pooled: bool

    def predictions(self, model: Survival, cohort: CohortData) -> np.ndarray:
        task, outputs = model._task, model._calibrated(cohort)
        # Each fit has a baseline and a last cut of its own, which must not decide the order of pooled scores.
        score = task.risk_scores(outputs) - self.pooled * task.risk_scores(np.zeros((1, task.d_out)))
        return np.column_stack([score, task.risk_by(outputs, self.horizon)])

    def scores(self, predictions: np.ndarray) -> SurvivalScores:
        return SurvivalScores(
            self.truth["event"], self.truth["time"], *predictions.T[:2], self.horizon, self.threshold
        )  # type: ignore[call-arg]

    def given(self, scores: np.ndarray) -> Other:
        return Other(_one_each(scores).repeat(2, axis=1), ("c_index", "uno_c_index", "auroc"))

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        outcomes = {"event": self.truth["event"], "time": self.truth["time"]}
        return outcomes | {"prediction": predictions[:, 0], "risk": predictions[:, 1]}

    def kinds(self) -> list[np.ndarray]:
        cases = self.truth["event"] & (self.truth["time"] <= self.horizon)
        return [cases, ~cases & (self.truth["time"] >= self.horizon)]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        return None if self.threshold is None else predictions[:, 1] >= self.threshold

    def facts(self) -> dict[str, Any]:
        return {
            "n_events": int(self.truth["event"].sum()),
            "n_cases": int(self.kinds()[0].sum()),
            "horizon": self.horizon,
            "threshold": self.threshold,
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        is_followed = self.truth["time"].max() >= self.horizon
        notes = {
            COMPETING: has_competing_events(self.truth),
            "No sample here is followed to the horizon. Choose an earlier horizon=.": not is_followed,
            "No event here is by the horizon.": not self.kinds()[0].any(),
            f"No training sample was followed past {self.last_cut:g}, so the risks assume that the last hazard "
            "goes on.": self.horizon > self.last_cut,
        }
        return [note for note, applies in notes.items() if applies]
