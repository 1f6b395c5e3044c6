"""`Classifier`: calibrated probabilities of two or more classes."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit, softmax
from sklearn.base import ClassifierMixin

from unfilled import rules
from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.outcomes import schedule_of
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted, warn
from unfilled.estimators.supervised import Supervised
from unfilled.fitting.run import Run
from unfilled.metrics.calibration import Calibration
from unfilled.tasks import Classification, Task, thresholds
from unfilled.tasks.classes import decide, find_classes, label_array, positive_class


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
        threshold: float | None = None,
        max_epochs: int | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        checkpoint: Any = None,
    ) -> None:
        super().__init__(
            model,
            window=window,
            step=step,
            categorical=categorical,
            allow=allow,
            max_epochs=max_epochs,
            time_limit=time_limit,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            checkpoint=checkpoint,
        )
        self.pos_label = pos_label
        self.threshold = threshold

    @property
    def classes_(self) -> np.ndarray:
        return self._task.classes

    @property
    def pos_label_(self) -> Any:
        return None if self._task.positive is None else self.classes_.tolist()[self._task.positive]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, as (samples, classes) in the order of `classes_`."""
        return self._probabilities(self._cohort(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sample, unless `threshold` is set."""
        decisions = self._decide(self.predict_proba(X))
        return self.classes_[decisions]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. `y` is an array or an outcome's name."""
        data = self._labelled(X, y)
        right = self._decide(self._probabilities(data.cohort)) == class_numbers(
            data.outcomes, self.classes_, None
        )
        return float(np.average(right, weights=data.select(sample_weight)))

    def choose_threshold(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        events_caught: float | None = None,
        false_alerts_per_day: float | None = None,
        allow: Any = None,
    ) -> Self:
        """Set `threshold`, in place, so that one metric of `evaluate` just meets its aim on validation data.

        The last two need data that was read with `every=`. `y` is by default the outcome's name at fit. Data that
        the model was trained on is refused, unless `allow` overrules that.
        """
        aims = {"sensitivity": sensitivity, "specificity": specificity, "events_caught": events_caught}
        name, aim = thresholds.one_aim(aims | {"false_alerts_per_day": false_alerts_per_day})
        data = self._allowing(allow)._unseen(X, y, "choose a threshold")
        if (positive := self._task.positive) is None:
            raise InputError(f"A threshold applies to two classes, but there are {len(self.classes_)}.")
        risk, is_case = (
            self._probabilities(data.cohort)[:, positive],
            self._targets(self._task, data.outcomes) == positive,
        )
        self.threshold = thresholds.threshold_for(
            name, aim, risk, is_case, schedule_of(data.cohort, data.target)
        )
        self._training = self._training | {"threshold": [self.threshold, name, aim]}
        return self

    def _chosen_for(self) -> str | None:
        """The aim for which `choose_threshold` set the threshold that it still has."""
        value, name, aim = getattr(self, "_training", {}).get("threshold", (None, None, None))
        return f"{name} of {aim:g}" if value is not None and value == self.threshold else None

    def _begin(self) -> Run:
        if aim := self._chosen_for():
            warn(f"The threshold for {aim} belonged to the earlier fit, and is dropped. Choose it again.")
            self.threshold = None
        return super()._begin()

    def _set_calibration(self, change: Calibration) -> None:
        super()._set_calibration(change)
        if self._chosen_for() and (positive := self._task.positive) is not None:
            outputs = np.zeros((1, 2))
            outputs[0, positive] = logit(np.clip(self.threshold or 0, 1e-300, 1 - 1e-16))
            # The threshold is one sample's own risk, which rounding must not leave below it.
            self.threshold = float(softmax(change(outputs), axis=1)[0, positive]) * (1 - 1e-12)
            self._training = self._training | {
                "threshold": [self.threshold, *self._training["threshold"][1:]]
            }

    def _revealing(self, task: Classification, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(classes=self._targets(task, values))

    def _values(self, y: Any, cohort: CohortData) -> np.ndarray:
        return label_array(y)

    def _fit_task(self, values: np.ndarray) -> Classification:
        classes = find_classes(values)
        self._check_threshold(classes)
        return Classification(
            classes, positive_class(classes, class_numbers(values, classes), self.pos_label)
        )

    def _targets(self, task: Classification, values: np.ndarray, name: str = "y") -> np.ndarray:
        return class_numbers(values, task.classes, name)

    def _lacks(self, values: np.ndarray) -> str | None:
        return "only one class" if len(np.unique(values)) < 2 else None

    def _counts(self, task: Classification, values: np.ndarray) -> list[tuple[str, int]]:
        counts = np.bincount(self._targets(task, values)).tolist()
        return [
            (f"of class {quoted(label)}", count) for label, count in zip(task.classes, counts, strict=True)
        ]

    def _probabilities(self, cohort: CohortData) -> np.ndarray:
        return softmax(self._calibrated(cohort), axis=1)

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        self._check_threshold(self.classes_)
        return decide(probabilities, self._task.positive, self.threshold)

    def _check_threshold(self, classes: np.ndarray) -> None:
        rules.check(self, self._rules)
        if self.threshold is not None and len(classes) > 2:
            raise InputError(f"threshold applies to two classes, but there are {len(classes)}. Leave it out.")
