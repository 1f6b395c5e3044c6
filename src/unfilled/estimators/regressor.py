"""`Regressor`: a predicted number."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from unfilled.estimators.base import trained
from unfilled.estimators.supervised import Supervised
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². `y` is an array or an outcome's name."""
        own = trained(self)
        data = own.labelled(X, y, sample_weight)
        return r2_score(data.values, own.columns(data.cohort)["prediction"], sample_weight=data.weights)
