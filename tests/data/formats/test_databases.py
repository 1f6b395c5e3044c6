"""SQLite, DuckDB and a real PostgreSQL as sources; and SAS, Stata and SPSS files."""

import datetime as dt
import sqlite3
import sys
import traceback
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

sys.path.append(str(Path(__file__).parents[3]))

import unfilled as uf
from benchmarks import postgres

pytestmark = [pytest.mark.xdist_group("postgres"), pytest.mark.filterwarnings("ignore::unfilled.DataWarning")]
ROLES = {"id": "patient", "time": "time", "variable": "test", "value": "result"}
KINDS = ["sqlite", "duckdb", "server"]
EVENTS, STATIC, LABELS = uf.datasets.simulate(60)
TABLES = {
    "events": EVENTS,
    'the "people"': STATIC["patient", "age", "sex"],
    "labels": LABELS["patient", "died"],
}


@pytest.fixture(scope="module")
def server():
    if postgres.programs() is None:
        pytest.skip("PostgreSQL is not installed.")
    with postgres.server() as url:
        postgres.fill(url, **TABLES)
        yield url


@pytest.fixture
def place(request, tmp_path):
    """A database with the `TABLES`."""
    if request.param == "server":
        return request.getfixturevalue("server")
    path = str(tmp_path / "ehr.db")
    with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(path)) as connection:
        for name, frame in TABLES.items():
            if request.param == "sqlite":
                frame.to_pandas().to_sql(name, connection, index=False)
            else:
                connection.from_arrow(frame.to_arrow()).create('"{}"'.format(name.replace('"', '""')))
    return path


def refusal(source):
    """All that a user would see of the error, its causes included, but for our own lines of code."""
    with pytest.raises(uf.InputError) as caught:
        uf.read_events(source, **ROLES)
    return "".join(traceback.format_exception(caught.value, limit=0))


@pytest.mark.parametrize("place", KINDS, indirect=True)
def test_a_database_gives_the_cohort_of_csv_files(place, tmp_path):
    files = [tmp_path / f"{at}.csv" for at in range(3)]
    for file, frame in zip(files, TABLES.values(), strict=True):
        frame.write_csv(file)
    queried = [uf.Query(place, "select * from events;"), f'{place}#the "people"', f"{place}#LABELS"]
    own, expected = (uf.read_events(a, static=b, labels=c, **ROLES) for a, b, c in (queried, files))
    assert own.labels("died").tolist() == expected.labels("died").tolist()
    assert_frame_equal(uf.inspect(own).to_frame(), uf.inspect(expected).to_frame())
    model = uf.Classifier(uf.models.Linear(n_folds=2), window="48h").fit(expected, "died")
    np.testing.assert_array_equal(model.predict_proba(own), model.predict_proba(expected))


@pytest.mark.parametrize("place", KINDS, indirect=True)
@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select * from vitals where 'private' = ''", "table that does not exist"),
        ("vitals", "has no .*table"),
        ("select * from events where test = 'private'", "gives no rows"),
        ("select private from events", "column that does not exist"),
        ("select * from events where 'private' ===", "syntax error"),
        ("select 'private' from events; drop table events", "(?i)one SELECT"),
        ("with private as (select 1) delete from events returning *", "(?i)one SELECT"),
    ],
)
def test_a_bad_query_names_its_cause_but_not_its_text_and_changes_nothing(place, sql, cause):
    said = refusal(uf.Query(place, sql))
    assert pl.Series([said]).str.contains(cause).item(), said
    assert "private" not in said
    assert postgres.PASSWORD not in said
    assert len(uf.read_table(f"{place}#events")) == len(EVENTS)


def test_a_wrong_password_a_lost_connection_and_a_stopped_server_are_told_apart(server):
    with postgres.server() as stopped:
        pass
    causes = {
        "password is wrong": uf.Query(server.replace("sesame", "sesame-2"), "events"),
        "connection was lost": uf.Query(
            server, "select *, pg_terminate_backend(pg_backend_pid()) from events"
        ),
        "cannot be reached": uf.Query(stopped, "events"),
        "no database of that name": uf.Query(f"{server}_2", "events"),
    }
    for cause, query in causes.items():
        said = refusal(query)
        assert cause in said
        assert not [word for word in ("sesame", "127.0.0.1", "reader") if word in said]


def test_no_password_url_or_query_reaches_what_a_command_says_or_writes(server, run, tmp_path):
    model, report, out = (tmp_path / name for name in ("m.unfilled", "report.html", "risks.csv"))
    data = [f"{server}#select * from events where test <> 'private'", "--labels", f"{server}#labels"]
    roles = [word for name, column in ROLES.items() for word in (f"--{name}", column)]
    fitting = ["--target", "died", "--window", "48h", "--model", "linear", "--cv", 2, "--report", report]
    results = [
        run("inspect", *data, *roles),
        run("fit", *data, *roles, *fitting, "--out", model),
        run("predict", model, *data, "--out", out),
    ]
    assert [each[0] for each in results] == [0, 0, 0]
    failures = [run("fit", model, *data, server), run("predict", data[0], out), run("inspect", server)]
    assert all(each[0] for each in failures)
    with zipfile.ZipFile(model) as file:
        stored = b"".join(map(file.read, file.namelist())).decode("latin-1")
    everything = stored + report.read_text() + out.read_text() + str(results + failures)
    assert not [word for word in (postgres.PASSWORD, "127.0.0.1", "private") if word in everything]


@pytest.mark.parametrize("place", ["sqlite", "duckdb"], indirect=True)
def test_a_database_file_needs_a_table_and_is_never_written_over(place, run):
    assert 'has the tables "events"' in refusal(place)
    before = Path(place).read_bytes()
    assert run("fit", f"{place}#labels", "--target", "died", "--out", place)[0] == 2
    assert Path(place).read_bytes() == before


def test_a_column_of_sqlite_may_mix_numbers_and_text(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.sqlite")) as connection, connection:
        connection.execute("create table labs (dose, result)")
        connection.executemany(
            "insert into labs values (?, ?)", [(1, 2.5), (0.5, "<3"), (None, None), (2, 4)]
        )
    assert uf.read_table(path).drop_nulls().rows() == [(1, 2.5), (0.5, 3), (2, 4)]


def test_any_arrow_stream_is_a_source():
    relation = duckdb.from_arrow(EVENTS.to_arrow()).filter("test = 'lactate'")
    assert len(uf.read_events(relation, **ROLES)) == EVENTS.filter(test="lactate")["patient"].n_unique()


@pytest.mark.parametrize(("ending", "missing"), [("sav", {"missing_ranges": {"sbp": [999]}}), ("dta", {})])
def test_value_labels_are_categories_and_declared_missing_values_are_gaps(ending, missing, tmp_path):
    days = [dt.date(2020, 1, day) for day in (1, 2, 3)]
    frame = pd.DataFrame({"sex": [1, 2, 1], "sbp": [120.5, 999 if missing else np.nan, 90], "seen": days})
    labels = {
        "column_labels": {"sbp": "Systolic pressure"},
        "variable_value_labels": {"sex": {1: "m", 2: "f"}},
    }
    getattr(pyreadstat, f"write_{ending}")(frame, path := tmp_path / f"trial.{ending}", **labels, **missing)
    assert uf.read_table(path).rows() == list(zip("mfm", [120.5, None, 90], days, strict=True))
    assert "Systolic pressure" in uf.inspect(path).to_frame()["variable"]


def test_a_transport_file_is_fitted_with_the_right_sense_of_its_censoring(run, tmp_path):
    rng = np.random.default_rng(0)
    age = rng.integers(40, 90, 300)
    ends = rng.exponential(100 * np.exp([(65 - age) / 15, 0 * age]))
    frame = pd.DataFrame({"AGE": age, "AVAL": ends.min(axis=0).round() + 1, "CNSR": ends.argmin(axis=0)})
    pyreadstat.write_xport(frame, path := tmp_path / "adtte.xpt", column_labels={"AGE": "Age in years"})
    command = ["fit", path, "--duration", "AVAL", "--event", "CNSR", "--model", "additive"]
    status, _, said = run(*command, "--out", model := tmp_path / "m.unfilled")
    assert (status, "--event-value" in said) == (2, True)
    run(*command, "--event-value", 0, "--out", model)
    young, old = uf.load(model).predict_risk(pl.DataFrame({"AGE": [45, 85]}), 50)
    assert old > 3 * young
    assert "Age in years" in run("equation", model)[1]


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_a_cut_off_file_is_refused(ending, tmp_path):
    getattr(pyreadstat, f"write_{ending}")(
        pd.DataFrame({"a": np.arange(500.0)}), path := tmp_path / f"a.{ending}"
    )
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(uf.InputError, match="cannot be read"):
        uf.read_table(path)


def test_a_labelled_scale_is_read_alike_whoever_else_is_in_the_file(run, tmp_path):
    pain, labels = np.arange(220) % 12 - 1, {"pain": {-1: "not stated", 0: "none", 10: "worst"}}
    frame = pd.DataFrame({"pain": pain, "y": (pain + np.arange(220) % 7 > 8) * 1})
    for name, rows in (("all", frame), ("one", frame[11:12])):
        pyreadstat.write_sav(rows, tmp_path / f"{name}.sav", variable_value_labels=labels)
    run(
        "fit",
        tmp_path / "all.sav",
        "--target",
        "y",
        "--model",
        "linear",
        "--out",
        model := tmp_path / "m.unfilled",
    )
    together, alone = (
        pl.read_csv(run("predict", model, tmp_path / f"{x}.sav")[1].encode()) for x in ("all", "one")
    )
    assert alone["p_1"][0] == pytest.approx(together["p_1"][11])
    assert uf.inspect(tmp_path / "all.sav").to_frame().filter(variable="pain")["min"].item() == 0


@pytest.mark.parametrize("place", ["duckdb", "server"], indirect=True)
def test_intervals_are_durations_and_infinite_dates_are_gaps(place):
    sql = "select interval '2 days 3 hours' as stay, date 'infinity' as day, timestamp '-infinity' as time, 1 as x"
    assert uf.read_table(uf.Query(place, sql)).rows() == [(dt.timedelta(hours=51), None, None, 1)]


def test_a_table_of_two_schemas_needs_one_and_a_view_may_be_of_a_file(tmp_path):
    LABELS.write_parquet(parquet := tmp_path / "labels.parquet")
    with duckdb.connect(file := tmp_path / "ehr.duckdb") as database:
        database.execute(f"create schema old; create table old.t (x int); create view t as from '{parquet}'")
    assert "with its schema" in refusal(f"{file}#t")
    with duckdb.connect(file, read_only=True):
        assert len(uf.read_table(f"{file}#main.t")) == len(LABELS)


@pytest.mark.parametrize("reader", [uf.load, uf.read_meds])
def test_an_address_in_place_of_a_path_keeps_its_password_out_of_the_message(reader):
    for address in ("postgresql://reader:sesame@127.0.0.1/ehr", "host=127.0.0.1 password=sesame"):
        with pytest.raises(uf.InputError) as caught:
            reader(address)
        assert "sesame" not in str(caught.value)
