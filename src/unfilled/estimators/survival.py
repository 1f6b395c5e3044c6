"""`Survival`: the risk of an event over time, from follow-up that may end before it."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.clock import DAY, microseconds, plain_number
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.survival import checked, needs_end
from unfilled.errors import InputError, quoted, warn
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.supervised import Supervised
from unfilled.metrics.survival import Concordance
from unfilled.tasks import Hazards, Task


class Survival(Supervised[Hazards]):
    """Predicts when an event happens, counted from the prediction time, as a hazard for each of a few intervals.

    `y` is a structured array of whether the event happened and when follow-up ended, as `Cohort.survival` and
    scikit-survival make it, or a dict of the keywords of `Cohort.survival`, which name outcomes or columns.
    The arguments are those of `Classifier`, without `pos_label` and `threshold`.

    Times and horizons are numbers in the unit of `y`. Where the events have dates, that unit is a day, and a
    duration such as `"5y"` works too.
    """

    _task_type: ClassVar[type[Task]] = Hazards

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def cuts_(self) -> np.ndarray:
        """Where each interval of constant hazard ends. The last is the longest follow-up in training."""
        return self._task.cuts.copy()

    def predict(self, X: Any) -> np.ndarray:
        """A risk score, higher for a sooner event: the log cumulative hazard at the last cut."""
        outputs = self._calibrated(self._cohort(X))
        return self._task.risk_scores(outputs)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """The probability of no event up to each of `times`, as (samples, times)."""
        check_is_fitted(self)
        lengths = np.array(
            [self._horizon(each, "times") for each in ([times] if np.ndim(times) == 0 else times)]
        )
        return np.exp(-self._task.cumulative(self._calibrated(self._cohort(X)), self._followed(lengths)))

    def predict_risk(self, X: Any, horizon: Any) -> np.ndarray:
        """The probability of the event by `horizon`."""
        return self._risk(self._cohort(X), horizon)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's c-index."""
        data = self._labelled(X, y)
        risk = self._task.risk_scores(self._calibrated(data.cohort))
        return Concordance(data.outcomes["event"], data.outcomes["time"], risk)(np.ones(len(risk)))[0]

    def _risk(self, cohort: CohortData, horizon: Any) -> np.ndarray:
        length = self._followed(np.array([self._horizon(horizon)]))[0]
        return self._task.risk_by(self._calibrated(cohort), length)

    def _horizon(self, value: Any, name: str = "horizon") -> float:
        return length_of(value, self._view.window.clock, name)

    def _followed(self, lengths: np.ndarray) -> np.ndarray:
        if lengths.max(initial=0) > (longest := self._task.cuts[-1]):
            warn(
                f"No training sample was followed past {longest:g}, so the risk by {lengths.max():g} assumes "
                "that the last hazard goes on."
            )
        return lengths

    def _check_period(self, data: Labelled) -> None:
        if data.cohort.store.clock is not None and data.cohort.end is None and data.layout.n_steps is None:
            raise needs_end()

    def _values(self, y: Any, cohort: CohortData) -> np.ndarray:
        return checked(y)

    def _lacks(self, values: np.ndarray) -> str | None:
        return None if values["event"].any() else "no event"

    def _counts(self, task: Hazards, values: np.ndarray) -> list[tuple[str, int]]:
        return [("with the event", task.n_events)]

    def _revealing(self, task: Hazards, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(values["event"].astype(np.int64), values["time"])

    def _fit_task(self, values: np.ndarray) -> Hazards:
        if not values["event"].any():
            raise InputError("y has no event, so there is no hazard to learn. Check event= and event_value=.")
        if not values["time"].any():
            raise InputError("Every survival time is 0, so there is no hazard to learn. Check the times.")
        return Hazards.fit(values["event"], values["time"])

    def _targets(self, task: Hazards, values: np.ndarray, name: str = "y") -> np.ndarray:
        return task.targets(values["event"], values["time"])


def length_of(value: Any, clock: Any, name: str) -> float:
    """A length of follow-up that the user gave as `name`, in the unit of the survival times."""
    dated = clock is not None and not clock.numeric
    is_duration = dated and microseconds(value) is not None
    length = clock.length(value, name) / DAY if is_duration else plain_number(value)
    if length is None or length < 0:
        expected = (
            'a number of days or a duration such as "6mo" or "5y"'
            if dated
            else "a number in the unit of the times, which are plain numbers (five years are 1826 if they are days)"
        )
        raise InputError(f"{name}= must be {expected}, from 0, not {quoted(value)}.")
    return length
