"""A fixed number of rounds of growing, under a time limit."""

import time
from collections.abc import Callable

from unfilled.trees.job import Job, Report, Stopped


def grow_rounds(
    job: Job, n_planned: int, grow_one: Callable[[], None], report: Report
) -> tuple[int, Stopped]:
    """How many rounds were finished, which is at least one, and why they ended."""
    deadline, n_done = time.monotonic() + job.seconds, 0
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
