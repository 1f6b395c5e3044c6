"""`"auto"`: several models trained on the same folds, and blended by their held-out outputs.

Members that learn only from real samples are the best on such samples, and are misled by a lost feed. So a blend has
two sets of weights, and a gate moves from one to the other with the chance that a sample is a damaged one.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, numbered
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.fitting.plans import Piece, Plan, carried_out
from unfilled.fitting.run import History, Run
from unfilled.metrics.calibration import Calibration, fit_blend
from unfilled.models import registry
from unfilled.models.base import BaggedModel, Fitted, Model, Problem, Validated, n_copies_of
from unfilled.models.boosting import Boosting
from unfilled.models.copies import IS_COPY, telling_copies, without_copies
from unfilled.models.linear import Linear
from unfilled.tasks.base import Task
from unfilled.threads import side_by_side

_FEWEST_FOR_A_NETWORK = 3_000
"""Subjects."""
_FEWEST_FOR_FULL_WIDTH = 30
"""Variables."""
_LEAST_ORDINARY = 0.02
_GATE = Boosting(learning_rate=0.4)
_SEVERAL = rules.Rule("a list of models", lambda v: isinstance(v, list | tuple) and 0 < len(v) <= 100)


@dataclass(kw_only=True, repr=False, eq=False)
class Ensemble(BaggedModel):
    """Averages each member over the same folds, and blends their outputs with non-negative weights.

    Args:
        members: Names or settings objects, in the order of their training. By default a linear model, boosting
            with and without damaged copies and, on the events of 3,000 subjects or more, `"setgru"`.
        n_folds: How many folds each member is trained on. By default it follows the size of the data.
        damaged_copies: How many copies to make of each sample, with variables lost or observations thinned. The
            blend is fitted on them, and so is each member whose own `damaged_copies` is not 0.
    """

    members: Sequence[Any] | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = BaggedModel._rules | {"members": _SEVERAL.or_none()}

    def _members(self, cohort: CohortData, task: type[Task] | None = None) -> list[Model]:
        """The settings of each member of a fit on these samples."""
        on_events = cohort.store.clock is not None
        models = [registry.resolve(each, on_events, task) for each in self.members or _usual_members(cohort)]
        if any(isinstance(model, Ensemble) for model in models):
            raise InputError("An ensemble cannot be a member of another. List its members in its place.")
        return models

    def _fit(self, problem: Problem, run: Run) -> Validated:
        models = self._members(problem.train.real, type(problem.task))
        fits = [
            _Fit(name, model, model._cost, _as_it_is if n_copies_of(model) else without_copies)
            for name, model in zip(distinct_names(models), models, strict=True)
        ]
        if is_gated := problem.train.n_copies > 0 and len(models) > 1:
            fits.insert(1, _Fit("gate", _GATE, 1, telling_copies))
        results = _results(fits, problem, run)
        history = _history(results, [fit.cost for fit in fits])
        gate = results.pop(1) if is_gated and len(results) > 1 else None
        damaged = None if gate is None else _chance(gate.outputs)
        weights = _weights(results, damaged, problem)
        members = [_member(*each, problem) for each in zip(models, results, weights, strict=False)]
        outputs = sum(
            member.weight_at(damaged) * result.outputs
            for member, result in zip(members, results, strict=True)
            if member.is_used
        )
        blend = Blend(members, history, None if gate is None else gate.fitted)
        return Validated(blend, np.asarray(outputs), [history] * len(problem.splits))

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> "Blend":
        members = [Member.from_state(each, view, task) for each in state["members"]]
        if not abs(sum(abs(member.weight) for member in members) - 1) < 1e-6:
            raise ValueError("its weights do not sum to 1")
        gate = None if state["gate"] is None else _GATE._restore(state["gate"], view, IS_COPY)
        return Blend(members, History(**state["history"]), gate)


def _usual_members(cohort: CohortData) -> list[Model | str]:
    """The default's members.

    On a table or on few subjects, a network takes most of the time and adds nearly nothing. On large series, neither
    AnyNet nor SUMMIT adds to this blend, and a network that learns from the damaged copies is worse on whole data.
    """
    members: list[Model | str] = [Linear(bend=0.5, damaged_copies=2), Boosting(), Boosting(damaged_copies=0)]
    if cohort.store.clock is None or len(np.unique(cohort.subject)) < _FEWEST_FOR_A_NETWORK:
        return members
    # Under `every=`, the full width took most of the time of predicting, and added nothing to the blend.
    is_narrow = len(cohort.store.variables) < _FEWEST_FOR_FULL_WIDTH or cohort.stay is not None
    return [*members, registry.resolve("setgru").set_params(d_model=64) if is_narrow else "setgru"]


class _Fit(NamedTuple):
    """A member, or the gate."""

    name: str
    model: Model
    cost: int
    problem_of: Callable[[Problem], Problem]
    """From the ensemble's problem to its own."""


def _as_it_is(problem: Problem) -> Problem:
    return problem


def _on_own_problem(fit: _Fit, work: Callable[[Problem, Run], Any], problem: Problem, run: Run) -> Any:
    return work(fit.problem_of(problem), run)


def _results(fits: list[_Fit], problem: Problem, run: Run) -> list[Validated]:
    """The results of the first fits: of all, unless a time limit or Ctrl-C ends them."""
    plans = []
    for fit, rng in zip(fits, run.rng.spawn(len(fits)), strict=True):
        own = replace(run.of(fit.name), rng=rng, title=f"{run.title} {fit.name}")
        pieces, joined, _ = fit.model._plan(fit.problem_of(problem), own)
        pieces = [Piece(partial(_on_own_problem, fit, each.work), each.run) for each in pieces]
        plans.append(Plan(pieces, joined, fit.cost))
    results = carried_out(plans, problem, run)
    if len(results) < len(fits):
        run.cuts.add("members")
    return results


def _chance(outputs: np.ndarray) -> np.ndarray:
    """From the gate's outputs to the chance that each sample is damaged, as (samples, 1)."""
    return softmax(outputs, axis=1)[:, 1:]


def _history(results: list[Validated], shares: list[int]) -> History:
    """The history of the whole, whose epochs are percent of the members' planned work."""
    done = sum(share * result.histories[0].share_run for share, result in zip(shares, results, strict=False))
    history = History(round(100 * done / sum(shares)), n_planned=100)
    if any(result.history.stopped == "interrupted" for result in results):
        history.stopped = "interrupted"
    elif history.n_epochs < 100:
        history.stopped = "time limit"
    return history


def distinct_names(models: Sequence[Model]) -> list[str]:
    return numbered([registry.name_of(model) for model in models])


def _weights(results: list[Validated], damaged: np.ndarray | None, problem: Problem) -> np.ndarray:
    """(members, 2): the weights for an ordinary sample, which sum to 1, and those for a damaged one.

    A member whose training was cut to a fraction gets only what it earns.
    """
    weights = np.array([max(result.histories[0].share_run, 1e-3) for result in results])
    held = np.logical_and.reduce([result.held for result in results])
    outputs = np.stack([result.outputs[held] for result in results])
    if damaged is not None:
        outputs = 2 * np.concatenate([(1 - damaged[held]) * outputs, damaged[held] * outputs])
        weights = np.tile(weights, 2)
    if held.any():
        held_out = problem.task.held_out(outputs, problem.validation.targets[held])
        weights = fit_blend(outputs, held_out, weights / weights.sum())[0]
    ordinary = weights[: len(results)]
    if_damaged = weights[-len(results) :]
    if ordinary.sum() < _LEAST_ORDINARY:  # On few samples, the gate may take nearly all for damaged.
        ordinary = if_damaged
    return np.column_stack([ordinary, if_damaged]) / ordinary.sum()


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    fitted: Fitted
    weight: float
    damaged_weight: float
    """In place of `weight`, for a sample that the gate is sure is damaged."""
    calibration: Calibration
    """For its use alone."""
    scores: dict[str, float | None]
    """The number of its folds, and its held-out loss and score."""
    vocabulary: Vocabulary | None = None
    """What it knows, if it is from before an update. Otherwise it has the ensemble's."""

    @property
    def is_used(self) -> bool:
        return bool(self.weight or self.damaged_weight)

    def weight_at(self, damaged: np.ndarray | None) -> np.ndarray | float:
        """Its weight for samples with these chances of being damaged, if there is a gate."""
        return self.weight if damaged is None else self.weight + damaged * (self.damaged_weight - self.weight)

    def state(self) -> dict[str, Any]:
        parts = {"fitted": self.fitted.state(), "calibration": self.calibration.state()}
        own = {
            "model": registry.state_of(self.model),
            "vocabulary": self.vocabulary and self.vocabulary.state(),
        }
        return vars(self) | parts | own

    @classmethod
    def from_state(cls, state: dict[str, Any], view: View, task: Task) -> "Member":
        model = registry.from_state(state["model"])
        calibration = Calibration.from_state(state["calibration"], task.d_out)
        vocabulary = state["vocabulary"] and Vocabulary.from_state(state["vocabulary"])
        fitted = model._restore(
            state["fitted"], replace(view, vocabulary=vocabulary or view.vocabulary), task
        )
        weight = float(state["weight"])
        damaged_weight = float(state["damaged_weight"])
        return cls(model, fitted, weight, damaged_weight, calibration, dict(state["scores"]), vocabulary)


def _member(model: Model, result: Validated, weights: np.ndarray, problem: Problem) -> Member:
    task = problem.task
    outputs, targets = problem.known(result.outputs, real=True)
    calibration, loss = task.calibration(outputs, targets)
    score = task.scores(calibration(outputs), targets)[task.score_name] if len(targets) else np.nan
    scores = {"folds": len(result.histories), "loss": loss, task.score_name: score}
    known = {name: None if np.isnan(value) else value for name, value in scores.items()}
    return Member(model, result.fitted, float(weights[0]), float(weights[1]), calibration, known)


@dataclass
class Blend:
    members: list[Member]
    history: History
    gate: Fitted | None = None
    """Trees that tell damaged samples from ordinary ones."""

    @property
    def names(self) -> list[str]:
        """Those of the members. The result of an update has the model from before it, and the local one."""
        if self.members[0].vocabulary is not None:
            return ["earlier", "local"][: len(self.members)]
        return distinct_names([member.model for member in self.members])

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        used = [member for member in self.members if member.is_used]
        # The gate goes first, since its summaries are all that the others need.
        parts = ([] if self.gate is None else [self.gate]) + [member.fitted for member in used]
        outputs = side_by_side(lambda part: part.outputs(cohort, device).astype(np.float64), parts)
        damaged = None if self.gate is None else _chance(outputs.pop(0))
        each = [member.weight_at(damaged) * own for member, own in zip(used, outputs, strict=True)]
        return np.sum(each, axis=0)

    def state(self) -> dict[str, Any]:
        return {
            "members": [member.state() for member in self.members],
            "history": asdict(self.history),
            "gate": None if self.gate is None else self.gate.state(),
        }


def parts_of(model: Model, fitted: Fitted) -> list[tuple[Model, Fitted]]:
    """The settings and the fit of each single model within an ensemble, or else of the one model."""
    if isinstance(fitted, Blend):
        return [part for member in fitted.members for part in parts_of(member.model, member.fitted)]
    return [(model, fitted)]


def earlier_vocabularies(fitted: Fitted) -> list[Vocabulary]:
    """What a model knew before each of its updates, from the first."""
    if not isinstance(fitted, Blend) or (earlier := fitted.members[0]).vocabulary is None:
        return []
    return [*earlier_vocabularies(earlier.fitted), earlier.vocabulary]
