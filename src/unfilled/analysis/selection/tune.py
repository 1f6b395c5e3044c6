"""`tune`: a search of a model's settings by Optuna, on validation data alone."""

import math
import os
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, cast

from sklearn.base import clone

from unfilled import rules
from unfilled.analysis.selection.trials import (
    OutOfTime,
    Trial,
    TrialResult,
    drawn,
    median_losses,
    with_settings,
)
from unfilled.analysis.selection.tuning import Tuning, trials_table
from unfilled.data.cohort.splits import generator
from unfilled.errors import require, warn
from unfilled.estimators.base import trained
from unfilled.estimators.fits import Fits, folder_for
from unfilled.estimators.labelled import training_data, validation_data
from unfilled.estimators.supervised import Supervised, check_supervised, task_type_of
from unfilled.fitting.workers import Deadline, Shared
from unfilled.models import registry
from unfilled.models.spaces import Space, space_for, with_members

_RULES = {
    "n_trials": rules.COUNT,
    "time_limit": rules.POSITIVE.or_none(),
    "prune": rules.FLAG,
    "n_at_once": rules.COUNT,
}


def tune(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_trials: int = 20,
    time_limit: float | None = None,
    space: Mapping[str, Any] | None = None,
    prune: bool = True,
    n_at_once: int = 4,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: Any = None,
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
        n_at_once: How many trials are proposed together. On a Dask cluster they run side by side.
        X_val: As for `fit`.
        y_val: As for `fit`.
        sample_weight: As for `fit`.
        groups: As for `fit`.
        resume: A folder that keeps the study and its fits. A later call with the same data, model and space goes on.
        random_state: The seed of the search, and of the fits if the model has none.
    """
    check_supervised(model, "tune")
    require("optuna", extra="tune", purpose="Tuning")
    budget = _Budget(n_trials, time_limit, prune, n_at_once, time.monotonic())
    rules.check(budget, _RULES)
    kind = task_type_of(model)
    data = training_data(X, y, groups, kind, sample_weight)
    given = validation_data(data, X_val, y_val, type(model).__name__, kind)
    settings = registry.resolve(model.model, data.on_events, kind)
    seed = int(generator(random_state).integers(2**31))
    base = clone(model).set_params(model=with_members(settings, data.cohort))
    if not isinstance(base.random_state, Integral):  # Trials must hold out the same samples.
        own = random_state if base.random_state is None else base.random_state
        base.random_state = own if isinstance(own, Integral) else int(generator(own).integers(2**31))
    fits = Fits(data, given, folder=folder_for(resume, "tune"))
    space = space_for(settings, space, data.cohort)
    with _study(fits, base, space) as study:
        return _Search(study, fits, base, space, budget, seed).run()


@dataclass
class _Budget:
    n_trials: int
    time_limit: float | None
    prune: bool
    n_at_once: int
    began: float

    @property
    def deadline(self) -> float:
        return self.began + (self.time_limit or math.inf)


def _loss_of(model: Supervised) -> float:
    """The validation loss of a finished trial."""
    return cast(float, trained(model).record.loss)


@contextmanager
def _study(fits: Fits, base: Supervised, space: Space) -> Iterator[Any]:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

    storage = None
    verbosity = optuna.logging.get_verbosity()
    if fits.folder is not None:
        path = str(fits.folder / f"{fits.key(base, {name: repr(x) for name, x in space.items()})}.study")
        storage = optuna.storages.JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path)))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(storage=storage, study_name="unfilled", load_if_exists=True)
    finally:
        optuna.logging.set_verbosity(verbosity)


@dataclass
class _Search:
    """A search in rounds of trials, each of which is proposed and pruned by the rounds before its own.

    So a search is the same in turn, side by side on any number of workers, and when it is resumed.
    """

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
        shared = Shared(self.fits)
        n_trials = self.budget.n_trials
        try:
            while len(self._counted) < n_trials:
                self._round(shared)
        except OutOfTime:
            notes.append(f"The time limit left room for {len(self._counted)} of {n_trials} trials.")
        except KeyboardInterrupt:
            if not self._counted:
                raise
            notes.append(f"The search was interrupted after {len(self._counted)} of {n_trials} trials.")
        for note in notes:
            warn(note)
        settings = self.study.best_params if self._counted else {}
        if self.best is None or (self._counted and _loss_of(self.best) != self.study.best_value):
            self.best = self.fits.fitted(with_settings(self.base, settings))[0]
        trials = trials_table(self._counted, self.space)
        return Tuning(
            model=self.best, settings=settings, trials=trials, notes=(*notes, *trained(self.best).caveats)
        )

    @property
    def _counted(self) -> list[Any]:
        trials = self.study.get_trials(deepcopy=False)
        return [trial for trial in trials if trial.state.is_finished() and "outcome" in trial.user_attrs]

    def _round(self, shared: Shared[Fits]) -> None:
        first = len(self._counted)
        proposals = []
        earlier = self._counted[: first - first % self.budget.n_at_once]
        medians = median_losses(earlier) if self.budget.prune else {}

        def trials() -> Iterator[Trial]:
            for number in range(first, min(len(earlier) + self.budget.n_at_once, self.budget.n_trials)):
                self._check_time()
                proposals.append(proposal := self._proposal(number, earlier))
                estimator = with_settings(self.base, proposal.params)
                yield Trial(estimator, number == 0, Deadline(self.budget.deadline), medians)

        for at, result in enumerate(shared.map(trials())):
            self._record(proposals[at], result)

    def _check_time(self) -> None:
        """Raise `OutOfTime` unless a trial of the usual length would finish."""
        seconds = [trial.user_attrs["seconds"] for trial in self._counted if trial.value is not None]
        if seconds and time.monotonic() + statistics.median(seconds) > self.budget.deadline:
            raise OutOfTime

    def _proposal(self, number: int, earlier: list[Any]) -> Any:
        import optuna

        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=self.seed + number, n_startup_trials=8)
        )
        study.add_trials(earlier)
        trial = study.ask()
        if number:
            drawn(trial, self.space)
        return trial

    def _record(self, proposal: Any, result: TrialResult) -> None:
        import optuna

        model = result.model
        loss = None
        states = optuna.trial.TrialState
        if model is not None:
            loss = _loss_of(model)
            if self.best is None or loss < _loss_of(self.best):
                self.best = model
            if not trained(model).record.is_whole and model.time_limit is None:
                raise OutOfTime
        trial = optuna.trial.create_trial(
            state={"finished": states.COMPLETE, "pruned": states.PRUNED}.get(result.outcome, states.FAIL),
            value=loss,
            params=proposal.params,
            distributions=proposal.distributions,
            user_attrs={"outcome": result.outcome, "seconds": result.seconds},
            intermediate_values=dict(enumerate(result.losses, 1)),
        )
        self.study.add_trial(trial)
        if self.base.verbose:
            text = result.outcome if loss is None else f"validation loss {loss:.4f}"
            print(
                f"Trial {len(self._counted)} of {self.budget.n_trials}: {text}", file=sys.stderr, flush=True
            )
