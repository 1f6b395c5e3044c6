"""Fits as pieces that do not depend on each other, which run in turn or, on a cluster, side by side."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any, Generic, NamedTuple, TypeVar

from unfilled.fitting.progress import progress
from unfilled.fitting.run import ENOUGH, Run, while_time_lasts
from unfilled.fitting.workers import Deadline, Shared, n_workers, threads

Result = TypeVar("Result")


class Piece(NamedTuple):
    work: Callable[[Any, Run], Any]
    """Takes the problem, and gives something with a `history`."""
    run: Run


class Plan(NamedTuple, Generic[Result]):
    pieces: list[Piece]
    joined: Callable[[list[Any]], Result]
    """Takes the results of the pieces. A time limit or Ctrl-C drops the last ones, but never the first."""


def carried_out(plans: Iterable[Plan[Result]], problem: Any, run: Run) -> Iterator[Result]:
    """The result of each plan. Without a cluster, a plan is taken from `plans` only when its turn has come."""
    plans = list(plans) if (has_cluster := n_workers() > 0) else plans
    is_spread = has_cluster and sum(len(plan.pieces) for plan in plans) > 1
    for plan, done in _side_by_side(list(plans), problem, run) if is_spread else _in_turn(plans, problem):
        if len(done) < len(plan.pieces):
            run.cuts.add("folds")
        yield plan.joined(done)


def _in_turn(plans: Iterable[Plan], problem: Any) -> Iterator[tuple[Plan, list[Any]]]:
    for plan in plans:
        yield plan, while_time_lasts((work(problem, run) for work, run in plan.pieces), plan.pieces[0].run)


def _side_by_side(plans: list[Plan], problem: Any, run: Run) -> Iterator[tuple[Plan, list[Any]]]:
    pieces = [
        partial(_on_worker, work, replace(own, deadline=Deadline(own.deadline), watch=lambda loss: None))
        for plan in plans
        for work, own in plan.pieces
    ]

    def arrivals() -> Iterator[Any]:
        with progress(run.title, run.verbose) as report:
            for number, (result, cuts) in enumerate(Shared(problem).map(pieces), 1):
                report(number / len(pieces), f"{number} of {len(pieces)} parts")
                run.cuts.update(cuts)
                yield result

    results = arrivals()
    for plan in plans:
        first, *others = while_time_lasts(islice(results, len(plan.pieces)), replace(run, deadline=math.inf))
        yield plan, [first, *takewhile(lambda each: each.history.share_run >= ENOUGH, others)]


def _on_worker(work: Callable[[Any, Run], Any], run: Run, problem: Any) -> tuple[Any, set[str]]:
    with threads(run.n_jobs):
        return work(problem, run), run.cuts
