"""A penalised linear model on a table or on summaries. A gap contributes nothing, and nothing stands in for it.

It is ridge regression under any task's likelihood, for all splits at once and along a path of penalties.

    free     (columns, splits, directions): coefficients on the task's `directions`
    weights  (columns, splits, d_out)
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.rows import Design, RowMaker
from unfilled.features.scaling import METHODS
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.base import Problem, Validated
from unfilled.models.parts import ByPart
from unfilled.tasks.base import Task

_PENALTY_RATIO = 3.0
_N_PENALTIES = 12
_UNVALIDATED_PENALTY = 5.0
_MOST_STEPS = 100


@dataclass(kw_only=True, repr=False, eq=False)
class Linear(ByPart):
    """Each observed number adds a constant and a multiple of its scaled value; each level adds a constant.

    It is a logistic, least-squares or piecewise-exponential regression, averaged over folds.

    Args:
        penalty: The weight of half the squared coefficients beside the summed loss. By default, the one
            with the least loss pooled over the folds.
        bend: With more than 0, a number has one slope above its middle and another below. The higher it is,
            the less a difference between them costs.
        scaling: `"quantile"`, `"zscore"` or `"minmax"`. By default the first, but for a quantity the second, which
            keeps a straight line straight.
        n_folds: How many folds are averaged.
        damaged_copies: As for `Ensemble`. By default there are none, so that it is a plain regression.
    """

    penalty: float | None = None
    bend: float = 0.0
    scaling: str | None = None
    damaged_copies: int = 0

    _rules: ClassVar[dict[str, rules.Rule]] = ByPart._rules | {
        "penalty": rules.POSITIVE.or_none(),
        "bend": rules.NOT_NEGATIVE,
        "scaling": rules.one_of(*METHODS).or_none(),
    }
    _space: ClassVar[dict[str, Any]] = {"bend": (0.0, 1.0), "scaling": ["zscore", "quantile"]}
    _cost: ClassVar[int] = 1

    def _fit_part(self, problem: Problem, run: Run) -> Validated:
        view = problem.view
        scaling = self.scaling or problem.task.linear_scaling
        maker, rows = RowMaker.fit_transform(
            problem.train.cohort, view.window, view.vocabulary, scaling=scaling
        )
        n_levels = maker.summaries.n_levels
        validation = problem.validation.cohort
        design = held = Design(rows.table, n_levels, self.bend, problem.train.cohort)
        if not problem.has_folds:
            held = Design(maker.transform(validation).table, n_levels, self.bend, validation)
        del rows
        best, history = ridge_path(design, held, problem, self.penalty, run)
        if run.out_of_time:
            run.cuts.add("penalties")
        run.watch(None)
        fitted = FittedLinear(maker, self.bend, best.weights.mean(axis=1), best.biases.mean(axis=0), history)
        return Validated(fitted, best.outputs, [history] * len(problem.splits))

    def _restore_part(self, state: dict[str, Any], view: View, task: Task) -> "FittedLinear":
        maker = RowMaker.from_state(state["preparation"], view.window, view.vocabulary)
        n_levels = maker.summaries.n_levels
        width = Design(np.zeros((0, len(n_levels))), n_levels, self.bend).width
        weights = state["weights"].reshape(width, task.d_out)
        biases = state["biases"].reshape(task.d_out)
        return FittedLinear(maker, self.bend, weights, biases, History(**state["history"]))


@dataclass
class FittedLinear:
    preparation: RowMaker
    bend: float
    weights: np.ndarray
    """(columns of the design, d_out)."""
    biases: np.ndarray
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        n_levels = self.preparation.summaries.n_levels
        # Double precision keeps a sample's result from rounding with its batch.
        table = self.preparation.transform(cohort).table.astype(np.float64)
        return self.biases + Design(table, n_levels, self.bend) @ self.weights

    def state(self) -> dict[str, Any]:
        return {
            "preparation": self.preparation.state(),
            "weights": self.weights,
            "biases": self.biases,
            "history": asdict(self.history),
        }


@dataclass(frozen=True, eq=False)
class Solution:
    weights: np.ndarray
    biases: np.ndarray
    """(splits, d_out)."""
    outputs: np.ndarray
    """For held-out samples."""
    loss: float


def ridge_path(
    design: Design, held: Design, problem: Problem, penalty: float | None, run: Run
) -> tuple[Solution, History]:
    """The best solution on a path from a strong penalty to weaker ones, which ends at the first that is no better."""
    if penalty is None and not any(len(split.held) for split in problem.splits):
        penalty = _UNVALIDATED_PENALTY
    penalties = [penalty] if penalty else 3 * design.width / _PENALTY_RATIO ** np.arange(_N_PENALTIES)
    ridge = _Ridge(design, held, problem, run)
    history = History(n_planned=math.ceil(len(penalties) / 2))
    best = None
    try:
        with run.progress() as report:
            for each in penalties:
                solution = ridge.solve(each)
                history.n_epochs += 1
                report(history.n_epochs / len(penalties), f"penalty {each:.3g}")
                if best is not None and solution.loss > best.loss - 1e-4 * abs(best.loss) - 1e-5:
                    break
                best = solution
                history.best_epoch = history.n_epochs
                if run.out_of_time:
                    history.stopped = "time limit"
                    break
    except KeyboardInterrupt:
        history.stopped = "interrupted"
    if best is None:
        raise KeyboardInterrupt
    return best, history


class _Ridge:
    """Columns are centred while solving, which leaves the solution as it is and finds it far sooner."""

    def __init__(self, design: Design, held: Design, problem: Problem, run: Run) -> None:
        self._design = design
        self._held = held
        self._problem = problem
        self._run = run
        task = problem.task
        self._n_splits = len(problem.splits)
        n_rows = len(problem.train)
        self._centre = design.transposed(np.full((n_rows, 1), 1 / n_rows))[:, 0]
        self._shape = (design.width, self._n_splits, len(task.directions))
        self._start = task.intercepts(problem.train.targets)
        self._theta = np.zeros(np.prod(self._shape) + self._n_splits * task.d_out)

    def solve(self, penalty: float) -> Solution:
        def stop_in_time(theta: np.ndarray) -> None:
            if self._run.out_of_time:
                raise StopIteration

        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 1e-7}
        self._theta = minimize(
            self._objective, self._theta, (penalty,), "L-BFGS-B", True, callback=stop_in_time, options=options
        ).x
        problem = self._problem
        (free, shift) = self._unpack(self._theta)
        if problem.task.has_baseline:
            # Trees take the baseline as it is. Intercepts of each fold's own would make this model look worse than
            # them out of fold, by about one nat for each output. Their mean, which it predicts by, stays the same.
            shift = np.broadcast_to(shift.mean(axis=0), shift.shape)
        weights, biases = self._affine(free, shift)
        every = self._outputs(self._held, weights, biases)
        outputs = problem.held_out(every[split.held, k] for k, split in enumerate(problem.splits))
        known, targets = problem.known(outputs)
        loss = problem.task.likelihood(known, targets)[0]
        return Solution(weights, biases, outputs, loss / max(targets.weights.sum(), 1))

    def _unpack(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, shift = np.split(theta, [np.prod(self._shape)])
        return free.reshape(self._shape), shift.reshape(self._n_splits, -1)

    def _affine(self, free: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = free @ self._problem.task.directions
        return weights, self._start + shift - np.einsum("c,ckd->kd", self._centre, weights)

    def _outputs(self, design: Design, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
        """The outputs of each split's fit, as (rows, splits, d_out)."""
        return (design @ weights.reshape(len(weights), -1)).reshape(-1, *biases.shape) + biases

    def _objective(self, theta: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        problem = self._problem
        task = self._problem.task
        (free, shift) = self._unpack(theta)
        outputs = self._outputs(self._design, *self._affine(free, shift))
        # The slight pull on the intercepts keeps them finite where a fold lacks a class or an event.
        loss = (penalty * (free**2).sum() + 0.01 * (shift**2).sum()) / 2
        residual = np.zeros(outputs.shape)
        for k, (rows, _) in enumerate(problem.splits):
            part, residual[rows, k] = task.likelihood(outputs[rows, k], problem.train.targets[rows])
            loss += part
        along = (residual @ task.directions.T).reshape(len(residual), -1)
        by_free = self._design.transposed(along) - np.outer(self._centre, along.sum(axis=0))
        gradient = np.append(by_free.ravel() + penalty * free.ravel(), residual.sum(axis=0) + 0.01 * shift)
        return loss / len(residual), gradient / len(residual)
