"""`Survival`: the risk of an event over time, from follow-up that may end before it."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from unfilled.estimators.base import trained
from unfilled.estimators.supervised import Supervised
from unfilled.metrics.survival import Concordance
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import length_of
from unfilled.tasks.survival import Hazards


class Survival(Supervised[Hazards]):
    """Predicts when an event happens, counted from the prediction time, as a hazard for each of a few intervals.

    `y` is a structured array of whether the event happened and when follow-up ended, as `Cohort.survival` and
    scikit-survival make it, or a dict of the keywords of `Cohort.survival`, which name outcomes or columns.
    The arguments are those of `Classifier`, without `pos_label` and `threshold`.

    Times and horizons are numbers in the unit of `y`. Where the events have dates, that unit is a day, and a
    duration such as `"5y"` works too.

    Examples:
        >>> import numpy as np, polars as pl, unfilled as uf
        >>> rng = np.random.default_rng(0)
        >>> age = rng.integers(40, 90, 300)
        >>> table = pl.DataFrame({"age": age, "years": rng.exponential(400 / age), "died": rng.random(300) < 0.7})
        >>> model = uf.Survival("linear", random_state=0).fit(table, dict(time="years", event="died"))
        >>> model.predict_survival(table[:3], [1, 5]).shape
        (3, 2)
    """

    _task_type: ClassVar[type[Task]] = Hazards

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def cuts_(self) -> np.ndarray:
        """Where each interval of constant hazard ends. The last is the longest follow-up in training."""
        return self._trained.task.cuts.copy()

    def predict(self, X: Any) -> np.ndarray:
        """A risk score, higher for a sooner event: the log cumulative hazard at the last cut."""
        return super().predict(X)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """The probability of no event up to each of `times`, as (samples, times)."""
        own = trained(self)
        given = [times] if np.ndim(times) == 0 else times
        lengths = np.array([length_of(each, own.view.window.clock, "times") for each in given])
        outputs = own.outputs(own.cohort(X))
        own.task.warn_past_follow_up(lengths.max(initial=0))
        return np.exp(-own.task.cumulative(outputs, lengths))

    def predict_risk(self, X: Any, horizon: Any) -> np.ndarray:
        """The probability of the event by `horizon`."""
        own = trained(self)
        cohort, length = own.cohort(X), length_of(horizon, own.view.window.clock)
        return own.task.columns(own.outputs(cohort), length, None)["risk"]

    def score(self, X: Any, y: Any) -> float:
        """Harrell's c-index."""
        own = trained(self)
        data = own.labelled(X, y)
        risk = own.task.risk_scores(own.outputs(data.cohort))
        return Concordance(data.values["event"], data.values["time"], risk)(np.ones(len(risk)))[0]
