"""`Regressor`: a predicted number."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw
from unfilled.estimators.base import trained
from unfilled.estimators.residuals import HeldOutErrors, Residuals
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.trained import Trained, TrainedSupervised, Usage
from unfilled.models.base import Part
from unfilled.tasks.base import Task
from unfilled.tasks.regression import Regression


class Regressor(RegressorMixin, Supervised[Regression]):
    """Predicts a number from events or a table with gaps, by least squares.

    The arguments are those of `Classifier`, without `pos_label`, `ordered` and `threshold`.

    Examples:
        >>> import unfilled as uf
        >>> table = uf.datasets.simulate(300).static.drop("patient")
        >>> model = uf.Regressor("linear", random_state=0).fit(table, "age")
        >>> model.variables_, model.predict(table[:3]).shape
        (['sex', 'smoker'], (3,))
    """

    _task_type: ClassVar[type[Task]] = Regression

    def predict(self, X: Any) -> np.ndarray:
        """The expected outcome of each sample."""
        return super().predict(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The lower and the upper end of each sample's prediction interval, as (samples, 2).

        It holds the outcome for the share `coverage` of new samples, among those with many gaps as among those with
        few. It comes from the residuals that were held out in the fit, or in the last `recalibrate` or `update`.
        """
        own = trained(self)
        return interval_of(own, own.cohort(X), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². `y` is an array or an outcome's name."""
        own = trained(self)
        data = own.labelled(X, y, sample_weight)
        return r2_score(data.values, own.columns(data.cohort)["prediction"], sample_weight=data.weights)

    def _with_residuals(self, parts: TrainedSupervised, held: Part, outputs: np.ndarray) -> TrainedSupervised:
        if np.isnan(outputs).all():
            return replace(parts, residuals=None)
        predict = replace(parts, usage=Usage(device=self.device, n_jobs=self.n_jobs)).outputs
        errors = HeldOutErrors.of(held, outputs, parts.view, predict)
        return replace(parts, residuals=Residuals.fit(errors, parts.view))


def interval_of(model: Trained, cohort: CohortData, coverage: Any) -> np.ndarray:
    """`Regressor.predict_interval`, of samples that have been judged already."""
    if not isinstance(model, TrainedSupervised) or not isinstance(model.task, Regression):
        raise InputError(f"{kw.coverage} applies to a Regressor. For the doubt in a risk, use stability.")
    if not rules.SHARE.holds(coverage) or not coverage:
        raise InputError(f"{kw.coverage} must be a share between 0 and 1, such as 0.9, not {coverage!r}.")
    if model.residuals is None:
        raise InputError(
            "The model has no held-out residuals: it is of an earlier release, a member of an ensemble, or had too few "
            "samples. Fit it anew, or recalibrate it on data that it has not seen."
        )
    half = model.task.spread * model.residuals.half_widths(cohort, model.view, coverage)
    return model.task.expected(model.outputs(cohort))[:, None] + np.outer(half, [-1, 1])
