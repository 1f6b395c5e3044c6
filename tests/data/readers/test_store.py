"""`store=`: the same cohort as in memory, however the events are cut up; and when it is built again."""

import datetime as dt
import gzip
import os
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import psutil
import pytest

import unfilled as uf
from helpers import LONG, linear, planted, quick, ward, with_network, write_meds
from test_coded_histories import admissions, cdm, written
from unfilled.analysis.inspection import variables
from unfilled.data.cohort import mapped
from unfilled.data.cohort.store import StoreBuilder
from unfilled.data.formats import blocks
from unfilled.data.readers import events as reader
from unfilled.data.readers.large import spill
from unfilled.features import summaries
from unfilled.models.networks import base as networks

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLES = planted(30)


@pytest.fixture
def in_pieces(monkeypatch):
    """Makes a few hundred rows many blocks and several pieces, with few witnesses. Gives how many pieces were read."""
    for module, name, size in [
        (blocks, "CELLS", 600),
        (blocks, "BYTES", 3_000),
        (blocks, "_HEAD_LINES", 12),
        (spill, "CELLS_IN_A_PIECE", 1_000),
        (spill, "_MOST_OF_A_KIND", 2),
        (spill, "_SPREAD_OVER_A_PART", 10),
        (mapped, "_SMALLEST_SCRATCH", 1),
    ]:
        monkeypatch.setattr(module, name, size)
    counts, ranges = [], spill.Spill._ranges
    monkeypatch.setattr(spill.Spill, "_ranges", lambda own: counts.append(len(ranges(own))) or ranges(own))
    return counts


@pytest.fixture
def builds(monkeypatch):
    """The list of the builds that have begun."""
    begun, read_samples = [], reader.read_samples
    monkeypatch.setattr(reader, "read_samples", lambda *given: begun.append(1) or read_samples(*given))
    return begun


def facts(cohort):
    data = cohort._data
    samples, store, history = data.samples, data.store, data.samples.history
    arrays = [
        store.offsets,
        store.time,
        store.code,
        store.number,
        store.code_variable,
        data.subject,
        data.start,
    ]
    return {
        "arrays": [
            repr(np.asarray(each).tolist()) for each in (*arrays, data.end, data.stay, data.ids, data.groups)
        ],
        "codes": (
            store.variables,
            store.code_word,
            store.columns,
            store.categorical,
            store.clock,
            store.glossary,
        ),
        "outcomes": {name: (each.dtype, each.to_list()) for name, each in samples.outcomes.items()},
        "onsets": {name: [each.tolist() for each in own] for name, own in samples.onsets.items()},
        "history": sorted(
            zip(history.subject, history.time, (history.names[at] for at in history.kind), strict=True)
        ),
        "others": (samples.roles, samples.changing, samples.unreadable, samples.endings, samples.given),
        "suspicions": {each.word for each in samples.notes.suspicions},
    }


def check_alike(read, folder):
    """Gives the notes in memory, and those from the store."""
    expected, built, opened = read(), read(store=folder), read(store=folder)
    assert facts(built) == facts(opened) == facts(expected)
    assert isinstance(opened._data.store.time.base, np.memmap)
    assert not [path for path in folder.rglob("*") if path.name.startswith(("rows-", mapped.SCRATCH))]
    return [sorted(each._data.notes.lines) for each in (expected, opened)]


def as_source(kind, frame, folder):
    path = folder / f"events.{kind}"
    if kind == "csv":
        path.write_text(
            "Laboratory export\n\n" + frame.write_csv(separator=";", decimal_comma=True, quote_style="always")
        )
    elif kind == "csv.gz":
        path.write_bytes(gzip.compress(frame.write_csv().encode()))
    elif kind == "parquet":
        frame.write_parquet(path)
    elif kind == "files":
        path.mkdir()
        for (name,), own in frame.group_by("id"):
            own.write_csv(path / f"{name}.csv")
    elif kind == "sqlite":
        with closing(sqlite3.connect(path)) as database, database:
            frame.to_pandas().to_sql("events", database, index=False)
    elif kind == "duckdb":
        with duckdb.connect(path) as database:
            database.from_arrow(frame.to_arrow()).create("events")
        return uf.Query(path, "select * from events")
    else:
        return {"lazy": frame.lazy, "pandas": frame.to_pandas, "polars": frame.clone}[kind]()
    return path


@pytest.mark.parametrize("kind", "csv csv.gz parquet files sqlite duckdb lazy pandas polars".split())
def test_every_source_gives_the_cohort_and_the_counts_that_it_gives_in_memory(in_pieces, tmp_path, kind):
    events = pl.concat([TABLES.events, TABLES.events[::50]]).sample(fraction=1, shuffle=True, seed=0)
    events = events.with_columns(events["result"].scatter(range(0, len(events), 7), -1.0))
    source = as_source(kind, events, tmp_path)
    notes = check_alike(lambda **more: TABLES.read(source, missing=-1, **more), tmp_path / "store")
    assert notes[0] == notes[1]
    assert min(in_pieces) > 2


def hospital():
    """Dated events with traits that only one patient, or only a share of all the rows, shows."""
    events = TABLES.events.with_row_index().select(
        pl.format("0{}", "id").alias("id"),
        (dt.datetime(2024, 3, 1) + pl.duration(days="id", minutes=pl.col("hour") * 60)).alias("hour"),
        "test",
        pl.col("result").cast(str),
        unit=pl.when(pl.col("index") == 500).then(pl.lit("mg")).otherwise(pl.lit("mmol")),
        mrn=pl.col("id") // 2,
        is_by_day=(pl.col("test") == "urea") & (pl.col("index") % 9 == 0),
    )
    events = events.with_columns(
        pl.when("is_by_day").then(pl.col("hour").dt.truncate("1d")).otherwise("hour")
    )
    first = events.group_by("id", maintain_order=True).first()
    untimed = first.with_columns(test=pl.lit("weight"), hour=pl.when(pl.col("id") == "07").then("hour"))
    valueless = first.with_columns(test=pl.lit("scan"), result=pl.when(pl.col("id") == "012").then("result"))
    happened = first[::3].with_columns(test=pl.lit("arrest"), result=None)
    return pl.concat([events, untimed, valueless, happened], how="vertical_relaxed").drop("is_by_day")


@pytest.mark.parametrize(
    "keywords", [{}, {"every": "6h", "outcomes": "arrest"}, {"end": uf.Event("arr*")}], ids=str
)
def test_what_only_the_whole_shows_holds_for_every_piece(in_pieces, tmp_path, keywords):
    events, static = hospital(), TABLES.static
    notes = check_alike(
        lambda **more: uf.read_events(events, **LONG, unit="unit", static=static, **keywords, **more),
        tmp_path,
    )
    for said in ("Kept apart by unit", "without a time, set aside", "date but no hour", "names the patient"):
        assert all(said in " ".join(own) for own in notes)


@pytest.mark.parametrize("is_changing", [False, True])
def test_wide_events_with_an_outcome_in_each_row(in_pieces, tmp_path, is_changing):
    tables = ward(12)
    events = tables.events.pivot("test", index=["id", "hour"], values="result", aggregate_function="first")
    events = events.join(tables.labels, on="id").with_columns(
        crash=((pl.col("crash") - pl.col("hour") * is_changing) < 5 + 70 * (not is_changing)).fill_null(False)
    )
    roles = {"id": "id", "time": "hour", "start": "admitted", "end": "left", "every": 2, "outcomes": "crash"}
    check_alike(lambda **more: uf.read_events(events, **roles, **more), tmp_path)
    assert in_pieces


def test_samples_at_events(in_pieces, tmp_path):
    events = admissions()
    roles = dict(zip(("id", "time", "variable"), events.columns, strict=True))
    check_alike(lambda **more: uf.read_events(events, **roles, end=uf.Event("LEAVE*"), **more), tmp_path)
    assert in_pieces


def test_meds(in_pieces, tmp_path):
    events = hospital().select(
        subject_id=pl.col("id").cast(int),
        time="hour",
        code="test",
        unit="unit",
        numeric_value=pl.col("result").cast(pl.Float32),
    )
    labels = events.group_by("subject_id").agg(prediction_time=pl.max("time"), boolean_value=pl.len() % 2 > 0)
    root = write_meds(tmp_path / "meds", events, labels)
    (root / "metadata" / "dataset.json").write_text('{"code_modifier_columns": ["unit"]}')
    given = {
        "labels": root / "task",
        "split": ["train", "tuning"],
        "include": ["marker", "urea", "sodium", "pulse"],
    }
    check_alike(lambda **more: uf.read_meds(root, **given, **more), tmp_path / "store")
    assert in_pieces


@pytest.mark.parametrize("form", ["zip", "sqlite"])
def test_omop(in_pieces, tmp_path, form):
    source = written(cdm(), form, tmp_path)
    check_alike(lambda **more: uf.read_omop(source, end=uf.Event("cohort//1"), **more), tmp_path / "store")
    assert in_pieces


def test_an_error_in_a_late_block_names_its_line_and_leaves_nothing(in_pieces, tmp_path):
    lines = TABLES.events.write_csv().splitlines()
    for wrong, message in (
        ("3,1.5,urea,2,9", "line 701: there are 5 fields"),
        ("3,soon,urea,2", "line 701: .*soon"),
    ):
        (tmp_path / "e.csv").write_text("\n".join([*lines[:700], wrong, *lines[700:]]))
        with pytest.raises(uf.InputError, match=message):
            TABLES.read(tmp_path / "e.csv", store=tmp_path / "store")
        assert [path.suffix for path in (tmp_path / "store").iterdir()] in ([], [".lock"])


def test_it_is_opened_until_a_source_or_a_keyword_changes(builds, tmp_path):
    path, folder = tmp_path / "e.csv", tmp_path / "store"

    def n_builds(**keywords):
        builds.clear()
        cohort = TABLES.read(path, store=folder, **keywords)
        assert facts(cohort) == facts(TABLES.read(path, **keywords))
        return len(builds) - 1

    TABLES.events.write_csv(path)
    assert [n_builds(), n_builds(), n_builds(exclude="urea"), n_builds()] == [1, 0, 1, 0]
    assert n_builds(static=TABLES.static.with_columns(pl.col("age") + 1)) == 1
    before = path.stat()
    path.write_text(path.read_text().replace("pulse", "Pulse"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [n_builds(), n_builds()] == [1, 0]
    assert len([each for each in folder.iterdir() if each.is_dir()]) == 2


@pytest.mark.parametrize("name", ["time.npy", "cohort.json", "column-0.arrow"])
@pytest.mark.parametrize("size", [None, 0, 100])
def test_a_damaged_store_is_built_again(builds, tmp_path, name, size):
    expected = facts(TABLES.read(store=tmp_path))
    (path,) = tmp_path.glob(f"*/{name}")
    path.unlink() if size is None else os.truncate(path, size)
    assert facts(TABLES.read(store=tmp_path)) == expected
    assert len(builds) == 2


def test_a_killed_build_is_not_taken_for_a_whole_one(builds, tmp_path):
    TABLES.events.write_parquet(tmp_path / "e.parquet")
    code = (
        "import os, sys, unfilled as uf; os.fsync = lambda file: os._exit(9);"
        f"uf.read_events(sys.argv[1], **{LONG}, store=sys.argv[2])"
    )
    killed = subprocess.run([sys.executable, "-c", code, tmp_path / "e.parquet", tmp_path / "s"], check=False)
    (left,) = tmp_path.glob("s/*/time.npy")
    assert len(uf.read_events(tmp_path / "e.parquet", **LONG, store=tmp_path / "s")) == 30
    assert (killed.returncode, len(builds), left.exists()) == (9, 1, False)


def test_warnings_are_given_again_and_only_the_owner_can_read_it(tmp_path):
    for _ in range(2):
        with pytest.warns(uf.DataWarning, match="Kept apart by unit"):
            cohort = uf.read_events(hospital(), **LONG, unit="unit", store=tmp_path)
    assert cohort._data.store.folder.stat().st_mode & 0o077 == 0


def test_a_pickle_names_the_files_and_says_when_they_are_gone(cohort, tables, tmp_path):
    stored = tables.read(store=tmp_path / "a")
    packed = pickle.dumps(stored)
    assert len(packed) < len(pickle.dumps(cohort)) / 4
    assert facts(pickle.loads(packed)) == facts(cohort)
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(uf.InputError, match="every worker sees"):
        pickle.loads(packed)
    assert facts(pickle.loads(pickle.dumps(stored))) == facts(cohort)


def test_fits_and_analyses_give_what_they_give_in_memory_and_leave_no_files(
    in_pieces, monkeypatch, tables, tmp_path
):
    monkeypatch.setattr(summaries, "_MOST_KEPT_EXACTLY", 100)
    monkeypatch.setattr(networks, "_MOST_PREPARED", 100)
    results, files, empty = [], [], mapped.empty
    for folder in (None, tmp_path):
        train, test = tables.read(store=folder).split(0.3)
        monkeypatch.setattr(
            mapped, "empty", lambda folder, *more: files.append(folder) or empty(folder, *more)
        )
        model = quick(with_network("setgru"), window=24, max_epochs=1).fit(train, "sick")
        effect = uf.effect(model, test, "marker").to_frame()
        results.append([model.predict_proba(test).tolist(), uf.evaluate(model, test)["auroc"], effect.rows()])
    assert results[0] == results[1]
    assert any(files)
    assert not list(tmp_path.rglob(f"{mapped.SCRATCH}*"))


def test_the_command_line_and_a_model_read_with_it(run, tmp_path):
    for name, frame in (("e", TABLES.events), ("l", TABLES.labels)):
        frame.write_csv(tmp_path / f"{name}.csv")
    linear(window=24).fit(TABLES.read(static=None), "sick").save(tmp_path / "m")
    plain, stored = (
        run("predict", tmp_path / "m", tmp_path / "e.csv", *more)
        for more in ([], ["--store", tmp_path / "s"])
    )
    assert plain[0] == 0
    assert plain == stored
    assert list(tmp_path.glob("s/*/time.npy"))
    assert "--store" in run("inspect", tmp_path / "l.csv", "--store", tmp_path / "s")[2]


@pytest.mark.parametrize("n_lost", [1, 3])
@pytest.mark.parametrize("column", ["hour", "test"])
def test_a_subject_whose_first_rows_are_dropped_stays(in_pieces, tmp_path, column, n_lost):
    is_lost = (pl.int_range(pl.len()).over("id") < n_lost) & (pl.col("id") % 3 == 0)
    lost = pl.when(is_lost).then(pl.lit("soon" if column == "hour" else None))
    events = TABLES.events.cast({"hour": str}).with_columns(lost.otherwise(column).alias(column))
    events = events.with_columns(ward=pl.col("id") % 4).rename({"id": "stay"})
    roles = LONG | {"id": "stay", "outcomes": "ward", "on_error": "drop"}
    notes = check_alike(lambda **more: uf.read_events(events, **roles, **more), tmp_path)
    assert all(f"set aside ({10 * n_lost} rows)" in " ".join(own) for own in notes)


@pytest.mark.parametrize("id", range(1, 30, 7))
def test_rows_that_another_column_dates_are_suspected_in_any_piece(in_pieces, tmp_path, id):
    events = hospital().filter(pl.col("hour").is_not_null()).select("id", "hour", pulse="result")
    late = pl.DataFrame({"id": [f"0{id}"], "score": [3], "lab_date": [dt.datetime(2025, 1, 1)]})
    both = pl.concat([events, *[late] * 4], how="diagonal")
    cohort = uf.read_events(both, id="id", time="hour", store=tmp_path)
    assert "lab_date" in facts(cohort)["suspicions"]


@pytest.mark.parametrize(
    "written",
    [
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace(",x\n", ',"a note\n' + "goes on\n" * 30 + 'and ends"\n'),
        lambda text: text.replace(",x\n", ',"two\nlines, or\nthree"\n').replace(",y\n", ",5'11\"\n"),
    ],
    ids=["two returns", "long notes", "notes and stray quotes"],
)
def test_a_block_of_text_ends_where_a_row_does(in_pieces, tmp_path, written):
    note = pl.Series(
        "note", np.random.default_rng(0).choice(["x", "y", "z"], len(TABLES.events), p=[0.4, 0.02, 0.58])
    )
    (tmp_path / "e.csv").write_bytes(written(TABLES.events.with_columns(note).write_csv()).encode())
    notes = check_alike(lambda **more: TABLES.read(tmp_path / "e.csv", copies="keep", **more), tmp_path / "s")
    assert notes[0] == notes[1]


@pytest.mark.parametrize("name", ["#seen", "#select * from seen", "#select * from '{}'"])
def test_a_database_that_reads_other_files_is_read_again(builds, tmp_path, name):
    outside, path = tmp_path / "e.parquet", tmp_path / "e.duckdb"
    TABLES.events.write_parquet(outside)
    with duckdb.connect(path) as database:
        database.execute(f"create view seen as from '{outside}'")
    for n_subjects in (30, 20):
        TABLES.events.filter(pl.col("id").rank("dense") <= n_subjects).write_parquet(outside)
        assert (
            len(uf.read_events(f"{path}{name.format(outside)}", **LONG, store=tmp_path / "s")) == n_subjects
        )


def test_a_database_that_reads_none_is_not(builds, tmp_path):
    query = as_source("duckdb", TABLES.events, tmp_path)
    for source in (query, query, f"{query.url}#events", f"{query.url}#events"):
        TABLES.read(source, store=tmp_path / "s")
    assert len(builds) == 2


def test_the_folder_of_a_frame_in_use_outlives_the_reading_of_another(tmp_path):
    indexed = TABLES.events.to_pandas().set_index("id", drop=False)
    train, test = (uf.read_events(each, **LONG, store=tmp_path) for each in (indexed[:300], indexed[300:]))
    assert all(each._data.store.folder.exists() for each in (train, test))


@pytest.mark.skipif(sys.platform == "win32", reason="It has no file descriptors to count.")
def test_the_open_files_do_not_grow_with_the_pieces(in_pieces, monkeypatch, tmp_path):
    counts, set_aside = [], StoreBuilder.set_aside
    monkeypatch.setattr(spill, "CELLS_IN_A_PIECE", 200)
    monkeypatch.setattr(
        StoreBuilder, "set_aside", lambda own: counts.append(psutil.Process().num_fds()) or set_aside(own)
    )
    uf.read_events(hospital(), **LONG, store=tmp_path)
    assert len(counts) > 15
    assert counts[-1] - counts[2] < 4


def test_inspecting_a_draw_of_the_values_keeps_their_counts_and_extremes(monkeypatch):
    whole = uf.inspect(TABLES.read()).to_frame()
    monkeypatch.setattr(variables, "_MOST_VALUES", 300)
    drawn = uf.inspect(TABLES.read()).to_frame()
    exact = ["variable", "count", "missing", "min", "max"]
    assert drawn.select(exact).equals(whole.select(exact))
    assert drawn["distinct"].sum() < whole["distinct"].sum() / 2
