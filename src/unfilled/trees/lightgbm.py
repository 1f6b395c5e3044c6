"""Gradient boosting by LightGBM, on all the splits of a job in step, so that they stop by their pooled loss."""

import math
import time
from typing import Any

import lightgbm
import numpy as np

from unfilled.threads import side_by_side
from unfilled.trees.job import Grown, Job, Report, Stopped, TreeRows, with_outputs
from unfilled.trees.nodes import TreeBuilder, Trees

# Lengths of boosting are sums of learning rates, so that they hold at any rate.
_LONGEST = 100.0
_USUAL = 16.0
_UNVALIDATED = 4.0
_PATIENCE = 2.0
_FASTEST_RATE = 0.2
_MOST_SAMPLED_CELLS, _MOST_SAMPLED_ROWS = 30_000_000, 200_000
"""LightGBM finds its bins from a draw of the rows, which it copies at over 12 bytes a cell."""


def grow(job: Job, report: Report) -> Grown:
    deadline = time.monotonic() + job.seconds
    boosters, n_held = _boosters(job)
    rate = job.parameters["learning_rate"]
    began = time.monotonic()
    length = 0.0
    longest = _LONGEST if sum(n_held) else _UNVALIDATED
    n_rounds = 0
    best_round = 0
    best_length = 0.0
    best_loss = math.inf
    # A round that finds no split adds no tree, so a booster can have fewer iterations than there were rounds.
    best_iterations = [0] * len(boosters)
    stopped: Stopped = "finished"
    try:
        while length < longest and stopped == "finished":
            loss = sum(side_by_side(_one_more_round, list(zip(boosters, n_held, strict=True))))
            n_rounds = n_rounds + 1
            length = length + rate
            now = time.monotonic()
            # A tiny gain does not count, or classes that separate would be boosted to the end.
            if loss < best_loss - 1e-5 * sum(n_held) or not sum(n_held):
                best_iterations = [booster.current_iteration() for booster in boosters]
                best_round = n_rounds
                best_length = length
                best_loss = loss
            report(length / max(_USUAL, best_length + _PATIENCE), f"round {n_rounds}")
            if length > best_length + _PATIENCE:
                stopped = "no progress"
            elif now >= deadline:
                stopped = "time limit"
            elif n_rounds % 10 == 0:
                n_left = (deadline - now) / (now - began) * n_rounds
                if (needed := min((_USUAL - length) / n_left, _FASTEST_RATE)) > rate:
                    rate = needed
                    for booster in boosters:
                        booster.reset_parameter({"learning_rate": rate})
    except KeyboardInterrupt:
        if not best_round:
            raise
        stopped = "interrupted"
    trees = [_trees(job, booster, n) for booster, n in zip(boosters, best_iterations, strict=True)]
    n_planned = math.ceil(n_rounds * min(_USUAL / 2, longest) / length)
    return Grown(trees, n_rounds, n_planned, best_round, stopped, rate > job.parameters["learning_rate"])


def _one_more_round(fold: tuple[lightgbm.Booster, float]) -> float:
    """Boost a split, of which this weight is held out. Gives its summed loss on that."""
    booster, n_held = fold
    booster.update()
    return n_held * booster.eval_valid()[0][2] if n_held else 0.0


def _boosters(job: Job) -> tuple[list[lightgbm.Booster], list[float]]:
    """A booster for each split, and the weight of the rows that each holds out."""
    objective = job.objective
    name = "regression" if objective.name == "squares" else objective.name
    parameters: dict[str, Any] = job.parameters | {"objective": name, "boost_from_average": False}
    if name == "multiclass":
        parameters["num_class"] = len(objective.start)
    elif name == "poisson":
        parameters["poisson_max_delta_step"] = 0.1
    if objective.by_output:
        rows_per_sample = len(job.rows.sample) / len(job.table)
        parameters["min_data_in_leaf"] = max(round(parameters["min_data_in_leaf"] * rows_per_sample), 1)
    n_sampled = _MOST_SAMPLED_CELLS // max(job.table.shape[1], 1)
    parameters["bin_construct_sample_cnt"] = min(n_sampled, _MOST_SAMPLED_ROWS)
    train = _Binned(job, job.table, job.rows, parameters)
    validation = train if job.validation is None else _Binned(job, *job.validation, parameters, train.data)
    boosters = []
    n_held = []
    for number, split in enumerate(job.splits):
        # Sampling from a handful of rows can leave none.
        own = {"bagging_freq": int(len(split.train) >= 30), "seed": parameters["seed"] + 7 * number}
        if parameters.get("extra_trees", False) is None:
            own["extra_trees"] = number % 2 == 0
        boosters.append(lightgbm.Booster(parameters | own, train.subset(split.train)))
        n_held.append(validation.rows.weights[validation.rows_of(split.held)].sum())
        if n_held[-1]:
            boosters[-1].add_valid(validation.subset(split.held), "held out")
    return boosters, n_held


class _Binned:
    """The rows of a table as LightGBM takes them, binned once for all splits."""

    def __init__(
        self,
        job: Job,
        table: np.ndarray,
        rows: TreeRows,
        parameters: dict[str, Any],
        like: lightgbm.Dataset | None = None,
    ) -> None:
        self.rows = rows
        self._start = np.tile(job.objective.grown_start, (len(rows.sample), 1))
        if rows.offset is not None:
            self._start += rows.offset[:, None]
        self.data = lightgbm.Dataset(
            table if rows.output is None else with_outputs(table[rows.sample], rows.output),
            # LightGBM refuses a fold whose counts are all 0.
            rows.labels + 1e-12 if job.objective.loss == "poisson" else rows.labels,
            weight=rows.weights_of(slice(None)),
            reference=like,
            categorical_feature=np.flatnonzero(job.n_levels).tolist(),
            params=parameters,
        )

    def rows_of(self, samples: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.rows.sample, samples))

    def subset(self, samples: np.ndarray) -> lightgbm.Dataset:
        rows = self.rows_of(samples)
        return self.data.subset(rows.tolist()).construct().set_init_score(self._start[rows].ravel(order="F"))


def _trees(job: Job, booster: lightgbm.Booster, n_iterations: int) -> Trees:
    """The trees of the booster's first `n_iterations`."""
    builder = TreeBuilder()
    objective = job.objective
    if not n_iterations:  # To dump_model, 0 means all.
        return builder.build()
    for tree in booster.dump_model(n_iterations)["tree_info"]:
        output = tree["tree_index"] % booster.num_model_per_iteration() + (
            objective.name == "binary" and not objective.by_output
        )
        builder.add(tree["tree_structure"], output, 1 / len(job.splits))
    return builder.build()
