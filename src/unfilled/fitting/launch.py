"""Where this process stands among those that `torchrun` started. It needs no torch, so commands can ask early."""

import os
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """Its number on its own machine."""


def place() -> Place:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Place()
    return Place(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))
