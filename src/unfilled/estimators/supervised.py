"""What the estimators with an outcome share: fitting, calibration, and the members of an ensemble."""

import copy
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import polars as pl

from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.errors import DataWarning, InputError, choices, kw, quoted, warn
from unfilled.estimators.base import Estimator, allowing, trained
from unfilled.estimators.equation import Equation, equation_of
from unfilled.estimators.inputs import Layout, allowed_words
from unfilled.estimators.labelled import Labelled, group_column, regrouped, training_data, validation_data
from unfilled.estimators.record import RECALIBRATION, HeldOutPart, SupervisedRecord, record_of
from unfilled.estimators.residuals import Residuals
from unfilled.estimators.setup import FitSetup
from unfilled.estimators.thinning import Thinning
from unfilled.estimators.trained import TrainedSupervised
from unfilled.estimators.updating import joined
from unfilled.features.view import View
from unfilled.fitting.run import Run
from unfilled.metrics.calibration import Calibration
from unfilled.models import registry
from unfilled.models.base import Part, n_copies_of, restore
from unfilled.models.copies import empty_outputs, with_damage
from unfilled.models.ensemble import Blend, Ensemble
from unfilled.models.validation import check_validation, fit_validated, problem_with_given, problem_with_own
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import parse_outcome
from unfilled.threads import threads

Kind = TypeVar("Kind", bound=Task)


class Supervised(Estimator[TrainedSupervised[Kind]]):
    """An estimator for one `Task`. A subclass names it as `_task_type`, and adds what its users expect."""

    _task_type: ClassVar[type[Task]]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit on a cohort, a frame, or a 2-D or 3-D array with NaN for gaps.

        `y`, `sample_weight` and `groups` are arrays in sample order, or names of outcomes or columns. A weight is
        how many samples one stands for. Validation data serves stopping, blending and calibration, and is never
        trained on. Without it, the fit holds out its own, by group.
        """
        run = self._begin()
        kind = self._task_type
        data = training_data(X, y, groups, kind, sample_weight)
        given = validation_data(
            data, X_val, y_val, type(self).__name__, kind, sample_weight=sample_weight_val
        )
        return self._fit(data, given, run)

    def predict(self, X: Any) -> np.ndarray:
        """The `prediction` column of `unfilled.predict`, as an array."""
        own = trained(self)
        return own.columns(own.cohort(X))["prediction"]

    def recalibrate(self, X: Any, y: Any = None, *, sample_weight: Any = None, allow: Any = None) -> Self:
        """Fit the calibration again, in place, on labelled data from where the model is to be used.

        The slope and intercepts change, and the model under them does not. The fewer the events, the less
        they change. A threshold from `choose_threshold` moves with them, so the same samples alert.

        Args:
            X: Data that the model has not seen. Any other is refused.
            y: An array or an outcome's name; by default, the name at fit.
            sample_weight: Likewise.
            allow: Words that overrule a refusal, for this call.
        """
        own = trained(allowing(self, allow))
        data = own.unseen(X, y, sample_weight, "calibrate a model").to_learn_from()
        outputs = own.outputs(data.cohort)
        held = Part(data.cohort, own.task.targets(data.values, data.weights), data.groups)
        change = Calibration.adjustment(outputs, own.task.held_out(outputs[None], held.targets))
        record = own.record.with_sketch(RECALIBRATION, own.view.hashes(data.cohort), data.groups)
        record = replace(record, n_recalibrated=(record.n_recalibrated or 0) + len(data.cohort))
        empty = None if own.empty is None else change(own.empty)
        parts = replace(self._trained, calibration=own.calibration.then(change), empty=empty, record=record)
        self._trained = self._with_residuals(parts, held, change(outputs))
        self._follow(change)
        return self

    def update(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, groups: Any = None, allow: Any = None
    ) -> Self:
        """Learn, in place, from the labelled samples of another site. The first site's data is not needed.

        A model with the same settings is fitted on them, also on variables that only they have, and is blended with
        this one as far as it proves better out of fold. So a few samples change little. The result is an ensemble.

        Args:
            X: Data that the model has not seen. Any other is refused.
            y: An array or an outcome's name; by default, the name at fit.
            sample_weight: Likewise.
            groups: As for `fit`.
            allow: Words that overrule a refusal, for this call.
        """
        fitter = copy.copy(allowing(self, allow)).set_params(checkpoint=None)
        earlier = trained(fitter)
        run = fitter._begin()
        beside = [] if (column := group_column(X, groups)) is None else [column]
        data = regrouped(earlier.unseen(X, y, sample_weight, "update a model", beside), groups)
        data = replace(data, layout=earlier.layout.for_update(X, data.cohort, data.outcome.columns))
        local, validation, outputs = fitter._learnt(data, None, run, earlier)
        parts, outputs = joined(earlier, local, validation, outputs)
        return self._keep(self._with_residuals(parts, validation, outputs))

    def equation(self, horizon: Any = None, *, cause: Any = None) -> Equation:
        """Of the model `"additive"`: its terms with their intervals, a points chart and a worked example.

        `horizon` and `cause` choose the risk of a survival model.
        """
        if (equation := equation_of(trained(self).focused(horizon, cause))) is None:
            raise InputError(f"Only an additive model has an equation. Fit one with {kw.model('additive')}.")
        return equation

    @property
    def members_(self) -> pl.DataFrame:
        """Of an ensemble: each member's `name`, `weight`, `folds`, held-out `loss` and score, and `damaged_weight`."""
        blend = self._trained.fitted
        if not isinstance(blend, Blend):
            raise AttributeError(f"Only an ensemble, such as {kw.model('auto')}, has members_.")
        rows = [
            {"name": name, "weight": each.weight, **each.scores, "damaged_weight": each.damaged_weight}
            for name, each in zip(blend.names, blend.members, strict=True)
        ]
        return pl.DataFrame(rows)

    def member(self, name: str) -> Self:
        """One member of a fitted ensemble as an estimator of its own, calibrated as it was at fit.

        A threshold that was chosen for the ensemble is not kept.
        """
        own = trained(self)
        if not isinstance(blend := own.fitted, Blend):
            raise InputError(f"This is one model. Only an ensemble, such as {kw.model('auto')}, has members.")
        if name not in blend.names:
            raise InputError(f"The ensemble has no member {quoted(name)}. {choices(name, blend.names)}")
        member = blend.members[blend.names.index(name)]
        model = member.model
        fitted = member.fitted
        if member.vocabulary not in (None, own.view.vocabulary):
            # Only a blend can keep a member's variables apart from the view's.
            model = Ensemble(members=[model])
            fitted = Blend([replace(member, weight=1.0, damaged_weight=1.0)], fitted.history)
        alone = copy.copy(self)
        alone.model = copy.deepcopy(member.model)
        alone.model_ = model
        calibration = member.calibration.shifted(own.record.shift or 0)
        empty = None if own.record.n_recalibrated or own.record.n_updated else own.empty
        alone._trained = replace(
            own, model=model, fitted=fitted, calibration=calibration, empty=empty, residuals=None
        )
        sketches = {use: each for use, each in own.record.sketches.items() if use != RECALIBRATION}
        alone._note(n_recalibrated=0, sketches=sketches)
        return alone.set_params(threshold=None) if own.chosen_threshold else alone

    def _fit_task(self, data: Labelled) -> Kind:
        """The task, fitted on the training outcomes. A subclass passes its own arguments on here."""
        return cast(Kind, self._task_type.fit(data.values, data.weights))

    def _stored_task(self, state: dict[str, Any]) -> Kind:
        """The task in a model file's state."""
        return cast(Kind, self._task_type.from_state(state[self._task_type.name]))

    def _follow(self, change: Calibration) -> None:
        """Keep any arguments in step with the outputs, to which `recalibrate` has applied `change`."""

    def _with_residuals(self, parts: TrainedSupervised, held: Part, outputs: np.ndarray) -> TrainedSupervised:
        """The parts with what any intervals need of the calibrated `outputs`, which are NaN where not held out."""
        return parts

    def _note(self, **facts: Any) -> None:
        """Change fields of the training record."""
        self._trained = replace(self._trained, record=replace(self._trained.record, **facts))

    def _fit(self, data: Labelled, given: Labelled | None, run: Run) -> Self:
        parts, validation, outputs = self._learnt(data, given, run)
        self._keep(self._with_residuals(parts, validation, parts.calibration(outputs)))
        for caveat in self._trained.caveats:
            warn(caveat)
        return self

    def _learnt(
        self, data: Labelled, given: Labelled | None, run: Run, earlier: TrainedSupervised | None = None
    ) -> tuple[TrainedSupervised, Part, np.ndarray]:
        """Fit on `data`, validated on what is `given` or else on a part of it.

        An `earlier` model, which is to be updated, gives its task, its window and the types of its variables.

        Returns:
            The parts, the samples that they were validated on, and the outputs for those before calibration.
        """
        data, given = data.to_learn_from(), given and given.to_learn_from()
        task = (
            self._fit_task(data) if earlier is None else earlier.task.extended_to(data.values, data.weights)
        )
        model = registry.resolve(self.model, data.on_events, type(task))
        if data.on_events and data.cohort.end is None and data.layout.n_steps is None:
            self._task_type.check_without_end(self.window)
        setup = FitSetup(
            self, data.layout, lambda: [each.facts() for each in (data, given) if each is not None]
        )
        setup.earlier = None if earlier is None else earlier.view
        run = setup.shared(run)
        model = setup.as_begun(model, data.on_events)
        whole = Part(data.cohort, task.targets(data.values, data.weights), data.groups)
        thinning = Thinning.fit(data.cohort, task.thinned_by(whole.targets), self.window)
        rows = thinning.kept(task.thinned_by(whole.targets))
        train = whole[rows]
        fit_view = partial(
            setup.view, rules=setup.screen(train.cohort, task.guarded(data.values[rows]), train.groups)
        )
        if given is None:
            problem = problem_with_own(model, task, train, fit_view, run.rng)
        else:
            problem = problem_with_given(
                model, task, train, _validation_part(task, given, thinning), fit_view
            )
        record = record_of(problem.view, task, data, given, allowed_words(self.allow))
        if given is not None:
            check_validation(problem.validation.cohort, problem.view)
        if len(train) < len(whole):
            record = replace(record, n_drawn=len(train), shift=thinning.shift)
        with threads(self.n_jobs):
            if n_each := n_copies_of(model):
                problem = with_damage(problem, n_each, run.rng)
            result = fit_validated(model, problem, setup.resumable(run, problem.view, model))
        outputs, targets = problem.known(result.outputs, real=True)
        calibration, loss = task.calibration(outputs, targets)
        record = replace(
            record,
            validation=_validation_words(given is not None, len(result.histories), len(targets)),
            loss=float(loss) if np.isfinite(loss) else None,
            is_whole=not run.cuts,
        )
        parts = TrainedSupervised(
            model=model,
            layout=data.layout,
            view=problem.view,
            fitted=result.fitted,
            record=record,
            notes=setup.notes,
            task=task,
            calibration=calibration.shifted(record.shift or 0),
            empty=empty_outputs(task, problem.view, whole) if problem.train.n_copies else None,
        )
        return parts, problem.validation, result.outputs

    def _restored(self, state: dict[str, Any], layout: Layout, view: View) -> TrainedSupervised[Kind]:
        task = self._stored_task(state)
        return TrainedSupervised(
            model=self.model_,
            layout=layout,
            view=view,
            fitted=restore(self.model_, state["fitted"], view, task),
            record=SupervisedRecord.from_state(state["training"]),
            task=task,
            calibration=Calibration.from_state(state["calibration"], task.d_out),
            empty=None if state["empty"] is None else state["empty"].reshape(task.d_out),
            residuals=state["residuals"] and Residuals.from_state(state["residuals"], len(view.vocabulary)),
        )


def task_type_of(estimator: Supervised | type[Supervised]) -> type[Task]:
    return estimator._task_type


def task_for(estimator: Supervised, data: Labelled) -> Task:
    """The task as a fit of the estimator on `data` would have it."""
    return estimator._fit_task(data.to_learn_from())


def remember_held_out(estimator: Supervised, whole: Cohort, held: Cohort, y: Any) -> None:
    """Record that of `whole`, the part `held` was kept from the fit, for later calls on the same data."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        cohort = data_of(whole)[parse_outcome(y).select(data_of(whole), "y")[0]]
    is_held = np.isin(cohort.rows, data_of(held).rows)
    estimator._note(held_out=HeldOutPart.of(trained(estimator).view.hashes(cohort), is_held))


def _validation_part(task: Task, given: Labelled, thinning: Thinning) -> Part:
    part = Part(given.cohort, task.targets(given.values, given.weights, "y_val"), given.groups)
    if lack := task.lacks(given.values):
        warn(f"y_val has {lack}, so stopping and calibration are unreliable. Give it more samples.")
    return part[thinning.kept(task.thinned_by(part.targets))]


def _validation_words(is_given: bool, n_fits: int, n_held: int) -> str:
    """How a fit was validated, for a report."""
    if not n_held:
        return "None was possible"
    source = (
        "given apart" if is_given else "held out by group" if n_fits == 1 else f"in {n_fits} folds by group"
    )
    return f"{n_held:,} samples {source}"


def check_supervised(model: Any, function: str) -> None:
    if not isinstance(model, Supervised):
        raise InputError(
            f"{function} takes an unfilled Classifier, Regressor or Survival, not {type(model).__name__}."
        )
