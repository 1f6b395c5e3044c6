"""`Classifier`: calibrated probabilities of two or more classes."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit, softmax
from sklearn.base import ClassifierMixin

from unfilled import rules
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.outcomes import schedule_of
from unfilled.errors import InputError, warn
from unfilled.estimators.base import allowing, shared_arguments, trained
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.record import ChosenThreshold
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.trained import TrainedSupervised
from unfilled.metrics.calibration import Calibration
from unfilled.metrics.curves import Risks
from unfilled.models.base import as_json
from unfilled.tasks import thresholds
from unfilled.tasks.base import Task
from unfilled.tasks.classification import Classification
from unfilled.tasks.ordered import Ordered, order_of


class Classifier(ClassifierMixin, Supervised[Classification]):
    """Predicts a class from events or a table with gaps, with probabilities calibrated on held-out data.

    Args:
        model: A model's name, or a settings object such as `models.Summit(n_layers=8)`. `"auto"` is
            an ensemble of a linear model, boosting and a network.
        window: How much of each sample the model sees: a duration such as `"48h"`, a number for numeric
            times, or `"all"`. It counts back from `end` if the cohort has one, else on from `start`.
        step: The length of a bin. By default it is chosen from how often samples are observed.
        categorical: Variables to treat as categories although they hold numbers.
        allow: Words that overrule refusals which rest on a suspicion, such as that of a leak. Each refusal gives
            its word.
        pos_label: Of two classes, the one that metrics are about. By default 1, true, yes, positive, dead or the
            like; else the rarer.
        ordered: The classes from the lowest to the highest, if they have an order; or `True` for numbers. The
            model then learns what the steps between them share.
        threshold: Of two classes, `predict` gives the positive one from this probability on.
        max_epochs: The length of a network's schedule. By default it follows the size of the data.
        time_limit: Seconds that a fit may take. Folds are dropped and schedules shortened to fit.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        n_jobs: The number of threads; -1 for all cores.
        random_state: The seed.
        verbose: Whether to show progress. By default it shows in a terminal or notebook.
        checkpoint: A folder in which a fit keeps its progress. The same fit, run again, goes on from there.
            Without a `random_state`, the seed is then 0.

    Attributes:
        classes_: The labels, sorted: the order of the columns of `predict_proba`.
        pos_label_: The positive class; `None` with more than two.
        model_: The settings object that was fitted.

    Examples:
        >>> import unfilled as uf
        >>> events, static, labels = uf.datasets.simulate(300)
        >>> roles = dict(id="patient", time="time", variable="test", value="result", start="admitted")
        >>> train, test = uf.read_events(events, static=static, labels=labels, **roles).split(0.2, random_state=0)
        >>> model = uf.Classifier("linear", window="48h", random_state=0).fit(train, "died")
        >>> model.pos_label_, model.predict_proba(test).shape
        ('yes', (60, 2))
    """

    _task_type: ClassVar[type[Task]] = Classification
    _rules: ClassVar[dict[str, rules.Rule]] = Supervised._rules | {"threshold": rules.PROBABILITY.or_none()}

    def __init__(
        self,
        model: Any = "auto",
        *,
        window: Any = None,
        step: Any = None,
        categorical: Any = None,
        allow: Any = None,
        pos_label: Any = None,
        ordered: Any = None,
        threshold: float | None = None,
        max_epochs: int | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        checkpoint: Any = None,
    ) -> None:
        super().__init__(**shared_arguments(locals()))
        self.pos_label = pos_label
        self.ordered = ordered
        self.threshold = threshold

    @property
    def classes_(self) -> np.ndarray:
        return self._trained.task.classes

    @property
    def pos_label_(self) -> Any:
        return self._trained.task.pos_label

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, as (samples, classes) in the order of `classes_`."""
        own = trained(self)
        return own.task.probabilities(own.outputs(own.cohort(X)))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sample, unless `threshold` is set."""
        return super().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. `y` is an array or an outcome's name."""
        own = trained(self)
        data = own.labelled(X, y, sample_weight)
        decisions = own.task.decide(own.task.probabilities(own.outputs(data.cohort)), self.threshold)
        is_right = decisions == class_numbers(data.values, self.classes_, None)
        return float(np.average(is_right, weights=data.weights))

    def choose_threshold(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        events_caught: float | None = None,
        false_alerts_per_day: float | None = None,
        sample_weight: Any = None,
        allow: Any = None,
    ) -> Self:
        """Set `threshold`, in place, so that one metric of `evaluate` just meets its aim on validation data.

        The last two need data that was read with `every=`. `y` is by default the outcome's name at fit. Data that
        the model was trained on is refused, unless `allow` overrules that.
        """
        aims = {"sensitivity": sensitivity, "specificity": specificity, "events_caught": events_caught}
        name, aim = thresholds.one_aim(aims | {"false_alerts_per_day": false_alerts_per_day})
        own = trained(allowing(self, allow))
        data = own.unseen(X, y, sample_weight, "choose a threshold")
        if (positive := own.task.positive) is None:
            raise InputError(f"A threshold applies to two classes, but there are {len(self.classes_)}.")
        risk = own.task.probabilities(own.outputs(data.cohort))[:, positive]
        risks = Risks.of(risk, own.task.encode(data.values, "y") == positive, data.weights)
        schedule = schedule_of(data.cohort, data.outcome.state())
        self._set_threshold(ChosenThreshold(thresholds.threshold_for(name, aim, risks, schedule), name, aim))
        return self

    def _set_threshold(self, chosen: ChosenThreshold) -> None:
        self.threshold = chosen.value
        self._note(threshold=chosen)

    def _keep(self, parts: TrainedSupervised[Classification]) -> Self:
        if chosen := self._chosen():
            warn(
                f"The threshold for {chosen.purpose} belonged to the earlier fit, and is dropped. Choose it again."
            )
            self.threshold = None
        return super()._keep(parts)

    def _chosen(self) -> ChosenThreshold | None:
        return trained(self).chosen_threshold if self.__sklearn_is_fitted__() else None

    def _fit_task(self, data: Labelled) -> Classification:
        task = Classification.fit(data.values, data.weights, self.pos_label)
        if self.ordered is not None and self.ordered is not False:
            order = order_of(task.classes, self.ordered)
            if len(order) > 2:
                task = Ordered.of(task, order, task.targets(data.values, data.weights))
            elif self.pos_label is None:
                task = replace(task, positive=int(order[-1]))
        rules.check(self, self._rules)
        task.check_threshold(None if self._chosen() else self.threshold)
        return task

    def _stored_task(self, state: dict[str, Any]) -> Classification:
        return (
            Ordered.from_state(state[Ordered.name]) if Ordered.name in state else super()._stored_task(state)
        )

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["parameters"]["ordered"] = as_json(self.ordered)
        return state

    def _follow(self, change: Calibration) -> None:
        own = trained(self)
        if (chosen := own.chosen_threshold) and (positive := own.task.positive) is not None:
            outputs = np.zeros((1, 2))
            outputs[0, positive] = logit(np.clip(chosen.value, 1e-300, 1 - 1e-16))
            # The threshold is one sample's own risk, which rounding must not leave below it.
            moved = float(softmax(change(outputs), axis=1)[0, positive]) * (1 - 1e-12)
            self._set_threshold(chosen._replace(value=moved))
