"""`"auto"`: several models trained on the same folds, and blended by their held-out outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, numbered
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.fitting.plans import Plan, carried_out
from unfilled.fitting.run import History, Run, while_time_lasts
from unfilled.fitting.workers import n_workers
from unfilled.metrics.calibration import Calibration, fit_blend
from unfilled.models import registry
from unfilled.models.base import BaggedModel, Fitted, Model, Problem, Validated
from unfilled.models.linear import Linear
from unfilled.tasks.base import Task

_FEWEST_FOR_A_NETWORK = 3_000
_SEVERAL = rules.Rule("a list of models", lambda v: isinstance(v, list | tuple) and 0 < len(v) <= 100)


@dataclass(kw_only=True, repr=False, eq=False)
class Ensemble(BaggedModel):
    """Averages each member over the same folds, and blends their outputs with non-negative weights.

    Args:
        members: Names or settings objects, in the order of their training. By default a linear model and
            boosting and, on the events of 3,000 subjects or more, `"setgru"`.
        n_folds: How many folds each member is trained on. By default it follows the size of the data.
        damaged_copies: How many copies of each sample, with variables lost or observations thinned, all members
            are also trained on, whatever their own setting. With 0, they know only the gaps of the training data.
    """

    members: Sequence[Any] | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = BaggedModel._rules | {"members": _SEVERAL.or_none()}

    def _check(self) -> None:
        super()._check()
        if any(isinstance(registry.resolve(member), Ensemble) for member in self.members or ()):
            raise InputError("An ensemble cannot be a member of another. List its members in its place.")

    def _members(self, cohort: CohortData, task: type[Task] | None = None) -> list[Model]:
        """The settings of each member of a fit on these samples."""
        on_events = cohort.store.clock is not None
        return [registry.resolve(each, on_events, task) for each in self.members or _usual_members(cohort)]

    def _fit(self, problem: Problem, run: Run) -> Validated:
        models = self._members(problem.train.real, type(problem.task))
        shares = [model._cost for model in models]
        n_at_once = n_workers()

        def plans() -> Iterator[Plan[Validated]]:
            """Each member's plan. On a cluster all deadlines are set at once, each after those before it."""
            names = distinct_names(models)
            for at, (model, rng) in enumerate(zip(models, run.rng.spawn(len(models)), strict=True)):
                share = n_at_once * sum(shares[: at + 1]) / sum(shares) or shares[at] / sum(shares[at:])
                own = run.with_time(min(share, 1)).of(names[at])
                yield model._plan(problem, replace(own, rng=rng, title=f"Training {names[at]}"))

        waiting = replace(run, deadline=math.inf) if n_at_once else run
        results = while_time_lasts(carried_out(plans(), problem, run), waiting, alike=False)
        if len(results) < len(models):
            run.cuts.add("members")
        weights = _weights(results, problem)
        members = [_member(*each, problem) for each in zip(models, results, weights, strict=False)]
        history = _history(results, shares)
        outputs = sum(w * result.outputs for w, result in zip(weights, results, strict=True) if w)
        return Validated(Blend(members, history), np.asarray(outputs), [history] * len(problem.splits))

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> "Blend":
        members = [Member.from_state(each, view, task) for each in state["members"]]
        if not abs(sum(abs(member.weight) for member in members) - 1) < 1e-6:
            raise ValueError("its weights do not sum to 1")
        return Blend(members, History(**state["history"]))


def _usual_members(cohort: CohortData) -> list[Model | str]:
    """On a table or on few subjects, a network takes most of the time and adds nearly nothing."""
    members: list[Model | str] = [Linear(bend=0.5), "boosting"]
    if cohort.store.clock is None or len(np.unique(cohort.subject)) < _FEWEST_FOR_A_NETWORK:
        return members
    # Finer bins pay more for their time than width does.
    return [*members, registry.resolve("setgru").set_params(d_model=96, max_bins=24)]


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


def _weights(results: list[Validated], problem: Problem) -> np.ndarray:
    """The blend's weights. A member whose training was cut to a fraction gets only what it earns."""
    shares = np.array([max(result.histories[0].share_run, 1e-3) for result in results])
    held = np.logical_and.reduce([result.held for result in results])
    if not held.any():
        return shares / shares.sum()
    outputs = np.stack([result.outputs[held] for result in results])
    held_out = problem.task.held_out(outputs, problem.validation.targets[held])
    return fit_blend(outputs, held_out, shares / shares.sum())[0]


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    fitted: Fitted
    weight: float
    calibration: Calibration
    """For its use alone."""
    scores: dict[str, float | None]
    """The number of its folds, and its held-out loss and score."""
    vocabulary: Vocabulary | None = None
    """What it knows, if it is from before an update. Otherwise it has the ensemble's."""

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
        return cls(model, fitted, float(state["weight"]), calibration, dict(state["scores"]), vocabulary)


def _member(model: Model, result: Validated, weight: float, problem: Problem) -> Member:
    task = problem.task
    outputs, targets = problem.known(result.outputs, real=True)
    calibration, loss = task.calibration(outputs, targets)
    score = task.scores(calibration(outputs), targets)[task.score_name] if len(targets) else np.nan
    scores = {"folds": len(result.histories), "loss": loss, task.score_name: score}
    known = {name: None if np.isnan(value) else value for name, value in scores.items()}
    return Member(model, result.fitted, float(weight), calibration, known)


@dataclass
class Blend:
    members: list[Member]
    history: History

    @property
    def names(self) -> list[str]:
        return numbered(
            [("earlier " if m.vocabulary else "") + registry.name_of(m.model) for m in self.members]
        )

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        used = (member for member in self.members if member.weight)
        return np.sum([m.weight * m.fitted.outputs(cohort, device).astype(np.float64) for m in used], axis=0)

    def state(self) -> dict[str, Any]:
        return {"members": [member.state() for member in self.members], "history": asdict(self.history)}


def parts_of(model: Model, fitted: Fitted) -> list[tuple[Model, Fitted]]:
    """The settings and the fit of each member of an ensemble, or else of the one model."""
    if isinstance(fitted, Blend):
        return [(member.model, member.fitted) for member in fitted.members]
    return [(model, fitted)]
