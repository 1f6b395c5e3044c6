"""`tune`: a search of a model's settings by Optuna, on validation data alone."""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from numbers import Integral
from typing import Any

from sklearn.base import clone

from unfilled.data.splits import generator
from unfilled.errors import InputError, require, warn
from unfilled.estimators import labelled
from unfilled.estimators.supervised import Supervised
from unfilled.evaluation.evaluate import check_supervised
from unfilled.evaluation.fits import Fits, cause_of, folder_for
from unfilled.evaluation.spaces import Space, drawn, space_for, with_settings
from unfilled.evaluation.tuning_result import Tuning, trials_table
from unfilled.models import registry, rules
from unfilled.models.ensemble import Ensemble
from unfilled.training.trainer import Run

_RULES = {"n_trials": rules.COUNT, "time_limit": rules.POSITIVE.or_none(), "prune": rules.FLAG}
_FIRST_TRIALS, _FIRST_CHECKS = 3, 3
"""No trial is pruned before this many have finished, or before it has been validated this often."""


def tune(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_trials: int = 20,
    time_limit: float | None = None,
    space: Mapping[str, Any] | None = None,
    prune: bool = True,
    X_val: Any = None,
    y_val: Any = None,
    groups: Any = None,
    resume: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
) -> Tuning:
    """Search for the settings with the least validation loss. The result's `.model` is fitted with them.

    Every trial is validated on the same samples, which `fit` holds out from `X`, or on `X_val`. Give it no test
    data. The first trial is the model as given. Ctrl-C gives the best so far. It needs the `tune` extra.

    Args:
        model: A `Classifier`, `Regressor` or `Survival`. Settings that you have changed are kept.
        X: The data to fit and validate on.
        y: An array, or the name of an outcome.
        n_trials: How many settings to try, counting those of earlier calls with `resume`.
        time_limit: Seconds for this call. A trial that it cuts short does not count.
        space: In place of the model's own: for each setting a list of choices, or a tuple `(low, high)`.
        prune: End a network's trial once its loss is worse than the median of finished ones at that point.
        X_val: As for `fit`.
        y_val: As for `fit`.
        groups: As for `fit`.
        resume: A folder that keeps the study and its fits. A later call with the same data, model and space goes on.
        random_state: The seed of the search, and of the fits if the model has none.
    """
    check_supervised(model, "tune")
    require("optuna", extra="tune", purpose="Tuning")
    budget = _Budget(n_trials, time_limit, prune, time.monotonic())
    rules.check(budget, _RULES)
    data = labelled.training_data(X, y, groups, model._values)
    given = labelled.validation_data(data, X_val, y_val, type(model).__name__, model._values)
    fixed, seed = model._resolved(data), int(generator(random_state).integers(2**31))
    settings = clone(fixed)
    if isinstance(fixed, Ensemble):
        settings.members = fixed._members(data.cohort._store.clock is not None)
        fixed.members = [registry.resolve(each) for each in fixed.members or ()]
    base = clone(model).set_params(model=settings)
    if not isinstance(base.random_state, Integral):  # Trials must hold out the same samples.
        own = random_state if base.random_state is None else base.random_state
        base.random_state = own if isinstance(own, Integral) else int(generator(own).integers(2**31))
    fits, space = Fits(data, given, folder=folder_for(resume)), space_for(settings, space, fixed)
    with _study(fits, base, space) as study:
        return _Search(study, fits, base, space, budget, seed).run()


@dataclass
class _Budget:
    n_trials: int
    time_limit: float | None
    prune: bool
    began: float

    @property
    def deadline(self) -> float:
        return self.began + (self.time_limit or math.inf)


@contextmanager
def _study(fits: Fits, base: Supervised, space: Space) -> Iterator[Any]:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

    storage, verbosity = None, optuna.logging.get_verbosity()
    if fits.folder is not None:
        path = str(fits.folder / f"{fits.key(base, {name: repr(x) for name, x in space.items()})}.study")
        storage = optuna.storages.JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path)))
    pruner = optuna.pruners.MedianPruner(n_startup_trials=_FIRST_TRIALS, n_warmup_steps=_FIRST_CHECKS)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(storage=storage, study_name="unfilled", pruner=pruner, load_if_exists=True)
    finally:
        optuna.logging.set_verbosity(verbosity)


class _Pruned(Exception):
    pass


class _OutOfTime(Exception):
    pass


@dataclass
class _Search:
    """A trial counts once it has an `"outcome"`. One that was cut short has none, and is run again."""

    study: Any
    fits: Fits
    base: Supervised
    space: Space
    budget: _Budget
    seed: int
    best: Supervised | None = None
    """The best fit of this call."""

    def run(self) -> Tuning:
        notes = []
        try:
            while len(self._counted) < self.budget.n_trials:
                self._check_time()
                self._trial()
        except _OutOfTime:
            notes.append(
                f"The time limit left room for {len(self._counted)} of {self.budget.n_trials} trials."
            )
        except KeyboardInterrupt:
            if not self._counted:
                raise
            notes.append(
                f"The search was interrupted after {len(self._counted)} of {self.budget.n_trials} trials."
            )
        for note in notes:
            warn(note)
        settings = self.study.best_params if self._counted else {}
        if self.best is None or (self._counted and self.best._training["loss"] != self.study.best_value):
            self.best = self.fits.fitted(with_settings(self.base, settings))[0]
        return Tuning(
            model=self.best,
            settings=settings,
            trials=trials_table(self._counted, self.space),
            notes=tuple(notes),
        )

    @property
    def _counted(self) -> list[Any]:
        trials = self.study.get_trials(deepcopy=False)
        return [trial for trial in trials if trial.state.is_finished() and "outcome" in trial.user_attrs]

    def _check_time(self) -> None:
        """A trial begins only if one of the usual length would finish."""
        seconds = [trial.user_attrs["seconds"] for trial in self._counted if trial.value is not None]
        if seconds and time.monotonic() + statistics.median(seconds) > self.budget.deadline:
            raise _OutOfTime

    def _trial(self) -> None:
        import optuna

        number, began, states = len(self._counted), time.monotonic(), optuna.trial.TrialState
        # A seed for each trial makes a resumed search the same as one that was never stopped.
        self.study.sampler = optuna.samplers.TPESampler(seed=self.seed + number, n_startup_trials=8)
        trial, loss, state, outcome = self.study.ask(), None, states.COMPLETE, "finished"
        try:
            loss = self._loss(
                with_settings(self.base, drawn(trial, self.space) if number else {}), trial, number
            )
        except _Pruned:
            state, outcome = states.PRUNED, "pruned"
        except BaseException as error:
            if not number or not isinstance(error, Exception) or isinstance(error, _OutOfTime):
                self.study.tell(trial, state=states.FAIL)
                raise
            state, outcome = states.FAIL, f"failed: {cause_of(error)}"
        trial.set_user_attr("outcome", outcome)
        trial.set_user_attr("seconds", time.monotonic() - began)
        self.study.tell(trial, loss, state)
        if self.base.verbose:
            result = outcome if loss is None else f"validation loss {loss:.4f}"
            print(f"Trial {number + 1} of {self.budget.n_trials}: {result}", file=sys.stderr, flush=True)

    def _loss(self, estimator: Supervised, trial: Any, number: int) -> float:
        def steer(run: Run) -> Run:
            """The first trial is shortened to the time limit, so that there is a model to give."""
            if number:
                return replace(run, watch=self._watch(trial))
            return replace(
                run, watch=self._watch(trial, ends=False), deadline=min(run.deadline, self.budget.deadline)
            )

        model = self.fits.fitted(estimator, steer)[0]
        if (loss := model._training["loss"]) is None:
            raise InputError("There are too few samples or groups to validate on. Give more, or pass X_val=.")
        if self.best is None or loss < self.best._training["loss"]:
            self.best = model
        if not model._training["is_whole"] and estimator.time_limit is None:
            raise _OutOfTime
        return loss

    def _watch(self, trial: Any, *, ends: bool = True) -> Callable[[float | None], None]:
        steps = count(1)

        def watch(loss: float | None) -> None:
            if ends and time.monotonic() > self.budget.deadline:
                raise _OutOfTime
            if loss is not None:
                trial.report(loss, next(steps))
                if ends and self.budget.prune and trial.should_prune():
                    raise _Pruned

        return watch
