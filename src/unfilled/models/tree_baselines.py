"""The baseline trees. They take the imputed bins and their mask, flattened into one row for each sample."""

import time
from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, require
from unfilled.features.imputed import Filled, GridMaker, fit_grid
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.base import Model, Problem, Validated
from unfilled.models.boosting import grown_by
from unfilled.tasks.base import Task
from unfilled.threads import n_threads
from unfilled.trees.job import Job
from unfilled.trees.nodes import Trees

MAX_TABLE = 500_000_000
"""The most cells in the flattened table, which is 2 GB."""
_FLATTENED_AT_ONCE = 256
_LEAST_VOTE = 0.005
"""Added to a forest's shares of the vote, so that a class with none has a finite logit."""


@dataclass(kw_only=True, repr=False, eq=False)
class FlatBaseline(Model):
    n_trees: int = 100

    _grower: ClassVar[str]
    _rules: ClassVar[dict[str, rules.Rule]] = {"n_trees": rules.between(1, 10_000)}

    @abstractmethod
    def _parameters(self) -> dict[str, Any]:
        """The settings by the library's own names."""

    def _serves(self, task: type[Task]) -> bool:
        return task.tree_loss != "poisson" and not task.trees_by_output

    def _votes(self, task: Task) -> bool:
        """Whether the trees add up to shares of a vote, and not to the outputs."""
        return False

    @property
    def _imputes(self) -> bool:
        return True

    def _is_quick(self, n_samples: int) -> bool:
        return n_samples <= 2_000

    def _fit(self, problem: Problem, run: Run) -> Validated:
        task = problem.task
        train = problem.train
        maker, inputs = fit_grid(train.cohort, problem.view, problem.step, "zscore")
        if (n_cells := len(inputs) * _width(maker)) > MAX_TABLE:
            raise InputError(
                f"The flattened bins would have {n_cells:,} cells, and the limit is {MAX_TABLE:,}. Use a longer "
                'step, fewer variables, or the model "boosting".'
            )
        table = _flattened(maker, inputs)
        objective = task.objective(task.intercepts(train.targets))
        shared = {"n_trees": self.n_trees, "seed": int(run.rng.integers(2**30)), "n_jobs": n_threads()}
        parameters = self._parameters() | shared
        seconds = run.deadline - time.monotonic()
        rows = task.tree_rows(train.targets)
        job = Job(table, np.zeros(table.shape[1]), objective, rows, None, problem.splits, parameters, seconds)
        trees, history = grown_by(self._grower, job, run)
        fitted = FittedFlat(maker, trees, objective.start, self._votes(task), history)
        if not problem.has_folds:
            table = _flattened(maker, maker.transform(problem.validation.cohort))
        outputs = (
            fitted.linked(len(trees) * own(table[split.held], len(fitted.start)))
            for own, split in zip(trees, problem.splits, strict=True)
        )
        return Validated(fitted, problem.held_out(outputs), [history] * len(trees))

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> "FittedFlat":
        maker = GridMaker.from_state(state["preparation"], view.window, view.vocabulary)
        trees = [Trees.from_state(each, _width(maker), task.d_out) for each in state["trees"]]
        start = state["start"].reshape(task.d_out)
        return FittedFlat(maker, trees, start, self._votes(task), History(**state["history"]))


@dataclass(kw_only=True, repr=False, eq=False)
class Forest(FlatBaseline):
    """A random forest (Breiman 2001), with scikit-learn's defaults.

    Args:
        n_trees: How many trees vote.
        min_leaf_size: The fewest samples in a leaf.
        column_share: The share of the columns that each split may use. By default their square root for classes,
            and all for a number.
    """

    min_leaf_size: int = 1
    column_share: float | None = None

    _grower: ClassVar[str] = "forest"
    _rules: ClassVar[dict[str, rules.Rule]] = FlatBaseline._rules | {
        "min_leaf_size": rules.COUNT,
        "column_share": rules.PART.or_none(),
    }
    _space: ClassVar[dict[str, Any]] = {
        "n_trees": [100, 300],
        "min_leaf_size": (1, 30),
        "column_share": (0.01, 0.5),
    }

    def _parameters(self) -> dict[str, Any]:
        share = {"max_features": float(self.column_share)} if self.column_share else {}
        return {"min_samples_leaf": self.min_leaf_size} | share

    def _votes(self, task: Task) -> bool:
        return task.tree_loss == "classes"


@dataclass(kw_only=True, repr=False, eq=False)
class XGBoost(FlatBaseline):
    """XGBoost (Chen and Guestrin 2016), with its defaults. Fitting needs the `xgboost` extra, and predicting does not.

    Args:
        n_trees: Rounds of boosting.
        learning_rate: The step of each round.
        max_depth: The most splits from a tree's root to a leaf.
        column_share: The share of the columns that each tree may use.
        row_share: The share of the samples that each tree learns from.
        l2: The penalty on a leaf's value.
    """

    learning_rate: float = 0.3
    max_depth: int = 6
    column_share: float = 1.0
    row_share: float = 1.0
    l2: float = 1.0

    _grower: ClassVar[str] = "xgboost"
    _rules: ClassVar[dict[str, rules.Rule]] = FlatBaseline._rules | {
        "learning_rate": rules.POSITIVE,
        "max_depth": rules.between(1, 30),
        **dict.fromkeys(["column_share", "row_share"], rules.PART),
        "l2": rules.NOT_NEGATIVE,
    }
    _space: ClassVar[dict[str, Any]] = {
        "learning_rate": (0.02, 0.3),
        "max_depth": (2, 8),
        "column_share": (0.1, 1.0),
        "l2": (0.1, 50.0),
    }

    def _parameters(self) -> dict[str, Any]:
        require("xgboost", extra="xgboost", purpose='The model "xgboost"')
        shares = {"colsample_bytree": self.column_share, "subsample": self.row_share}
        return {"eta": self.learning_rate, "max_depth": self.max_depth, "lambda": self.l2} | shares


def _width(maker: GridMaker) -> int:
    return 2 * maker.n_bins * maker.n_columns


def _flattened(maker: GridMaker, inputs: Filled) -> np.ndarray:
    table = np.empty((len(inputs), _width(maker)), dtype=np.float32)
    for rows in np.split(np.arange(len(inputs)), range(_FLATTENED_AT_ONCE, len(inputs), _FLATTENED_AT_ONCE)):
        table[rows] = np.concatenate(list(inputs.batch(rows).values()), axis=2).reshape(len(rows), -1)
    return table


@dataclass
class FittedFlat:
    preparation: GridMaker
    trees: list[Trees]
    start: np.ndarray
    votes: bool
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        table = _flattened(self.preparation, self.preparation.transform(cohort))
        return self.linked(sum(each(table, len(self.start)) for each in self.trees))

    def linked(self, sums: Any) -> np.ndarray:
        """The outputs. A forest has trees for all classes but the first, which has the rest of the vote."""
        if not self.votes:
            return self.start + sums
        return np.log(np.column_stack([1 - sums.sum(axis=1), sums[:, 1:]]).clip(0) + _LEAST_VOTE)

    def state(self) -> dict[str, Any]:
        return {
            "preparation": self.preparation.state(),
            "trees": [each.state() for each in self.trees],
            "start": self.start,
            "history": asdict(self.history),
        }
