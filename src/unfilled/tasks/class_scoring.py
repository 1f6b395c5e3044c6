"""How the probabilities of classes are scored and charted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unfilled.errors import InputError, kw, listed, quoted
from unfilled.metrics import curves
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.classification import ClassScores, logistic_spline
from unfilled.metrics.curves import Risks
from unfilled.report import charts
from unfilled.report.charts import Chart
from unfilled.tasks.scoring import NO_PROBABILITIES, Other, Scorer, Scores, Shortlist, as_ranks, by_name

if TYPE_CHECKING:
    from unfilled.tasks.classification import Classification

_MOST_CHARTED = 6
_MOST_LISTED = 50


@dataclass(frozen=True, eq=False)
class ClassScorer(Scorer):
    """Scores each class against the rest. A row of predictions is each class's probability."""

    task: "Classification"
    threshold: float | None = None

    output = "A probability for each class"

    def predictions(self, task: "Classification", outputs: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(outputs), self.width))
        rows[:, self.task.numbers(task.classes, "against")] = task.probabilities(outputs)
        return rows

    @property
    def width(self) -> int:
        return len(self.task.classes)

    def given(self, scores: np.ndarray) -> Other:
        if scores.shape[1:] != (self.width,):
            raise InputError(
                f"The scores have shape {scores.shape}. Pass probabilities that sum to 1, with a column for each of "
                f"{listed(self.task.classes)} or, of two classes, one score that is higher for the positive one."
            )
        sums = scores.sum(axis=1, keepdims=True)
        if scores.min() < 0 or np.abs(sums - 1).max() > 0.0051 * self.width:  # Two decimals are enough.
            raise InputError("Each row of scores must be probabilities that sum to 1. Check their columns.")
        return Other(scores / sums)

    def scores(self, predictions: np.ndarray) -> Scores:
        return ClassScores(self.truth, predictions, predictions.argmax(axis=1), None, self.weights)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"observed": self.task.classes[self.truth]} | self.task.columns_of(predictions, self.threshold)

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        risks, which = self.charted(predictions)
        risks = dict(list(risks.items())[:_MOST_CHARTED])
        return [*charts.ranking(risks, which), _calibration_chart(risks, groups)]

    def charted(self, predictions: np.ndarray) -> tuple[dict[str, Risks], str]:
        """The risks that the charts may show, by their labels, and a sentence on them for a caption."""
        commonest = np.argsort(-np.bincount(self.truth), kind="stable")[:_MOST_CHARTED]
        risks = {str(self.task.classes[at]): self._risks(predictions, at) for at in commonest}
        return risks, " The commonest classes are shown, each against the rest."

    def _risks(self, predictions: np.ndarray, at: int) -> Risks:
        return Risks.of(predictions[:, at], self.truth == at, self.weights)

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
        if "calibration_slope" in metrics and np.isnan(metrics["calibration_slope"].value):
            return ["The predictions separate the classes or do not vary, so there is no calibration slope."]
        return []


@dataclass(frozen=True, eq=False)
class BinaryScorer(ClassScorer):
    """Scores the risk of the positive class, the decisions at a threshold and, under `every=`, alerts over time."""

    positive: int = 1
    schedule: Schedule | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(super().__getitem__(rows), schedule=self.schedule and self.schedule[rows])

    def given(self, scores: np.ndarray) -> Other:
        if scores.size != len(scores):
            return super().given(scores)
        is_risk = scores.min() >= 0 and scores.max() <= 1
        risk = scores.ravel() if is_risk else as_ranks(scores.ravel())
        both = np.column_stack([1 - risk, risk] if self.positive else [risk, 1 - risk])
        return Other(both) if is_risk else Other(both, ("auprc", "auroc"), NO_PROBABILITIES)

    def scores(self, predictions: np.ndarray) -> Scores:
        decisions = self.task.decide(predictions, self.threshold)
        scores = ClassScores(self.truth, predictions, decisions, self.positive, self.weights, self._cut)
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
        benefits = {name: partial(curves.net_benefit, each) for name, each in sound.items()}
        return [
            *charts.ranking(risks),
            calibration,
            *charts.decision(risks["Model"], dict(benefits)),
            *over_time,
        ]

    def summary(self, unit: str) -> list[list[str]]:
        n_events = self.facts()["n_events"]
        return super().summary(unit) + ([] if n_events is None else [["Events", f"{n_events:,}"]])

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(("auroc", "auprc", "observed_over_expected"), "auprc", super().shortlist.beside)

    def title_of(self, metric: str) -> str:
        return (
            self.schedule.lead_title if self.schedule and metric == "lead_time" else super().title_of(metric)
        )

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
    """The chart of several classes, or of the model and any other. Only the model's risks are shown underneath."""
    points = {}
    smooth = {}
    for name, (risk, case, control) in risks.items():
        weights = case + control
        is_case = case > 0
        points[name] = curves.calibration(risk, is_case, weights, groups, are_shares=True)
        if case.any() and control.any():
            smooth[name] = charts.smooth_curve(
                risk, partial(logistic_spline(risk, is_case, weights).smooth, weights)
            )
    spread = None
    if (own := risks.get("Model")) is not None:
        spread = charts.spread_of(own.risk, own.case + own.control)
    return charts.calibration(points, "risk", "share", smooth, spread)
