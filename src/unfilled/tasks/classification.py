"""Classes: a logit for each. Values are the user's labels, and targets are their numbers."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from scipy.special import log_softmax, logsumexp, softmax

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw, listed, quoted
from unfilled.metrics import curves
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.classification import ClassScores
from unfilled.metrics.curves import Risks
from unfilled.report import charts
from unfilled.report.charts import Chart
from unfilled.tasks.base import Targets, Task
from unfilled.tasks.classes import find_classes, label_array, positive_class, probability_columns
from unfilled.tasks.outcome import Outcome
from unfilled.tasks.scoring import Other, Scorer, Scores, ScoringOptions, Shortlist, by_name

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CHARTED, _MOST_LISTED = 6, 50


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: np.ndarray
    """The user's labels, sorted."""
    positive: int | None = None
    """Of two classes, the number of the one that a risk is of."""

    name = "classes"
    words = ("classify", "classification")
    score_name = "auroc"
    tree_loss = "classes"

    @classmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        return label_array(y)

    @classmethod
    def fit(cls, values: np.ndarray, pos_label: Any = None) -> Self:
        classes = find_classes(values)
        return cls(classes, positive_class(classes, class_numbers(values, classes), pos_label))

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        return class_numbers(values, self.classes, argument)

    @classmethod
    def lacks(cls, values: np.ndarray) -> str | None:
        return "only one class" if len(np.unique(values)) < 2 else None

    @classmethod
    def stratify(cls, cohort: Cohort, y: Any) -> Any:
        return y

    def guarded(self, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(classes=self.encode(values, "y"))

    def counts(self, values: np.ndarray) -> list[tuple[str, int]]:
        counts = np.bincount(self.encode(values, "y"), minlength=self.d_out).tolist()
        return [(f"of class {quoted(label)}", n) for label, n in zip(self.classes, counts, strict=True)]

    def strata(self, targets: Targets) -> np.ndarray:
        return targets.values

    def thinned_by(self, targets: Targets) -> np.ndarray:
        return targets.values

    @property
    def d_out(self) -> int:
        return len(self.classes)

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        log_p = log_softmax(outputs, axis=1)
        own = np.arange(len(targets)), targets.values
        gradient = np.exp(log_p)
        gradient[own] -= 1
        return -float((targets.weights * log_p[own]).sum()), targets.weights[:, None] * gradient

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        """The focal loss -(1 - p)^focus log p, where p is the probability of the true class (Lin et al. 2017).

        Classes weigh the same, as with that paper's alpha of 0.5. A `focus` of 0 gives cross-entropy.
        """
        surprise = -outputs.log_softmax(dim=1).gather(1, targets.values[:, None])[:, 0]
        # The floor keeps the gradient finite at p = 1 for a focus below 1.
        missed = (-(-surprise).expm1()).clamp(min=1e-12)
        return (targets.weights * (missed**focus * surprise)).mean()

    def intercepts(self, targets: Targets) -> np.ndarray:
        prior = np.log(np.bincount(targets.values, targets.weights, minlength=self.d_out) + 0.5)
        return prior - prior[0]

    @property
    def directions(self) -> np.ndarray:
        return np.array([[0.0, 1.0]]) if self.d_out == 2 else np.eye(self.d_out)

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        scores = ClassScores(targets.values, softmax(outputs, axis=1), outputs.argmax(axis=1), self.positive)
        return scores(targets.weights)

    @property
    def pos_label(self) -> Any:
        return None if self.positive is None else self.classes.tolist()[self.positive]

    @property
    def has_risk(self) -> bool:
        return self.positive is not None

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is not None and not self.has_risk:
            raise InputError(f"threshold applies to two classes, but there are {self.d_out}. Leave it out.")

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
        """The number of each sample's likeliest class or, given a threshold, of the class on its side of it."""
        self.check_threshold(threshold)
        if threshold is None or self.positive is None:
            return probabilities.argmax(axis=1)
        return np.where(probabilities[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def columns(
        self, outputs: np.ndarray, horizon: float | None, threshold: float | None
    ) -> dict[str, np.ndarray]:
        return self.columns_of(softmax(outputs, axis=1), threshold)

    def columns_of(self, probabilities: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        decisions = self.classes[self.decide(probabilities, threshold)]
        return {"prediction": decisions} | probability_columns(self.classes, probabilities)

    def curves(self, outputs: np.ndarray, horizon: float | None) -> tuple[str, dict[str, np.ndarray]]:
        probabilities = softmax(outputs, axis=1)
        if self.positive is None:
            return "Risk of each class", probability_columns(self.classes, probabilities)
        return "Risk", {"risk": probabilities[:, self.positive]}

    def is_case(self, labels: pl.Series) -> np.ndarray | None:
        if self.positive is None:
            return None
        return (
            class_numbers(labels.cast(pl.String).fill_null("").to_numpy(), self.classes, None)
            == self.positive
        )

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        at = self._explained_class(own)
        return outputs[:, at] - logsumexp(np.delete(outputs, at, axis=1), axis=1)

    def explained_name(self, outcome: Outcome) -> str:
        return f"log odds of {quoted(self.pos_label) if self.has_risk else 'the predicted class'}"

    def explained_columns(self, outputs: np.ndarray) -> dict[str, Any]:
        return {"class": self.classes[[self._explained_class(own) for own in outputs]].tolist()}

    def _explained_class(self, own: np.ndarray) -> int:
        return int(own.argmax()) if self.positive is None else self.positive

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        if self.positive is None:
            return ClassScorer(self.encode(values, "y"), self)
        return BinaryScorer(
            self.encode(values, "y"), self, options.threshold, self.positive, options.schedule
        )

    def state(self) -> dict[str, Any]:
        return {"labels": self.classes.tolist(), "dtype": self.classes.dtype.str, "positive": self.positive}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        classes = np.array(state["labels"], dtype=str if "U" in state["dtype"] else state["dtype"])
        return cls(classes, {None: None, 0: 0, 1: 1}[state["positive"]])


@dataclass(frozen=True, eq=False)
class ClassScorer(Scorer):
    """Scores each class against the rest. A row of predictions is each class's probability."""

    task: Classification
    threshold: float | None = None

    output = "A probability for each class"

    def predictions(self, task: Classification, outputs: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(outputs), self.width))
        rows[:, self.task.encode(task.classes, "against")] = softmax(outputs, axis=1)
        return rows

    @property
    def width(self) -> int:
        return self.task.d_out

    def given(self, scores: np.ndarray) -> Other:
        if (
            scores.shape[1:] != (self.width,)
            or scores.min() < 0
            or not np.allclose(scores.sum(axis=1), 1, atol=1e-3)
        ):
            raise InputError(
                f"against has shape {scores.shape}. Pass probabilities that sum to 1, with a column for each of "
                "classes_ or, of two classes, one score that is higher for the positive one."
            )
        return Other(scores)

    def scores(self, predictions: np.ndarray) -> Scores:
        return ClassScores(self.truth, predictions, predictions.argmax(axis=1), None)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"observed": self.task.classes[self.truth]} | self.task.columns_of(predictions, self.threshold)

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        commonest = np.argsort(-np.bincount(self.truth), kind="stable")[:_MOST_CHARTED]
        risks = {str(self.task.classes[at]): self._risks(predictions, at) for at in commonest}
        return [*charts.ranking(risks, is_binary=False), _calibration_chart(risks, groups)]

    def _risks(self, predictions: np.ndarray, at: int) -> Risks:
        return Risks(predictions[:, at], (self.truth == at) * 1.0, (self.truth != at) * 1.0)

    def summary(self, unit: str) -> list[list[str]]:
        rows = []
        for label, count in list(self.facts()["class_counts"].items())[:_MOST_LISTED]:
            role = " (positive)" if label == self.task.pos_label else ""
            rows.append([f"Class {quoted(label)}{role}", f"{count:,} ({count / len(self.truth):.1%})"])
        return rows

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(("auroc", "auprc"), "log_loss", ("auprc", "auroc", "log_loss"))

    def heading(self, unit: str) -> list[str]:
        return [f"{self.width} classes, each scored against the rest"]

    def kinds(self) -> list[np.ndarray]:
        return [self.truth == at for at in np.unique(self.truth)]

    def facts(self) -> dict[str, Any]:
        counts = np.bincount(self.truth, minlength=self.width).tolist()
        return {"class_counts": dict(zip(self.task.classes.tolist(), counts, strict=True))}

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        if np.isnan(metrics["auroc"].value):
            return ["Only one class is present, so ranking and calibration cannot be judged."]
        if absent := np.delete(self.task.classes, self.truth).tolist():
            return [f"No sample is of {listed(absent)}, which the means over classes leave out."]
        if np.isnan(metrics["calibration_slope"].value):
            return ["The predictions separate the classes or do not vary, so there is no calibration slope."]
        return []


@dataclass(frozen=True, eq=False)
class BinaryScorer(ClassScorer):
    """Scores the risk of the positive class, the decisions at a threshold and, under `every=`, alerts over time."""

    positive: int = 1
    schedule: Schedule | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows], schedule=self.schedule and self.schedule[rows])

    def given(self, scores: np.ndarray) -> Other:
        if scores.size != len(scores):
            return super().given(scores)
        risk, only = scores.ravel(), None
        if risk.min() < 0 or risk.max() > 1:
            risk, only = (np.unique(risk, return_inverse=True)[1] + 1) / (len(risk) + 1), ("auprc", "auroc")
        return Other(np.column_stack([1 - risk, risk] if self.positive else [risk, 1 - risk]), only)

    def scores(self, predictions: np.ndarray) -> Scores:
        decisions = self.task.decide(predictions, self.threshold)
        scores = ClassScores(self.truth, predictions, decisions, self.positive, self._cut)
        if self.schedule is None:
            return scores
        alerts = AlertScores(self.schedule, self.truth == self.positive, decisions == self.positive)
        return lambda weight: scores(weight) | alerts(weight)

    @property
    def _cut(self) -> float:
        return 0.5 if self.threshold is None else float(self.threshold)

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        risks = {name: self._risks(each, self.positive) for name, each in by_name(predictions, other).items()}
        sound = {name: risks[name] for name in by_name(predictions, other, calibrated=True)}
        over_time = [] if self.schedule is None else charts.over_time(self.schedule, risks)
        calibration = _calibration_chart(sound, groups)
        return [*charts.ranking(risks), calibration, *charts.decision(sound), *over_time]

    def summary(self, unit: str) -> list[list[str]]:
        n_events = self.facts()["n_events"]
        return super().summary(unit) + ([] if n_events is None else [["Events", f"{n_events:,}"]])

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(("auroc", "auprc", "observed_over_expected"), "auprc", super().shortlist.beside)

    def heading(self, unit: str) -> list[str]:
        return [f"positive class {quoted(self.task.pos_label)} ({self.kinds()[0].sum():,})"]

    def kinds(self) -> list[np.ndarray]:
        return [self.truth == self.positive, self.truth != self.positive]

    def alerts(self, predictions: np.ndarray) -> np.ndarray:
        return self.task.decide(predictions, self.threshold) == self.positive

    def facts(self) -> dict[str, Any]:
        is_case = self.truth == self.positive
        return super().facts() | {
            "pos_label": self.task.pos_label,
            "n_cases": int(is_case.sum()),
            "n_events": self.schedule and len(AlertScores(self.schedule, is_case, is_case).events),
            "threshold": self._cut,
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        notes = super().notes(metrics)
        if self.schedule is not None and self.threshold is None:
            notes.append(
                f"No threshold was chosen, so alerts are from a risk of 0.5. Pass {kw.threshold}, or have the model "
                "choose one on validation data."
            )
        if self.schedule is not None and self.schedule.day is None:
            notes.append(
                f"The times are plain numbers. For false alerts per patient-day, read the data with {kw.day}, such as "
                f"{kw.day(24)} for hours."
            )
        return notes


def _calibration_chart(risks: dict[str, Risks], groups: np.ndarray) -> Chart:
    points = {
        name: curves.calibration(risk, case, groups, are_shares=True)
        for name, (risk, case, _) in risks.items()
    }
    return charts.calibration(points, "risk", "share")
