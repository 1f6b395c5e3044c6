"""`risk_curve`: one subject's prediction at each of their prediction times."""

import copy
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from unfilled.analysis.explanation.explain import attributed, explain
from unfilled.analysis.explanation.observed import Observed
from unfilled.analysis.explanation.results import time_text
from unfilled.data.cells import times
from unfilled.data.cells.clock import plain_number
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator, spaced
from unfilled.errors import InputError, counted, kw, listed, quoted
from unfilled.estimators.base import trained
from unfilled.estimators.predictions import per_sample
from unfilled.estimators.supervised import Supervised
from unfilled.report.text import Grid, Shown, aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 30
_MOST_LINES = 6
_RANKED_AT = 12


def risk_curve(model: Any, X: Any, *, subject: Any = None, horizon: Any = None) -> "RiskCurve":
    """One subject's predictions over time. The result has `to_frame()`, `plot()` and `explain(at)`.

    Args:
        model: A fitted `Classifier`, `Regressor` or `Survival`.
        X: A cohort with prediction times, as from `every=`.
        subject: The id, where `X` has several.
        horizon: For survival, the time by which the risk is; by default, the model's own.
    """
    if not isinstance(model, Supervised) or not model.__sklearn_is_fitted__():
        raise InputError(
            "risk_curve takes a fitted Classifier, Regressor or Survival. Fit one first, or load it."
        )
    if not isinstance(X, Cohort) or data_of(X).end is None:
        raise InputError(f"A curve needs a cohort with prediction times. Read the events with {kw.every}.")
    own = trained(model).focused(horizon)
    if (horizon := own.usage.horizon) is None and own.task.takes_horizon:
        raise InputError(f"A survival model's risk is by some time. Give {kw.horizon}.")
    if subject is None and len(ids := np.unique(X.ids)) > 1:
        raise InputError(
            f"The data has {len(ids):,} subjects. Choose one with {kw.subject}, such as {quoted(ids[0])}."
        )
    cohort = own.cohort(X if subject is None else X[of_subject(data_of(X), subject)])
    cohort = cohort[np.lexsort((cohort.stay_rows, cohort.anchor))]
    scale, lines = own.task.curves(own.outputs(cohort))
    model = model if horizon is None else copy.copy(model).set_params(horizon=horizon)
    return RiskCurve(model, cohort, scale if horizon is None else f"{scale} within {horizon}", lines)


@dataclass(frozen=True, repr=False, eq=False)
class RiskCurve(Shown):
    """One subject's predictions, in the order of their times. It prints as a table."""

    _model: Supervised
    _cohort: CohortData
    _scale: str
    _lines: dict[str, np.ndarray]

    def to_frame(self) -> pl.DataFrame:
        """The id, `prediction_time`, and `risk`; with more than two classes each `p_<class>`, or else `prediction`."""
        return per_sample(self._cohort, self._lines)

    def explain(self, at: Any = None, **keywords: Any) -> Any:
        """`explain`, with its keywords, of the last prediction by the time `at`; by default, of the very last."""
        return explain(self._model, self._cohort[sample_at(self._cohort, at)], **keywords)

    def plot(self, path: str | os.PathLike[str] | None = None, *, n_variables: int = 6) -> "Figure":
        """The curve, above the observations of the variables that moved it most. With a `path`, it is saved."""
        from unfilled.report import risk_plot, style

        if not isinstance(n_variables, int) or not 0 <= n_variables <= 50:
            raise InputError(f"n_variables must be a whole number from 0 to 50, not {n_variables!r}.")
        cohort = self._cohort
        model = trained(self._model)
        observed = Observed.of(cohort, model.view, once=True).frame().drop_nulls("time")
        lines = dict(sorted(self._lines.items(), key=lambda line: -line[1].max())[:_MOST_LINES])
        series = risk_plot.RiskLines(
            cohort.prediction_column()["prediction_time"],
            np.zeros(len(cohort)) if cohort.stay is None else cohort.stay,
            {name.capitalize() if len(lines) == 1 else name: values for name, values in lines.items()},
            self._scale,
            model.usage.threshold,
            self._is_positive(),
        )
        variables = [name for name in self._ranked() if name in observed["variable"]] if n_variables else []
        return style.save(risk_plot.draw(series, observed, variables[:n_variables], self._heading()), path)

    def _ranked(self) -> pl.Series:
        """The variables, by how much their attribution varies along the curve."""
        some = self._cohort[spaced(len(self._cohort), _RANKED_AT)]
        rows = attributed(trained(self._model), some, True, 4, generator(0))._rows
        size = pl.col("attribution")
        share = pl.len() / len(some)
        spread = (size**2).mean() * share - (size.mean() * share) ** 2
        ranked = rows.group_by("variable").agg(spread=spread.round(12), size=size.abs().sum())
        return ranked.sort(-pl.col("spread"), -pl.col("size"), "variable")["variable"]

    def _is_positive(self) -> np.ndarray | None:
        own = trained(self._model)
        if not isinstance(own.record.target, str):
            return None
        try:
            return own.task.is_case(self._cohort.outcome(own.record.target))
        except InputError:  # New data has no outcomes.
            return None

    def _heading(self) -> str:
        own = trained(self._model)
        target = own.record.target
        about = f" of {quoted(target)}" if isinstance(target, str) else ""
        if (positive := own.task.pos_label) is not None:
            about += f" {'being' if about else 'of'} {quoted(positive)}"
        what = self._scale.removesuffix(" of each class")
        size = counted(len(self._cohort), "prediction")
        return f"{what}{about} for subject {self._cohort.ids[0]} ({size})"

    def _parts(self) -> list[Any]:
        shown = np.unique(np.linspace(0, len(self._cohort) - 1, _MOST_LISTED).round().astype(int))
        frame = self.to_frame()[shown]
        columns = [map(time_text, frame["prediction_time"]), *(aligned(frame[name]) for name in self._lines)]
        table = Grid([["Time", *self._lines], *zip(*columns, strict=True)], "<" + ">" * len(self._lines))
        more = [f"{len(shown)} of them are shown."] if len(shown) < len(self._cohort) else []
        return [self._heading(), table, *more, *trained(self._model).caveats]


def of_subject(cohort: CohortData, subject: Any) -> np.ndarray:
    """The positions of one subject's samples."""
    ids = cohort.ids.astype(str)
    if not len(rows := np.flatnonzero(ids == str(subject))):
        raise InputError(
            f"The data has no subject {quoted(subject)}, or it was set aside on reading. "
            f"Choose from {listed(np.unique(cohort.ids))}."
        )
    return rows


def sample_at(cohort: CohortData, at: Any) -> int:
    """The position of the last prediction time by `at`, or without it of the very last."""
    clock = cohort.store.clock
    end = cohort.end
    if clock is None or end is None:
        raise InputError(
            f"{kw.at} is for data with prediction times. Leave it out, or read the events with {kw.every}."
        )
    moment = np.inf if at is None else None
    if moment is None and (clock.numeric or plain_number(at) is None):
        moment = times.moment(at, "at", clock, cohort.roles)
    if moment is None:
        example = clock.spell(end[-1]) if clock.kind == "duration" else str(clock.to_series(end[-1:])[0])
        raise InputError(
            f"{kw.at} takes a time on the events' clock, such as {quoted(example)}, not {quoted(at)}."
        )
    if not len(rows := np.flatnonzero(end <= moment + clock.tolerance * (cohort.every or 0))):
        raise InputError(f"There is no prediction time by {quoted(at)}. Choose a later {kw.at}.")
    return int(rows[np.argsort(end[rows], kind="stable")[-1]])
