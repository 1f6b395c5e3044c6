"""What the estimators with an outcome share: fitting, calibration, and the members of an ensemble."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.table import Notes
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import DataWarning, InputError, Suspicion, choices, counted, quoted, refuse, warn
from unfilled.estimators import labelled, seen
from unfilled.estimators.base import Estimator
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.thinning import Thinning
from unfilled.fitting.run import Run
from unfilled.metrics.calibration import Calibration
from unfilled.models import registry
from unfilled.models.base import Model, View
from unfilled.models.ensemble import Blend
from unfilled.models.validation import Validator
from unfilled.tasks import Hazards, Task
from unfilled.training.distributed import Team

Kind = TypeVar("Kind", bound=Task)


class Supervised(Estimator, ABC, Generic[Kind]):
    _task: Kind
    _calibration: Calibration
    _task_type: ClassVar[type[Task]]

    @abstractmethod
    def _values(self, y: Any, cohort: CohortData) -> np.ndarray:
        """The outcomes of `cohort`, as the user gave them, in one checked array."""

    @abstractmethod
    def _fit_task(self, values: np.ndarray) -> Kind: ...

    @abstractmethod
    def _targets(self, task: Kind, values: np.ndarray, name: str = "y") -> np.ndarray: ...

    def _lacks(self, values: np.ndarray) -> str | None:
        """What keeps these outcomes from showing how good a model is, if anything."""
        return None

    def _counts(self, task: Kind, values: np.ndarray) -> list[tuple[str, int]]:
        """How many samples have each kind of outcome."""
        return []

    def _chosen_for(self) -> str | None:
        return None

    def _set_calibration(self, change: Calibration) -> None:
        """Apply a further map to the calibrated outputs."""
        old = self._calibration
        self._calibration = Calibration(change.slope * old.slope, change(old.biases))

    @abstractmethod
    def _revealing(self, task: Kind, values: np.ndarray) -> GuardedOutcome:
        """These outcomes as what no input may give away."""

    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None, groups: Any = None) -> Self:
        """Fit on a cohort, a frame, or a 2-D or 3-D array with NaN for gaps.

        `y` and `groups` are arrays in sample order, or names of outcomes or columns. Validation data serves
        stopping, blending and calibration, and is never trained on. Without it, the fit holds out its own,
        by group.
        """
        run = self._begin()
        data = labelled.training_data(X, y, groups, self._values)
        given = labelled.validation_data(data, X_val, y_val, type(self).__name__, self._values)
        return self._fit(data, given, run)

    def _check_period(self, data: Labelled) -> None:
        labelled.check_window(data, self.window)

    def _resolved(self, data: Labelled) -> Model:
        return registry.resolve(self.model, data.cohort.store.clock is not None, self._task_type is Hazards)

    def _fit(self, data: Labelled, given: Labelled | None, run: Run) -> Self:
        model = self._resolved(data)
        self._check_period(data)
        key = cache(lambda: self._key([each.facts() for each in (data, given) if each is not None]))
        run = _in_team(run, key)
        task = self._fit_task(data.outcomes)
        targets = self._targets(task, data.outcomes)
        thinning = Thinning.fit(data.cohort, task, targets, self.window)
        drawn = data[rows := thinning.kept(targets)]
        outcome = self._revealing(task, drawn.outcomes)
        rules = self._screen(data.layout, drawn.cohort, outcome, drawn.groups, key)

        def fit_view(train: CohortData) -> tuple[View, Any]:
            view, step = self._fit_view(data.layout, train, rules)
            training.update(seen.record(view, data, given, self._allowed))
            return view, step

        training: dict[str, Any] = {"target": data.target, "outcomes": self._counts(task, data.outcomes)}
        training["has_repeats"] = data.has_repeats
        if len(rows) < len(targets):
            training |= {"n_drawn": len(rows), "shift": thinning.shift}
        validator = Validator(model, task, fit_view, run, lambda view: self._resumable(run, key, view))
        train = (drawn.cohort, targets[rows])
        with self._threads():
            if given is None:
                problem, result = validator.with_own(train, drawn.groups)
            else:
                targets = self._targets(task, given.outcomes, "y_val")
                if lack := self._lacks(given.outcomes):
                    warn(
                        f"y_val has {lack}, so stopping and calibration are unreliable. Give it more samples."
                    )
                rows = thinning.kept(targets)
                problem, result = validator.with_given(train, (given.cohort[rows], targets[rows]))
        training["validation"] = _validation(given is not None, len(result.histories), int(result.held.sum()))
        held_out = result.outputs[result.held], problem.validation_targets[result.held]
        calibration, loss = Calibration.fit(*held_out, task.likelihood)
        self._task, self._calibration = task, calibration.shifted(training.get("shift", 0))
        training["loss"] = float(loss) if result.held.any() and np.isfinite(loss) else None
        training["is_whole"] = not run.cuts
        self._keep(model, data.layout, problem.view, result.fitted, training)
        return self

    def recalibrate(self, X: Any, y: Any = None, *, allow: Any = None) -> Self:
        """Fit the calibration again, in place, on labelled data from where the model is to be used.

        The slope and intercepts change, and the model under them does not. The fewer the events, the less
        they change. A threshold from `choose_threshold` moves with them, so the same samples alert.

        Args:
            X: Data that the model has not seen. Any other is refused.
            y: An array or an outcome's name; by default, the name at fit.
            allow: Words that overrule a refusal, for this call.
        """
        data = self._allowing(allow)._unseen(X, y, "calibrate a model")
        outputs, targets = self._calibrated(data.cohort), self._targets(self._task, data.outcomes)
        self._set_calibration(Calibration.adjustment(outputs, targets, self._task.likelihood))
        sketches = seen.with_sketch(
            self._training, seen.RECALIBRATION, self._view.hashes(data.cohort), data.groups
        )
        self._training = self._training | {"n_recalibrated": len(data.cohort), "sketches": sketches}
        return self

    @property
    def members_(self) -> pl.DataFrame:
        """Of an ensemble: each member's `name`, `weight`, number of `folds`, and held-out `loss` and score."""
        blend = self._fitted
        if not isinstance(blend, Blend):
            raise AttributeError('Only an ensemble, such as model="auto", has members_.')
        rows = zip(blend.names, blend.members, strict=True)
        return pl.DataFrame([{"name": name, "weight": each.weight} | each.scores for name, each in rows])

    def member(self, name: str) -> Self:
        """One member of a fitted ensemble as an estimator of its own, calibrated as it was at fit.

        A threshold that was chosen for the ensemble is not kept.
        """
        check_is_fitted(self)
        if not isinstance(blend := self._fitted, Blend):
            raise InputError('This is one model. Only an ensemble, such as model="auto", has members.')
        if name not in blend.names:
            raise InputError(f"The ensemble has no member {quoted(name)}. {choices(name, blend.names)}")
        member, alone = blend.members[blend.names.index(name)], copy.copy(self)
        alone.model, alone.model_ = copy.deepcopy(member.model), member.model
        alone._fitted, alone._calibration = (
            member.fitted,
            member.calibration.shifted(self._training.get("shift", 0)),
        )
        sketches = {
            use: each for use, each in self._training["sketches"].items() if use != seen.RECALIBRATION
        }
        alone._training = self._training | {"n_recalibrated": 0, "sketches": sketches}
        return alone.set_params(threshold=None) if self._chosen_for() else alone

    def _labelled(self, X: Any, y: Any, beside: Sequence[str] = (), notes: Notes | None = None) -> Labelled:
        """The samples of `X` that have an outcome. `y` is by default the outcome's name at fit.

        Columns `beside` it are kept as outcomes too, unless they are inputs.
        """
        check_is_fitted(self)
        y = self._training["target"] if y is None else y
        kept = (*labelled.names_in(y), *(name for name in beside if name not in self._view.vocabulary.kinds))
        cohort = self._cohort(X, kept, notes).with_rules(self._layout.roles.upcoming)
        return labelled.with_outcomes(self._layout, cohort, y, self._values)

    def _remember_held_out(self, whole: Cohort, held: Cohort, y: Any) -> None:
        """Record that of `whole`, the part `held` was kept from the fit, for later calls on the same data."""
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            cohort = labelled.with_outcomes(self._layout, data_of(whole), y, self._values).cohort
        is_held = np.isin(cohort.rows, data_of(held).rows)
        self._training = self._training | {
            "held_out": seen.held_out_record(self._view.hashes(cohort), is_held)
        }

    def _against_seen(self, data: Labelled, notes: Notes) -> tuple[Labelled, list[str]]:
        """The samples to score, and the uses at which the model has seen many of them.

        Of the data of a fit that held out a part, only that part is given.
        """
        hashes = self._view.hashes(data.cohort)
        if (rows := seen.held_out_rows(self._training, hashes)) is not None:
            notes.warn(
                f"This is the data that the model was fitted on, so only the {counted(len(rows), 'sample')} that "
                f"were held out of its {len(hashes):,} are used."
            )
            data, hashes = data[rows], hashes[rows]
        return data, seen.uses_of(self._training, hashes)

    def _unseen(self, X: Any, y: Any, purpose: str) -> Labelled:
        """Labelled data by which to adjust the model. It may have served to stop the training, but no more."""
        data, uses = self._against_seen(self._labelled(X, y), Notes())
        if lack := self._lacks(data.outcomes):
            raise InputError(f"y has {lack}, so it cannot {purpose}. Give more samples.")
        if uses := [use for use in uses if use != seen.VALIDATION]:
            message = (
                f"The model has seen many of these samples, in its {' and '.join(uses)}, so it is too sure of them "
                f"and they cannot {purpose}. Give data that was held out."
            )
            if seen.RECALIBRATION in uses:
                message += (
                    " To do both on one set, choose the threshold first: it moves with the calibration."
                )
            refuse([Suspicion(seen.OVERLAP_WORD, message)], self._allowed)
        return data

    def _calibrated(self, cohort: CohortData) -> np.ndarray:
        return self._calibration(self._outputs(cohort))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            self._task.name: self._task.state(),
            "calibration": self._calibration.state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = super()._from_state(state)
        self._task = cls._task_type.from_state(state[cls._task_type.name])  # type: ignore[assignment]
        self._calibration = Calibration.from_state(state["calibration"], self._task.d_out)
        self._fitted = self.model_._restore(state["fitted"], self._view, self._task)
        return self


def _in_team(run: Run, key: Callable[[], str]) -> Run:
    """Under `torchrun`, the run of all processes: they share the seed, and only the first shows progress."""
    if (team := Team.joined(run.device)).size == 1:
        return run
    if not team.all_have(key()):
        raise InputError(
            "The processes have different data or settings. Under torchrun, give each the same, and seed any split."
        )
    return replace(run, team=team, rng=team.agreed(run.rng), verbose=False if team.rank else run.verbose)


def _validation(is_given: bool, n_fits: int, n_held: int) -> str:
    """In words, for a report."""
    if not n_held:
        return "None was possible"
    source = (
        "given apart" if is_given else "held out by group" if n_fits == 1 else f"in {n_fits} folds by group"
    )
    return f"{n_held:,} samples {source}"
