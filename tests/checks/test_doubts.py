"""`uf.predict`: which rows are marked or withheld, and what the estimators' own methods do with them."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import LONG, ROLES, clinic, followed, linear, planted, risks

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLE, NEW = clinic(500), clinic(100, seed=1)
STAYS, LATER = planted(200), planted(60, seed=1)
ID, HOUR, TEST = pl.col("id"), pl.col("hour"), pl.col("test")


@pytest.fixture(scope="module")
def model():
    return linear().fit(TABLE, "died")


@pytest.fixture(scope="module")
def first_day():
    return linear().fit(STAYS.read(end=24), "sick")


def later(model, events, **keywords):
    return uf.read_events(events, static=LATER.static, like=model, **keywords)


def marked(rows):
    return rows["check"].is_not_null().arg_true().to_list()


def test_sound_rows_have_the_estimators_numbers_no_check_and_no_warning(model, first_day):
    with warnings.catch_warnings(action="error"):
        rows, cohort = uf.predict(model, NEW), later(first_day, LATER.events)
        of_events = uf.predict(first_day, cohort)
    assert rows.columns == ["row", "prediction", "p_0", "p_1", "n_observed", "check"]
    np.testing.assert_array_equal(rows["p_1"], risks(model, NEW))
    assert marked(rows) == marked(of_events) == []
    np.testing.assert_array_equal(of_events["n_observed"], np.bincount(LATER.events["id"]) + 2)


def test_each_kind_of_estimator_has_its_columns_and_withholds_an_empty_row():
    X = TABLE.drop("died")
    new = pl.concat([X[:1], X.clear(1)])
    survival = linear(uf.Survival).fit(X, followed(np.log(TABLE["urea"].to_numpy())))
    regressor = linear(uf.Regressor).fit(X, TABLE["died"])
    clusterer = uf.Clusterer(2, n_init=1, max_epochs=1, random_state=0).fit(X[:120])
    for rows, column, expected in (
        (uf.predict(survival, new, 1), "risk", survival.predict_risk(new, 1)),
        (uf.predict(regressor, new), "prediction", regressor.predict(new)),
        (uf.predict(clusterer, new), "cluster", clusterer.predict(new)),
    ):
        assert (rows[column].to_list(), rows["n_observed"].to_list()) == ([expected[0], None], [4, 0])
    with pytest.raises(uf.InputError, match="horizon= applies to a survival model"):
        uf.predict(regressor, new, 1)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("urea", "88.4", "far outside"),
        ("urea", "0.01", "far outside"),
        ("sodium", "14", "far outside"),
        ("age", "-9", "far outside"),
        ("urea", "3..1", "unreadable"),
        ("urea", "120/80", "unreadable"),
        ("ward", "esat", "level not seen"),
    ],
)
def test_one_odd_cell_marks_its_row_by_variable_and_the_method_warns_once(model, column, cell, cause):
    new = NEW.with_columns(NEW[column].cast(str).scatter(7, cell))
    rows = uf.predict(model, new)
    assert marked(rows) == [7]
    assert rows["check"][7].startswith(f"{column}: {cause}")
    with pytest.warns(uf.DataWarning, match="1 of 100 samples") as caught:
        np.testing.assert_array_equal(risks(model, new), rows["p_1"])
    assert len(caught) == 1


def test_one_gap_is_ordinary_but_a_row_that_lacks_several_usual_variables_is_marked(model):
    new = NEW.with_columns(NEW["age"].clone().scatter([3, 7], None), NEW["urea"].clone().scatter(7, None))
    assert uf.predict(model, new)["check"].drop_nulls().to_list() == [
        "age, urea: missing, though usual in training"
    ]


def test_many_heavy_tailed_variables_of_few_patients_raise_few_false_alarms():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3150, 40)) < 0.3, np.nan, rng.lognormal(0, 1.2, (3150, 40)).round(2))
    assert len(marked(uf.predict(linear().fit(X[:150], np.arange(150) % 2), X[150:]))) < 0.02 * 3000


def test_a_patient_without_events_has_a_row_and_no_risk_unless_that_was_usual(first_day):
    for events in (LATER.events.filter(ID != 4), LATER.events.with_columns(HOUR - 100 * (ID == 4))):
        rows = uf.predict(first_day, later(first_day, events))
        assert (len(rows), marked(rows), rows["p_1"].is_null().arg_true().to_list()) == (60, [4], [4])
    usual = linear().fit(STAYS.read(STAYS.events.filter(ID % 10 > 0), end=24), "sick")
    assert marked(uf.predict(usual, later(usual, LATER.events.filter(ID != 4)))) == []


def test_a_window_that_holds_now_is_withheld_and_refused_by_the_methods():
    def dated(tables, start):
        return tables.read(
            tables.events.with_columns(hour=start + pl.duration(minutes=HOUR * 60)), start=start, end="24h"
        )

    model, start = linear().fit(dated(STAYS, dt.datetime(2020, 1, 1)), "sick"), dt.datetime(2021, 1, 1)
    for now, n_withheld in (("2021-01-01 23:59", 60), ("2021-01-02", 0), (None, 0)):
        assert uf.predict(model, dated(LATER, start), now=now)["p_1"].null_count() == n_withheld
    assert marked(uf.predict(model, dated(LATER, dt.datetime(2150, 1, 1)))) == []
    today = dated(LATER, dt.datetime.now().replace(microsecond=0) - dt.timedelta(hours=3))
    assert uf.predict(model, today)["check"].str.contains("every=").all()
    for method in (model.predict_proba, lambda X: uf.evaluate(model, X), lambda X: uf.explain(model, X[0])):
        with pytest.raises(uf.InputError, match=r'still open.*allow=\["open"\]'):
            method(today)
    assert uf.predict(model, today, allow="open")["p_1"].null_count() == 0


@pytest.mark.parametrize("stagger", [0, 50], ids=["one start", "each its own"])
def test_an_export_that_stops_at_half_the_window_is_withheld_if_it_has_20_subjects(first_day, stagger):
    def half(n):
        events = LATER.events.filter(HOUR <= 12, n > ID).with_columns(HOUR + ID * stagger)
        stays = LATER.labels[:n].with_columns(began=ID * stagger, due=ID * stagger + 24)
        return uf.predict(first_day, later(first_day, events, labels=stays, start="began", end="due"))

    assert (half(60)["p_1"].null_count(), half(10)["p_1"].null_count()) == (60, 0)


def test_only_the_latest_admissions_of_an_export_are_open(first_day):
    began = ID * 4
    events = LATER.events.with_columns(HOUR + began).filter(HOUR <= 240)
    stays = LATER.labels.with_columns(began=began, due=began + 24)
    rows = uf.predict(first_day, later(first_day, events, labels=stays, start="began", end="due"))
    assert rows["p_1"].is_null().arg_true().to_list() == [55, 56, 57, 58, 59]


@pytest.mark.parametrize(("old", "new"), [("urea", "Urea (serum)"), ("sodium", "sod"), ("ward", "ward_name")])
def test_a_renamed_column_is_refused_and_an_absent_one_marks_the_rows(model, old, new):
    with pytest.raises(uf.InputError, match=f'rename it to "{old}"'):
        uf.predict(model, NEW.rename({old: new}))
    for rows in (
        uf.predict(model, NEW.rename({old: new}), allow=[new]),
        uf.predict(model, NEW[:1].drop(old)),
    ):
        assert set(rows["check"]) == {f"{old}: missing, though usual in training"}


def test_a_renamed_code_is_refused_but_a_new_one_with_other_values_is_not(first_day):
    renamed = LATER.events.with_columns(TEST.replace("marker", "marker 2"))
    with pytest.raises(uf.InputError, match=r'"marker".*"marker 2"'):
        first_day.predict(later(first_day, renamed))
    other = renamed.with_columns(pl.col("result") * pl.when(TEST == "marker 2").then(50).otherwise(1))
    assert len(marked(uf.predict(first_day, later(first_day, other)))) == 60


def test_a_code_under_an_unlike_name_marks_even_one_patient(first_day):
    own = LATER.events.filter(ID == 0).with_columns(TEST.replace("marker", "4711"))
    cohort = uf.read_events(own, static=LATER.static[:1], like=first_day)
    assert uf.predict(first_day, cohort)["check"][0] == "marker: missing, though usual in training"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda urea: urea.filter(ID < 6), "missing"),
        (lambda urea: urea.unique("id", keep="first"), "less often"),
        (lambda urea: pl.concat([urea.with_columns(HOUR * share) for share in (1, 0.7, 0.4)]), "more often"),
    ],
    ids=["lost", "thinned", "repeated"],
)
def test_how_often_a_variable_is_measured_is_a_shift_of_it_alone(first_day, change, cause):
    events = pl.concat([LATER.events.filter(TEST != "urea"), change(LATER.events.filter(TEST == "urea"))])
    cohort = later(first_day, events)
    assert dict(uf.inspect(cohort, like=first_day).to_frame()["variable", "change"].drop_nulls().rows()) == {
        "urea": "shifted"
    }
    assert uf.predict(first_day, cohort)["check"].str.contains(f"^urea: .*{cause}").sum() > 45


def test_overlapping_windows_are_each_marked_while_they_hold_the_value():
    model = linear(window=6).fit(STAYS.read(end=24, every=3), "sick")
    wild = pl.DataFrame({"id": 0, "hour": 10.0, "test": "urea", "result": 900.0}, schema=LATER.events.schema)
    rows = uf.predict(model, later(model, pl.concat([LATER.events, wild]))).filter(id=0)
    assert rows.filter(pl.col("check").str.contains("far"))["prediction_time"].to_list() == [12, 15]
    hours = LATER.events.filter(id=0)["hour"].append(wild["hour"])
    assert rows["n_observed"].to_list() == [
        2 + hours.is_between(t - 6, t).sum() for t in rows["prediction_time"]
    ]


def test_strict_exits_with_3_and_still_writes_every_row(first_day, run, tmp_path):
    first_day.save(tmp_path / "m")
    LATER.static.write_csv(tmp_path / "static.csv")
    for events, status in ((LATER.events, 0), (LATER.events.filter(ID != 4), 3)):
        events.write_csv(tmp_path / "events.csv")
        files = [tmp_path / "m", tmp_path / "events.csv", "--static", tmp_path / "static.csv", *ROLES]
        assert run("predict", *files, "--strict", "--out", tmp_path / "r.csv")[0] == status
        expected = uf.predict(first_day, uf.read_events(events, **LONG, static=LATER.static, like=first_day))
        assert pl.read_csv(tmp_path / "r.csv").equals(expected.cast(pl.read_csv(tmp_path / "r.csv").schema))
