"""Competing events, delayed entry and the horizon, on simulated cohorts whose hazards are known."""

import io
import json
import re

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import linear

Y = {"time": "time", "event": "status", "event_value": 1}
pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def hazards(frame):
    """The event rises with `a`, and the one that competes with `b`."""
    return np.stack([0.1 * np.exp(0.7 * frame["a"].to_numpy()), 0.15 * np.exp(frame["b"].to_numpy())])


def true_risks(frame, horizon):
    each = hazards(frame)
    return each / each.sum(axis=0) * -np.expm1(-each.sum(axis=0) * horizon)


def cohort(n, seed=0, late=False):
    """Over half are censored. With `late`, most are seen only if they have had no event by their entry."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"a": rng.normal(size=n).round(2), "b": rng.integers(2, size=n)})
    entry = rng.uniform(-1, 3, n).clip(0) * late
    times = np.vstack([entry + rng.exponential(2.5, n), rng.exponential(1 / hazards(frame))])
    frame = frame.with_columns(time=times.min(axis=0), status=times.argmin(axis=0))
    return frame.with_columns(entry=entry).filter(pl.col("entry") < pl.col("time")) if late else frame


@pytest.mark.parametrize(
    "model", ["linear", uf.models.Boosting(n_folds=2), "anynet", uf.models.Ensemble(n_folds=2)], ids=str
)
def test_known_hazards_are_recovered_under_delayed_entry_and_heavy_censoring(model):
    train, test = cohort(5000, late=True), cohort(500, seed=1)
    assert (train["status"] == 0).mean() > 0.5
    fitted = uf.Survival(model, random_state=0).fit(train, Y | {"entry": "entry"})
    risks = np.stack([fitted.predict_risk(test, 4, cause=cause) for cause in fitted.causes_])
    assert np.abs(risks - true_risks(test, 4)).mean(axis=1).max() < 0.04
    np.testing.assert_allclose(risks.mean(axis=1), true_risks(test, 4).mean(axis=1), atol=0.025)
    np.testing.assert_allclose(risks.sum(axis=0) + fitted.predict_survival(test, 4)[:, 0], 1)


def test_a_right_model_is_scored_as_calibrated_under_delayed_entry():
    model = linear(uf.Survival, horizon=4).fit(cohort(6000), Y)
    result = uf.evaluate(model, cohort(4000, seed=1, late=True), Y | {"entry": "entry"})
    assert (result["observed_over_expected"], result["calibration_slope"]) == pytest.approx((1, 1), abs=0.15)


def test_no_hazard_is_made_up_for_the_time_before_the_first_entry():
    aged = cohort(400).with_columns(pl.col("time") + 60, entry=60)
    by_age = linear(uf.Survival).fit(aged, Y | {"entry": "entry"})
    assert not by_age.predict_risk(aged, 59).round(12).any()
    expected = linear(uf.Survival).fit(cohort(400), Y).predict_risk(aged.drop("entry"), 3)
    np.testing.assert_allclose(by_age.predict_risk(aged, 63), expected, atol=0.005)


def in_rows(frame, start):
    """Each patient's follow-up as a row for each year."""
    rows = frame.with_row_index("patient").with_columns(
        pl.int_ranges(pl.col("time").ceil().cast(int)).alias(start)
    )
    rows = rows.explode(start, empty_as_null=False).with_columns(
        end=pl.min_horizontal("time", pl.col(start) + 1)
    )
    return rows.with_columns(status=pl.col("status") * (pl.col("end") == pl.col("time")), time="end").drop(
        "end"
    )


@pytest.mark.parametrize(("start", "dropped"), [("tstart", ["patient"]), ("visit", [])])
def test_rows_of_start_and_stop_are_refused_without_entry_and_count_as_one_with_it(start, dropped):
    whole = cohort(400)
    rows = in_rows(whole, start).drop(dropped)
    with pytest.raises(uf.InputError, match=f'entry="{start}"'):
        linear(uf.Survival).fit(rows, Y)
    model = linear(uf.Survival).fit(rows, Y | {"entry": start})
    expected = linear(uf.Survival).fit(whole, Y).predict_risk(whole, 3)
    assert np.abs(model.predict_risk(whole, 3) - expected).mean() < 0.025
    assert model.predict_risk(whole, 3).mean() == pytest.approx(expected.mean(), abs=0.01)


def test_an_event_counts_once_and_follow_up_is_by_reverse_kaplan_meier():
    patients = cohort(300).with_columns(
        pl.col("time").clip(upper_bound=2.5), status=pl.col("status") * (pl.col("time") < 2.5)
    )
    patients = patients.with_columns(
        time=pl.when(status=0).then(2.5).otherwise("time"), year=0
    ).with_row_index("id")
    landmarks = uf.read_events(patients, id="id", time="year", at_risk="time", outcomes="status", every=1)
    result = uf.evaluate(linear(uf.Survival).fit(landmarks, Y), landmarks, horizon=1)
    assert result.n_events == (patients["status"] == 1).sum() < landmarks.survival(**Y)["event"].sum()
    page = re.sub(r"<[^>]*>|\s", "", result.to_html(importance=False, robustness=False))
    assert "Medianfollow-up,byreverseKaplan-Meier2.5" in page


def crossing(seed):
    """A high `a` protects for 5 years, and harms after them."""
    rng = np.random.default_rng(seed)
    a = rng.normal(size=1500)
    early, late = rng.exponential(8 * np.exp(0.8 * a)), 5 + rng.exponential(8 * np.exp(-1.5 * a))
    time = np.where(early < 5, early, late)
    return pl.DataFrame({"a": a, "time": time.clip(max=40), "status": (time < 40) * 1})


def test_ranking_and_explanations_are_of_the_risk_by_the_horizon(tmp_path):
    linear(uf.Survival, horizon=3).fit(crossing(0), Y).save(tmp_path / "model")
    model, test, high = uf.load(tmp_path / "model"), crossing(1), pl.DataFrame({"a": [2.0]})
    np.testing.assert_allclose(model.predict(test), np.log(-np.log1p(-model.predict_risk(test, 3))))
    np.testing.assert_array_equal(uf.predict(model, test)["risk"], model.predict_risk(test))
    assert model.score(test, Y) == pytest.approx(uf.evaluate(model, test)["c_index"])
    assert model.score(test, Y) > 0.65
    shares = [uf.explain(model, high, horizon=each).to_frame()["attribution"][0] for each in (None, 40)]
    assert shares[0] < 0 < shares[1]


def test_without_a_horizon_a_late_and_thin_tail_does_not_rule_the_ranking():
    train = crossing(0).with_columns(
        pl.col("time").clip(upper_bound=pl.when(pl.int_range(1500) < 100).then(40).otherwise(5))
    )
    train = train.with_columns(status=pl.col("status") * (pl.col("time") != 5))
    scores = linear(uf.Survival).fit(train, Y).predict(pl.DataFrame({"a": [-1.0, 1.0]}))
    assert scores[0] > scores[1]


def test_several_horizons_are_scored_as_each_is_alone():
    model, test = linear(uf.Survival).fit(cohort(300), Y), cohort(150, seed=1)
    both, alone = uf.evaluate(model, test, horizon=[3, 1]), uf.evaluate(model, test, horizon=1)
    assert (both.horizon, list(both.at), both.at[1].metrics) == (3, [1, 3], alone.metrics)
    assert both.to_frame().filter(horizon=1).equals(alone.to_frame())
    assert "By 1" in repr(both)
    assert "<strong>Calibration by 1." in both.to_html(importance=False, robustness=False)


def test_a_model_without_the_competing_event_is_scored_against_the_true_risk():
    model = linear(uf.Survival).fit(cohort(2000), Y | {"censored": [0, 2]})
    result = uf.evaluate(model, cohort(1000, seed=1), Y, horizon=5)
    assert result["observed_over_expected"] < 0.75
    assert 'fitted without the competing event "2"' in repr(result)
    with pytest.raises(uf.InputError, match="one kind of event"):
        model.predict_risk(cohort(5), 1, cause=2)


@pytest.mark.parametrize("y", [Y, Y | {"censored": 0}])
def test_later_data_without_censoring_is_read_with_the_models_causes(y):
    model, ended = linear(uf.Survival).fit(cohort(300), y), cohort(300, seed=1).filter(pl.col("status") > 0)
    observed = ((ended["status"] == 1) & (ended["time"] <= 2)).mean()
    ratio = uf.evaluate(model, ended, horizon=2)["observed_over_expected"]
    assert ratio == pytest.approx(observed / model.predict_risk(ended, 2).mean())


def test_an_update_with_longer_follow_up_keeps_every_cause():
    short = cohort(600).with_columns(
        pl.col("time").clip(upper_bound=2), status=pl.col("status") * (pl.col("time") < 2)
    )
    model, test = linear(uf.Survival).fit(short, Y).update(cohort(1500, seed=1)), cohort(300, seed=2)
    risks = [model.predict_risk(test, 5, cause=cause).mean() for cause in (1, 2)]
    np.testing.assert_allclose(risks, true_risks(test, 5).mean(axis=1), atol=0.05)


def test_the_commands_equal_python(run, tmp_path):
    frame, (data, path) = cohort(400, late=True), (tmp_path / "data.csv", tmp_path / "model")
    frame.write_csv(data)
    flags = "--duration time --event status --event-value 1 --censored 0 --entry entry --horizon 1,3 --model linear"
    assert 'Competing with the event: "2"' in run("fit", data, *flags.split(), "--out", path)[2]
    model = uf.Survival("linear", horizon=3, random_state=0).fit(frame, Y | {"entry": "entry"})
    written = pl.read_csv(io.StringIO(run("predict", path, data, "--cause", 2)[1]))
    np.testing.assert_allclose(written["risk"], model.predict_risk(frame, cause=2))
    scores = json.loads(run("evaluate", path, data, "--horizon", "1,3", "--json")[1])
    assert scores["at"]["1"]["metrics"]["brier"]["value"] == pytest.approx(
        uf.evaluate(model, frame, horizon=1)["brier"]
    )
