"""One trial of a search: its settings, and its fit. It carries all that it needs, so it runs alike on a worker."""

import math
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.base import clone

from unfilled.errors import InputError
from unfilled.estimators.base import trained
from unfilled.estimators.fits import Fits, cause_of
from unfilled.estimators.supervised import Supervised
from unfilled.fitting.run import Run
from unfilled.models.spaces import OF_THE_ESTIMATOR, Space, by_prefix

_FIRST_TRIALS = 3
_FIRST_CHECKS = 3
"""No trial is pruned before this many have finished, or before it has been validated this often."""


class OutOfTime(Exception):
    """A trial that the time limit cuts short does not count, and is run again by a later call."""


class _Pruned(Exception):
    pass


class TrialResult(NamedTuple):
    outcome: str
    model: Supervised | None
    losses: list[float]
    seconds: float


def median_losses(trials: list[Any]) -> dict[int, float]:
    """The median loss at each check, over those of Optuna's trials that finished."""
    finished = [trial for trial in trials if trial.state.name == "COMPLETE"]
    losses = defaultdict(list)
    for trial in finished if len(finished) >= _FIRST_TRIALS else ():
        for check, loss in trial.intermediate_values.items():
            losses[check].append(loss)
    return {check: statistics.median(own) for check, own in losses.items() if check >= _FIRST_CHECKS}


@dataclass
class Trial:
    estimator: Supervised
    is_first: bool
    """The first is shortened to the time limit and must not fail, so that there is a model to give."""
    deadline: float
    medians: dict[int, float]
    """It is pruned at a check where its best loss so far is above this."""
    losses: list[float] = field(default_factory=list)

    def __call__(self, fits: Fits) -> TrialResult:
        began = time.monotonic()
        outcome = "finished"
        model = None
        try:
            model = self._fitted(fits)
        except _Pruned:
            outcome = "pruned"
        except Exception as error:
            if self.is_first or isinstance(error, OutOfTime):
                raise
            outcome = f"failed: {cause_of(error)}"
        return TrialResult(outcome, model, self.losses, time.monotonic() - began)

    def _fitted(self, fits: Fits) -> Supervised:
        model = fits.fitted(self.estimator, self._steered)[0]
        if trained(model).record.loss is None:
            raise InputError("There are too few samples or groups to validate on. Give more, or pass X_val=.")
        return model

    def _steered(self, run: Run) -> Run:
        return replace(
            run, watch=self._watch, deadline=min(run.deadline, self.deadline if self.is_first else math.inf)
        )

    def _watch(self, loss: float | None) -> None:
        if not self.is_first and time.monotonic() > self.deadline:
            raise OutOfTime
        if loss is not None:
            self.losses.append(loss)
            if min(self.losses) > self.medians.get(len(self.losses), math.inf):
                raise _Pruned


def drawn(trial: Any, space: Space) -> dict[str, Any]:
    """Optuna's next settings. A range that spans a factor of 10 is drawn on a log scale."""

    def one(name: str, values: Any) -> Any:
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        low, high = values
        is_whole = isinstance(low, Integral) and isinstance(high, Integral)
        return (trial.suggest_int if is_whole else trial.suggest_float)(
            name, low, high, log=0 < 10 * low <= high
        )

    return {name: one(name, values) for name, values in space.items()}


def with_settings(estimator: Supervised, settings: dict[str, Any]) -> Supervised:
    """A copy of the estimator with these settings. Its model must be from `with_members`."""
    estimator = clone(estimator)
    parts = by_prefix(estimator.model)
    for full, value in settings.items():
        member, bar, name = full.rpartition("__")
        (estimator if full in OF_THE_ESTIMATOR else parts[member + bar]).set_params(**{name: value})
    return estimator
