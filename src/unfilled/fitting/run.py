"""The circumstances of one fit."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch

from unfilled.training.distributed import Team


class Checkpoints(Protocol):
    """Where the parts of a fit keep their states: JSON values, with arrays among them."""

    def reading(self, part: tuple[str, ...]) -> AbstractContextManager[dict[str, Any] | None]: ...

    def write(self, part: tuple[str, ...], state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Run:
    rng: np.random.Generator
    device: torch.device
    max_epochs: int | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    verbose: bool | None = False
    until: float = 1.0
    """The share of the schedule after which to stop, where other fits have shown when it is best."""
    title: str = "Training"
    """What a progress bar calls it."""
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
