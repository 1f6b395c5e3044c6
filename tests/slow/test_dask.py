"""Folds, members and trials on two real worker processes, on loopback."""

import os
import signal
import time
from functools import partial

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import unfilled as uf
from helpers import gappy_table, planted, quick, with_network
from unfilled.data.cohort import mapped
from unfilled.fitting import workers
from unfilled.models import AnyNet, Ensemble, Linear

pytestmark = [pytest.mark.filterwarnings("ignore::unfilled.DataWarning"), pytest.mark.xdist_group("dask")]
FRAME, Y = gappy_table(90)
NEW, NEW_Y = gappy_table(60, seed=1)


@pytest.fixture(scope="module")
def client():
    sizes = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with (
        LocalCluster(**sizes, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


def ensemble():
    cohort = planted(60).read()
    return quick(with_network("setgru"), window=24).fit(cohort, "sick").predict_proba(cohort).tolist()


def folds():
    model, seed = quick(AnyNet()).set_params(random_state=None), np.random.default_rng(1)
    return uf.cross_validate(model, FRAME, Y, cv=3, random_state=seed).predictions.rows()


def comparison():
    result = uf.compare(["linear", "boosting", "setgru"], FRAME, Y, cv=2)
    return {name: each["log_loss"] for name, each in result.evaluations.items()}, result.failures


def bootstraps():
    return uf.stability(uf.Classifier("linear"), FRAME, Y, n_bootstrap=4).to_frame().rows()


def trials():
    model, space = uf.Classifier(AnyNet(), max_epochs=5), {"learning_rate": (1e-6, 3e-2)}
    result = uf.tune(model, FRAME, Y, X_val=NEW, y_val=NEW_Y, n_trials=10, space=space)
    assert "pruned" in result.trials["status"]
    return result.trials.drop("seconds").rows(), result.model.predict_proba(NEW).tolist()


@pytest.mark.parametrize(
    ("job", "n_pieces"), [(ensemble, 5), (folds, 3), (comparison, 6), (trials, 10), (bootstraps, 4)]
)
def test_workers_give_the_local_result_from_data_that_is_sent_once(client, monkeypatch, job, n_pieces):
    expected, submitted, submit = job(), [], client.submit

    def recording(function, payload, *more, **keywords):
        submitted.append((function, len(payload)))
        return submit(function, payload, *more, **keywords)

    monkeypatch.setattr(client, "submit", recording)
    with joblib.parallel_config(backend="dask"):
        assert job() == expected
    (data,), pieces = ([size for f, size in submitted if f is kind] for kind in (bytes, workers._work))
    assert len(pieces) == n_pieces
    assert max(pieces) < data / 2


def test_workers_map_a_store_and_are_sent_no_copy_of_it(client, monkeypatch, tmp_path):
    monkeypatch.setattr(mapped, "_SMALLEST_SCRATCH", 1)
    sizes, submit, model = [], client.submit, quick(with_network("setgru"), window=24)
    monkeypatch.setattr(
        client,
        "submit",
        lambda f, payload, *more, **keywords: (
            sizes.append(len(payload)) or submit(f, payload, *more, **keywords)
        ),
    )
    in_memory, stored = (planted(200).read(store=each) for each in (None, tmp_path))
    expected = model.fit(in_memory, "sick").predict_proba(in_memory)
    with joblib.parallel_config(backend="dask"):
        assert np.array_equal(model.fit(stored, "sick").predict_proba(stored), expected)
    assert len(sizes) > 5
    assert max(sizes) < 20 * len(stored._data.store.time)


def test_warnings_and_errors_come_back_from_workers(client):
    with joblib.parallel_config(backend="dask"):
        with pytest.warns(uf.DataWarning, match="follows almost exactly"):
            uf.cross_validate(
                uf.Classifier("linear"), FRAME.with_columns(marker=Y + np.linspace(0, 0.5, len(Y))), Y, cv=2
            )
        with pytest.raises(uf.InputError, match="window and step apply to events"):
            uf.cross_validate(uf.Classifier("linear", step=2), FRAME, Y, cv=2)


def test_a_time_limit_holds_on_workers(client):
    with joblib.parallel_config(backend="dask"):
        model = quick(Ensemble(members=[AnyNet(), Linear()]), max_epochs=10_000, time_limit=1e-3).fit(
            FRAME, Y
        )
    assert model.members_["folds"].to_list() == [1]
    assert not model._trained.record.is_whole


def test_a_deadline_is_the_same_moment_on_another_clock(monkeypatch):
    sent, clock = workers.Deadline(time.monotonic() + 60).__reduce__(), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 5_000)
    assert sent[0](*sent[1]) - time.monotonic() == pytest.approx(60, abs=5)


def test_a_worker_that_is_killed_in_mid_piece_changes_nothing(client, monkeypatch, tmp_path):
    def dying_once(work, *arguments):
        try:
            (tmp_path / "killed").mkdir()
        except FileExistsError:
            return work(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    expected, submit = ensemble(), client.submit
    monkeypatch.setattr(
        client,
        "submit",
        lambda f, *more, **keywords: submit(f if f is bytes else partial(dying_once, f), *more, **keywords),
    )
    with joblib.parallel_config(backend="dask"):
        assert np.array_equal(ensemble(), expected)
    assert (tmp_path / "killed").exists()
