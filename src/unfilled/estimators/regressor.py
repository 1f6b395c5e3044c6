"""`Regressor`: a predicted number."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.frames import series_of
from unfilled.data.cohort.outcomes import numbers_in
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.estimators.supervised import Supervised
from unfilled.tasks import Regression, Task
from unfilled.tasks.classes import one_dimensional

_LARGEST = 1e100


class Regressor(RegressorMixin, Supervised[Regression]):
    """Predicts a number from events or a table with gaps, by least squares.

    The arguments are those of `Classifier`, without `pos_label` and `threshold`.
    """

    _task_type: ClassVar[type[Task]] = Regression

    def predict(self, X: Any) -> np.ndarray:
        """The expected outcome of each sample."""
        return self._numbers(self._cohort(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². `y` is an array or an outcome's name."""
        data = self._labelled(X, y)
        return r2_score(data.outcomes, self._numbers(data.cohort), sample_weight=data.select(sample_weight))

    def _numbers(self, cohort: CohortData) -> np.ndarray:
        return self._task.values(self._calibrated(cohort))

    def _values(self, y: Any, cohort: CohortData) -> np.ndarray:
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

    def _lacks(self, values: np.ndarray) -> str | None:
        return "fewer than 5 values" if len(values) < 5 else None

    def _revealing(self, task: Regression, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(quantity=values)

    def _fit_task(self, values: np.ndarray) -> Regression:
        return Regression.fit(values)

    def _targets(self, task: Regression, values: np.ndarray, name: str = "y") -> np.ndarray:
        return task.targets(values)
