"""`Classifier`: calibrated probabilities of two or more classes."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from unfilled.data.cohort import Cohort
from unfilled.data.leaks import warn_of_leaks
from unfilled.errors import InputError, warn
from unfilled.estimators import supervised
from unfilled.estimators.base import Estimator
from unfilled.estimators.classes import class_numbers, decide, find_classes, label_array, positive_class
from unfilled.estimators.validation import Validator
from unfilled.metrics.calibration import Calibration
from unfilled.models import registry, rules
from unfilled.models.base import View
from unfilled.models.tasks import Classification
from unfilled.training.trainer import Run


class Classifier(ClassifierMixin, Estimator):
    """Predicts a class from events or a table with gaps, with probabilities calibrated on held-out data.

    Args:
        model: A model's name, or a settings object such as `models.Summit(n_layers=8)`. `"auto"` is
            `"summit"` on events and `"anynet"` on a table.
        window: How much of each sample the model sees: a duration such as `"48h"`, a number for numeric
            times, or `"all"`. It counts back from `end` if the cohort has one, else on from `start`.
        step: The length of a bin. By default it is chosen from how often samples are observed.
        categorical: Variables to treat as categories although they hold numbers.
        pos_label: Of two classes, the one that metrics are about. By default 1, true or yes; else the rarer.
        threshold: Of two classes, `predict` gives the positive one from this probability on.
        max_epochs: The length of the schedule. By default it follows the size of the data.
        time_limit: Seconds that a fit may take. The schedule is shortened to fit.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        n_jobs: The number of threads; -1 for all cores.
        random_state: The seed.
        verbose: Whether to show progress. By default it shows in a terminal or notebook.

    Attributes:
        classes_: The labels, sorted: the order of the columns of `predict_proba`.
        pos_label_: The positive class; `None` with more than two.
        model_: The settings object that was fitted.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = Estimator._rules | {"threshold": rules.PROBABILITY.or_none()}

    def __init__(
        self,
        model: Any = "auto",
        *,
        window: Any = None,
        step: Any = None,
        categorical: Any = None,
        pos_label: Any = None,
        threshold: float | None = None,
        max_epochs: int | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
    ) -> None:
        self.model = model
        self.window = window
        self.step = step
        self.categorical = categorical
        self.pos_label = pos_label
        self.threshold = threshold
        self.max_epochs = max_epochs
        self.time_limit = time_limit
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None, groups: Any = None) -> Self:
        """Fit on a cohort, a frame, or a 2-D or 3-D array with NaN for gaps.

        `y` and `groups` are arrays in sample order, or names of outcomes or columns. Validation data serves
        stopping and calibration, and is never trained on; without it, the fit holds out its own, by group.
        """
        run = self._begin()
        data = supervised.training_data(X, y, groups)
        return self._fit(data, supervised.validation_data(data, X_val, y_val, type(self).__name__), run)

    def _fit(self, data: supervised.Labelled, given: supervised.Labelled | None, run: Run) -> Self:
        model = registry.resolve(self.model, auto="anynet" if data.cohort._store.clock is None else "summit")
        supervised.check_window(data, self.window)
        labels = label_array(data.outcomes)
        classes = find_classes(labels)
        targets = class_numbers(labels, classes)
        positive = positive_class(classes, targets, self.pos_label)
        self._check_threshold(classes)

        def fit_view(train: Cohort) -> tuple[View, Any]:
            view, step = self._fit_view(data.layout, train)
            warn_of_leaks(data.cohort, view.window, view.vocabulary, targets)
            return view, step

        validator = Validator(model, Classification(len(classes)), fit_view, run)
        with self._threads():
            if given is None:
                result = validator.with_own((data.cohort, targets), data.groups, targets)
            else:
                numbers = class_numbers(label_array(given.outcomes), classes, "y_val")
                if len(np.unique(numbers)) < 2:
                    warn(
                        "y_val has only one class, so stopping and calibration are unreliable. Give it all classes."
                    )
                result = validator.with_given((data.cohort, targets), (given.cohort, numbers))
        self._calibration = Calibration.fit(result.outputs, result.targets)[0]
        self.classes_, self._positive = classes, positive
        training = self._describe_training(data.cohort, result.view) | {"target": data.target}
        self._keep(model, data.layout, result.view, result.fitted, training)
        return self

    @property
    def pos_label_(self) -> Any:
        return None if self._positive is None else self.classes_.tolist()[self._positive]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, as (samples, classes) in the order of `classes_`."""
        return self._probabilities(self._cohort(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sample, unless `threshold` is set."""
        decisions = self._decide(self.predict_proba(X))
        return self.classes_[decisions]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. `y` is an array or an outcome's name."""
        cohort = self._cohort(X, supervised.name_in(y))
        kept, outcomes = supervised.labelled(cohort, y)
        numbers = class_numbers(label_array(outcomes), self.classes_, what=None)
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        return float(np.average(self._decide(self._probabilities(cohort[kept])) == numbers, weights=weights))

    def _labelled(self, X: Any, y: Any) -> tuple[Cohort, np.ndarray]:
        """The samples of `X` that have a label, and their class numbers."""
        cohort = self._cohort(X, supervised.name_in(y))
        kept, outcomes = supervised.labelled(cohort, y)
        return cohort[kept], class_numbers(label_array(outcomes), self.classes_)

    def _probabilities(self, cohort: Cohort) -> np.ndarray:
        return self._calibration.probabilities(self._outputs(cohort))

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        self._check_threshold(self.classes_)
        return decide(probabilities, self._positive, self.threshold)

    def _check_threshold(self, classes: np.ndarray) -> None:
        rules.check(self, self._rules)
        if self.threshold is not None and len(classes) > 2:
            raise InputError(f"threshold applies to two classes, but there are {len(classes)}. Leave it out.")

    def _state(self) -> dict[str, Any]:
        classes = {
            "labels": self.classes_.tolist(),
            "dtype": self.classes_.dtype.str,
            "positive": self._positive,
        }
        return super()._state() | {"classes": classes, "calibration": self._calibration.state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = super()._from_state(state)
        classes, dtype = state["classes"], state["classes"]["dtype"]
        self.classes_ = np.array(classes["labels"], dtype=str if "U" in dtype else dtype)
        self._positive = {None: None, 0: 0, 1: 1}[classes["positive"]]
        self._calibration = Calibration.from_state(state["calibration"], len(self.classes_))
        self._fitted = self.model_._restore(state["fitted"], self._view, Classification(len(self.classes_)))
        return self
