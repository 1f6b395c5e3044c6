"""`risk_curve`: one subject's prediction at each of their prediction times."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from unfilled.analysis.explanation import picking
from unfilled.analysis.explanation.explain import attributed, explain
from unfilled.analysis.explanation.observed import Observed
from unfilled.analysis.explanation.results import time_text
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator, spaced
from unfilled.errors import InputError, counted, quoted
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.survival import Survival
from unfilled.report.text import Grid, Shown, aligned
from unfilled.tasks.classes import probability_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED, _MOST_LINES, _RANKED_AT = 30, 6, 12


def risk_curve(model: Any, X: Any, *, subject: Any = None, horizon: Any = None) -> "RiskCurve":
    """One subject's predictions over time. The result has `to_frame()`, `plot()` and `explain(at)`.

    Args:
        model: A fitted `Classifier`, `Regressor` or `Survival`.
        X: A cohort with prediction times, as from `every=`.
        subject: The id, where `X` has several.
        horizon: For survival, the time by which the risk is.
    """
    if not isinstance(model, Supervised) or not model.__sklearn_is_fitted__():
        raise InputError(
            "risk_curve takes a fitted Classifier, Regressor or Survival. Fit one first, or load it."
        )
    if not isinstance(X, Cohort) or data_of(X).end is None:
        raise InputError("A curve needs a cohort with prediction times. Read the events with every=.")
    if (horizon is None) == isinstance(model, Survival):
        raise InputError(
            "horizon= is the time by which a survival model's risk is. Give it for one, and for no other."
        )
    if subject is None and len(ids := np.unique(X.ids)) > 1:
        raise InputError(
            f"The data has {len(ids):,} subjects. Choose one with subject=, such as {quoted(ids[0])}."
        )
    cohort = model._cohort(X if subject is None else X[picking.of_subject(data_of(X), subject)])
    cohort = cohort[np.lexsort((cohort.stay_rows, cohort.anchor))]
    return RiskCurve(model, cohort, *_lines(model, cohort, horizon))


def _lines(model: Any, cohort: CohortData, horizon: Any) -> tuple[str, dict[str, np.ndarray]]:
    if isinstance(model, Classifier):
        probabilities = model._probabilities(cohort)
        if (positive := model._task.positive) is not None:
            return "Risk", {"risk": probabilities[:, positive]}
        return "Risk of each class", probability_columns(model.classes_, probabilities)
    if isinstance(model, Survival):
        return f"Risk within {horizon}", {"risk": model._risk(cohort, horizon)}
    return "Prediction", {"prediction": model._numbers(cohort)}


@dataclass(frozen=True, repr=False, eq=False)
class RiskCurve(Shown):
    _model: Supervised
    _cohort: CohortData
    _scale: str
    _lines: dict[str, np.ndarray]

    def to_frame(self) -> pl.DataFrame:
        """`id`, `prediction_time`, and `risk`; with more than two classes each `p_<class>`, or else `prediction`."""
        return pl.DataFrame({"id": self._cohort.ids} | self._cohort.prediction_column() | self._lines)

    def explain(self, at: Any = None, **keywords: Any) -> Any:
        """`explain`, with its keywords, of the last prediction by the time `at`; by default, of the very last."""
        return explain(self._model, self._cohort[picking.sample_at(self._cohort, at)], **keywords)

    def plot(self, path: str | os.PathLike[str] | None = None, *, n_variables: int = 6) -> "Figure":
        """The curve, above the observations of the variables that moved it most. With a `path`, it is saved."""
        from unfilled.report import risk_plot, style

        if not isinstance(n_variables, int) or not 0 <= n_variables <= 50:
            raise InputError(f"n_variables must be a whole number from 0 to 50, not {n_variables!r}.")
        cohort, model = self._cohort, self._model
        observed = Observed.of(cohort, model._view, once=True).frame().drop_nulls("time")
        lines = dict(sorted(self._lines.items(), key=lambda line: -line[1].max())[:_MOST_LINES])
        course = risk_plot.PredictionSeries(
            cohort.prediction_column()["prediction_time"],
            np.zeros(len(cohort)) if cohort.stay is None else cohort.stay,
            {name.capitalize() if len(lines) == 1 else name: values for name, values in lines.items()},
            self._scale,
            getattr(model, "threshold", None),
            self._is_positive(),
        )
        variables = [name for name in self._ranked() if name in observed["variable"]] if n_variables else []
        return style.save(risk_plot.draw(course, observed, variables[:n_variables], self._heading()), path)

    def _ranked(self) -> pl.Series:
        """By how much a variable's attribution varies along the curve."""
        some = self._cohort[spaced(len(self._cohort), _RANKED_AT)]
        rows = attributed(self._model, some, True, 4, generator(0))._rows
        size, share = pl.col("attribution"), pl.len() / len(some)
        spread = (size**2).mean() * share - (size.mean() * share) ** 2
        ranked = rows.group_by("variable").agg(spread=spread.round(12), size=size.abs().sum())
        return ranked.sort(-pl.col("spread"), -pl.col("size"), "variable")["variable"]

    def _is_positive(self) -> np.ndarray | None:
        model, target = self._model, self._model._training["target"]
        if not isinstance(model, Classifier) or model._task.positive is None:
            return None
        try:
            labels = self._cohort.outcome(target).cast(pl.String).fill_null("")
        except InputError:  # New data has no outcomes.
            return None
        return class_numbers(labels.to_numpy(), model.classes_, None) == model._task.positive

    def _heading(self) -> str:
        target = self._model._training["target"]
        about = f" of {quoted(target)}" if isinstance(target, str) else ""
        if (positive := getattr(self._model, "pos_label_", None)) is not None:
            about += f" {'being' if about else 'of'} {quoted(positive)}"
        what, size = self._scale.removesuffix(" of each class"), counted(len(self._cohort), "prediction")
        return f"{what}{about} for subject {self._cohort.ids[0]} ({size})"

    def _parts(self) -> list[Any]:
        shown = np.unique(np.linspace(0, len(self._cohort) - 1, _MOST_LISTED).round().astype(int))
        frame = self.to_frame()[shown]
        columns = [map(time_text, frame["prediction_time"]), *(aligned(frame[name]) for name in self._lines)]
        table = Grid([["Time", *self._lines], *zip(*columns, strict=True)], "<" + ">" * len(self._lines))
        more = [f"{len(shown)} of them are shown."] if len(shown) < len(self._cohort) else []
        return [self._heading(), table, *more]
