"""Gradient-boosted trees on a table or on summaries, with gaps left as gaps."""

import time
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.summaries import Summaries
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.base import Problem, Validated
from unfilled.models.parts import ByPart
from unfilled.tasks.base import Task
from unfilled.trees import process
from unfilled.trees.job import Grown, Job, Objective
from unfilled.trees.nodes import Trees


@dataclass(kw_only=True, repr=False, eq=False)
class Boosting(ByPart):
    """LightGBM (Ke et al. 2017), bagged over folds that stop together by their pooled loss.

    A setting of `None` follows the size of the data.

    Args:
        learning_rate: It is raised where a time limit needs that.
        n_leaves: The most leaves in a tree.
        min_leaf_size: The fewest samples in a leaf.
        column_share: The share of the columns that each tree may use.
        row_share: The share of the samples that each tree learns from.
        l2: The penalty on a leaf's value.
        random_thresholds: Try one random threshold in each column, which gives smoother functions.
            By default, on small or wide data, every other fold does.
        n_folds: How many folds are bagged.
        damaged_copies: As for `Ensemble`.
    """

    learning_rate: float | None = None
    n_leaves: int | None = None
    min_leaf_size: int | None = None
    column_share: float | None = None
    row_share: float = 0.8
    l2: float | None = None
    random_thresholds: bool | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = ByPart._rules | {
        "learning_rate": rules.POSITIVE.or_none(),
        "n_leaves": rules.between(2, 256).or_none(),
        "min_leaf_size": rules.COUNT.or_none(),
        "column_share": rules.PART.or_none(),
        "row_share": rules.PART,
        "l2": rules.NOT_NEGATIVE.or_none(),
        "random_thresholds": rules.FLAG.or_none(),
    }
    _space: ClassVar[dict[str, Any]] = {
        "n_leaves": (4, 64),
        "min_leaf_size": (2, 100),
        "column_share": (0.05, 1.0),
        "l2": (0.1, 50.0),
    }

    def _parameters(self, n_rows: int, n_columns: int, n_classes: int) -> dict[str, Any]:
        wide = n_columns > 100
        mixed = None if wide or n_rows < 5_000 else False
        return {
            "learning_rate": self.learning_rate or (0.1 if n_classes > 4 else 0.03 if wide else 0.05),
            "num_leaves": self.n_leaves or int(np.clip(n_rows**0.5 / 8, 8, 63)),
            "min_data_in_leaf": self.min_leaf_size or int(np.clip(n_rows**0.5 / 3, 1, 40)),
            "feature_fraction": self.column_share or min(3.5 / n_columns**0.5, 0.6),
            "bagging_fraction": self.row_share,
            "lambda_l2": min(n_rows / 500, 5.0) if self.l2 is None else self.l2,
            "extra_trees": mixed if self.random_thresholds is None else bool(self.random_thresholds),
            "max_bin": 63 if wide else 255,
            "min_data_in_bin": 1 if n_rows < 1_000 else 3,
            "min_data_per_group": int(np.clip(n_rows / 100, 5, 100)),
            "feature_pre_filter": False,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "is_enable_sparse": False,  # LightGBM 4.7 corrupts its memory in a subset of many sparse columns.
            "verbosity": -1,
        }

    def _fit_part(self, problem: Problem, run: Run) -> Validated:
        task = problem.task
        view = problem.view
        train = problem.train
        splits = problem.splits
        summaries = Summaries.fit(train.real, view.window, view.vocabulary)
        table = held_table = _table(summaries, train.cohort)
        given = None
        if not problem.has_folds:
            held_table = _table(summaries, problem.validation.cohort)
            given = held_table, task.tree_rows(problem.validation.targets)
        objective = task.objective(task.intercepts(train.targets))
        parameters = self._parameters(train.n_real, table.shape[1], len(objective.grown_start))
        parameters["seed"] = int(run.rng.integers(2**30))
        rows = task.tree_rows(train.targets)
        seconds = run.deadline - time.monotonic()
        job = Job(table, summaries.n_levels, objective, rows, given, splits, parameters, seconds)
        grown, history = grown_by("lightgbm", job, run)
        outputs = (
            objective.start + len(splits) * objective.added(trees, held_table[split.held])
            for trees, split in zip(grown, splits, strict=True)
        )
        fitted = FittedTrees(summaries, grown, objective, history)
        return Validated(fitted, problem.held_out(outputs), [history] * len(splits))

    def _restore_part(self, state: dict[str, Any], view: View, task: Task) -> "FittedTrees":
        summaries = Summaries.from_state(state["summaries"], view.window, view.vocabulary)
        objective = task.objective(state["start"].reshape(task.d_out))
        trees = [objective.trees_from(each, len(summaries.columns)) for each in state["trees"]]
        return FittedTrees(summaries, trees, objective, History(**state["history"]))


def _table(summaries: Summaries, cohort: CohortData) -> np.ndarray:
    """The summaries in single precision, which halves the memory, and rounds alike in training and after."""
    return summaries.shared(cohort, np.float32)


def grown_by(library: str, job: Job, run: Run) -> tuple[list[Trees], History]:
    """The trees of each split, grown by a library or taken from a checkpoint.

    They have one only once they are all grown, since no library resumes to the same result.
    """
    with run.kept() as state:
        kept = None if state is None else Grown.from_state(state, job)
    grown = kept or _grow(library, job, run)
    if kept is None and run.checkpoints is not None and grown.stopped != "interrupted":
        run.keep(grown.state())
    if grown.stopped == "time limit" or grown.hurried:
        run.cuts.add("rounds")
    return grown.trees, History(
        grown.n_rounds, grown.n_planned, best_epoch=grown.best_round, stopped=grown.stopped
    )


def _grow(library: str, job: Job, run: Run) -> Grown:
    with run.progress() as show:

        def report(done: float, status: str) -> None:
            show(done, status)
            run.watch(None)

        if process.is_needed():
            return process.grow_apart(library, job, report)
        return process.grow_here(library, job, report)


@dataclass
class FittedTrees:
    summaries: Summaries
    trees: list[Trees]
    objective: Objective
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        return self.objective.start + self.objective.added(self._all, _table(self.summaries, cohort))

    @cached_property
    def _all(self) -> Trees:
        return Trees.joined(self.trees)

    def state(self) -> dict[str, Any]:
        return {
            "summaries": self.summaries.state(),
            "trees": [each.state() for each in self.trees],
            "start": self.objective.start,
            "history": asdict(self.history),
        }
