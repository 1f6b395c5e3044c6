"""Gradient boosting by XGBoost, for a fixed number of rounds."""

import json

import numpy as np
import xgboost

from unfilled.trees.job import Grown, Job, Report, grow_rounds
from unfilled.trees.nodes import Nodes, Trees

_OBJECTIVES = {"binary": "binary:logistic", "multiclass": "multi:softprob", "squares": "reg:squarederror"}


def grow(job: Job, report: Report) -> Grown:
    parameters, objective = job.parameters | {"n_jobs": 1}, job.objective  # Its threads would spin.
    parameters["objective"] = _OBJECTIVES[objective.name]
    n_planned = parameters.pop("n_trees")
    if objective.name == "multiclass":
        parameters["num_class"] = len(objective.start)
    data = [
        xgboost.QuantileDMatrix(
            job.table_at(split.train),
            job.rows.labels[split.train],
            weight=job.rows.weights_of(split.train),
            base_margin=np.tile(objective.grown_start, (len(split.train), 1)),
            nthread=1,
        )
        for split in job.splits
    ]
    boosters = [xgboost.Booster(parameters, [own]) for own in data]

    def grow_one() -> None:
        for booster, own in zip(boosters, data, strict=True):
            booster.update(own, booster.num_boosted_rounds())

    n_done, stopped = grow_rounds(job, n_planned, grow_one, report)
    return Grown([_trees(job, booster[:n_done]) for booster in boosters], n_done, n_planned, n_done, stopped)


def _trees(job: Job, booster: xgboost.Booster) -> Trees:
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    parts = []
    for tree, output in zip(model["trees"], model["tree_info"], strict=True):
        left, right, column = (
            np.array(tree[key]) for key in ("left_children", "right_children", "split_indices")
        )
        number = np.array(tree["split_conditions"], dtype=np.float32)
        # XGBoost goes left below its threshold, and these trees up to theirs.
        value = np.where(
            left < 0, number / np.float64(len(job.splits)), np.nextafter(number, np.float32(-np.inf))
        )
        parts.append(Nodes(output + (job.objective.name == "binary"), column, value, left, right))
    return Trees.of(parts)
