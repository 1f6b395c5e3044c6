"""Survival: outcomes from a cohort, and curves against a known hazard."""

import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import unfilled as uf
from helpers import followed, gappy_table
from unfilled.tasks.survival import Hazards

VISITS = pl.DataFrame({"id": [1, 1, 2, 3, 4], "day": [0, 20, 5, 9, 0], "x": [1.0, 2, 3, 4, 5]})
ENDS = pl.DataFrame({"id": [1, 2, 3, 4], "last": [100, 30, 31, 10], "status": [2, 0, 1, 2]})


def read(labels=ENDS, **keywords):
    return uf.read_events(VISITS, id="id", time="day", labels=labels, **{"end": 30, **keywords})


def test_the_loss_is_the_likelihood_of_the_curves():
    y = followed(np.zeros(200))
    task = replace(Hazards.fit(y, np.ones(200)), step=1e-12)
    outputs = np.random.default_rng(0).normal(size=(200, 1)).repeat(task.d_out, axis=1)
    now, before = (np.diag(task.cumulative(outputs, y["time"] - dt)[0]) for dt in (0, 1e-8))
    direct = now.sum() - np.log((now - before) / 1e-8)[y["event"]].sum()
    targets = task.targets(y)
    (baseline,) = task.baselines
    constant = np.log(baseline.hazards[np.searchsorted(baseline.knots, y["time"][y["event"]])]).sum()
    assert task.likelihood(outputs, targets)[0] - constant == pytest.approx(direct, rel=1e-5)


@pytest.mark.parametrize(
    "model", ["linear", uf.models.Boosting(n_folds=3), "anynet", uf.models.Ensemble(n_folds=2)], ids=str
)
def test_curves_recover_a_known_hazard(model):
    """Simulated Weibull times, whose hazard rises with time, and with one group and one number."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=3000), rng.normal(size=(3000, 2))])
    ratio = np.exp(X[:, 0] + 0.5 * X[:, 1] - 0.5)
    time, censored = (rng.exponential(size=3000) / ratio) ** (1 / 1.5), rng.uniform(0, 3, 3000)
    fitted = uf.Survival(model, random_state=0).fit(
        X, Surv.from_arrays(time < censored, np.minimum(time, censored))
    )
    times = np.array([0, 0.25, 0.5, 1, 1.5])
    curves = fitted.predict_survival(X, times)
    assert np.abs(curves - np.exp(-np.outer(ratio, times**1.5))).mean(axis=0).max() < 0.035
    assert (np.diff(curves) < 0).all()
    np.testing.assert_allclose(fitted.predict_risk(X, 1), 1 - curves[:, 3])


def test_hazards_that_cross_are_learnt():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 1))
    y = Surv.from_arrays(np.ones(3000, dtype=bool), rng.weibull(np.where(X[:, 0], 2.0, 0.7)))
    curves = (
        uf.Survival(uf.models.Ensemble(n_folds=2), random_state=0)
        .fit(X, y)
        .predict_survival([[0], [1]], [0.4, 1.7])
    )
    np.testing.assert_allclose(curves, np.exp(-(np.array([0.4, 1.7]) ** np.array([[0.7], [2.0]]))), atol=0.04)


def test_time_zero_one_event_and_a_longer_test_follow_up_work():
    frame, _ = gappy_table(40)
    y = Surv.from_arrays(np.arange(40) == 0, np.arange(40) // 2)
    model = uf.Survival(max_epochs=2, random_state=0).fit(frame, y)
    longer = Surv.from_arrays(np.arange(40) % 2 == 0, np.arange(40) * 5)
    result = uf.evaluate(model, frame[::-1], longer, horizon=50)
    assert np.isfinite(
        [result[name] for name in ("c_index", "auroc", "brier", "observed_over_expected")]
    ).all()
    assert "No training sample was followed past 19" in repr(result)
    with pytest.warns(uf.DataWarning, match="followed past 19"):
        model.predict_risk(frame, 20)


def test_at_risk_keeps_those_followed_past_the_prediction_time():
    cohort = read(at_risk="last")
    y = cohort.survival(time="last", event="status", event_value=2)
    assert (cohort.ids.tolist(), y.tolist()) == ([1, 3], [(True, 70.0), (False, 1.0)])
    assert cohort.survival(time="last", event="status", event_value=[1, "2"])["event"].all()
    assert "2 samples no longer followed" in repr(uf.inspect(cohort))


def test_dates_give_days_and_a_filled_date_is_an_event(as_source):
    events = pl.DataFrame({"id": [1, 2, 3], "at": ["2020-01-01"] * 3, "x": [1, 2, 3]})
    ends = {"died": ["2020-03-01", None, "2020-01-05"], "seen": ["2020-02-01", "2020-01-12 12:00", None]}
    static = as_source(pl.DataFrame({"id": [1, 2, 3], **ends}))
    cohort = uf.read_events(
        events, id="id", time="at", static=static, end="10d", at_risk="died", outcomes="seen"
    )
    assert cohort.survival(time=["died", "seen"], event="died").tolist() == [(True, 50.0), (False, 1.5)]


def test_numbers_beside_dates_are_days_and_horizons_take_units():
    events = pl.DataFrame({"id": range(30), "at": "2020-01-01", "x": range(30)})
    labels = pl.DataFrame({"id": range(30), "days": np.arange(30) % 7 * 30, "died": ["yes", "no"] * 15})
    cohort = uf.read_events(events, id="id", time="at", labels=labels, end="1d")
    model = uf.Survival("linear").fit(cohort, {"time": "days", "event": "died", "origin": "end"})
    np.testing.assert_array_equal(model.predict_risk(cohort, "2w"), model.predict_risk(cohort, 14))


@pytest.mark.parametrize(
    ("make", "keywords", "message"),
    [
        (read, {"event_value": 2}, 'Subject "4" has "last" before its prediction time.*at_risk="last"'),
        (lambda: read(end=1), {}, '"0", "1", "2". Say which is the event with event_value='),
        (lambda: read(ENDS.with_columns(status=pl.Series([1, 2, 1, 2])), end=1), {}, "event_value="),
        (lambda: read(end=1), {"event_value": 3}, 'event_value="3" is not in'),
        (lambda: read(end=None), {}, "Read the events with end="),
        (lambda: read(end=None, at_risk="last"), {}, "needs end="),
        (lambda: read(at_risk="lost"), {}, '"lost" .for at_risk=. is not in'),
        (lambda: read(end=500, at_risk="last"), {}, "no sample is still followed"),
        (lambda: read(ENDS.drop("last"), outcomes="x"), {"time": "x"}, '"x" differs between the rows'),
    ],
)
def test_what_is_no_survival_outcome_is_refused(make, keywords, message):
    with pytest.raises(uf.InputError, match=f"(?i){message}"):
        make().survival(**{"time": "last", "event": "status", **keywords})


def test_two_deaths_for_one_subject_are_refused_unless_the_event_recurs():
    cohort = read(pl.DataFrame({"id": 1, "at": [10, 20, 30], "last": [50, 50, 60], "died": True}), end="at")
    assert cohort[:2].survival(time="last", event="died")["time"].tolist() == [40, 30]
    with pytest.raises(uf.InputError, match=r"two different times.*recurrent=True"):
        cohort.survival(time="last", event="died")
    assert len(cohort.survival(time="last", event="died", recurrent=True)) == 3


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(4), "structured array"),
        (np.array([(True, -1.0)] * 4, dtype="?,f8"), "at_risk="),
        (np.array([(False, 1.0)] * 4, dtype="?,f8"), "no event"),
        (np.array([(2, 1.0)] * 4, dtype="i8,f8"), "true or false"),
        ({"duration": "a"}, '"time", "event"'),
    ],
)
def test_a_bad_y_is_refused(y, message):
    with pytest.raises(uf.InputError, match=message):
        uf.Survival().fit(gappy_table(4)[0], y)


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_commands_equal_python_and_new_data_needs_no_outcome(run, tmp_path):
    frame, sick = gappy_table(90)
    y = followed(2.0 * sick)
    status = np.where(y["event"], 2, np.arange(90) % 3 // 2)
    frame = frame.with_columns(id=pl.int_range(90), day=0, until=y["time"], status=status)
    data, new, path = (tmp_path / name for name in ("visits.csv", "new.csv", "m"))
    frame.write_csv(data)
    frame.drop("until", "status").write_csv(new)
    flags = "--id id --time day --end 0.05 --at-risk until --duration until --event status --event-value 2"
    assert run("fit", data, *flags.split(), "--model", "linear", "--out", path)[0] == 0
    cohort = uf.read_events(data, id="id", time="day", end=0.05, at_risk="until", outcomes="status")
    y = cohort.survival(time="until", event="status", event_value=2)
    model = uf.Survival("linear", random_state=0).fit(cohort, y)
    predicted = pl.read_csv(io.StringIO(run("predict", path, new, "--horizon", 0.5)[1]))
    assert predicted.columns == ["id", "prediction_time", "prediction", "risk", "n_observed", "check"]
    assert len(cohort) < len(predicted) == 90
    np.testing.assert_allclose(predicted["risk"].to_numpy()[cohort.ids], model.predict_risk(cohort, 0.5))
    scores = json.loads(run("evaluate", path, data, "--horizon", 0.5, "--json")[1])
    assert scores == uf.evaluate(model, cohort, y, horizon=0.5).to_dict()


@pytest.mark.parametrize("kind", ["few early events", "yearly visits"])
def test_mean_risk_follows_kaplan_meier_where_a_constant_hazard_would_not(kind):
    rng = np.random.default_rng(0)
    if kind == "yearly visits":
        time, horizons = np.ceil(rng.exponential(1.7, 1000)), [1, 2, 3]
        y = Surv.from_arrays(time <= 5, np.minimum(time, 5))
    else:
        event, horizons = np.arange(200) < 19, [30, 1000]
        y = Surv.from_arrays(event, np.where(event, rng.uniform(1, 30, 200), rng.uniform(365, 1800, 200)))
    X = rng.normal(size=(len(y), 1))
    risks = 1 - uf.Survival("linear", random_state=0).fit(X, y).predict_survival(X, horizons).mean(axis=0)
    times, curve = kaplan_meier_estimator(y["event"], y["time"])
    np.testing.assert_allclose(risks, [1 - curve[times <= h][-1] for h in horizons], atol=0.015)


def test_the_date_of_an_event_is_its_time():
    events = pl.DataFrame({"id": [1, 2], "at": "2020-01-01", "x": 1})

    def outcomes(died):
        labels = pl.DataFrame({"id": [1, 2], "closed": "2020-03-01", "died": [died, None]})
        return uf.read_events(events, id="id", time="at", labels=labels, end="10d").survival(
            time="closed", event="died"
        )

    assert outcomes("2020-01-21").tolist() == [(True, 10), (False, 50)]
    for died, message in (("2020-01-05", 'at_risk="died"'), ("2020-06-01", 'has "died" after "closed"')):
        with pytest.raises(uf.InputError, match=message):
            outcomes(died)


def test_new_data_that_is_no_longer_at_risk_warns_and_can_be_kept():
    labels = pl.DataFrame({"id": range(30), "last": np.arange(30) * 5 + 31, "died": [0, 1] * 15})
    events = pl.DataFrame({"id": range(30), "day": 0, "x": np.arange(30) % 7})
    cohort = uf.read_events(
        events, id="id", time="day", static=labels, end=30, at_risk="last", outcomes="died"
    )
    model = uf.Survival("linear").fit(cohort, {"time": "last", "event": "died"})
    today = labels.with_columns(pl.col("last") - 1)
    with pytest.warns(uf.DataWarning, match='1 sample no longer followed.*at_risk=""'):
        assert len(uf.read_events(events, static=today, like=model)) == 29
    assert repr(uf.read_events(events, static=today, like=model, at_risk="")).endswith(
        "30 groups, 1 variable>"
    )


def test_a_split_by_survival_outcomes_keeps_the_share_of_events(cohort):
    y = followed(np.zeros(len(cohort)))
    parts = (cohort.split(0.5, stratify=each)[1].ids.tolist() for each in (y, y["event"]))
    assert next(parts) == next(parts)
