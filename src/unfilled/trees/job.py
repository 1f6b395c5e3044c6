"""What to grow trees on, and what comes back. Both can cross to another process."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from unfilled.data.cohort.splits import Split
from unfilled.trees.nodes import Trees

Report = Callable[[float, str], None]
Stopped = Literal["finished", "no progress", "time limit", "interrupted"]
TreeLoss = Literal["classes", "binary", "squares", "poisson"]


@dataclass(frozen=True, eq=False)
class Objective:
    loss: TreeLoss
    start: np.ndarray
    """(d_out,): the outputs to which the trees add."""
    by_output: bool = False
    """Whether the trees give one output at a time, from a row with that output's number as one more column."""

    @property
    def name(self) -> str:
        """The loss, with two classes apart from more: those have trees for the second output alone."""
        if self.loss != "classes":
            return self.loss
        return "binary" if len(self.start) == 2 else "multiclass"

    @property
    def grown_start(self) -> np.ndarray:
        """The start of the outputs that each round grows a tree for."""
        return self.start if self.name == "multiclass" else self.start[-1:]

    def trees_from(self, state: dict[str, Any], n_columns: int) -> Trees:
        """Stored trees, checked against a table of this width."""
        if self.by_output:
            return Trees.from_state(state, n_columns + 1, 1)
        return Trees.from_state(state, n_columns, len(self.start))

    def added(self, trees: Trees, table: np.ndarray) -> np.ndarray:
        """What the trees add to the start, as (rows, d_out)."""
        if not self.by_output:
            return trees(table, len(self.start))
        each = (with_outputs(table, np.full(len(table), at)) for at in range(len(self.start)))
        return np.hstack([trees(own, 1) for own in each])


def with_outputs(table: np.ndarray, output: np.ndarray) -> np.ndarray:
    return np.column_stack([table, output.astype(table.dtype)])


class TreeRows(NamedTuple):
    """The rows that trees learn from. Each array has an entry for each row."""

    sample: np.ndarray
    """Its sample, in rising order."""
    labels: np.ndarray
    weights: np.ndarray
    output: np.ndarray | None = None
    """Where trees go by output, the one that it is for. Otherwise each sample has one row."""
    offset: np.ndarray | None = None
    """What is added to the output before the loss, such as the log of a Poisson count's exposure."""

    def weights_of(self, rows: Any) -> np.ndarray | None:
        """The weights of these rows; `None` where all are 1, for which the libraries have faster ways."""
        return None if (self.weights == 1).all() else self.weights[rows]


@dataclass(frozen=True, eq=False)
class Job:
    table: np.ndarray
    """(samples, columns), with a level as its position and NaN for a gap."""
    n_levels: np.ndarray
    objective: Objective
    rows: TreeRows
    validation: tuple[np.ndarray, TreeRows] | None
    """The table and rows that the splits hold out from, unless they are folds of `table`."""
    splits: list[Split]
    parameters: dict[str, Any]
    """The library's own. With LightGBM's `extra_trees` of `None`, every other split has them."""
    seconds: float

    def table_at(self, positions: np.ndarray) -> np.ndarray:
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
        trees = [job.objective.trees_from(each, job.table.shape[1]) for each in state["grown"]["trees"]]
        return cls(**state["grown"] | {"trees": trees})


def grow_rounds(
    job: Job, n_planned: int, grow_one: Callable[[], None], report: Report
) -> tuple[int, Stopped]:
    """Grow the planned rounds while time lasts. Gives how many were finished, at least one, and why they ended."""
    deadline = time.monotonic() + job.seconds
    n_done = 0
    try:
        while n_done < n_planned:
            if n_done and time.monotonic() >= deadline:
                return n_done, "time limit"
            grow_one()
            n_done += 1
            report(n_done / n_planned, f"round {n_done}")
    except KeyboardInterrupt:
        if not n_done:
            raise
        return n_done, "interrupted"
    return n_done, "finished"
