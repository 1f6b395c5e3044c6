"""Fits of several estimators on the same data, kept in a folder so that a stopped job resumes."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from unfilled.data.fingerprint import digest
from unfilled.errors import InputError, printable
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.loading import load
from unfilled.estimators.supervised import Supervised
from unfilled.models import registry
from unfilled.training.trainer import Run

_NO_BEARING = ("verbose", "n_jobs", "device")


def folder_for(resume: str | os.PathLike[str] | None) -> Path | None:
    if resume is None:
        return None
    folder = Path(resume).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"resume= needs a folder, but {folder} cannot be one ({error.strerror}).") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} is not writable. Give resume= another.")
    return folder


def cause_of(error: Exception) -> str:
    """Why a fit failed, in one line."""
    return printable(error if isinstance(error, InputError) else f"{type(error).__name__}: {error}", 500)


def changed_settings(settings: Any) -> Any:
    """What differs from the defaults, as JSON values. A setting that a later release adds is not among them."""
    if isinstance(settings, Set):
        return sorted(map(changed_settings, settings), key=str)
    if isinstance(settings, Iterable) and not isinstance(settings, str | Mapping):
        return [changed_settings(each) for each in settings]
    if not isinstance(settings, BaseEstimator):
        return settings.item() if isinstance(settings, np.generic) else settings
    usual, given = type(settings)().get_params(deep=False), settings.get_params(deep=False)
    own = {name: changed_settings(value) for name, value in given.items() if name not in _NO_BEARING}
    return [type(settings).__name__, {name: value for name, value in own.items() if value != usual[name]}]


@dataclass(frozen=True, eq=False)
class Fits:
    """The folder holds ordinary model files, each named by a hash of its settings and its data."""

    data: Labelled
    validation: Labelled | None = None
    random_state: Any = 0
    """For an estimator with no seed of its own."""
    folder: Path | None = None

    def seeded(self, estimator: Supervised) -> Supervised:
        own = estimator.random_state
        return clone(estimator).set_params(random_state=self.random_state if own is None else own)

    def key(self, estimator: Supervised, *more: Any) -> str:
        estimator = self.seeded(estimator)
        if not isinstance(estimator.random_state, int | np.integer):
            raise InputError("resume= needs fits that can be repeated. Give random_state= a whole number.")
        settings = changed_settings(estimator.set_params(model=registry.resolve(estimator.model)))
        return _hashed([settings, self._digest, *more])

    def fitted(
        self, estimator: Supervised, steer: Callable[[Run], Run] = lambda run: run
    ) -> tuple[Supervised, float]:
        """A fitted copy, and the seconds that its fit took. `steer` may change the circumstances of the fit."""
        path = self.folder and self.folder / f"{self.key(estimator)}.unfilled"
        if path and path.is_file():
            with contextlib.suppress(InputError, KeyError):  # A damaged file is fitted again.
                model = load(path).set_params(**{name: getattr(estimator, name) for name in _NO_BEARING})
                return model, model._training["seconds"]
        model, began = self.seeded(estimator), time.perf_counter()
        run = model._begin()
        steered = steer(run)
        model._fit(self.data, self.validation, steered)
        seconds = time.perf_counter() - began
        if model._fitted.history.stopped == "interrupted":
            raise KeyboardInterrupt
        if path and (model._training["is_whole"] or steered.deadline == run.deadline):
            model._training["seconds"] = seconds
            with contextlib.suppress(InputError):  # A model that imputes by k-NN has no file.
                model.save(path)
        return model, seconds

    @cached_property
    def _digest(self) -> str:
        facts = [
            [
                digest(data.cohort),
                data.layout.state(),
                data.target,
                data.outcomes.tolist(),
                data.groups.tolist(),
            ]
            for data in filter(None, (self.data, self.validation))
        ]
        return _hashed(facts)


def _hashed(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:20]
