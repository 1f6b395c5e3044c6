"""Fits as pieces that do not depend on each other. They run side by side: on this machine's cores, or on a cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, Generic, NamedTuple, TypeVar

from unfilled.fitting.progress import Report
from unfilled.fitting.run import Run
from unfilled.fitting.workers import Deadline, Shared, n_workers
from unfilled.threads import n_threads, side_by_side, threads

Result = TypeVar("Result")

_ENOUGH = 0.7
"""The share of its training that a piece needs, to be worth keeping beside a like one."""


class Piece(NamedTuple):
    work: Callable[[Any, Run], Any]
    """Takes the problem, and gives something with a `history`."""
    run: Run


class Plan(NamedTuple, Generic[Result]):
    """Pieces that are alike, such as folds. A few good ones beat many poor ones, so they are dropped whole."""

    pieces: list[Piece]
    joined: Callable[[list[Any]], Result]
    """Takes the results of the pieces. A time limit or Ctrl-C drops the last ones, but never the first."""
    cost: int = 1
    """Its share of a time limit, beside those of the other plans."""


def carried_out(
    plans: Sequence[Plan[Result]], problem: Any, run: Run, *, in_turn: bool = False
) -> list[Result]:
    """The results of the plans: of all, unless a time limit or Ctrl-C drops the last ones, but at least one.

    After Ctrl-C, the history of each piece says so. `in_turn` is for pieces that share a generator.
    """
    n_pieces = sum(len(plan.pieces) for plan in plans)
    if n_pieces == 1:
        work, own = plans[0].pieces[0]
        return [plans[0].joined([work(problem, own)])]
    # The processes of a team must train in the same order.
    in_turn = in_turn or run.team.size > 1
    cluster = Shared(problem) if n_workers() and not in_turn else None
    n_at_once = 1 if in_turn else n_workers() or n_threads()
    states = [_PlanState(plan) for plan in plans]
    is_interrupted = False
    with run.progress() as report:
        timetable = _Timetable(states, n_at_once, problem, cluster, run, report)
        try:
            if n_at_once == 1:
                for turn in timetable.turns():
                    turn()
            else:
                with threads(n_at_once):
                    side_by_side(lambda turn: turn(), timetable.turns(), timetable.failed)
        except KeyboardInterrupt:
            if 0 not in states[0].results:
                raise
            is_interrupted = True
    results = []
    for state in takewhile(lambda each: 0 in each.results, states):
        kept = state.kept()
        if len(kept) < len(state.plan.pieces):
            run.cuts.add("folds")
        for result in kept if is_interrupted else ():
            result.history.stopped = "interrupted"
        results.append(state.plan.joined(kept))
    return results


@dataclass(eq=False)
class _PlanState:
    """How far a plan has come."""

    plan: Plan
    results: dict[int, Any] = field(default_factory=dict)
    """By the number of the piece."""
    seconds: list[float] = field(default_factory=list)
    done: float = 0.0
    """How many pieces are done, counting the parts of those that run."""

    def has_time(self, deadline: float) -> bool:
        """Whether most of the time that a piece takes is left."""
        usual = sum(self.seconds) / max(len(self.seconds), 1)
        return time.monotonic() + _ENOUGH * usual < deadline

    def kept(self) -> list[Any]:
        """The first result, and those after it that trained about as long and were not interrupted."""
        least = _ENOUGH * self.results[0].history.share_run

        def is_good(result: Any) -> bool:
            history = result and result.history
            return history is not None and history.stopped != "interrupted" and history.share_run >= least

        others = (self.results.get(at) for at in range(1, len(self.plan.pieces)))
        return [self.results[0], *takewhile(is_good, others)]


@dataclass(eq=False)
class _Timetable:
    """Gives each piece its turn and its deadline."""

    states: list[_PlanState]
    n_at_once: int
    problem: Any
    cluster: Shared | None
    run: Run
    report: Report
    failed: threading.Event = field(default_factory=threading.Event)

    def turns(self) -> Iterator[Callable[[], None]]:
        """The pieces for which there is time. Each is to be taken only when it can begin."""
        run = self.run
        costs = [state.plan.cost for state in self.states]
        for number, state in enumerate(self.states):
            if number and run.team.agreed(run.out_of_time):
                return
            # The plans just before this one are still running.
            share = self.n_at_once * costs[number] / sum(costs[max(number + 1 - self.n_at_once, 0) :])
            is_last = state is self.states[-1]
            deadline = run.deadline if is_last else run.with_time(min(share, 1)).deadline
            for at, piece in enumerate(state.plan.pieces):
                if at and not run.team.agreed(state.has_time(deadline)):
                    break
                # The losses of one piece alone are watched, since those of several come in no set order.
                watch = run.watch if is_last and not at else lambda loss: run.watch(None)
                yield partial(self._work, state, at, replace(piece.run, deadline=deadline, watch=watch))

    def _work(self, state: _PlanState, at: int, run: Run) -> None:
        work = state.plan.pieces[at].work
        began = time.monotonic()
        report = self._reporter(state, run.title)
        if self.cluster is None:
            result = work(self.problem, replace(run, report=report))
        else:
            sent = replace(run, deadline=Deadline(run.deadline), watch=lambda loss: None)
            piece = partial(_on_worker, work, sent)
            ((result, cuts),) = self.cluster.map([piece], look=lambda: report(0.0, "on a worker"))
            run.cuts.update(cuts)
        state.results[at] = result
        state.seconds.append(time.monotonic() - began)
        if result.history.stopped == "interrupted":
            raise KeyboardInterrupt
        report(1.0, "done")

    def _reporter(self, state: _PlanState, title: str) -> Report:
        """What a piece reports to. Ctrl-C reaches one thread only, so this raises it in the others, once in each."""
        name = title.removeprefix(self.run.title).strip(", ")
        before = 0.0
        is_told = False

        def report(done: float, status: str) -> None:
            nonlocal before, is_told
            state.done = state.done + done - before
            before = done
            shares = (each.plan.cost * each.done / len(each.plan.pieces) for each in self.states)
            total = sum(shares) / sum(each.plan.cost for each in self.states)
            self.report(total, f"{name}, {status}" if name else status)
            if self.failed.is_set() and not is_told:
                is_told = True
                raise KeyboardInterrupt

        return report


def _on_worker(work: Callable[[Any, Run], Any], run: Run, problem: Any) -> tuple[Any, set[str]]:
    with threads(run.n_jobs):
        return work(problem, run), run.cuts
