"""Ridge regression under any task's likelihood, for all splits at once and along a path of penalties.

free     (columns, splits, directions): coefficients on the task's `directions`
weights  (columns, splits, d_out)
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from unfilled.features.rows import Design
from unfilled.fitting.progress import progress
from unfilled.fitting.run import Run
from unfilled.models.base import Problem
from unfilled.training.trainer import History

_RATIO, _N_PENALTIES, _UNVALIDATED = 3.0, 12, 5.0
_MOST_STEPS = 100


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
    """From a strong penalty to weaker ones, each starting where the last ended, until one is no better."""
    if penalty is None and not any(len(split.held) for split in problem.splits):
        penalty = _UNVALIDATED
    penalties = [penalty] if penalty else 3 * design.width / _RATIO ** np.arange(_N_PENALTIES)
    ridge, history, best = (
        _Ridge(design, held, problem, run),
        History(n_planned=math.ceil(len(penalties) / 2)),
        None,
    )
    try:
        with progress(run.title, run.verbose) as report:
            for each in penalties:
                solution = ridge.solve(each)
                history.n_epochs += 1
                report(history.n_epochs / len(penalties), f"penalty {each:.3g}")
                if best is not None and solution.loss > best.loss - 1e-4 * abs(best.loss) - 1e-5:
                    break
                best, history.best_epoch = solution, history.n_epochs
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
        self._design, self._held, self._problem, self._run = design, held, problem, run
        task, self._n_splits, n_rows = problem.task, len(problem.splits), len(problem.targets)
        self._centre = design.transposed(np.full((n_rows, 1), 1 / n_rows))[:, 0]
        self._shape = (design.width, self._n_splits, len(task.directions))
        self._start = task.objective(problem.targets).start
        self._theta = np.zeros(np.prod(self._shape) + self._n_splits * task.d_out)

    def solve(self, penalty: float) -> Solution:
        def stop_in_time(theta: np.ndarray) -> None:
            if self._run.out_of_time:
                raise StopIteration

        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 1e-7}
        self._theta = minimize(
            self._objective, self._theta, (penalty,), "L-BFGS-B", True, callback=stop_in_time, options=options
        ).x
        problem, (weights, biases) = self._problem, self._affine(*self._unpack(self._theta))
        every = self._outputs(self._held, weights, biases)
        outputs = problem.held_out(every[split.held, k] for k, split in enumerate(problem.splits))
        known = ~np.isnan(outputs[:, 0])
        loss = problem.task.likelihood(outputs[known], problem.validation_targets[known])[0]
        return Solution(weights, biases, outputs, loss / max(known.sum(), 1))

    def _unpack(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, shift = np.split(theta, [np.prod(self._shape)])
        return free.reshape(self._shape), shift.reshape(self._n_splits, -1)

    def _affine(self, free: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = free @ self._problem.task.directions
        return weights, self._start + shift - np.einsum("c,ckd->kd", self._centre, weights)

    def _outputs(self, design: Design, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
        """(rows, splits, d_out)."""
        return (design @ weights.reshape(len(weights), -1)).reshape(-1, *biases.shape) + biases

    def _objective(self, theta: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        problem, task, (free, shift) = self._problem, self._problem.task, self._unpack(theta)
        outputs = self._outputs(self._design, *self._affine(free, shift))
        # The slight pull on the intercepts keeps them finite where a fold lacks a class or an event.
        loss, residual = (penalty * (free**2).sum() + 0.01 * (shift**2).sum()) / 2, np.zeros(outputs.shape)
        for k, (rows, _) in enumerate(problem.splits):
            part, residual[rows, k] = task.likelihood(outputs[rows, k], problem.targets[rows])
            loss += part
        along = (residual @ task.directions.T).reshape(len(residual), -1)
        by_free = self._design.transposed(along) - np.outer(self._centre, along.sum(axis=0))
        gradient = np.append(by_free.ravel() + penalty * free.ravel(), residual.sum(axis=0) + 0.01 * shift)
        return loss / len(residual), gradient / len(residual)
