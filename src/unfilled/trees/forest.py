"""Random forests by scikit-learn. Trees add up to a class's share of the vote, or to the mean of a number."""

import math
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from unfilled.data.cohort.splits import Split
from unfilled.trees.job import Grown, Job, Report, grow_rounds
from unfilled.trees.nodes import Nodes, Trees

_N_ROUNDS = 5


def grow(job: Job, report: Report) -> Grown:
    parameters = dict(job.parameters)
    objective = job.objective
    n_trees, seed = parameters.pop("n_trees"), parameters.pop("seed")
    kind = RandomForestRegressor if objective.loss == "squares" else RandomForestClassifier
    forests = [
        kind(0, warm_start=True, random_state=seed + at, **parameters) for at in range(len(job.splits))
    ]
    at_once = math.ceil(n_trees / _N_ROUNDS)

    def grow_one() -> None:
        for forest, split in zip(forests, job.splits, strict=True):
            forest.n_estimators = min(forest.n_estimators + at_once, n_trees)
            forest.fit(
                job.table_at(split.train), job.rows.labels[split.train], job.rows.weights_of(split.train)
            )

    n_planned = math.ceil(n_trees / at_once)
    n_done, stopped = grow_rounds(job, n_planned, grow_one, report)
    trees = [
        _trees(forest.estimators_[: n_done * at_once], _outputs(job, split), len(forests))
        for forest, split in zip(forests, job.splits, strict=True)
    ]
    return Grown(trees, n_done, n_planned, n_done, stopped)


def _outputs(job: Job, split: Split) -> list[tuple[int, int]]:
    """Each place among a leaf's values that is kept, with its output: every class but the first, or the number.

    A forest's own `classes_` would not do, since a fit that Ctrl-C cut short leaves it in another form.
    """
    if job.objective.loss == "squares":
        return [(0, 0)]
    classes = np.unique(job.rows.labels[split.train])
    return [(at, label) for at, label in enumerate(classes) if label]


def _trees(estimators: list[Any], outputs: list[tuple[int, int]], n_forests: int) -> Trees:
    """A copy of each of a forest's trees for each of `outputs`."""
    grown = [each.tree_ for each in estimators]
    parts = []
    for tree in grown:
        for at, output in outputs:
            leaf = tree.value[:, 0, at] / (len(grown) * n_forests)
            value = np.where(tree.children_left < 0, leaf, tree.threshold)
            parts.append(Nodes(output, tree.feature, value, tree.children_left, tree.children_right))
    return Trees.of(parts)
