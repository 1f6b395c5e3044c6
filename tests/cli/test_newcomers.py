"""Data as an epidemiologist keeps it in Stata, and as a hospital keeps it in a database. All is simulated."""

import datetime as dt
import shlex

import numpy as np
import polars as pl
import pyreadstat
import pytest

import unfilled as uf
from helpers import contents, linear

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
N = 300
STATUS = {0: "Censored", 1: "Progression", 2: "Death"}
LONG = {"id": "encounter_id", "time": "taken", "variable": "test", "value": "result"}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    marker = rng.normal(size=N)
    times = np.stack(
        [rng.uniform(300, 2000, N), rng.exponential(1500 * np.exp(-marker)), rng.exponential(2000, N)]
    )
    return pl.DataFrame(
        {
            "marker": marker,
            "age": rng.integers(40, 90, N),
            "days": np.ceil(times.min(0)),
            "status": times.argmin(0),
        }
    )


def write(frame, **labels):
    pyreadstat.write_dta(frame.to_pandas(), "study.dta", variable_value_labels=labels)


def stset(frame, entry=0.0):
    return frame.with_columns(_st=1, _d=(pl.col("status") == 1).cast(int), _t="days", _t0=entry).drop("days")


@pytest.mark.parametrize("more", [[], ["--censored", 0]])
def test_a_labelled_status_is_named_by_its_codes_or_by_its_labels(more, study, run):
    write(study, status=STATUS)
    expected = linear(uf.Survival).fit(study, {"time": "days", "event": "status", "event_value": 1})
    for value in (1, "Progression"):
        flags = ["--duration", "days", "--event", "status", "--event-value", value, *more]
        assert run("fit", "study.dta", *flags, "--model", "linear", "--out", "m")[0] == 0
        assert uf.load("m").causes_ == ["Progression", "Death"]
        np.testing.assert_allclose(
            uf.load("m").predict_risk(study, 500), expected.predict_risk(study, 500), atol=0.05
        )


def test_the_columns_of_stset_are_never_inputs_and_inspect_suggests_them(study, run):
    write(stset(study).with_columns(smoker=pl.int_range(N) % 2))
    command = shlex.split(run("inspect", "study.dta")[1].splitlines()[-1])
    assert command[command.index("--duration") :][:4] == ["--duration", "_t", "--event", "_d"]
    assert (
        run(
            "fit", "study.dta", "--target", "smoker", "--exclude", "status", "--model", "linear", "--out", "m"
        )[0]
        == 0
    )
    assert sorted(uf.load("m").variables_) == ["age", "marker"]


@pytest.mark.parametrize("name", ["_t0", "entry", "tstart", "Entry time"])
@pytest.mark.parametrize("n_gaps", [0, 2])
def test_a_delayed_entry_that_is_not_named_is_refused(n_gaps, name, study):
    y = {"time": "days", "event": "status", "event_value": 1}
    scores = study.with_columns((pl.int_range(N) % 2).alias(name))
    assert name in linear(uf.Survival).fit(scores, y).variables_
    entry = pl.when(pl.int_range(N) >= n_gaps).then(pl.col("days") * pl.col("age") / 100)
    table = study.with_columns(entry.alias(name))
    with pytest.raises(uf.InputError, match="count from time 0"):
        linear(uf.Survival).fit(table, y)
    assert name not in linear(uf.Survival).fit(table, y | {"entry": name}).variables_


@pytest.mark.parametrize("is_event_dated", [False, True])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_dates_of_a_table_count_from_its_origin(as_text, is_event_dated, study):
    study = study.with_columns(status=pl.col("status") == 1)
    began = pl.lit(dt.date(2010, 1, 1)) + pl.duration(days=pl.col("age") * 7)
    ended = began + pl.duration(days="days")
    dated = study.with_columns(began=began, ended=ended).drop("days")
    if is_event_dated:  # Those with the event are then followed for longer.
        dated = dated.with_columns(
            status=pl.when("status").then("ended"),
            ended=pl.col("ended") + pl.duration(days=pl.col("status") * 90),
        )
    dated = dated.cast({pl.Date: pl.String}) if as_text else dated
    y = {"time": "ended", "event": "status"}
    with pytest.raises(uf.InputError, match="origin="):
        linear(uf.Survival).fit(dated, y)
    model = linear(uf.Survival).fit(dated, y | {"origin": "began"})
    expected = linear(uf.Survival).fit(study, {"time": "days", "event": "status"})
    np.testing.assert_allclose(model.predict_risk(dated, 500), expected.predict_risk(study, 500))


@pytest.mark.parametrize("absence", ["Disease-free", "event free", "In remission"])
def test_freedom_from_an_event_is_not_the_positive_class_even_if_it_is_rarer(absence, study):
    y = np.where(study["marker"] < -0.7, absence, "Recurrence or death")
    assert linear().fit(study["age", "days"], y).pos_label_ == "Recurrence or death"
    denied = np.where(y == absence, absence, f"Not {absence}")
    assert linear().fit(study["age", "days"], denied).pos_label_ == absence


@pytest.fixture
def hospital():
    """Labs and encounters by `encounter_id`, and patients by `patient_id`. Both count from 1."""
    rng = np.random.default_rng(0)
    patients = pl.DataFrame({"patient_id": np.arange(1, 81), "weight": rng.integers(50, 110, 80)})
    admitted = np.datetime64("2024-01-01", "us") + rng.integers(300 * 24, size=120).astype("timedelta64[h]")
    encounters = pl.DataFrame(
        {"encounter_id": np.arange(1, 121), "patient_id": rng.integers(1, 81, 120), "admitted": admitted}
    ).with_columns(died=pl.Series(rng.random(120) < 0.3))
    labs = encounters[np.arange(120).repeat(4)].select(
        pl.int_range(480).alias("lab_id"),
        "encounter_id",
        "patient_id",
        taken=pl.col("admitted") + pl.duration(hours=pl.int_range(480) % 4),
        test=pl.Series(["Na", "K"] * 240),
        result=pl.Series(rng.normal(100, 9, 480).round(1)),
        unit=pl.Series(["mmol/L", "mEq/L"] * 240),
    )
    return labs, encounters, patients


@pytest.mark.parametrize("in_store", [False, True])
@pytest.mark.parametrize("holder", ["labs", "encounters"])
@pytest.mark.parametrize("group", [None, "patient_id"])
def test_a_table_of_patients_serves_each_of_their_stays(group, holder, in_store, hospital, tmp_path):
    labs, encounters, patients = hospital
    by_hand = encounters.join(patients, on="patient_id")["encounter_id", "weight"]
    if holder == "labs":
        encounters = encounters.drop("patient_id")
    else:
        labs = labs.drop("patient_id")
    keywords = LONG | {"labels": encounters, "start": "admitted", "group": group}
    expected = uf.read_events(labs, static=by_hand, **keywords)
    cohort = uf.read_events(labs, static=patients.reverse(), store=tmp_path if in_store else None, **keywords)
    assert contents(cohort) == contents(expected)
    assert cohort.groups.tolist() == hospital[1]["patient_id"].to_list()
    model = linear(window="24h").fit(cohort, "died")
    later = uf.read_events(labs, static=patients, labels=encounters, like=model)
    np.testing.assert_allclose(model.predict_proba(later), model.predict_proba(expected))


def test_two_kinds_of_id_are_not_taken_for_one(hospital):
    labs, encounters, patients = hospital
    with pytest.raises(uf.InputError, match="not two names of one id"):
        uf.read_events(
            labs, static=patients, labels=encounters, **LONG | {"id": ["encounter_id", "patient_id"]}
        )


def test_a_table_of_last_stays_is_not_taken_for_one_of_patients(hospital):
    labs, encounters, _ = hospital
    last = encounters.unique("patient_id", keep="last").select(
        "patient_id", enc_no="encounter_id", icu_days=3
    )
    with pytest.raises(uf.InputError, match="ids of stays"):
        uf.read_events(labs, labels=encounters, static=last, **LONG)


def test_patients_are_joined_in_spite_of_a_gap_and_of_the_case_of_their_column(hospital):
    labs, encounters, patients = hospital
    encounters = encounters.with_columns(pl.when(pl.col("encounter_id") > 1).then("patient_id"))
    keywords = LONG | {"labels": encounters, "start": "admitted"}
    by_hand = encounters.join(patients, on="patient_id")["encounter_id", "weight"]
    cohort = uf.read_events(
        labs.drop("patient_id"), static=patients.rename(str.upper).rename({"WEIGHT": "weight"}), **keywords
    )
    assert contents(cohort) == contents(uf.read_events(labs.drop("patient_id"), static=by_hand, **keywords))


def test_an_empty_second_id_is_no_other_kind(hospital):
    labs, encounters, _ = hospital
    labs = labs.with_columns(temporary=pl.col("encounter_id") + 9000)
    labels = encounters.with_columns(temporary=pl.lit(None, pl.Int64))
    assert len(uf.read_events(labs, labels=labels, **LONG | {"id": ["encounter_id", "temporary"]})) == 120


def test_inspect_finds_events_behind_the_key_of_their_rows(hospital):
    command = uf.inspect(
        hospital[0].with_columns(resulted_at=pl.col("taken").dt.truncate("1d").dt.offset_by("1d"))
    ).command
    assert "--id encounter_id --time resulted_at --variable test --value result --unit unit" in command
    assert "--labels LABELS" in command
    assert "--target COLUMN" in command


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Regressor])
@pytest.mark.parametrize("dtype", [pl.Datetime, pl.Date, pl.String])
def test_a_column_of_dates_as_the_target_is_told_how_to_become_an_outcome(dtype, kind, hospital):
    labs, encounters, _ = hospital
    labels = encounters.with_columns(died_at=(pl.col("admitted") + pl.duration(days=3)).cast(dtype))
    with pytest.raises(uf.InputError, match="with_outcome"):
        linear(kind).fit(uf.read_events(labs, labels=labels, start="admitted", end="4h", **LONG), "died_at")


def test_a_stays_own_admission_as_the_event_is_told_how_to_predict_a_readmission(hospital):
    cohort = uf.read_events(hospital[0], labels=hospital[1], start="admitted", end="4h", **LONG)
    with pytest.raises(uf.InputError, match="next stay"):
        cohort.with_outcome("back", event="admitted", within="30d")


def test_a_variable_is_lost_by_its_code_or_by_its_display_name(hospital):
    cohort = uf.read_events(
        hospital[0], labels=hospital[1], names={"K": "Potassium"}, start="admitted", **LONG
    )
    model = linear(window="4h").fit(cohort, "died")
    frame = uf.robustness(model, cohort, without={"code": "K", "name": "Potassium"}).to_frame()
    assert (
        frame.filter(pl.col("change").is_in(["Without code", "Without name"]))["lost"].to_list()
        == [["K"]] * 2
    )
