"""The command line."""

import contextlib
import inspect
import io
import json
import re
from dataclasses import fields, replace

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import ROLES, gappy_table, planted, python
from unfilled.cli.options import MODEL_NAMES
from unfilled.cli.reading import Reading


def written(tables, folder):
    folder.mkdir(exist_ok=True)
    for name, frame in vars(tables).items():
        frame.write_csv(folder / f"{name}.csv")
    return [folder / "events.csv", "--static", folder / "static.csv", "--labels", folder / "labels.csv"]


@pytest.fixture
def files(tables, tmp_path):
    return written(tables, tmp_path)


def test_the_commands_give_the_predictions_and_scores_of_python_also_in_a_new_process(
    run, files, cohort, tmp_path
):
    new, model = planted(80, seed=1), tmp_path / "m.unfilled"
    settings = "--start 0 --target sick --window 24 --step 6 --max-epochs 2 --n-jobs 1 --model setgru".split()
    assert run("fit", *files, *ROLES, *settings, "--out", model)[:2] == (0, "")
    expected = uf.Classifier("setgru", window=24, step=6, max_epochs=2, random_state=0).fit(cohort, "sick")
    later = written(new, tmp_path / "later")
    predicted = pl.read_csv(io.StringIO(python("-m", "unfilled", "predict", model, *later[:3])))
    assert predicted.columns == ["id", "prediction", "p_0", "p_1", "n_observed", "check"]
    assert predicted["id"].to_list() == list(range(80))
    np.testing.assert_array_equal(predicted[:, 2:4], expected.predict_proba(new.read()))
    scores = json.loads(run("evaluate", model, *later, "--json")[1])
    assert scores == uf.evaluate(expected, new.read()).to_dict()


def test_every_reader_keyword_is_a_flag():
    keywords = set(inspect.signature(uf.read_events).parameters) - {"source", "like"} | {
        "id_from_filename",
        "split",
        "cohorts",
        "schema",
        "allow",
    }
    assert keywords == {field.name for field in fields(Reading)}


def test_the_demo_writes_its_files_offline_and_spares_others(run, tmp_path, monkeypatch):
    simulate = uf.datasets.simulate
    monkeypatch.setattr(uf.datasets, "simulate", lambda: simulate(80))
    monkeypatch.setattr("socket.socket", None)
    monkeypatch.setattr(uf.models.Ensemble, "_n_bagged", lambda *_: 2)
    status, out, err = run("demo", "--out", tmp_path / "a b")
    assert (status, "AUROC" in out, "simulated" in err) == (0, True, True)
    assert all("far too few" in line for line in err.splitlines() if "warning" in line.lower())
    assert {p.name for p in (tmp_path / "a b").iterdir()} == {
        "events.csv",
        "static.csv",
        "report.html",
        "labels.csv",
        "demo.unfilled",
    }
    (tmp_path / "labels.csv").write_text("mine")
    assert run("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "labels.csv").read_text() == "mine"


def test_a_table_keeps_its_row_order_and_names_rows_by_id_or_number(run, tmp_path):
    frame, y = gappy_table(60)
    frame.with_columns(y=y, key=pl.format("={}", 60 - pl.int_range(60))).write_csv(
        table := tmp_path / "t.csv"
    )
    frame.write_csv(tmp_path / "new.csv")
    model = tmp_path / "m"
    status, out, _ = run(
        "fit", table, "--id", "key", "--target", "y", "--test-size", 0.25, "--max-epochs", 2, "--out", model
    )
    assert (status, out.split(";")[0]) == (0, "15 samples in 15 groups")
    with_ids, without = (
        pl.read_csv(io.StringIO(run("predict", model, tmp_path / name)[1])) for name in ("t.csv", "new.csv")
    )
    assert (with_ids["key"][0], without["row"][0]) == ("'=60", 1)
    np.testing.assert_array_equal(with_ids["p_1"], without["p_1"])
    np.testing.assert_array_equal(without["p_1"], uf.load(model).predict_proba(frame)[:, 1])


def test_prediction_times_and_shifted_anchors(run, tables, files, tmp_path):
    tables.labels.with_columns(left=30).write_csv(files[-1])
    model, out = tmp_path / "m", tmp_path / "p.parquet"
    run(
        "fit",
        *files,
        *ROLES,
        "--end",
        "left,-10",
        "--exclude",
        "urea,age",
        "--target",
        "sick",
        "--max-epochs",
        1,
        "--out",
        model,
    )
    assert uf.load(model).variables_ == ["marker", "pulse", "sodium", "ward"]
    assert run("predict", model, *files, "--out", out)[:2] == (0, "")
    assert pl.read_parquet(out)["prediction_time"].to_list() == [20] * 120


def test_inspect_says_what_was_read(run, files):
    status, out, _ = run("inspect", *files, *ROLES)
    assert status == 0
    assert all(
        part in out for part in ("120 samples", "static.csv: 120 rows", "marker", "3 levels", '"sick"')
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*ROLES, "--target", "sick"], "needs --window or a prediction time (--end)"),
        ([*ROLES, "--target", "sic", "--window", 24], 'Did you mean "sick"'),
        (["--target", "sick"], "Name the column of times with --time"),
        ([*ROLES, "--target", "sick", "--window", "24h"], "must be a plain number"),
        ([*ROLES, "--target", "sick", "--out", "/no/such/folder/m"], "does not exist"),
        ([*ROLES], "--target"),
    ],
)
def test_a_mistake_exits_2_with_the_way_out(run, files, tmp_path, arguments, message):
    model = [] if "--out" in arguments else ["--out", tmp_path / "m"]
    status, out, err = run("fit", *files, *model, *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_repeated_id_in_a_table_needs_a_group(run, files):
    assert '--group "id"' in run("inspect", files[0], "--id", "id")[2]
    assert "in 120 groups" in run("inspect", files[0], "--id", "id", "--group", "id")[1]


def test_an_input_is_never_overwritten(run, files, saved):
    before = files[0].read_bytes()
    assert run("predict", saved, *files, "--out", files[0])[0] == 2
    assert files[0].read_bytes() == before


def test_fit_with_cv_prints_the_scores_of_python_and_saves_a_model_of_all_rows(run, tmp_path):
    frame, y = gappy_table(60)
    frame.with_columns(y=y).write_csv(table := tmp_path / "t.csv")
    status, out, _ = run(
        "fit", table, "--target", "y", "--cv", 3, "--model", "linear", "--out", tmp_path / "m"
    )
    assert (status, out) == (0, f"{uf.cross_validate(uf.Classifier('linear'), frame, y, cv=3)}\n")
    assert uf.load(tmp_path / "m")._trained.record.n_samples == 60


def test_a_file_without_a_header_is_named_as_at_fit_with_or_without_its_target(run, tmp_path):
    frame, y = gappy_table(60, missing=0)
    frame.select(pl.Series("y", y), pl.all()).write_csv(full := tmp_path / "full.data", include_header=False)
    frame.write_csv(new := tmp_path / "new.data", include_header=False)
    frame.drop("a").write_csv(short := tmp_path / "short.data", include_header=False)
    run("fit", full, "--target", "column_1", "--max-epochs", 2, "--out", model := tmp_path / "m")
    assert run("predict", model, new)[:2] == run("predict", model, full)[:2] != (2, "")
    assert "name them with --columns" in run("predict", model, short)[2]


@pytest.mark.parametrize("k", [2, "auto"])
def test_cluster_writes_memberships_and_a_profile_and_its_model_predicts(run, tmp_path, k):
    gappy_table(60)[0].write_csv(table := tmp_path / "t.csv")
    status, out, err = run("cluster", table, "--k", k, "--max-epochs", 5, "--save", tmp_path / "m")
    assert (status, out.split(",")[:3], out.count("\n")) == (0, ["row", "cluster", "p_0"], 61)
    assert "1 (n=" in err
    assert ("Stability" in err) == (k == "auto")
    assert run("predict", tmp_path / "m", table)[1] == out
    assert run("evaluate", tmp_path / "m", table)[0] == run("cluster", table, "--k", "two")[0] == 2


def test_an_empty_row_is_counted_and_later_rows_keep_their_numbers(run, tmp_path):
    frame, y = gappy_table(60)
    uf.Classifier(max_epochs=1).fit(frame, y).save(tmp_path / "m")
    (tmp_path / "new.csv").write_text("a,b\n1,2\n,\n3,4\n")
    _, out, err = run("predict", tmp_path / "m", tmp_path / "new.csv")
    assert pl.read_csv(io.StringIO(out))["row"].to_list() == [1, 3]
    assert "1 empty row set aside" in err


def test_a_model_remembers_the_time_format_and_decimal_mark_that_a_file_leaves_open(run, tmp_path):
    rows = "".join(f"{i};0{i % 9 + 1}/02/2024;{i % 2 + 1}.{100 + i};{i % 2}\n" for i in range(30))
    (data := tmp_path / "d.csv").write_text("id;day;x;y\n" + rows)
    flags = ["--id", "id", "--time", "day", "--time-format", "%d/%m/%Y", "--decimal", ","]
    run("fit", data, *flags, "--target", "y", "--window", "1d", "--max-epochs", 1, "--out", tmp_path / "m")
    assert (
        run("predict", tmp_path / "m", data)[:2]
        == run("predict", tmp_path / "m", data, *flags)[:2]
        != (2, "")
    )


def test_a_group_may_not_divide_an_id(run, files):
    assert "could tear them apart" in run("inspect", files[0], "--id", "id", "--group", "test")[2]


def test_the_other_model_reads_the_data_in_its_own_way(run, tables, files, tmp_path):
    data, fit = (
        [files[0], "--labels", files[-1]],
        [*ROLES, "--start", 0, "--target", "sick", "--model", "linear"],
    )
    run("fit", *data, *fit, "--end", 2, "--exclude", "marker", "--out", early := tmp_path / "early")
    run("fit", *data, *fit, "--end", 24, "--out", late := tmp_path / "late")
    alone, paired = (
        json.loads(run("evaluate", *model, *data, "--json")[1])
        for model in ([late], [early, "--against", late])
    )
    assert paired["against"]["auroc"] == alone["metrics"]["auroc"]
    with pytest.warns(uf.DataWarning) as said:
        uf.evaluate(
            uf.load(early),
            uf.read_events(files[0], labels=files[-1], like=uf.load(early)),
            against=uf.load(late),
        )
    assert any("another end=" in str(warning.message) for warning in said)
    with pytest.raises(uf.InputError, match="Fit it first"):
        uf.evaluate(uf.load(late), tables.read(end=24), against=uf.Classifier())


def test_several_files_file_names_sentinels_and_a_split_in_time_are_flags(run, tables, tmp_path):
    for (name,), part in tables.events.filter(pl.col("id") < 40).group_by("id"):
        part.select(pl.col("hour") + name, "test", a=None, b=pl.col("result").shift(fill_value=-1)).write_csv(
            tmp_path / f"{name}.csv"
        )
    tables.labels[:40].write_parquet(labels := tmp_path / "labels.parquet")
    roles = (
        "--id-from-filename --time hour --variable test --value a,b --missing -1 --target sick --window 24"
    )
    fit = [
        "--labels",
        labels,
        "--model",
        "linear",
        "--after",
        30,
        "--gap",
        2,
        "--out",
        model := tmp_path / "m",
    ]
    status, out, err = run("fit", *tmp_path.glob("*.csv"), *roles.split(), *fit)
    assert (status, "By --missing, 40 cells" in err, "in the gap" in err, "AUROC" in out) == (
        0,
        True,
        True,
        True,
    )
    assert run("predict", model, tmp_path / "?.csv")[1].splitlines()[1][:2] == "0,"
    assert "no variable is absent or shifted" in run("inspect", tmp_path / "*.csv", "--like", model)[1]
    assert "also an input" in run("predict", model, tmp_path / "*.csv", "--out", tmp_path / "1.csv")[2]


def test_a_terminal_that_knows_only_ascii_gets_whole_results(monkeypatch, tmp_path):
    from unfilled.cli import output

    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    output.show(uf.inspect(frame := pl.DataFrame({"name": ["Zoë"]})))
    output.emit(frame, None)
    assert "Zo\\xeb" in written.getvalue().decode()
    assert written.getvalue().decode().endswith("name\nZoë\n")


def test_output_can_be_redirected_to_a_string():
    from unfilled.cli import output

    with contextlib.redirect_stdout(io.StringIO()) as written:
        output.show(uf.inspect(frame := pl.DataFrame({"name": ["Zoë"]})))
        output.emit(frame, None)
    assert written.getvalue().count("Zoë") == 2


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("{events} {long}", "give that with the events as --labels"),
        ("{events} {long} --static {labels} --start admitted", "give that with the events as --labels"),
        ("{events} {labels} {long}", "Give a table without times as --static or --labels"),
        ("{events} --labels {labels} --id id --time hour", 'with --variable "test" and --value "result"'),
        ("{events} --labels {labels} --id id --time hour --variable result --value test", "look swapped"),
        ("{table} --cv 2", '"id" is an id, so it is no input'),
        ("{table} --test-size 20", "--test-size must be a share"),
    ],
)
def test_a_newcomers_mistake_is_named_once_with_its_way_out(run, files, tmp_path, command, way_out):
    pl.DataFrame({"id": range(80), "sick": [0] * 40 + [1] * 40}).write_csv(tmp_path / "table.csv")
    paths = {name: tmp_path / f"{name}.csv" for name in ("events", "labels", "table")}
    long = "--id id --time hour --variable test --value result"
    words = [word.format(**paths) for word in command.replace("{long}", long).split()]
    window = [] if "{table}" in command else ["--window", 24]
    said = run("fit", *words, *window, "--target", "sick", "--model", "linear", "--out", tmp_path / "m")[2]
    assert said.count(way_out) == 1


def test_the_help_names_every_model():
    assert set(re.findall(r"\w+", MODEL_NAMES)) >= set(uf.models.registry.MODELS)


def test_fit_saves_its_threshold_and_later_commands_refuse_what_cannot_work(run, tmp_path):
    frame, y = gappy_table(60)
    frame.with_columns(y=y, half=y + 0.5).write_csv(table := tmp_path / "t.csv")
    fit = ["fit", table, "--model", "linear", "--out", model := tmp_path / "m", "--target"]
    assert "taken as a quantity" in run(*fit, "half")[2]
    assert run(*fit, "y", "--exclude", "half", "--test-size", 0.3, "--threshold", 0.1)[0] == 0
    assert uf.load(model).threshold == 0.1
    for arguments, message in (
        (["predict", model, table, "--out", tmp_path / "p.xlsx"], "End its name in .csv"),
        (["evaluate", model, table, "--duration", "a", "--event", "y"], "outcome of a survival model"),
        ([*fit, "y", "--seed", -1], "--seed"),
    ):
        status, _, err = run(*arguments)
        assert (status, message in err) == (2, True), err


@pytest.mark.parametrize("flags", [[], ["--time", "hour"], ["--time", "hour", "--id", "patient"]], ids=str)
def test_a_folder_of_patients_leads_to_the_flag_for_file_names(run, tmp_path, flags):
    for number in range(12):
        (tmp_path / f"p{number}.csv").write_text(f"hour,pulse\n1,6{number}\n2,7{number}\n")
    assert "--id-from-filename" in "".join(run("inspect", tmp_path, *flags)[1:])


@pytest.mark.parametrize("shares_events", [False, True])
def test_a_fit_takes_validation_data_as_python_does(run, tables, tmp_path, shares_events):
    later = [each.filter(pl.col("id") >= 80) for each in vars(tables).values()]
    first = replace(tables, labels=tables.labels[:80])
    own = written(type(tables)(*later), tmp_path / "val")
    flags = ["--val-labels", own[4], *([] if shares_events else ["--val", own[0], "--val-static", own[2]])]
    settings = [
        "--start",
        0,
        "--target",
        "sick",
        "--window",
        24,
        "--model",
        "linear",
        "--out",
        tmp_path / "m",
    ]
    assert run("fit", *written(first, tmp_path), *ROLES, *settings, *flags)[0] == 0
    validation = tables.read(labels=later[2])
    expected = uf.Classifier("linear", window=24, random_state=0).fit(first.read(), "sick", X_val=validation)
    np.testing.assert_allclose(
        uf.load(tmp_path / "m").predict_proba(validation), expected.predict_proba(validation)
    )


def test_the_help_has_commands_and_flags_under_headings(run):
    def heading_of(word, *command):
        return re.findall(r"^(\S.*):$", run(*command, "--help")[1].split(f"\n  {word} ")[0], re.MULTILINE)[-1]

    assert [heading_of(name) for name in ("demo", "monitor")] == ["Start here", "Run a silent trial"]
    flags = ("--out", "--ordered", "--labels")
    assert [heading_of(flag, "fit") for flag in flags] == ["Options", "The outcome", "Other tables"]


@pytest.mark.parametrize("command", ["tune", "compare"])
def test_a_search_and_a_comparison_validate_on_the_data_given(command, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = gappy_table(400)
    table = pl.DataFrame(frame).with_columns(y=y)
    table[:200].write_csv("train.csv")
    table[200:].write_csv("val.csv")
    own = {"tune": "--model linear --n-trials 1 --out m", "compare": "--models linear --test-size 0.2"}[
        command
    ]
    assert (
        run(command, "train.csv", "--val", "val.csv", "--target", "y", "--resume", "fits", *own.split())[0]
        == 0
    )
    kept = uf.load(next(tmp_path.glob("fits/**/*.unfilled")))
    assert "in its validation" in " ".join(uf.evaluate(kept, uf.read_table("val.csv")).notes)
