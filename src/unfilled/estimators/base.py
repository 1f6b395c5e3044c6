"""What all estimators share: the arguments, the beginning and end of a fit, and saving."""

import copy
import math
import os
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from unfilled import rules
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort.splits import generator
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, kw, quoted, warn
from unfilled.estimators.inputs import Layout, allowed_words
from unfilled.estimators.stored import model_file
from unfilled.estimators.stored.keys import check_repeatable
from unfilled.estimators.trained import Trained, Usage
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.fitting.run import Run
from unfilled.models import registry
from unfilled.models.base import Model, OneNetwork, in_blocks
from unfilled.threads import threads

Parts = TypeVar("Parts", bound=Trained)
Own = TypeVar("Own", bound="Estimator")

ESTIMATORS: dict[str, type["Estimator"]] = {}
"""Each class by the name that a model file has for it. Defining one adds it, but replaces none of ours."""


class Estimator(BaseEstimator, ABC, Generic[Parts]):
    """The scikit-learn surface. All that a fit learns is in `_trained`, which is replaced and never changed."""

    model_: Model
    _trained: Parts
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

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        earlier = ESTIMATORS.get(cls.__name__)
        if earlier is None or not earlier.__module__.startswith("unfilled."):
            ESTIMATORS[cls.__name__] = cls

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __unfilled_reading__(self) -> tuple[Roles, Vocabulary, Any]:
        """What a reader takes from `like=`."""
        if not self.__sklearn_is_fitted__():
            raise InputError(f"{kw.like} takes a fitted model. Fit it first.")
        view = self._trained.view
        return self._trained.layout.roles, view.vocabulary, view.window.clock

    @property
    def variables_(self) -> list[str]:
        """The variables that the model uses, by their names in the data."""
        return [each.name for each in trained(self).view.vocabulary.variables]

    @property
    def n_epochs_(self) -> int:
        """The number of epochs that were run, for a model that is one network."""
        if not isinstance(fitted := trained(self).fitted, OneNetwork):
            raise AttributeError("Only a model that is one network has n_epochs_.")
        return fitted.history.n_epochs

    @property
    def n_features_in_(self) -> int:
        return len(self._trained.layout.columns or self._trained.view.vocabulary)

    @property
    def feature_names_in_(self) -> np.ndarray:
        layout = self._trained.layout
        if not (layout.columns and layout.named):
            raise AttributeError("Only a model that was fitted on a frame has feature_names_in_.")
        return np.array(layout.columns, dtype=object)

    def embed(self, X: Any) -> np.ndarray:
        """The network's vector for each sample, as (samples, width)."""
        own = trained(self)
        cohort = own.cohort(X)
        if not isinstance(own.fitted, OneNetwork):
            raise InputError(
                f"embed needs one network, not {quoted(registry.name_of(self.model_))}. Fit one, such as "
                f"{kw.model('anynet')}, or take it from an ensemble with .member(name)."
            )
        with threads(self.n_jobs):
            return in_blocks(partial(own.fitted.embed, device=self.device), cohort)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `load` reads. It holds no training rows, ids or rare levels."""
        check_is_fitted(self)
        model_file.write(path, self._state())

    def _begin(self) -> Run:
        """Check the arguments and start the clock."""
        rules.check(self, self._rules)
        deadline = math.inf if self.time_limit is None else time.monotonic() + self.time_limit
        seed = self.random_state
        if self.checkpoint is not None:
            seed = 0 if seed is None else seed
            check_repeatable(seed, "checkpoint")
        if self.device not in ("auto", "cpu"):
            from unfilled.training.devices import choose_device

            choose_device(self.device)
        return Run(generator(seed), self.device, self.max_epochs, deadline, self.verbose, n_jobs=self.n_jobs)

    def _keep(self, parts: Parts) -> Self:
        """End a fit, and say so if its training was cut short."""
        self.model_ = parts.model
        self._trained = replace(parts, layout=parts.layout.keeping_units_of(parts.view.vocabulary))
        if parts.was_interrupted:
            warn("Training was interrupted. The best model so far is kept.")
        elif (share := parts.fitted.history.share_run) < 1 / 4:
            warn(
                f"The time limit left room for {share:.0%} of the training, so the model may be weak. "
                f"Raise {kw.time_limit} if you can."
            )
        return self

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
            parameters["allow"] = list(allowed_words(self.allow))
        parameters["device"] = "auto"  # Where a model ran says nothing about where it is loaded.
        return {"estimator": type(self).__name__, "parameters": parameters} | self._trained.state()

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["parameters"])
        if isinstance(self.model, dict):
            self.model = registry.from_state(self.model)
        rules.check(self, cls._rules)
        self.model_ = registry.from_state(state["model"])
        self._trained = self._restored(state, Layout.from_state(state["layout"]), View.from_state(state))
        return self

    @abstractmethod
    def _restored(self, state: dict[str, Any], layout: Layout, view: View) -> Parts:
        """The parts whose `Trained.state` is in a file's `state`. `model_`, `layout` and `view` are read from it."""


def shared_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Of a subclass's arguments, those of `Estimator`. scikit-learn needs each class to list them all."""
    return {name: arguments[name] for name in Estimator._get_param_names()}


def trained(estimator: Estimator[Parts]) -> Parts:
    """What the estimator's fit left, to be used as its arguments say now. Raises `NotFittedError` before a fit."""
    check_is_fitted(estimator)
    rules.check(estimator, estimator._rules)
    usage = Usage(
        estimator=type(estimator).__name__,
        allowed=allowed_words(estimator.allow),
        window=estimator.window,
        device=estimator.device,
        n_jobs=estimator.n_jobs,
        verbose=estimator.verbose,
        threshold=getattr(estimator, "threshold", None),
        horizon=getattr(estimator, "horizon", None),
    )
    return replace(estimator._trained, usage=usage).focused()


def allowing(estimator: Own, allow: Any) -> Own:
    """A shallow copy for one call, which overrules the suspicions in `allow` too."""
    if allow is None:
        return estimator
    return copy.copy(estimator).set_params(allow=[*allowed_words(estimator.allow), *names(allow)])
