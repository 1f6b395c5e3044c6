"""Who is due, the log of scores, and what `monitor` finds in it."""

import datetime as dt
import io
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

sys.path.append(str(Path(__file__).parents[2]))

import unfilled as uf
from benchmarks.hospital import ROLES, admissions, year
from helpers import clinic, followed, linear
from unfilled.cli.predict import scoring_with

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
DAY = dt.timedelta(days=1)
PAST = admissions("2020-01-01", 200, 10, 0)


def read(tables, **keywords):
    return uf.read_events(tables[0], static=tables[1], labels=tables[2], **keywords)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The files of a model of a column, and of one of an event within 30 days."""
    folder, cohort = tmp_path_factory.mktemp("models"), read(PAST, **ROLES, end="24h")
    linear().fit(cohort, "died").save(folder / "column")
    cohort = cohort.with_outcome("soon", event="died_at", within="30d", until="2021-01-01")
    linear().fit(cohort, "soon").save(folder / "rule")
    return folder


def score(model, folder, tables, when=None, **settings):
    live = scoring_with(model, folder, None, True, **{"horizon": None, "cause": None} | settings)
    return live.scored(read(tables, like=live.like(when)), when)[1]


def written(tables, folder):
    for name, frame in zip(("events", "static", "labels"), tables, strict=True):
        frame.write_csv(folder / f"{name}.csv")
    return [folder / "events.csv", "--static", folder / "static.csv", "--labels", folder / "labels.csv"]


def contents(folder):
    with closing(sqlite3.connect(folder / "scores.sqlite")) as log:
        queries = (
            "select id, time, result from scores order by 1, 2",
            "select * from counts order by 1, 2, 3, 4, 5",
        )
        return [log.execute(each).fetchall() for each in queries]


def first_alarms(result):
    return {(each.kind, each.variable): each.period.month for each in reversed(result.alarms)}


def test_now_scores_those_whose_window_has_closed_and_whose_stay_goes_on(saved, run, tmp_path):
    tables, now = admissions("2024-01-01", 20, 5, 1), dt.datetime(2024, 1, 15, 6)
    _, out, _ = run("predict", saved / "rule", *written(tables, tmp_path), "--now", now)
    is_over = (pl.col("died_at") <= now).fill_null(False)
    closed = tables[2].filter(pl.col("admitted") + DAY <= now)
    assert pl.read_csv(io.StringIO(out))["patient"].to_list() == closed.filter(~is_over)["patient"].to_list()
    assert len(tables[2]) > len(closed) > len(closed.filter(~is_over))
    assert (
        run("predict", saved / "rule", *written(tables, tmp_path), "--now", "2023-01-01")[1].count("\n") == 1
    )
    alone = run("predict", "--now", saved / "rule", *written(tables, tmp_path))[1]
    assert alone.count("\n") == 1 + (tables[2]["died"] == 0).sum()


@pytest.mark.parametrize("role", ["end", "at_risk"])
def test_of_a_series_only_the_latest_time_of_each_present_patient_is_due(role, tmp_path):
    events, static, labels = PAST[0], PAST[1][:200], PAST[2][:200].with_columns(left=pl.col("admitted") + DAY)
    past = events.join(static, on="patient", how="semi"), static, labels
    linear(window="12h").fit(read(past, **ROLES, every="6h", **{role: "left"}), "died").save(tmp_path / "m")
    began = dt.datetime(2024, 1, 1)
    live = [
        pl.DataFrame({"patient": [1, 2, 3], "time": began, "test": "pulse", "result": 90.0}),
        pl.DataFrame({"patient": [1, 2, 3], "age": 60, "ward": "east"}),
        pl.DataFrame({"patient": [1, 2, 3], "admitted": began, "left": [None, began + DAY / 8, began + DAY]}),
    ]
    rows = score(tmp_path / "m", None, live, began + DAY / 3)
    assert rows["patient", "prediction_time"].rows() == [(1, began + DAY / 4), (3, began + DAY / 4)]
    assert rows["p_1"].count() == 2


def test_a_replay_day_by_day_and_its_repeats_log_what_one_run_does(saved, tmp_path):
    tables = admissions("2024-01-01", 6, 8, 1)
    for day in (2, 3, 3, 5, 4, 9, 9):
        now = dt.datetime(2024, 1, day)
        so_far = (
            tables[0].filter(pl.col("time") <= now),
            tables[1],
            tables[2].filter(pl.col("admitted") <= now),
        )
        score(saved / "column", tmp_path / "daily", so_far, now)
    rows = score(saved / "column", tmp_path / "once", tables, "2024-02-01")
    (scores, counts), (once, counted_once) = contents(tmp_path / "daily"), contents(tmp_path / "once")
    assert ([each[:2] for each in scores], counts) == ([each[:2] for each in once], counted_once)
    assert [json.loads(each[2])["p_1"] for each in scores] == pytest.approx(rows["p_1"].to_list(), abs=1e-6)
    assert (
        sum(bin * n for *_, kind, bin, n in counts if kind == "count")
        == rows.drop_nulls("p_1")["n_observed"].sum()
    )


def test_a_lost_feed_a_changed_unit_and_a_doubled_rate_are_each_found_in_their_first_month(
    saved, run, tmp_path
):
    tables = year(2024, 1, {"rate": 3, "feed": 6, "unit": 9})
    rows = score(saved / "column", log := tmp_path / "log", tables, "2025-01-01")
    result = uf.monitor(log, tables[2])
    expected = {("calibration", None): 3, ("frequency", "lactate"): 6, ("value", "sodium"): 9}
    assert first_alarms(result).items() >= expected.items()
    assert {each.variable for each in result.alarms} == {None, "lactate", "sodium"}
    assert not uf.monitor(log, tables[2], as_of="2024-02-28").alarms
    assert min(each.period for each in uf.monitor(log, since="2024-10-01").alarms) == dt.date(2024, 10, 1)

    april = rows.join(tables[2], on="patient").filter(pl.col("prediction_time").dt.month() == 4)
    own = result.to_frame().row(3, named=True)
    assert (own["n_scores"], own["n_alerts"]) == (len(april), april["prediction"].sum())
    april = april.drop_nulls("p_1")
    assert own["auroc"] == pytest.approx(roc_auc_score(april["died"], april["p_1"]))
    assert own["observed_over_expected"] == pytest.approx(april["died"].sum() / april["p_1"].sum())

    tables[2].write_csv(labels := tmp_path / "outcomes.csv")
    status, out, _ = run("monitor", log, "--labels", labels, "--report", tmp_path / "report.html")
    assert status == 3
    assert 'From 2024-06-01: "lactate" is in' in out
    assert "recalibrate" in (tmp_path / "report.html").read_text()
    status, out, _ = run("monitor", log, "--as-of", "2024-05-01", "--json")
    assert (status, json.loads(out)["alarms"]) == (0, [])


def test_drift_is_the_distance_from_the_training_values_and_levels(saved, tmp_path):
    events, static, labels = admissions("2024-01-02", 25, 30, 1)
    events = events.with_columns(pl.col("result") * pl.when(test="pulse").then(1.15).otherwise(1))
    score(saved / "column", tmp_path, (events, static.with_columns(ward=pl.lit("west")), labels))
    result = uf.monitor(tmp_path)
    distances = dict(result.drift["variable", "distance"].rows())
    pulses = (each.filter(test="pulse")["result"] for each in (events, PAST[0]))
    assert distances["pulse"] == pytest.approx(ks_2samp(*pulses).statistic, abs=0.03)
    assert distances["ward"] == pytest.approx((PAST[1]["ward"] == "east").mean(), abs=0.01)
    assert set(first_alarms(result)) == {("value", "pulse"), ("value", "ward")}


@pytest.mark.parametrize("form", ["blank", "provisional", "times", "list", "stale"])
def test_outcomes_that_are_not_mature_raise_no_alarm(form, saved, tmp_path):
    tables, as_of = admissions("2024-01-02", 88, 40, 1), dt.datetime(2024, 3, 31)
    score(
        saved / ("column" if form in ("blank", "provisional") else "rule"),
        tmp_path,
        (*tables[:2], tables[2][:, :2]),
    )
    exported = as_of - 25 * DAY * (form == "stale")
    so_far = tables[2].with_columns(died_at=pl.when(pl.col("died_at") <= exported).then("died_at"))
    is_known = pl.col("died_at").is_not_null() | (pl.col("admitted") + 30 * DAY <= as_of)
    labels = {
        "blank": so_far.select("patient", died=pl.when(is_known).then("died")),
        "provisional": so_far.select("patient", died=pl.col("died_at").is_not_null() * 1),
        "list": so_far["patient", "died_at"].drop_nulls(),
    }.get(form, so_far["patient", "died_at"])
    result = uf.monitor(tmp_path, labels, as_of=as_of, delay="30d" if form == "provisional" else None)
    assert not result.alarms
    january, _, march = result.to_frame()["observed_over_expected"]
    assert (january, march) == (pytest.approx(1, abs=0.2), None)


def test_models_are_kept_apart_and_a_silent_month_is_an_alarm(saved, tmp_path):
    for name, first, seed in (
        ("column", "2024-01-01", 1),
        ("column", "2024-03-01", 2),
        ("rule", "2024-03-01", 2),
    ):
        score(saved / name, tmp_path, admissions(first, 25, 4, seed))
    result = uf.monitor(tmp_path)
    assert result.to_frame().group_by("model", maintain_order=True).len()["len"].to_list() == [3, 1]
    assert first_alarms(result) == {("volume", None): 2}


@pytest.mark.parametrize("task", ["binary", "classes", "number", "survival"])
def test_a_tables_logged_scores_get_the_metrics_of_evaluate(task, run, tmp_path):
    table = clinic(600).with_columns(id=pl.format("P{}", pl.int_range(600)))
    ended = followed(2 * np.log(table["urea"].to_numpy()))
    kind, y, metric, made = {
        "binary": (
            uf.Classifier,
            "y",
            "auroc",
            {"y": pl.when(died=1).then(pl.lit("yes")).otherwise(pl.lit("no"))},
        ),
        "classes": (uf.Classifier, "y", "auroc", {"y": pl.col("died") + (pl.col("age") % 3 == 0)}),
        "number": (uf.Regressor, "y", "r2", {"y": pl.col("urea") + pl.col("died")}),
        "survival": (
            uf.Survival,
            {"time": "t", "event": "y"},
            "c_index",
            {"t": ended["time"], "y": ended["event"]},
        ),
    }[task]
    table, own = table.with_columns(**made).drop("died"), {"horizon": 1} if task == "survival" else {}
    (model := linear(kind, **own).fit(table[:300].drop("id"), y)).save(file := tmp_path / "m.unfilled")
    table[300:].drop(made).write_csv(tmp_path / "new.csv")
    command = ["predict", file, tmp_path / "new.csv", "--log", log := tmp_path / "log"]
    assert "--id" in run(*command)[2]
    assert [run(*command, "--id", "id", "--now", day)[0] for day in ("2024-05-02", "2024-06-02")] == [0, 0]
    (row,) = uf.monitor(log, table.select("id", *made).reverse()).to_frame().rows(named=True)
    assert (row["period"], row["n_scores"]) == (dt.date(2024, 5, 1), 300)
    assert row[metric] == pytest.approx(uf.evaluate(model, table[300:])[metric], abs=1e-4)


def test_what_is_no_log_is_refused_and_left_as_it_is(saved, tmp_path):
    tables = admissions("2024-01-01", 2, 5, 1)
    with pytest.raises(uf.InputError, match="holds no log"):
        uf.monitor(tmp_path)
    with closing(sqlite3.connect(file := tmp_path / "scores.sqlite")) as other:
        other.execute("create table scores (x)")
    for content, message in (
        (file.read_bytes(), "another program's"),
        (b"id,score\n" * 99, "damaged, or no log"),
    ):
        file.write_bytes(content)
        with pytest.raises(uf.InputError, match=message):
            score(saved / "column", tmp_path, tables)
        assert file.read_bytes() == content


def test_a_stored_log_still_opens_and_takes_more(tmp_path):
    """That of `admissions("2024-01-20", 20, 5, 1)`. It is never written again."""
    log = shutil.copytree(Path(__file__).parents[1] / "logs" / "format1", tmp_path / "log")
    expected = json.loads((log / "expected.json").read_text())
    periods = uf.monitor(log, pl.DataFrame(expected["labels"])).to_frame()
    assert periods["n_scores"].to_list() == expected["n_scores"]
    assert periods["auroc"].to_list() == pytest.approx(expected["auroc"])
    score(next(log.glob("*.unfilled")), log, admissions("2024-03-01", 3, 5, 2))
    assert len(uf.monitor(log).to_frame()) == 3


def test_a_score_that_was_withheld_is_logged_once_its_data_has_come(saved, tmp_path):
    events, *sides = tables = admissions("2024-01-02", 20, 5, 1)
    score(saved / "column", tmp_path / "late", (events.filter(pl.col("patient") % 3 > 0), *sides))
    assert "Nothing was observed" in uf.monitor(tmp_path / "late").alarms[0].text
    for name in ("late", "once"):
        score(saved / "column", tmp_path / name, tables)
    assert contents(tmp_path / "late")[1] == contents(tmp_path / "once")[1]
    assert not uf.monitor(tmp_path / "late").alarms


def test_a_job_that_has_stopped_is_an_alarm_and_a_review_may_be_on_any_day(saved, tmp_path):
    score(saved / "column", tmp_path, admissions("2024-01-02", 50, 5, 1))
    with closing(sqlite3.connect(tmp_path / "scores.sqlite")) as log, log:
        log.execute("update scores set logged_at = datetime(time)")
    assert "Nothing has been logged" in uf.monitor(tmp_path, as_of="2024-03-01").alarms[0].text
    result = uf.monitor(tmp_path, as_of="2024-02-02")
    assert (result.alarms, result.drift.filter(variable="age")["share"].to_list()) == ([], [1, 1])


def test_an_outcome_goes_to_its_own_stay_and_foreign_ids_to_none(saved, tmp_path):
    first, second = (admissions(day, 20, 5, 1) for day in ("2024-01-02", "2024-02-02"))
    for name in ("column", "rule"):
        for tables in (first, second):
            score(saved / name, tmp_path / name, tables)
    january, february = uf.monitor(tmp_path / "column", first[2]).to_frame()["n_outcomes"]
    assert january > 90 > 0 == february
    with pytest.raises(uf.InputError, match="each stay's start"):
        uf.monitor(tmp_path / "column", first[2]["patient", "died"])
    foreign = second[2].select(pl.format("MRN{}", "patient").alias("patient"), "died_at").drop_nulls()
    with pytest.warns(uf.DataWarning, match="none of the logged scores"):
        assert not uf.monitor(tmp_path / "rule", foreign).alarms


def test_a_survival_model_scores_nobody_who_has_had_the_event(tmp_path):
    def followed_up(tables):
        return *tables[:2], tables[2].with_columns(last=pl.coalesce("died_at", pl.col("admitted") + 40 * DAY))

    past = read(followed_up(admissions("2020-01-01", 40, 10, 0)), **ROLES, end="24h")
    linear(uf.Survival, horizon="14d").fit(past, {"time": "last", "event": "died_at"}).save(tmp_path / "m")
    tables, now = followed_up(admissions("2024-01-02", 25, 10, 1)), dt.datetime(2024, 2, 1)
    rows = score(tmp_path / "m", None, tables, now)
    assert len(rows) == len(tables[2]) - (tables[2]["died_at"] <= now).sum() < len(tables[2])
    score(tmp_path / "m", tmp_path / "log", tables)
    assert uf.monitor(tmp_path / "log", tables[2]).to_frame()["c_index"].count() == 1


def test_late_scores_of_those_who_are_left_are_not_judged_by_their_outcomes(saved, tmp_path):
    """A first run on a year's export skips all who have died, and the others have no events."""
    tables = admissions("2024-01-01", 200, 10, 1)
    score(saved / "rule", tmp_path / "left", tables, "2024-09-01")
    with pytest.warns(uf.DataWarning, match="no fair sample"):
        result = uf.monitor(tmp_path / "left", tables[2])
    assert not result.alarms
    assert result.to_frame()["n_outcomes"].sum() == 0
    score(saved / "rule", tmp_path / "all", (*tables[:2], tables[2]["patient", "admitted"]), "2024-09-01")
    assert 0.7 < uf.monitor(tmp_path / "all", tables[2]).to_frame()["observed_over_expected"].mean() < 1.3


@pytest.mark.parametrize("n_slips", [1, 2])
def test_a_mistyped_year_does_not_turn_unknown_outcomes_into_no(n_slips, saved, tmp_path):
    tables, exported = admissions("2024-01-01", 200, 10, 1), dt.datetime(2024, 6, 1)
    score(saved / "rule", tmp_path, tables)
    labels = tables[2].with_columns(pl.when(pl.col("died_at") < exported).then("died_at"))
    is_slip = pl.col("died_at").is_not_null() & (pl.col("died").cum_sum() <= n_slips)
    slipped = labels.with_columns(pl.col("died_at") + pl.when(is_slip).then(366 * DAY).otherwise(0 * DAY))
    with pytest.warns(uf.DataWarning, match="far after its other dates"):
        result = uf.monitor(tmp_path, slipped)
    assert result.to_frame()["n_outcomes"].equals(uf.monitor(tmp_path, labels).to_frame()["n_outcomes"])
    assert list(result.plot().axes[0].lines[0].get_ydata()) == result.to_frame()["n_scores"].to_list()
