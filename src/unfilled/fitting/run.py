"""The circumstances of one fit, and how it went."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from unfilled.fitting.progress import Report, progress
from unfilled.fitting.team import Team


class Checkpoints(Protocol):
    """Where the parts of a fit keep their states: JSON values, with arrays among them."""

    def reading(self, part: tuple[str, ...]) -> AbstractContextManager[dict[str, Any] | None]:
        """The last state of the `part`, or `None`. An error within the context is reported as damage to it."""

    def write(self, part: tuple[str, ...], state: dict[str, Any]) -> None:
        """Replace the state of the `part`, whole or not at all."""


@dataclass(frozen=True)
class Run:
    rng: np.random.Generator
    device: str
    """As the user named it. Only a network looks for it, with `training.devices.on_torch`."""
    max_epochs: int | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    verbose: bool | None = False
    until: float = 1.0
    """The share of the schedule after which to stop, where other fits have shown when it is best."""
    title: str = "Training"
    """What a progress bar calls it."""
    report: Report | None = None
    """Where a piece of a larger fit reports its progress. It raises Ctrl-C when another piece has met that."""
    watch: Callable[[float | None], None] = lambda loss: None
    """Is called at each check, with any validation loss. It may end the fit by raising."""
    cuts: set[str] = field(default_factory=set)
    """What the deadline has shortened. Every run that is derived from this one adds to the same set."""
    n_jobs: int | None = None
    team: Team = field(default_factory=Team)
    checkpoints: Checkpoints | None = None
    part: tuple[str, ...] = ()
    """Which part of the whole fit this is. Its checkpoint is found by these names, so they must not change."""

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def with_time(self, share: float) -> "Run":
        """This run, with a share of the time that it has left."""
        now = time.monotonic()
        return replace(self, deadline=now + (self.deadline - now) * share)

    def progress(self, title: str | None = None) -> AbstractContextManager[Report]:
        """A context with the function that is to be told of each step."""
        return nullcontext(self.report) if self.report else progress(title or self.title, self.verbose)

    def of(self, part: str) -> "Run":
        """This run, for one of its parts."""
        return replace(self, part=(*self.part, part))

    def keep(self, state: dict[str, Any]) -> None:
        """Write a checkpoint, if they are wanted and this process is the one to."""
        if self.checkpoints is not None and self.team.rank == 0:
            self.checkpoints.write(self.part, state)

    def kept(self) -> AbstractContextManager[dict[str, Any] | None]:
        """What `keep` was last given, if anything. An error while it is used counts as damage to the file."""
        return nullcontext() if self.checkpoints is None else self.checkpoints.reading(self.part)


@dataclass
class History:
    """How a training went. For trees an epoch is a round, and for a linear model a penalty."""

    n_epochs: int = 0
    """Epochs run, counting one that was cut short."""
    n_planned: int = 0
    best_epoch: int = 0
    best_share: float = 0.0
    """How much of the schedule had run by then."""
    stopped: Literal["finished", "no progress", "time limit", "interrupted"] = "finished"
    losses: list[tuple[int, float]] = field(default_factory=list)
    """The epoch and the validation loss of each check."""

    @property
    def share_run(self) -> float:
        """How much of what was planned a time limit or Ctrl-C left."""
        is_cut = self.stopped in ("time limit", "interrupted") and self.n_planned
        return min(self.n_epochs / self.n_planned, 1.0) if is_cut else 1.0
