"""A penalised linear model on a table or on summaries. A gap contributes nothing, and nothing stands in for it."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.rows import Design, RowMaker
from unfilled.features.scaling import METHODS
from unfilled.fitting.run import Run
from unfilled.models.base import BaggedModel, Problem, Validated, View, blocks
from unfilled.models.ridge import ridge_path
from unfilled.tasks import Regression, Task
from unfilled.training.trainer import History


@dataclass(kw_only=True, repr=False, eq=False)
class Linear(BaggedModel):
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
    """

    penalty: float | None = None
    bend: float = 0.0
    scaling: str | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = BaggedModel._rules | {
        "penalty": rules.POSITIVE.or_none(),
        "bend": rules.NOT_NEGATIVE,
        "scaling": rules.one_of(*METHODS).or_none(),
    }

    def _fit(self, problem: Problem, run: Run) -> Validated:
        view = problem.view
        scaling = self.scaling or ("zscore" if isinstance(problem.task, Regression) else "quantile")
        maker, rows = RowMaker.fit_transform(problem.train, view.window, view.vocabulary, scaling=scaling)
        design = held = Design(rows.table, maker.summaries.n_levels, self.bend)
        if problem.validation is not problem.train:
            held = Design(maker.transform(problem.validation).table, maker.summaries.n_levels, self.bend)
        best, history = ridge_path(design, held, problem, self.penalty, run)
        if run.out_of_time:
            run.cuts.add("penalties")
        run.watch(None)
        fitted = FittedLinear(maker, self.bend, best.weights.mean(axis=1), best.biases.mean(axis=0), history)
        return Validated(fitted, best.outputs, [history] * len(problem.splits))

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> "FittedLinear":
        maker = RowMaker.from_state(state["preparation"], view.window, view.vocabulary)
        n_levels = maker.summaries.n_levels
        width = Design(np.zeros((0, len(n_levels))), n_levels, self.bend).width
        weights, biases = state["weights"].reshape(width, task.d_out), state["biases"].reshape(task.d_out)
        return FittedLinear(maker, self.bend, weights, biases, History(**state["history"]))


@dataclass
class FittedLinear:
    preparation: RowMaker
    bend: float
    weights: np.ndarray
    """(columns of the design, d_out)."""
    biases: np.ndarray
    history: History

    def outputs(self, cohort: CohortData, device: torch.device) -> np.ndarray:
        n_levels = self.preparation.summaries.n_levels
        # Double precision keeps a sample's result from rounding with its batch.
        tables = (self.preparation.transform(block).table.astype(np.float64) for block in blocks(cohort))
        return self.biases + np.concatenate([Design(t, n_levels, self.bend) @ self.weights for t in tables])

    def state(self) -> dict[str, Any]:
        return {
            "preparation": self.preparation.state(),
            "weights": self.weights,
            "biases": self.biases,
            "history": asdict(self.history),
        }
