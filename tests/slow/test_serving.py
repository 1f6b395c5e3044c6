"""`unfilled serve`, as a real server on loopback; and processes that log side by side, or are killed."""

import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

sys.path.append(str(Path(__file__).parents[2]))

import unfilled as uf
from benchmarks.hospital import ROLES, admissions
from benchmarks.serving import records, served
from helpers import clinic, followed, linear

pytestmark = [pytest.mark.xdist_group("serving"), pytest.mark.filterwarnings("ignore::unfilled.DataWarning")]
NEW = dict(zip(("events", "static", "labels"), admissions("2024-01-01", 4, 6, 1), strict=True))


def cohort_of(events, static, labels, **keywords):
    return uf.read_events(events, static=static, labels=labels, **keywords)


def of_patients(*ids):
    return {name: frame.filter(pl.col("patient").is_in(ids)) for name, frame in NEW.items()}


def totals(folder):
    """The logged scores, the observations that they saw, and the observations that are counted."""
    with closing(sqlite3.connect(folder / "scores.sqlite")) as log:
        counted = "select total(bin * n) from counts where kind = 'count'"
        return log.execute(
            f"select count(*), total(n_observed), ({counted}) from scores where not withheld"
        ).fetchone()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.unfilled"
    linear().fit(cohort_of(*admissions("2020-01-01", 40, 10, 0), **ROLES, end="24h"), "died").save(path)
    return path


@pytest.fixture(scope="module")
def client(model):
    with served(model, "--log", model.parent / "log") as (client, process):
        yield client
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == ""


def test_concurrent_clients_get_the_batchs_rows_and_each_is_logged_once(client, model):
    expected = uf.predict(uf.load(model), cohort_of(**NEW, like=uf.load(model)))

    def ask(id):
        return client.post("/predict", json=records(**of_patients(id))).json()["predictions"][0]

    with ThreadPoolExecutor(8) as pool:
        rows = pl.DataFrame(list(pool.map(ask, [*expected["patient"]] * 2)))
    columns = ["patient", "prediction", "p_1", "n_observed"]
    assert_frame_equal(rows[columns], pl.concat([expected[columns]] * 2), check_dtypes=False)
    assert totals(model.parent / "log") == (len(expected), *[expected["n_observed"].sum()] * 2)


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Regressor, uf.Survival, uf.Clusterer])
def test_served_equals_batch_for_each_task(kind, tmp_path):
    table = clinic(120).with_columns(sodium=pl.when(pl.col("age") > 40).then("sodium"))
    X, y = table.drop("died"), table["died"] + (table["age"] % 3 == 0)
    if kind is uf.Clusterer:
        fitted = kind(2, n_init=1, max_epochs=1, random_state=0).fit(X)
    else:
        fitted = linear(kind).fit(X, followed(np.log(X["urea"].to_numpy())) if kind is uf.Survival else y)
    fitted.save(tmp_path / "m.unfilled")
    horizon = 1 if kind is uf.Survival else None
    with served(tmp_path / "m.unfilled", *(["--horizon", 1] if horizon else [])) as (client, _):
        rows = pl.DataFrame(client.post("/predict", json=records(rows=X[:9])).json()["predictions"])
    assert_frame_equal(rows, uf.predict(fitted, X[:9], horizon), check_dtypes=False)


def test_it_explains_and_describes_itself(client, model):
    one = of_patients(NEW["static"]["patient"][0])
    rows = client.post("/explain", json=records(**one)).json()["explanations"]
    expected = uf.explain(uf.load(model), cohort_of(**one, like=uf.load(model))).to_frame()
    assert [each["attribution"] for each in rows] == pytest.approx(
        expected["attribution"].to_list(), abs=1e-6
    )
    assert client.post("/explain", json=records(**NEW)).status_code == 413
    assert client.get("/health").json() == {"status": "ok"}
    assert list(client.get("/model").json()["variables"]) == uf.load(model).variables_
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]["content"]
    tables = body["application/json"]["schema"]["properties"]
    columns = {name: list(tables[name]["items"]["properties"]) for name in NEW}
    assert columns == {name: frame.columns[: 2 if name == "labels" else None] for name, frame in NEW.items()}


def test_bad_requests_get_a_cause_and_no_source_is_opened(client, tmp_path):
    good = records(**NEW)
    NEW["events"].write_csv(path := str(tmp_path / "events.csv"))
    first = good["events"][0]
    bodies = [
        ([], "Send an object"),
        ({"rows": good["events"]}, 'some "events"'),
        (good | {"events": path}, "list of records"),
        (good | {"static": [path]}, "list of records"),
        (good | {"codes": path}, "no key but"),
        (good | {"events": [first | {"result": [1]}]}, "Each cell"),
        (good | {"events": [first | {"time": "yesterday"}]}, "yesterday"),
        (good | {"events": [first | {"patient": 10**30}, first], "labels": []}, "admitted"),
        (good | {"events": [{}]}, "no column"),
        (good | {"labels": []}, "admitted"),
        (good | {"now": "soon"}, "must be a date"),
    ]
    for body, cause in bodies:
        answer = client.post("/predict", json=body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), answer.text
    as_json = {"content-type": "application/json"}
    contents = [
        b"{",
        b"\xff",
        b"[" * 100_000,
        rb'{"events": [{"a": "\ud800"}]}',
        b" " * 10_000_001,
        iter([b" " * 10**6] * 11),
    ]
    assert [client.post("/predict", content=x, headers=as_json).status_code for x in contents] == [
        400
    ] * 4 + [413] * 2
    assert client.post("/predict", data={"events": "x"}).status_code == 415


def test_it_answers_to_its_own_name_only_and_to_no_other_site(client):
    assert client.get("/model", headers={"host": "ward.example"}).status_code == 400
    assert client.get("/model", headers={"host": "localhost:1"}).status_code == 200
    asking = {"origin": "http://ward.example", "access-control-request-method": "POST"}
    for answer in (client.options("/predict", headers=asking), client.get("/model", headers=asking)):
        assert not [name for name in answer.headers if name.startswith("access-control")]


def test_another_address_needs_a_token_and_a_token_is_asked_for(model, run, monkeypatch):
    monkeypatch.delenv("UNFILLED_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)
    status, _, said = run("serve", model, "--host", "0.0.0.0")
    assert (status, "UNFILLED_TOKEN" in said) == (2, True)
    with served(model, env=os.environ | {"UNFILLED_TOKEN": "secret"}) as (client, _):
        headers = [{}, {"authorization": "Bearer secre"}, {"authorization": "Bearer secret"}]
        assert [client.post("/predict", json=records(**NEW), headers=x).status_code for x in headers] == [
            401,
            401,
            200,
        ]
        assert [client.get(path).status_code for path in ("/model", "/openapi.json", "/health")] == [
            401,
            401,
            200,
        ]


def test_a_kill_during_logging_loses_and_doubles_nothing(model, tmp_path):
    tables = dict(zip(NEW, admissions("2024-01-01", 150, 10, 2), strict=True))
    log = tmp_path / "log"
    with served(model, "--log", log) as (client, process), ThreadPoolExecutor(1) as pool:
        client.post("/predict", json=records(**NEW))
        before, answer = totals(log), pool.submit(client.post, "/predict", json=records(**tables))
        while not (log / "scores.sqlite-journal").exists():
            assert not answer.done()
        process.kill()
        assert isinstance(answer.exception(), httpx.TransportError)
    assert totals(log) == before

    for name, frame in tables.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    command = [sys.executable, "-m", "unfilled", "predict", model, "events.parquet", "--log", log]
    command += ["--static", "static.parquet", "--labels", "labels.parquet"]
    both = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    n_scores, n_observed, n_counted = totals(log)
    assert (n_scores, n_observed) == (before[0] + tables["events"]["patient"].n_unique(), n_counted)
