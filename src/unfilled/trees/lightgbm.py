"""Gradient boosting by LightGBM, on all the splits of a job in step, so that they stop by their pooled loss."""

import math
import time
from typing import Any

import lightgbm
import numpy as np

from unfilled.trees.job import Grown, Job, Report, Stopped, with_intervals
from unfilled.trees.nodes import TreeBuilder, Trees

# Lengths of boosting are sums of learning rates, so that they hold at any rate.
_LONGEST, _USUAL, _UNVALIDATED, _PATIENCE = 100.0, 16.0, 4.0, 2.0
_FASTEST_RATE = 0.2


def grow(job: Job, report: Report) -> Grown:
    deadline = time.monotonic() + job.seconds
    boosters, n_held = _boosters(job)
    rate, began = job.parameters["learning_rate"], time.monotonic()
    length, longest = 0.0, _LONGEST if sum(n_held) else _UNVALIDATED
    n_rounds, best_round, best_length, best_loss = 0, 0, 0.0, math.inf
    # A round that finds no split adds no tree, so a booster can have fewer iterations than there were rounds.
    best_iterations = [0] * len(boosters)
    stopped: Stopped = "finished"
    try:
        while length < longest and stopped == "finished":
            for booster in boosters:
                booster.update()
            n_rounds, length, now = n_rounds + 1, length + rate, time.monotonic()
            loss = sum(n * b.eval_valid()[0][2] for n, b in zip(n_held, boosters, strict=True) if n)
            # A tiny gain does not count, or classes that separate would be boosted to the end.
            if loss < best_loss - 1e-5 * sum(n_held) or not sum(n_held):
                best_iterations = [booster.current_iteration() for booster in boosters]
                best_round, best_length, best_loss = n_rounds, length, loss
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


def _boosters(job: Job) -> tuple[list[lightgbm.Booster], list[int]]:
    """One for each split, and how many rows each holds out."""
    objective = job.objective
    parameters: dict[str, Any] = job.parameters | {"objective": objective.name, "boost_from_average": False}
    if objective.name == "multiclass":
        parameters["num_class"] = len(objective.start)
    elif objective.name == "poisson":
        n_intervals = np.count_nonzero(objective.targets[:, 1]) / len(job.table)
        parameters["min_data_in_leaf"] = max(round(parameters["min_data_in_leaf"] * n_intervals), 1)
        parameters["poisson_max_delta_step"] = 0.1
    train = _Rows(job, job.table, objective.targets, parameters)
    validation = train if job.validation is None else _Rows(job, *job.validation, parameters, train.data)
    boosters, n_held = [], []
    for number, split in enumerate(job.splits):
        # Sampling from a handful of rows can leave none.
        own = {"bagging_freq": int(len(split.train) >= 30), "seed": parameters["seed"] + 7 * number}
        if parameters.get("extra_trees", False) is None:
            own["extra_trees"] = number % 2 == 0
        boosters.append(lightgbm.Booster(parameters | own, train.subset(split.train)))
        n_held.append(len(validation.rows_of(split.held)))
        if n_held[-1]:
            boosters[-1].add_valid(validation.subset(split.held), "held out")
    return boosters, n_held


class _Rows:
    """Samples as LightGBM's rows, binned once for all splits. For hazards, a row is a person-interval."""

    def __init__(
        self,
        job: Job,
        table: np.ndarray,
        targets: np.ndarray,
        parameters: dict[str, Any],
        binned_like: lightgbm.Dataset | None = None,
    ) -> None:
        start, self._sample = job.objective.start, np.arange(len(table))
        self._start = np.tile(start if job.objective.name == "multiclass" else start[-1], (len(table), 1))
        if job.objective.name == "poisson":
            self._sample, interval = np.nonzero(targets[:, 1])
            table = with_intervals(table, self._sample, interval)
            targets, expected = targets[self._sample, :, interval].T
            targets = targets + 1e-12  # LightGBM refuses a fold without an event.
            self._start = np.log(expected)[:, None]
        categories = np.flatnonzero(job.n_levels).tolist()
        self.data = lightgbm.Dataset(
            table, targets, reference=binned_like, categorical_feature=categories, params=parameters
        )

    def rows_of(self, samples: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self._sample, samples))

    def subset(self, samples: np.ndarray) -> lightgbm.Dataset:
        rows = self.rows_of(samples)
        return self.data.subset(rows.tolist()).construct().set_init_score(self._start[rows].ravel(order="F"))


def _trees(job: Job, booster: lightgbm.Booster, n_iterations: int) -> Trees:
    """The trees of the booster's first `n_iterations`."""
    builder, objective = TreeBuilder(), job.objective
    if not n_iterations:  # To dump_model, 0 means all.
        return builder.build()
    for tree in booster.dump_model(n_iterations)["tree_info"]:
        output = tree["tree_index"] % booster.num_model_per_iteration() + (objective.name == "binary")
        builder.add(tree["tree_structure"], output, 1 / len(job.splits))
    return builder.build()
