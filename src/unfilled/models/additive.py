"""`"additive"`: a model that fits on a page. Folds choose its size and its penalty, and all samples then fit it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw
from unfilled.features.summaries import Summaries
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.base import BaggedModel, Problem, Validated
from unfilled.models.stepwise import USUAL_PENALTY, Candidates, RidgeFit, Stepwise
from unfilled.models.terms import Term, candidate
from unfilled.tasks.base import Targets, Task

_MOST_VARIABLES = 50
_MOST_SCORES = 20
_PENALTIES = USUAL_PENALTY * 3.0 ** np.array([-3, -2, -1, 1, 2, 3])
_CREDIT = 0.6
"""The held-out loss that a variable may cost. On small data, chance would otherwise often keep only one or two."""
_AT_THE_BEDSIDE = {
    "number": ("value", "last", "mean", "min", "max"),
    "category": ("value", "last"),
    "event": ("value", "count"),
}
"""The summaries of each kind of variable that a reader can work out from a chart."""


@dataclass(kw_only=True, repr=False, eq=False)
class Additive(BaggedModel):
    """A sum of a few terms, in the user's units, which the estimator's `equation()` prints.

    A number adds a line or up to four straight pieces, flat beyond their ends. A level adds a constant, and so does
    "not measured". Inputs are added one at a time, and their coefficients are shrunk by a ridge penalty.

    Args:
        max_variables: The most terms; the folds may choose fewer. On events, each summary is a term, such as a
            variable's last value or its maximum. `None` keeps every variable, for inputs that were chosen beforehand.
        n_folds: How many folds choose the size and the penalty. Each makes its own choice of inputs.
        damaged_copies: As for `Ensemble`. By default there are none, so that the terms describe the real samples.
    """

    max_variables: int | None = 12
    damaged_copies: int = 0

    _rules: ClassVar[dict[str, rules.Rule]] = BaggedModel._rules | {
        "max_variables": rules.between(1, _MOST_VARIABLES).or_none()
    }
    _space: ClassVar[dict[str, Any]] = {"max_variables": [4, 6, 8, 12, 16, 24]}
    _cost: ClassVar[int] = 1

    def _fit(self, problem: Problem, run: Run) -> Validated:
        task = problem.task
        train = problem.train
        if len(task.effects) >= _MOST_SCORES:
            raise InputError(
                f"An additive model takes up to {_MOST_SCORES} classes. Join some, or pass {kw.model('linear')}."
            )
        summaries, inputs = _inputs(problem)
        if self.max_variables is None and len(inputs.candidates) > _MOST_VARIABLES:
            raise InputError(
                f"There are {len(inputs.candidates):,} inputs, and an additive model keeps up to {_MOST_VARIABLES}. "
                f"Give max_variables a number, or read with {kw.include}."
            )
        folds = _Folds(problem, inputs)
        most = min(self.max_variables or _MOST_VARIABLES, len(inputs.candidates))
        size, penalty, outputs, history = folds.search(most, self.max_variables is None, run)
        whole = folds.stepwise(np.arange(len(train)))
        fit = whole.empty()
        for _ in range(size):
            fit = whole.extended(fit)
        fit = whole.fitted(fit, penalty, last_step=1e-4)
        run.watch(None)
        summaries = replace(summaries, features=tuple(summaries.features[at] for at, _ in fit.chosen))
        terms = whole.terms(fit, np.resize(train.groups, inputs.columns.shape[1]))
        fitted = FittedAdditive(summaries, terms, fit.intercepts, task.effects, history)
        return Validated(fitted, outputs, [history] * len(problem.splits))

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> "FittedAdditive":
        summaries = Summaries.from_state(state["summaries"], view.window, view.vocabulary)
        pairs = zip(state["terms"], summaries.n_levels, strict=True)
        terms = [Term.from_state(each, n_levels, len(task.effects)) for each, n_levels in pairs]
        intercepts = state["intercepts"].reshape(task.d_out)
        return FittedAdditive(summaries, terms, intercepts, task.effects, History(**state["history"]))


@dataclass
class FittedAdditive:
    summaries: Summaries
    terms: list[Term]
    """One for each of its columns."""
    intercepts: np.ndarray
    effects: np.ndarray
    """The task's."""
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        table = self.summaries.transform(cohort)
        scores = np.zeros((len(table), len(self.effects)))
        for term, column in zip(self.terms, table.T, strict=True):
            scores += term(column)
        return self.intercepts + scores @ self.effects

    def state(self) -> dict[str, Any]:
        return {
            "summaries": self.summaries.state(),
            "terms": [each.state() for each in self.terms],
            "intercepts": self.intercepts,
            "history": asdict(self.history),
        }


def at_the_bedside(summaries: Summaries) -> Summaries:
    """Those of the summaries that may become terms."""
    variables = summaries.vocabulary.variables
    kept = (
        each
        for each in summaries.features
        if each.statistic in _AT_THE_BEDSIDE[variables[each.variable].kind]
    )
    return replace(summaries, features=tuple(kept))


def _inputs(problem: Problem) -> tuple[Summaries, Candidates]:
    """The summaries that may become terms, and their columns for the training samples and then any others."""
    view = problem.view
    train = problem.train.cohort
    summaries = at_the_bedside(Summaries.fit(train, view.window, view.vocabulary))
    table = summaries.transform(train)
    found = [
        candidate(column, n_levels) for column, n_levels in zip(table.T, summaries.n_levels, strict=True)
    ]
    kept = [at for at, each in enumerate(found) if each is not None]
    if not problem.has_folds:
        table = np.vstack([table, summaries.transform(problem.validation.cohort)])
    summaries = replace(summaries, features=tuple(summaries.features[at] for at in kept))
    return summaries, Candidates([each for each in found if each is not None], table[:, kept])


class _Folds:
    """The same search on the training part of each split, judged on the held-out parts together."""

    def __init__(self, problem: Problem, inputs: Candidates) -> None:
        # Without folds, all splits are alike.
        self._problem = problem if problem.has_folds else replace(problem, splits=problem.splits[:1])
        self._inputs = inputs
        self._each = [self.stepwise(split.train) for split in self._problem.splits]

    def stepwise(self, rows: np.ndarray) -> Stepwise:
        """That which learns from these training samples."""
        problem = self._problem
        parts = [problem.train] if problem.has_folds else [problem.train, problem.validation]
        values = np.concatenate([each.targets.values for each in parts])
        weights = np.zeros(len(values))
        weights[rows] = problem.train.targets.weights[rows]
        return Stepwise(self._inputs, problem.task, Targets(values, weights))

    def search(self, most: int, keeps_all: bool, run: Run) -> tuple[int, float, np.ndarray, History]:
        """The size and the penalty with the least held-out loss, their held-out outputs, and how the search went."""
        path = [[each.empty() for each in self._each]]
        history = History(n_planned=most)
        with run.progress() as report:
            while len(path) <= most and (len(path) == 1 or keeps_all or not run.out_of_time):
                path.append([each.extended(fit) for each, fit in zip(self._each, path[-1], strict=True)])
                history.n_epochs += 1
                report(history.n_epochs / most, f"{history.n_epochs} of up to {most} variables")
        largest = len(path) - 1
        dispersion = path[-1][0].dispersion
        sizes = range(largest if keeps_all else min(largest, 1), largest + 1)
        tried = {(size, USUAL_PENALTY): self._judged(path[size]) for size in sizes}

        def best() -> tuple[int, float]:
            return min(tried, key=lambda key: tried[key][0] - _CREDIT * dispersion * key[0])

        # A larger model may be the better one under a stronger penalty.
        for size in sorted({best()[0], (best()[0] + largest) // 2, largest}):
            for penalty in _PENALTIES.tolist():
                if run.out_of_time:
                    history.stopped = "time limit"
                    run.cuts.add("penalties")
                    break
                fits = [each.fitted(fit, penalty) for each, fit in zip(self._each, path[size], strict=True)]
                tried[size, penalty] = self._judged(fits)
        history.best_epoch = best()[0]
        return *best(), tried[best()][1], history

    def _judged(self, fits: list[RidgeFit]) -> tuple[float, np.ndarray]:
        """The held-out loss and outputs of one fit for each split."""
        problem = self._problem
        if problem.task.has_baseline:  # As in the linear model.
            intercepts = np.mean([fit.intercepts for fit in fits], axis=0)
            fits = [replace(fit, intercepts=intercepts) for fit in fits]
        first = 0 if problem.has_folds else len(problem.train)
        outputs = problem.held_out(
            each.outputs(fit)[first + split.held]
            for each, fit, split in zip(self._each, fits, problem.splits, strict=True)
        )
        return problem.task.likelihood(*problem.known(outputs))[0], outputs
