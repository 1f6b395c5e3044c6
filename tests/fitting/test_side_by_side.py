"""Work on several threads: its order, its limit and its errors, and that no result depends on it."""

import math
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import unfilled as uf
from helpers import planted, quick, with_network
from unfilled.features import rows
from unfilled.fitting.plans import Piece, Plan, carried_out
from unfilled.fitting.run import History, Run
from unfilled.models import SAnD, STraTS, Summit, base
from unfilled.nn import cores
from unfilled.nn.summit import encoder
from unfilled.threads import side_by_side, threads

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
NEW = planted(40, seed=1).read()


def test_items_are_worked_on_at_once_and_come_back_in_order():
    together = threading.Barrier(3, timeout=30)
    with threads(3):
        assert side_by_side(lambda x: (together.wait(), x)[1], iter(range(6))) == list(range(6))


def test_work_within_work_keeps_to_the_limit():
    running, most = set(), []

    def leaf(_):
        running.add(threading.get_ident())
        time.sleep(0.002)
        most.append(len(running))
        running.discard(threading.get_ident())

    with threads(3):
        side_by_side(lambda _: side_by_side(leaf, range(5)), range(2))
    assert len(most) == 10
    assert 1 < max(most) <= 3


def test_an_error_in_another_thread_ends_the_work_and_is_raised():
    taken, failed = [], threading.Event()

    def work(item):
        taken.append(item)
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(item)
        failed.wait(30)

    with threads(2), pytest.raises(KeyError):
        side_by_side(work, range(100), failed)
    assert len(taken) <= 2


def test_libraries_that_spin_have_one_thread_within_and_their_own_after():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with threads(2):
            assert counts() == {1}
        assert counts() == {2}


@pytest.mark.parametrize(
    "model",
    [
        with_network("setgru"),
        with_network("anynet"),
        Summit(d_model=16, d_feedforward=16),
        SAnD(d_model=8, batch_size=64),
        STraTS(d_model=8, batch_size=32),
    ],
    ids=["setgru in an ensemble", "anynet in an ensemble", "summit", "sand", "strats"],
)
def test_a_fit_and_its_explanation_are_the_same_to_the_last_bit_on_any_number_of_threads(
    cohort, monkeypatch, model
):
    monkeypatch.setattr(encoder, "_CPU_PACK", 100)
    monkeypatch.setattr(rows, "_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(base, "_PREDICTED_AT_ONCE", 16)
    state, results = torch.get_rng_state(), []
    for n_jobs in (1, 3):
        fitted = quick(model, window=24, step=6, max_epochs=2, n_jobs=n_jobs).fit(cohort, "sick")
        shares = uf.explain(fitted, NEW[0], n_permutations=2).to_frame()["attribution"]
        results.append([*fitted.predict_proba(NEW)[:, 1], *shares])
    assert results[0] == results[1]
    assert torch.equal(state, torch.get_rng_state())


def test_the_gradients_of_parts_side_by_side_are_those_of_one_graph():
    network, parts = torch.nn.Linear(3, 2).double(), torch.randn(4, 5, 3, dtype=torch.float64)

    def gradients(join):
        works = [lambda shared, x=x: network(x).tanh() * shared for x in parts]
        return torch.autograd.grad(
            join(works, network.weight.sum(dim=1)).square().sum(), network.parameters()
        )

    with threads(2):
        found = gradients(lambda works, shared: cores.joined(works, network, [shared]))
    torch.testing.assert_close(
        found, gradients(lambda works, shared: torch.cat([work(shared) for work in works]))
    )


def test_shards_give_the_mean_loss_of_their_batch():
    network, x = torch.nn.Linear(3, 1).double(), torch.randn(11, 3, dtype=torch.float64)
    found = cores.mean_of_shards(
        lambda own: lambda: network(x[own]).square().mean(), np.arange(11), 3, network
    )
    torch.testing.assert_close(found, network(x).square().mean())


def plans_of(run, *works):
    return [Plan([Piece(work, run) for work in own], list) for own in works]


def finished(problem, run):
    return SimpleNamespace(history=History(), deadline=run.deadline)


def until_told(started):
    """Work that goes on until it hears of Ctrl-C, and then keeps what it has."""

    def work(problem, run):
        try:
            started.wait()
            for _ in range(30_000):
                run.report(0.5, "")
                time.sleep(0.001)
        except KeyboardInterrupt:
            return SimpleNamespace(history=History(stopped="interrupted"))
        raise AssertionError("It was never told.")

    return work


def test_ctrl_c_reaches_every_piece_that_runs_and_begins_no_other():
    run = Run(np.random.default_rng(0), "cpu")
    pressing = threading.Timer(0.1, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    slow = until_told(threading.Barrier(2, pressing.start, 30))
    with threads(2):
        results = carried_out(plans_of(run, [finished], [slow], [slow], [pytest.fail]), None, run)
    assert [[each.history.stopped for each in own] for own in results] == [["interrupted"]] * 3


def test_an_error_in_one_piece_stops_the_others():
    run, started = Run(np.random.default_rng(0), "cpu"), threading.Barrier(2, timeout=30)

    def failing(problem, run):
        started.wait()
        raise KeyError

    with threads(2), pytest.raises(KeyError):
        carried_out(plans_of(run, [until_told(started)], [failing]), None, run)


@pytest.mark.parametrize(("n_jobs", "share"), [(1, 1 / 4), (2, 2 / 4), (8, 1)])
def test_a_plan_gets_more_of_a_time_limit_where_more_run_at_once(monkeypatch, n_jobs, share):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    run = Run(np.random.default_rng(0), "cpu", deadline=100.0)
    with threads(n_jobs):
        first, *_, last = carried_out(plans_of(run, *[[finished]] * 4), None, run)
    assert (first[0].deadline, last[0].deadline) == (100 * share, 100)


def test_past_the_time_limit_only_the_first_piece_runs():
    run = Run(np.random.default_rng(0), "cpu", deadline=-math.inf)
    with threads(4):
        assert [len(own) for own in carried_out(plans_of(run, [finished] * 3, [finished]), None, run)] == [1]
    assert run.cuts == {"folds"}
