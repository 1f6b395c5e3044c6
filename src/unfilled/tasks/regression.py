"""Outcomes that are numbers, and least squares for them."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.frames import series_of
from unfilled.data.cohort.outcomes import numbers_in
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, printable
from unfilled.metrics import curves
from unfilled.metrics.regression import NumberScores
from unfilled.report import charts
from unfilled.report.charts import Chart, Curve
from unfilled.tasks.base import Formula, Targets, Task
from unfilled.tasks.classes import one_dimensional
from unfilled.tasks.outcome import Outcome
from unfilled.tasks.scoring import (
    Other,
    Scorer,
    Scores,
    ScoringOptions,
    Shortlist,
    by_name,
    one_each,
    quartiles,
)

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST = 1e100
_N_STRATA = 4


class NumberTask(Task):
    """What the tasks share that predict an expected number from one output. A subclass adds its likelihood."""

    score_name = "rmse"

    @abstractmethod
    def expected(self, outputs: np.ndarray) -> np.ndarray:
        """The expected outcome of each sample, in the user's unit."""

    @classmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        if not isinstance(y, pl.Series):
            array = one_dimensional(y)
            array = array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array
            y = pl.Series("y", array) if array.dtype.kind in "mM" else series_of(array.tolist()).alias("y")
        values = numbers_in(y, cohort, "If the outcome is a class, use a Classifier.")
        if len(wrong := np.flatnonzero(~(np.abs(values) < _LARGEST))):
            raise InputError(
                f"y has no usable number (it is empty, NaN or infinite) at position {wrong[0]}, and "
                f"{len(wrong):,} in all. Leave those samples out."
            )
        return values

    @classmethod
    def lacks(cls, values: np.ndarray) -> str | None:
        return "fewer than 5 values" if len(values) < 5 else None

    def guarded(self, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(quantity=values)

    def strata(self, targets: Targets) -> np.ndarray:
        return np.searchsorted(
            np.quantile(targets.values, np.arange(1, _N_STRATA) / _N_STRATA), targets.values
        )

    @property
    def d_out(self) -> int:
        return 1

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        """The RMSE, for targets that are in the user's unit."""
        return {"rmse": _rmse(self.expected(outputs), targets)}

    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        return {"prediction": self.expected(outputs)}

    def curves(self, outputs: np.ndarray) -> tuple[str, dict[str, np.ndarray]]:
        return "Prediction", self.columns(outputs, None)

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.expected(outputs)

    def explained_name(self, outcome: Outcome) -> str:
        return f"predicted {printable(outcome.state() or 'value', 40)}"

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        return NumberScorer(values, options.weights)


@dataclass(frozen=True)
class Regression(NumberTask):
    """Least squares. The output and the targets are in standard deviations from the training mean."""

    mean: float
    spread: float
    """0 for a constant outcome, which is then predicted exactly."""

    name = "regression"
    words = ("regress", "regression")
    linear_scaling = "zscore"  # It keeps a straight line straight.
    tree_loss = "squares"

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        if values.min() == values.max():
            return cls(float(values[0]), 0.0)
        mean = np.average(values, weights=weights)
        return cls(float(mean), float(np.average((values - mean) ** 2, weights=weights) ** 0.5))

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        return (values - self.mean) / (self.spread or 1.0)

    def expected(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * outputs[:, 0]

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        residual = outputs - targets.values[:, None]
        weighted = targets.weights[:, None] * residual
        return float((weighted * residual).sum() / 2), weighted

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        return (targets.weights * (outputs[:, 0] - targets.values).square()).mean() / 2

    def dispersion(self, outputs: np.ndarray, targets: Targets) -> float:
        """The variance about the best line through the outputs.

        A few rows cannot show it, so they are made up to ten with rows that vary as standardised targets do.
        """
        root = np.sqrt(targets.weights)
        line = np.column_stack([root * outputs[:, 0], root])
        values = root * targets.values
        squared = ((line @ np.linalg.lstsq(line, values)[0] - values) ** 2).sum()
        n_free = max(targets.weights.sum() - 2, 0)
        return max(float(squared + max(8 - n_free, 0)) / max(n_free, 8), 1e-12)

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        return {"rmse": self.spread * _rmse(outputs[:, 0], targets)}

    def formula(self, outputs: np.ndarray) -> Formula:
        rule = ["The prediction is the score."]
        return Formula(["the score"], self.expected(outputs[None]), rule, "Prediction", unit=self.spread)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(float(state["mean"]), float(state["spread"]))


def _rmse(predicted: np.ndarray, targets: Targets) -> float:
    return float(np.sqrt(np.average((predicted - targets.values) ** 2, weights=targets.weights)))


class NumberScorer(Scorer):
    """A row of predictions is the expected outcome."""

    output = "The expected value"

    def predictions(self, task: NumberTask, outputs: np.ndarray) -> np.ndarray:
        return task.expected(outputs)[:, None]

    def given(self, scores: np.ndarray) -> Other:
        return Other(one_each(scores))

    def scores(self, predictions: np.ndarray) -> Scores:
        return NumberScores(self.truth, predictions[:, 0])

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        return {"observed": self.truth, "prediction": predictions[:, 0]}

    def summary(self, unit: str) -> list[list[str]]:
        return [["Outcome, median (quartiles)", quartiles(self.truth)]]

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(("rmse", "r2", "calibration_intercept"), "rmse", ("rmse", "mae", "r2"))

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        predicted = {name: each[:, 0] for name, each in by_name(predictions, other).items()}
        points = {
            name: curves.calibration(each, self.truth, self.weights, groups, are_shares=False)
            for name, each in predicted.items()
        }
        calibration = charts.calibration(points, "value", "mean")
        return [calibration, self._errors(predictions[:, 0]), self._sizes(predicted)]

    def _errors(self, predicted: np.ndarray) -> Chart:
        errors = predicted - self.truth
        counts, edges = np.histogram(
            errors.clip(*np.quantile(errors, [0.005, 0.995])).round(9), 25, weights=self.weights
        )
        bars = Curve("Model", np.array([(edges[1:] + edges[:-1]) / 2, counts]), "bars")
        caption = "How far the predictions lie from the outcomes. The outer bars hold the farthest 1%."
        return Chart("Errors", caption, "Predicted less observed", "Samples", [bars])

    def _sizes(self, predicted: dict[str, np.ndarray]) -> Chart:
        lines = []
        for name, each in predicted.items():
            pairs = np.column_stack([each, np.abs(each - self.truth)])
            bins = curves.bins_by(each, self.weights)
            means = [np.average(pairs[rows], axis=0, weights=self.weights[rows]) for rows in bins]
            lines.append(Curve(name, np.array(means).T[[0, 1, 1, 1]], "points"))
        limits = (0, 1.15 * max(line.points[1].max() for line in lines) or 1)
        caption = "Whether the model is less sure of some values than of others."
        return Chart(
            "Error by prediction", caption, "Mean predicted value", "Mean absolute error", lines, limits
        )
