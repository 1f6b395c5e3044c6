"""What to grow trees on, and what comes back. Both can cross to another process."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from unfilled.data.cohort.splits import Split
from unfilled.trees.nodes import Trees

Report = Callable[[float, str], None]
Stopped = Literal["finished", "no progress", "time limit", "interrupted"]


@dataclass(frozen=True, eq=False)
class Objective:
    name: Literal["binary", "multiclass", "regression", "poisson"]
    targets: np.ndarray
    """For `"poisson"`, as `likelihoods.of_hazards` takes them."""
    start: np.ndarray
    """The outputs to which the trees add."""


def with_intervals(table: np.ndarray, row: np.ndarray, interval: np.ndarray) -> np.ndarray:
    """Person-intervals: each of these rows, with its interval's number as one more column."""
    return np.column_stack([table[row], interval.astype(table.dtype)])


@dataclass(frozen=True, eq=False)
class Job:
    table: np.ndarray
    """(rows, columns), with a level as its position and NaN for a gap."""
    n_levels: np.ndarray
    objective: Objective
    validation: tuple[np.ndarray, np.ndarray] | None
    """The table and targets that the splits hold out from, unless they are folds of `table`."""
    splits: list[Split]
    parameters: dict[str, Any]
    """The library's own. With LightGBM's `extra_trees` of `None`, every other split has them."""
    seconds: float

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """These distinct rows of the table, in order; with no copy where they are all of it."""
        return self.table if len(positions) == len(self.table) else self.table[positions]


@dataclass(frozen=True, eq=False)
class Grown:
    trees: list[Trees]
    """For each split, scaled so that their sum is the mean."""
    n_rounds: int
    n_planned: int
    """The rounds that usual boosting would have taken at these rates."""
    best_round: int
    stopped: Stopped
    hurried: bool = False
    """Whether the time limit raised the learning rate."""

    def state(self) -> dict[str, Any]:
        return {"grown": asdict(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any], job: Job) -> "Grown":
        n_columns, d_out = job.table.shape[1], len(job.objective.start)
        shape = (n_columns + 1, 1) if job.objective.name == "poisson" else (n_columns, d_out)
        trees = [Trees.from_state(each, *shape) for each in state["grown"]["trees"]]
        return cls(**state["grown"] | {"trees": trees})
