"""`Survival`: the risk of an event over time, from follow-up that may end before it."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from unfilled.data.cells.clock import storable
from unfilled.data.cohort.follow_up import follow_up_of
from unfilled.errors import InputError, kw
from unfilled.estimators.base import shared_arguments, trained
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.supervised import Supervised
from unfilled.metrics.survival import Concordance
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import length_of
from unfilled.tasks.survival import Hazards


class Survival(Supervised[Hazards]):
    """Predicts when an event happens, counted from the prediction time, as a hazard for each of a few intervals.

    `y` is a structured array of whether the event happened and when follow-up ended, as `Cohort.survival` and
    scikit-survival make it, or a dict of the keywords of `Cohort.survival`, which name outcomes or columns.
    Where other kinds of event compete, each has hazards of its own, and a risk is the cumulative incidence.

    The arguments are those of `Classifier`, with `horizon` in place of `pos_label`, `ordered` and `threshold`. It is
    the time by which `predict`, scores and explanations take the risk. The fit uses all follow-up, so it can be
    changed afterwards.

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

    def __init__(
        self,
        model: Any = "auto",
        *,
        horizon: Any = None,
        window: Any = None,
        step: Any = None,
        categorical: Any = None,
        allow: Any = None,
        max_epochs: int | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        checkpoint: Any = None,
    ) -> None:
        super().__init__(**shared_arguments(locals()))
        self.horizon = horizon

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def cuts_(self) -> np.ndarray:
        """Where each interval of constant hazard ends. The last is the longest follow-up in training."""
        return self._trained.task.baselines[0].cuts.copy()

    @property
    def causes_(self) -> list[str]:
        """The names of the event and of those that compete with it; empty where none does."""
        return [cause for cause in self._trained.task.causes if cause]

    def predict(self, X: Any) -> np.ndarray:
        """A risk score: the complementary log-log of the risk by `horizon`.

        Without one, it is by the time of three quarters of the training events.
        """
        own = trained(self)
        return own.task.risk_scores(own.outputs(own.cohort(X)))

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """The probability of no event of any kind up to each of `times`, as (samples, times)."""
        own = trained(self)
        given = [times] if np.ndim(times) == 0 else times
        lengths = np.array([length_of(each, own.view.window.clock, "times") for each in given])
        outputs = own.outputs(own.cohort(X))
        own.task.warn_past_follow_up(lengths.max(initial=0))
        return np.exp(-own.task.cumulative(outputs, lengths).sum(axis=0))

    def predict_risk(self, X: Any, horizon: Any = None, *, cause: Any = None) -> np.ndarray:
        """The probability of the event by `horizon`, which is by default the model's; or that of another `cause`."""
        own = trained(self).focused(horizon, cause)
        if own.task.horizon is None:
            raise InputError(f"A risk is by some time. Give {kw.horizon}, here or to the model.")
        return own.columns(own.cohort(X))["risk"]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's c-index, of the events by `horizon` if the model has one."""
        own = trained(self)
        data = own.labelled(X, y, sample_weight)
        ended = follow_up_of(data.values)
        if own.task.horizon is not None:
            ended = replace(ended, event=ended.event & (ended.time <= own.task.horizon))
        return Concordance(ended, own.task.risk_scores(own.outputs(data.cohort))).harrell(data.weights)

    def _fit_task(self, data: Labelled) -> Hazards:
        if self.horizon is not None:
            length_of(self.horizon, data.cohort.store.clock)  # Refuses a wrong one before the time is spent.
        return super()._fit_task(data)

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["parameters"]["horizon"] = storable(self.horizon)
        return state
