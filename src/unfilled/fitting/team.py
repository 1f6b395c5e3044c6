"""The processes that share a fit: this one alone, or those that `torchrun` started.

Nothing here needs torch, so commands can ask early. `training.distributed` has the team of several.
"""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")


class Place(NamedTuple):
    """Where this process stands among those that `torchrun` started."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """Its number on its own machine."""


def place() -> Place:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Place()
    return Place(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


@dataclass
class Team:
    """This process alone."""

    rank: int = 0
    size: int = 1

    def agreed(self, value: Value) -> Value:
        """The first process's `value`. A choice by the clock goes through this, or they would wait for each other."""
        return value

    def goes_on(self, in_time: bool) -> bool:
        """Whether there is time for another step. Ctrl-C is raised here, in all processes alike."""
        return in_time

    def sharing(self, network: Any, loss: Any, rng: Any, device: str) -> AbstractContextManager[Any]:
        """A context with a loss like `loss`, whose gradients are those of the whole batch."""
        return nullcontext(loss)
