"""Fits of several estimators on the same data, kept in a folder so that a stopped job resumes."""

import contextlib
import copy
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn.base import clone

from unfilled.data.cohort.saving import hashed
from unfilled.data.formats.atomic import writable_folder
from unfilled.errors import InputError, printable
from unfilled.estimators.base import trained
from unfilled.estimators.kinds import load
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.stored.keys import NO_BEARING, RECIPE, check_repeatable, fit_key
from unfilled.estimators.supervised import Supervised
from unfilled.fitting.run import Run
from unfilled.fitting.team import place


def folder_for(resume: str | os.PathLike[str] | None, owner: str) -> Path | None:
    """The folder of `resume=`, if any. Refuses `torchrun`, whose processes might fit in different orders."""
    if place().size > 1:
        raise InputError(f"torchrun spreads one fit. To spread {owner}, run it under joblib's Dask back end.")
    return None if resume is None else writable_folder(resume, "resume")


def cause_of(error: Exception) -> str:
    """Why a fit failed, in one line."""
    return printable(error if isinstance(error, InputError) else f"{type(error).__name__}: {error}", 500)


@dataclass(frozen=True, eq=False)
class Fits:
    """Fits estimators on this data. Any `folder` holds ordinary model files, each named by the key of its fit."""

    data: Labelled
    validation: Labelled | None = None
    random_state: Any = 0
    """For an estimator with no seed of its own."""
    folder: Path | None = None

    def seeded(self, estimator: Supervised) -> Supervised:
        """A copy with a seed of its own, so that no fit depends on those that ran before it in this process."""
        own = estimator.random_state
        return clone(estimator).set_params(
            random_state=copy.deepcopy(self.random_state if own is None else own)
        )

    def key(self, estimator: Supervised, *more: Any) -> str:
        estimator = self.seeded(estimator)
        check_repeatable(estimator.random_state, "resume")
        return fit_key(estimator, self._digest, RECIPE, *more)

    def fitted(
        self, estimator: Supervised, steer: Callable[[Run], Run] = lambda run: run
    ) -> tuple[Supervised, float]:
        """A fitted copy, and the seconds that its fit took. `steer` may change the circumstances of the fit."""
        path = self.folder and self.folder / f"{self.key(estimator)}.unfilled"
        if path and path.is_file():
            with contextlib.suppress(InputError):  # A damaged file is fitted again.
                given = estimator.get_params(deep=False)
                model = load(path).set_params(**{name: given[name] for name in NO_BEARING if name in given})
                if (seconds := trained(model).record.seconds) is not None:
                    return model, seconds
        model = self.seeded(estimator)
        began = time.perf_counter()
        run = model._begin()
        steered = steer(run)
        if is_hurried := steered.deadline != run.deadline:  # Its progress is not that of its settings.
            model.checkpoint = None
        model._fit(self.data, self.validation, steered)
        model.checkpoint = estimator.checkpoint
        seconds = time.perf_counter() - began
        if trained(model).was_interrupted:
            raise KeyboardInterrupt
        if path and (trained(model).record.is_whole or not is_hurried):
            model._note(seconds=seconds)
            with contextlib.suppress(InputError):  # A model that imputes by k-NN has no file.
                model.save(path)
        return model, seconds

    @cached_property
    def _digest(self) -> str:
        return hashed([each.facts() for each in (self.data, self.validation) if each is not None])
