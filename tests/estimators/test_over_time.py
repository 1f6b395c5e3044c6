"""Fitting, scoring and explaining a prediction at every hour."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import ROLES, quick, rounds, ward
from unfilled.estimators import thinning
from unfilled.features.sequences.timelines import TimelineMaker
from unfilled.features.sequences.tokens import Tokenizer
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.models.networks import base
from unfilled.models.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLES = ward(60, seed=1)


@pytest.fixture(scope="module")
def models():
    train, fitted = rounds(ward(24)), {}

    def model(name):
        if name not in fitted:
            fitted[name] = quick(name, window=6, step=2, max_epochs=1).fit(train, "soon")
        return fitted[name]

    return model


@pytest.fixture(scope="module")
def model():
    return uf.Classifier("boosting", window=6, random_state=0).fit(rounds(ward(120)), "soon")


def later(model, events=TABLES.events, labels=TABLES.labels, **keywords):
    return uf.read_events(events, static=TABLES.static, labels=labels, like=model, **keywords)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=3)
@given(subject=st.integers(0, 59), hours=st.integers(6, 12), seed=st.integers(0, 99))
def test_a_prediction_ignores_all_that_is_later_and_equals_that_from_a_cut_file(
    models, name, subject, hours, seed
):
    model, rng = models(name), np.random.default_rng(seed)
    stay, own = TABLES.labels.filter(id=subject), TABLES.events.filter(id=subject)
    now = stay["admitted"][0] + hours
    past = own.filter(pl.col("hour") <= now)
    future = own.sample(rng.integers(1, 30), with_replacement=True, seed=seed)
    future = future.with_columns(hour=now + rng.uniform(1e-6, 90, len(future)), result=pl.lit("1e30"))

    def risks(cohort):
        return model.predict_proba(cohort)[(cohort.ids == subject) & (cohort.prediction_times <= now), 1]

    whole, admitted = (
        risks(later(model, labels=TABLES.labels[max(subject - 2, 0) : subject + 2])),
        stay["id", "admitted"],
    )
    for cohort in (
        later(model, pl.concat([past, future]), stay.with_columns(left=now + rng.uniform(0, 50), crash=None)),
        later(model, pl.concat([past, future.with_columns(pl.col("hour") + 1)]), admitted),
        later(model, past, admitted, end=now),
    ):
        np.testing.assert_allclose(risks(cohort), whole, atol=1e-6)
    np.testing.assert_allclose(risks(later(model, past, admitted, end=now, every="")), whole[-1:], atol=1e-6)


@pytest.mark.parametrize("name", ["setgru", "summit"])
def test_a_network_learns_a_warning_sign_from_windows_that_it_makes_a_batch_at_a_time(name, monkeypatch):
    monkeypatch.setattr(base, "_PREPARED_ON", 200)
    kind, train, test, sizes = (
        {"setgru": TimelineMaker, "summit": Tokenizer}[name],
        rounds(ward(60)),
        rounds(TABLES),
        [],
    )
    original = kind.transform
    with monkeypatch.context() as patch:
        patch.setattr(
            kind, "transform", lambda self, cohort: sizes.append(len(cohort)) or original(self, cohort)
        )
        model = uf.Classifier(name, window=6, random_state=0).fit(train, "soon")
    assert max(sizes) <= 512 < len(train) / 3
    assert roc_auc_score(test.labels("soon"), model.predict_proba(test)[:, 1]) > 0.93


@pytest.mark.parametrize("is_given", [False, True])
def test_drawing_fewer_negatives_leaves_the_risks_calibrated(monkeypatch, is_given, tmp_path):
    monkeypatch.setattr(thinning, "_ALL_UP_TO", 3_000)
    train, test = rounds(ward(700, seed=2)), rounds(ward(700, seed=3))
    members = uf.models.Ensemble(members=["linear", "boosting"], n_folds=3)
    validation = {"X_val": rounds(ward(700, seed=4))} if is_given else {}
    uf.Classifier(members, window=12, random_state=0).fit(train, "soon", **validation).save(tmp_path / "m")
    model = uf.load(tmp_path / "m")
    assert model._trained.record.n_drawn == pytest.approx(3_000, abs=2)
    for each in (model, model.member("linear")):
        assert each.predict_proba(test)[:, 1].mean() == pytest.approx(test.labels("soon").mean(), rel=0.1)


def test_a_quantity_and_a_survival_time_are_predicted_over_time(monkeypatch):
    monkeypatch.setattr(thinning, "_ALL_UP_TO", 500)
    labels = TABLES.labels.with_columns(died=pl.col("crash").is_not_null())
    cohort = rounds(TABLES, labels=labels, at_risk="left")
    survival = uf.Survival("linear", window=6).fit(cohort, {"time": "left", "event": "died"})
    curve = uf.risk_curve(survival, cohort, subject=3, horizon=4).to_frame()
    np.testing.assert_allclose(curve["risk"], survival.predict_risk(cohort[cohort.ids == 3], 4))
    hours = cohort.prediction_times - cohort.labels("admitted")
    assert uf.Regressor("linear", window=6).fit(cohort, hours).score(cohort, hours) > 0.99


def by_hand(stays, every):
    """Each stay is (labels, alerts, the event's time or NaN)."""
    n_events, leads, n_caught = 0, [], 0
    for labels, alerts, event in stays:
        for begin in (at for at, label in enumerate(labels) if label and not (at and labels[at - 1])):
            n_events, at = n_events + 1, begin
            while at < len(labels) and labels[at] and not alerts[at]:
                at += 1
            if at < len(labels) and labels[at]:
                n_caught += 1
                while np.isnan(event) and at and alerts[at - 1]:
                    at -= 1
                leads += [event - at * every] if not np.isnan(event) else [(begin - at) * every] * (begin > 0)
    false = sum(
        alert and not label
        for labels, alerts, _ in stays
        for label, alert in zip(labels, alerts, strict=True)
    )
    days = sum(len(labels) for labels, _, _ in stays) * every / 24
    return [n_caught / n_events if n_events else np.nan, np.median(leads) if leads else np.nan, false / days]


@given(
    st.lists(
        st.tuples(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.integers(1, 3)),
        min_size=1,
    ),
    st.sampled_from([np.nan, 500.0]),
    st.randoms(),
)
def test_alert_metrics_equal_a_count_by_hand_in_any_order_and_under_resampling(stays, event, random):
    rows = [
        (stay, 2 * at, *pair, times) for stay, (own, times) in enumerate(stays) for at, pair in enumerate(own)
    ]
    random.shuffle(rows)
    stay, time, label, alert, weight = map(np.array, zip(*rows, strict=True))
    found = AlertScores(Schedule(stay, time, np.full(len(rows), event), 2, 24), label, alert)(weight)
    repeated = [(*zip(*own, strict=True), event) for own, times in stays for _ in range(times)]
    np.testing.assert_allclose(list(found.values()), by_hand(repeated, 2))


def test_evaluate_remembers_the_outcome_and_counts_from_the_event(model):
    cohort = rounds(TABLES)
    result = uf.evaluate(model, later(model), threshold=0.3, by="sex")
    alerts = pl.DataFrame(
        {
            "id": cohort.ids,
            "lead": cohort.labels("crash") - cohort.prediction_times,
            "soon": cohort.labels("soon"),
        }
    ).filter(model.predict_proba(cohort)[:, 1] >= 0.3)
    leads = alerts.filter(soon=1).group_by("id").agg(pl.col("lead").max())["lead"]
    assert (result.n_samples, result.n_groups, result.n_events) == (
        len(cohort),
        60,
        TABLES.labels["crash"].count(),
    )
    assert result["events_caught"] == pytest.approx(len(leads) / result.n_events)
    assert result["lead_time"] == pytest.approx(leads.median())
    assert result["false_alerts_per_day"] == pytest.approx(len(alerts.filter(soon=0)) / len(cohort) * 24)
    assert sum(each.n_events for each in result.subgroups.values()) == result.n_events
    page = result.to_html(importance=False)
    assert all(
        text in page for text in ("False alerts per patient-day", "What more alerts gain", "Every 1 of each")
    )


def test_intervals_resample_patients_so_closer_times_do_not_narrow_them(model):
    found = [uf.evaluate(model, later(model, every=every)).metrics["brier"] for every in (1, 0.2)]
    assert (found[1].high - found[1].low) / (found[0].high - found[0].low) > 0.75


def test_numeric_times_without_a_day_say_so():
    cohort = rounds(TABLES, day=None)
    model = quick("linear", window=6).fit(cohort, "soon")
    result = uf.evaluate(model, cohort[:300], threshold=0.2)
    assert "false_alerts_per_time" in result.metrics
    assert "day=24" in str(result)
    with pytest.raises(uf.InputError, match="day=24"):
        model.choose_threshold(cohort, false_alerts_per_day=1, allow="overlap")


@pytest.mark.parametrize(
    ("name", "aim", "side"),
    [
        ("sensitivity", 0.8, 1),
        ("events_caught", 0.9, 1),
        ("specificity", 0.95, -1),
        ("false_alerts_per_day", 0.5, -1),
    ],
)
def test_a_chosen_threshold_just_meets_its_aim(model, name, aim, side, tmp_path, monkeypatch):
    monkeypatch.setattr("unfilled.metrics.bootstrap.N_RESAMPLES", 2)
    model.save(tmp_path / "m")
    cohort = rounds(TABLES)
    uf.load(tmp_path / "m").choose_threshold(cohort, **{name: aim}).save(tmp_path / "m")
    chosen, risks = uf.load(tmp_path / "m"), np.unique(model.predict_proba(cohort)[:, 1])
    beyond, sign = risks[np.searchsorted(risks, chosen.threshold) + side], -1 if "false" in name else 1
    assert sign * uf.evaluate(chosen, cohort)[name] >= sign * aim
    assert sign * uf.evaluate(chosen, cohort, threshold=beyond)[name] < sign * aim


def test_a_threshold_needs_one_possible_aim(model, fitted, cohort):
    for aims, message in (
        ({}, "one aim"),
        ({"sensitivity": 0.5, "specificity": 0.5}, "one aim"),
        ({"sensitivity": 80}, "share"),
    ):
        with pytest.raises(uf.InputError, match=message):
            model.choose_threshold(rounds(TABLES), **aims)
    with pytest.raises(uf.InputError, match="every="):
        fitted.choose_threshold(cohort[:50], events_caught=0.5, allow="overlap")


def test_a_curve_shows_the_risk_over_what_moved_it_and_explains_any_point(model):
    subject, crash = TABLES.labels.drop_nulls("crash").select("id", "crash").row(0)
    cohort = later(model)
    curve, own = uf.risk_curve(model, cohort[::-1], subject=subject), cohort[cohort.ids == subject]
    assert curve.to_frame()["prediction_time"].to_list() == own.prediction_times.tolist()
    np.testing.assert_allclose(curve.to_frame()["risk"], model.predict_proba(own)[:, 1])
    risk, marker = curve.plot(n_variables=1).axes
    assert marker.get_ylabel() == "marker"
    assert len(risk.lines[-1].get_xdata()) in (5, 6)
    why = curve.explain(at=crash - 2)
    assert why.samples["prediction_time"][0] == (crash - 2) // 1
    assert why.to_frame()["time"].max() <= crash - 2
    assert why.by_variable()["variable"][0] == "marker"
    assert why.to_frame()["attribution"].sum() == pytest.approx(
        (why.samples["output"] - why.samples["baseline"])[0]
    )
    for keywords, message in (
        ({}, "Choose one with subject="),
        ({"subject": 777}, "no subject"),
        ({"horizon": 2}, "survival"),
    ):
        with pytest.raises(uf.InputError, match=message):
            uf.risk_curve(model, cohort, **keywords)


def challenge_utility(label, alert):
    """As the challenge states it, hour by hour."""
    total, onset = 0.0, label.index(1) + 6 if 1 in label else None
    for hour, rings in enumerate(alert):
        if onset is None:
            total -= 0.05 * rings
        elif (d := hour - onset) <= -6:
            total += max((d + 12) / 6, -0.05) * rings
        elif d <= 3:
            total += (3 - d) / 9 if rings else -2 * (d + 6) / 9
    return total


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 14)), max_size=4), st.randoms())
def test_the_utility_is_the_challenges(stays, random):
    labels = [[0] * before + [1] * after for before, after in [(3, 8), *stays]]
    alerts = [[random.random() < 0.5 for _ in label] for label in labels]
    best = [
        [1 in label and -6 <= hour - label.index(1) <= 9 for hour in range(len(label))] for label in labels
    ]
    never = [[False] * len(label) for label in labels]
    own, top, none = (sum(map(challenge_utility, labels, each)) for each in (alerts, best, never))
    rows = [(stay, hour + 5, 1.0, x) for stay, label in enumerate(labels) for hour, x in enumerate(label)]
    frame = pl.DataFrame(rows, ["id", "t", "x", "SepsisLabel"], orient="row")
    cohort = uf.read_events(frame, id="id", time="t", outcomes="SepsisLabel", every=1)
    assert uf.datasets.sepsis_utility(cohort, np.concatenate(alerts)) == pytest.approx(
        (own - none) / (top - none)
    )


def test_the_command_line_goes_from_files_to_a_threshold_and_a_curve(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in vars(TABLES).items():
        frame.write_csv(f"{name}.csv")
    files = ["events.csv", "--static", "static.csv", "--labels", "labels.csv"]
    series = ["--start", "admitted", "--end", "left", "--every", 1, "--day", 24, "--window", 6]
    outcome = ["--event", "crash", "--within", 6]
    assert run("fit", *files, *ROLES, *series, *outcome, "--model", "linear", "--out", "m")[0] == 0
    status, out, _ = run("threshold", "m", *files, "--sensitivity", 0.7, "--allow", "overlap", "--out", "t")
    same = (
        quick("linear", window=6)
        .fit(rounds(TABLES), "soon")
        .choose_threshold(rounds(TABLES), sensitivity=0.7, allow="overlap")
    )
    assert (status, float(out)) == (0, pytest.approx(same.threshold))
    assert (
        json.loads(run("evaluate", "t", *files, "--json")[1])["metrics"]
        == uf.evaluate(same, rounds(TABLES)).to_dict()["metrics"]
    )
    assert (
        run("predict", "t", *files, "--out", "p.csv")[0]
        == run("curve", "t", *files, "--subject", 2, "--out", "c.csv")[0]
        == 0
    )
    np.testing.assert_allclose(pl.read_csv("p.csv").filter(id=2)["p_1"], pl.read_csv("c.csv")["risk"])
    assert run("curve", "t", *files, "--subject", 2, "--out", "c.svg")[0] == 0
    assert "Threshold" in (tmp_path / "c.svg").read_text("utf-8")
    status, _, error = run("fit", *files, *ROLES, *series, "--within", 6, "--out", "m")
    assert (status, "--event and --within" in error) == (2, True)


def test_groups_that_tear_a_patient_are_refused():
    cohort = rounds(ward(12))
    for job in (quick("linear", window=6).fit, partial(uf.cross_validate, quick("linear", window=6))):
        with pytest.raises(uf.InputError, match="whole subjects"):
            job(cohort, "soon", groups=np.arange(len(cohort)) % 7)


def test_a_chosen_threshold_does_not_outlive_its_fit_in_silence():
    cohort, members = rounds(ward(20), every=4), [uf.models.Linear()]
    model = quick(uf.models.Ensemble(members=members, n_folds=2), window=6).fit(cohort, "soon")
    assert model.choose_threshold(rounds(TABLES), sensitivity=0.8).member("linear").threshold is None
    assert 'Risk of "soon" being "1"' in str(uf.risk_curve(model, cohort, subject=0))
    with pytest.warns(uf.DataWarning, match="Choose it again"):
        model.fit(cohort, "soon")


@pytest.mark.parametrize("keywords", [{}, {"every": 4}, {"every": 4, "end": "hour"}], ids=str)
def test_labels_for_each_hour_get_advice_that_reads_them(keywords):
    hours = pl.DataFrame({"later": [4, 8, 12]})
    labels = TABLES.labels.join(hours, how="cross").select(
        "id", "admitted", soon=pl.col("later") == 12, hour=pl.col("admitted") + pl.col("later")
    )
    with pytest.raises(uf.InputError, match='pass end="hour"' + " and leave out every=" * bool(keywords)):
        TABLES.read(labels=labels, start="admitted", **keywords)
    cohort = TABLES.read(labels=labels, start="admitted", end="hour")
    assert cohort.labels("soon").tolist() == [False, False, True] * 60


@pytest.mark.parametrize("name", ["stay", "sample"])
def test_every_result_names_the_id_as_the_data_does(name):
    tables = type(TABLES)(*(frame.rename({"id": name}) for frame in vars(TABLES).values()))
    cohort = rounds(tables, id=name, every=6)
    model = quick(uf.models.Linear(n_folds=2), window=6).fit(cohort, "soon")
    frames = [uf.predict(model, cohort), uf.risk_curve(model, cohort, subject=1).to_frame()]
    assert {frame.columns[0] for frame in frames} == {name}
    explained = uf.explain(model, cohort[3])
    assert explained.to_frame().columns[0] == explained.samples.columns[0] == {"sample": "id"}.get(name, name)
