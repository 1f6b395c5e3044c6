"""What all estimators share: the arguments, the view of the data, and saving."""

import copy
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from unfilled import rules
from unfilled.checks.doubts import OPEN_WORD, Doubts, judge
from unfilled.checks.screening import GuardedOutcome, screen
from unfilled.data.cells import times
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Notes
from unfilled.data.cohort import selection
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator
from unfilled.data.formats.atomic import writable_folder
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, quoted, refuse, warn
from unfilled.estimators import model_file
from unfilled.estimators.checkpoints import CheckpointFolder
from unfilled.estimators.inputs import Layout
from unfilled.estimators.keys import check_repeatable, fit_key, hashed
from unfilled.estimators.labelled import group_column, names_in
from unfilled.features.fingerprint import fingerprint
from unfilled.features.variable_types import Rules
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.fitting.run import Run
from unfilled.models import registry
from unfilled.models.base import Fitted, Model, View
from unfilled.models.networks.fitted import FittedNetwork
from unfilled.training.devices import choose_device, threads


class Estimator(BaseEstimator):
    model_: Model
    _layout: Layout
    _view: View
    _fitted: Fitted
    _training: dict[str, Any]
    """Counts, scores and the fingerprint of the training data. No rows and no ids."""

    _notes: Sequence[str] = ()
    """What the last fit did to the inputs, for its summary. It may name rare values, so it is not saved."""
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "max_epochs": rules.COUNT.or_none(),
        "time_limit": rules.POSITIVE.or_none(),
        "n_jobs": rules.NOT_ZERO.or_none(),
    }

    def __init__(
        self,
        model: Any = "auto",
        *,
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
        self.model = model
        self.window = window
        self.step = step
        self.categorical = categorical
        self.allow = allow
        self.max_epochs = max_epochs
        self.time_limit = time_limit
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def variables_(self) -> list[str]:
        """The names of the variables that the model uses."""
        check_is_fitted(self)
        return list(self._view.vocabulary.names)

    @property
    def n_epochs_(self) -> int:
        """The number of epochs that were run, for a model that is one network."""
        check_is_fitted(self)
        if not isinstance(self._fitted, FittedNetwork):
            raise AttributeError("Only a model that is one network has n_epochs_.")
        return self._fitted.history.n_epochs

    @property
    def n_features_in_(self) -> int:
        return len(self._layout.columns or self._view.vocabulary)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not (self._layout.columns and self._layout.named):
            raise AttributeError("Only a model that was fitted on a frame has feature_names_in_.")
        return np.array(self._layout.columns, dtype=object)

    def embed(self, X: Any) -> np.ndarray:
        """The network's vector for each sample, as (samples, width)."""
        cohort = self._cohort(X)
        if not isinstance(self._fitted, FittedNetwork):
            raise InputError(
                f"embed needs one network, not {quoted(registry.name_of(self.model_))}. Fit one, such as "
                'model="anynet", or take it from an ensemble with .member(name).'
            )
        with self._threads():
            return self._fitted.embed(cohort, choose_device(self.device))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `load` reads. It holds no training rows, ids or rare levels."""
        check_is_fitted(self)
        model_file.write(path, self._state())

    def _threads(self) -> AbstractContextManager[None]:
        return threads(self.n_jobs)

    def _begin(self) -> Run:
        """Check the arguments and start the clock."""
        rules.check(self, self._rules)
        deadline = math.inf if self.time_limit is None else time.monotonic() + self.time_limit
        seed = self.random_state
        if self.checkpoint is not None:
            seed = 0 if seed is None else seed
            check_repeatable(seed, "checkpoint")
        device = choose_device(self.device)
        return Run(generator(seed), device, self.max_epochs, deadline, self.verbose, n_jobs=self.n_jobs)

    def _key(self, facts: list[Any]) -> str:
        return fit_key(self, hashed(facts))

    def _begun_in_format_1(self, key: Callable[[], str]) -> bool:
        """Whether the checkpoints hold this fit from a release that named its folder by the key alone."""
        return (
            self.checkpoint is not None and (writable_folder(self.checkpoint, "checkpoint") / key()).is_dir()
        )

    def _resumable(self, run: Run, key: Callable[[], str], view: View) -> Run:
        """With checkpoints, if they are wanted. Only then is the key worked out."""
        if self.checkpoint is None:
            return run
        name = key() if self._begun_in_format_1(key) else hashed([key(), view.vocabulary.state()])
        return replace(
            run, checkpoints=CheckpointFolder(writable_folder(self.checkpoint, "checkpoint") / name)
        )

    @property
    def _allowed(self) -> tuple[str, ...]:
        return () if self.allow is None else names(self.allow)

    def _allowing(self, allow: Any) -> Self:
        """A shallow copy for one call, which overrules these suspicions too."""
        return self if allow is None else copy.copy(self).set_params(allow=[*self._allowed, *names(allow)])

    def _window(self, layout: Layout, cohort: CohortData) -> tuple[Window, Any]:
        """The window of a fit on `cohort`, and the step."""
        length, step = self.window, self.step
        if layout.n_steps is not None:
            length = layout.n_steps if length in (None, "all") else length
            step = 1 if step is None else step
        if cohort.store.clock is None and (length is not None or step is not None):
            raise InputError(
                "window and step apply to events, but this is a table. Leave them out or, if the rows have "
                "times, read the data as events with time=."
            )
        window = Window.fit(cohort, length)
        if window.clock is not None and step is not None:
            window.clock.length(step, "step")
        return window, step

    def _sees_whole_records(self, layout: Layout, window: Window) -> bool:
        """Whether the window has no set end, so that it can be neither outlasted nor open."""
        return layout.n_steps is not None or (not window.backward and self.window in (None, "all"))

    def _screen(
        self,
        layout: Layout,
        cohort: CohortData,
        outcome: GuardedOutcome,
        groups: np.ndarray,
        key: Callable[[], str],
    ) -> Rules:
        """Refuse inputs that would make the model wrong, and give the rules by which the others are typed."""
        window, categorical = self._window(layout, cohort)[0], self._categorical(layout, cohort)
        findings = screen(
            cohort,
            window,
            outcome,
            groups=groups,
            categorical=categorical,
            allowed=self._allowed,
            is_whole_record=self._sees_whole_records(layout, window),
        )
        refuse(findings.suspicions, self._allowed)
        self._notes = findings.notes
        for message in findings.warnings:
            warn(message)
        if self._begun_in_format_1(key):
            warn(
                "The checkpoint is from an earlier release, so the fit ends as it began: with any ids among its "
                "inputs, and with rare levels stored by name. To have neither, delete the checkpoint and fit again."
            )
            return Rules(categorical, as_format_1=True)
        group = np.zeros(len(cohort.samples.subject), dtype=np.int64)
        group[cohort.rows] = np.unique(groups, return_inverse=True)[1]
        return Rules(categorical, findings.aside, is_private=True, groups=group, exempt=self._allowed)

    def _fit_view(self, layout: Layout, train: CohortData, rules: Rules) -> tuple[View, Any]:
        """What the model will see of any cohort, from the training samples alone; and the step."""
        window, step = self._window(layout, train)
        vocabulary, remarks = Vocabulary.fit(train, window, rules)
        self._notes = [*self._notes, *remarks.notes]
        if not len(vocabulary):
            raise InputError(
                " ".join(["No variable is observed in any training window.", *self._notes, *remarks.warnings])
                + " Check the inputs, and that window, start and end cover the events."
            )
        for message in remarks.warnings:
            warn(message)
        view = View.fit(train, window, vocabulary)
        if (norms := view.profile.norms) is not None and norms.empty > 0 and train.stay is None:
            what = "No event is in the window" if len(norms.silences) else "Nothing is observed"
            warn(f"{what} for {norms.empty:.1%} of the samples. They are kept.")
        return view, step

    def _categorical(self, layout: Layout, train: CohortData) -> tuple[str, ...]:
        if self.categorical is None:
            return ()
        given: Any = [self.categorical] if np.isscalar(self.categorical) else self.categorical
        if len(given) and np.asarray(given).dtype == bool:
            given = np.flatnonzero(given).tolist()
        by_position = dict(enumerate(layout.columns))
        declared = names(by_position.get(name, name) for name in given)
        selection.check_known({"categorical": declared}, train.store.variables)
        return declared

    def _keep(
        self, model: Model, layout: Layout, view: View, fitted: Fitted, training: dict[str, Any]
    ) -> None:
        """End a fit, and say so if its training was cut short."""
        self.model_, self._layout, self._view = model, layout.keeping_units_of(view.vocabulary), view
        self._fitted, self._training = fitted, training
        history = fitted.history
        if history.stopped == "interrupted":
            warn("Training was interrupted. The best model so far is kept.")
        elif history.share_run < 1 / 4:
            warn(
                f"The time limit left room for {history.share_run:.0%} of the training, so the model may be weak. "
                "Raise time_limit= if you can."
            )

    def _doubts(self, cohort: CohortData, now: Any = None) -> Doubts:
        """What is doubtful about data to predict for."""
        view = self._view
        may_be_open = OPEN_WORD not in self._allowed and not self._sees_whole_records(
            self._layout, view.window
        )
        moment = None if now is None else _moment(now, cohort)
        return judge(cohort, view.window, view.vocabulary, view.profile, now=moment, may_be_open=may_be_open)

    def _judged(self, X: Any, targets: tuple[str, ...] = (), now: Any = None) -> tuple[CohortData, Doubts]:
        """Data to predict for, and its doubts. Refuses data that is suspect as a whole."""
        check_is_fitted(self)
        cohort = self._layout.cohort(X, type(self).__name__, targets)
        doubts = self._doubts(cohort, now)
        refuse(doubts.suspicions, self._allowed)
        return cohort, doubts

    def _cohort(self, X: Any, targets: tuple[str, ...] = (), notes: Notes | None = None) -> CohortData:
        """Data for which every sample gets a number: it warns once of doubts, and refuses an open window."""
        cohort, doubts = self._judged(X, targets)
        refuse(doubts.refusal_of_open_windows(), ())
        if summary := doubts.summary():
            (notes or Notes()).warn(summary)
        return cohort

    def _outputs(self, cohort: CohortData) -> np.ndarray:
        with self._threads():
            return self._fitted.outputs(cohort, choose_device(self.device))

    def _unsupervised(self, X: Any, y: Any, groups: Any) -> tuple[Layout, CohortData]:
        """The data of a fit without an outcome. A column that `y` or `groups` names is no input."""
        layout, cohort = Layout.fit(X, targets=names_in(y), group=group_column(X, groups))
        if isinstance(X, Cohort) and isinstance(y, str):
            X.labels(y)  # Refuses the name of an input, which a cohort cannot set aside.
        return layout, cohort

    def _unsupervised_view(
        self, layout: Layout, cohort: CohortData, groups: np.ndarray, key: Callable[[], str]
    ) -> tuple[View, dict[str, Any]]:
        """The view of such a fit, and the record of its training data."""
        view = self._fit_view(layout, cohort, self._screen(layout, cohort, GuardedOutcome(), groups, key))[0]
        return view, {"n_samples": len(cohort), "fingerprint": fingerprint(view.hashes(cohort))}

    def __unfilled_reading__(self) -> tuple[Roles, Vocabulary, Any]:
        """What a reader takes from `like=`."""
        if not self.__sklearn_is_fitted__():
            raise InputError("like= takes a fitted model. Fit it first.")
        return self._layout.roles, self._view.vocabulary, self._view.window.clock

    def _state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        del parameters["checkpoint"]
        if isinstance(self.model, Model):
            parameters["model"] = registry.state_of(self.model)
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        if self.categorical is not None and not np.isscalar(self.categorical):
            parameters["categorical"] = list(self.categorical)
        if self.allow is not None:
            parameters["allow"] = list(self._allowed)
        return {
            "estimator": type(self).__name__,
            # Where a model ran says nothing about where it is loaded.
            "parameters": parameters | {"device": "auto"},
            "model": registry.state_of(self.model_),
            "layout": self._layout.state(),
            **self._view.state(),
            "training": self._training,
            "fitted": self._fitted.state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        """Everything but `_fitted`, which the subclass restores."""
        estimator = cls(**state["parameters"])
        if isinstance(estimator.model, dict):
            estimator.model = registry.from_state(estimator.model)
        rules.check(estimator, cls._rules)
        estimator.model_ = registry.from_state(state["model"])
        estimator._layout = Layout.from_state(state["layout"])
        estimator._view = View.from_state(state)
        estimator._training = state["training"]
        return estimator


def _moment(now: Any, cohort: CohortData) -> float:
    """`now` on the cohort's clock."""
    if (clock := cohort.store.clock) is None:
        raise InputError("now= applies to events, but this is a table. Leave it out.")
    if (moment := times.moment(now, "now", clock, cohort.roles)) is None:
        raise InputError(f"now= must be a {clock.kind}, as the events' times are, not {quoted(now)}.")
    return moment
