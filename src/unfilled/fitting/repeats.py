"""Several fits one after another, under one time limit."""

import time
from collections.abc import Iterable
from typing import Protocol, TypeVar

from unfilled.fitting.run import Run
from unfilled.training.trainer import History

ENOUGH = 0.7
"""The share of its training that a fit needs, to be worth keeping beside a like one."""


class _Trained(Protocol):
    @property
    def history(self) -> History: ...


Trained = TypeVar("Trained", bound=_Trained)


def while_time_lasts(fits: Iterable[Trained], run: Run, *, alike: bool = True) -> list[Trained]:
    """The results of lazy `fits`, at least the first. Ctrl-C ends them, and marks their histories.

    Fits that are `alike` are dropped whole, since a few good ones beat many poor ones: the next begins only
    if most of its time is left, and one that is interrupted is not kept beside finished ones.
    """
    done: list[Trained] = []
    began = time.monotonic()
    try:
        for result in fits:
            interrupted, now = result.history.stopped == "interrupted", time.monotonic()
            if not (interrupted and alike and done):
                done.append(result)
            if interrupted:
                raise KeyboardInterrupt
            if run.team.agreed(now + alike * ENOUGH * (now - began) / len(done) >= run.deadline):
                break
    except KeyboardInterrupt:
        if not done:
            raise
        for result in done:
            result.history.stopped = "interrupted"
    return done
