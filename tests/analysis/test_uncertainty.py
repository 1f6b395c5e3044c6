"""`stability`, `sample_size` and its verdicts, and `effect`."""

import datetime as dt
import re
import shlex

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import clinic, followed, linear, planted, risks
from unfilled.estimators.supervised import Supervised

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def simulated(n, seed, n_noise=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2 + n_noise))
    return X, (rng.random(n) < expit(X[:, 0] - 0.5 * X[:, 1])) * 1


def test_intervals_are_as_wide_as_those_of_logistic_regression_also_with_copies_of_each_patient():
    (X, y), new = simulated(600, 0), np.array([[0.0, 0], [1, -1], [-1.5, 0]])
    plain = LogisticRegression(C=np.inf).fit(X, y)
    p, own = plain.predict_proba(X)[:, 1], plain.predict_proba(new)[:, 1]
    design, rows = (np.column_stack([each, np.ones(len(each))]) for each in (X, new))
    error = np.diag(rows @ np.linalg.inv(design.T * p * (1 - p) @ design) @ rows.T) ** 0.5 * own * (1 - own)
    for copies in (np.arange(600), np.arange(600).repeat(3)):
        result = uf.stability(
            uf.Classifier("linear"),
            X[copies],
            y[copies],
            n_bootstrap=60,
            new=new,
            groups=copies,
            threshold=own[0],
        )
        frame = result.to_frame()
        np.testing.assert_allclose(frame["high"] - frame["low"], 2 * 1.96 * error, rtol=0.4)
        np.testing.assert_allclose(frame["mean_change"], 0.8 * error, rtol=0.4)
        np.testing.assert_allclose(frame["risk"], risks(result.model, new), atol=1e-6)
        assert frame["crossing"][0] > 0.2 > 0.01 > frame["crossing"][1:].max()


def test_the_correction_takes_most_of_the_optimism_away():
    (X, y), (new, truth) = simulated(120, 1, n_noise=20), simulated(5000, 2, n_noise=20)
    result = uf.stability(linear(), X, y, n_bootstrap=25)
    apparent, optimism, corrected, unseen = result.metrics.filter(metric="auroc").row(0)[1:]
    true = roc_auc_score(truth, risks(result.model, new))
    assert apparent == pytest.approx(roc_auc_score(y, risks(result.model, X)))
    assert apparent - optimism == pytest.approx(corrected)
    assert abs(corrected - true) < (apparent - true) / 2
    assert unseen < corrected


def test_it_says_how_long_it_will_take_and_resumes(tmp_path, monkeypatch, capsys):
    X, y = simulated(100, 0)
    expected = uf.stability(linear(), X, y, n_bootstrap=5).to_frame()
    assert "so 5 more take about" in capsys.readouterr().err
    uf.stability(linear(), X, y, n_bootstrap=3, resume=tmp_path)
    fit, calls = Supervised._fit, []
    monkeypatch.setattr(Supervised, "_fit", lambda *arguments: calls.append(1) or fit(*arguments))
    assert uf.stability(linear(), X, y, n_bootstrap=5, resume=tmp_path).to_frame().equals(expected)
    assert len(calls) == 2


@pytest.mark.parametrize("task", ["classes", "number", "survival"])
def test_stability_and_effect_serve_every_task_on_events(task):
    cohort = planted(120).read(end=24)
    sick, rng = cohort.labels("sick"), np.random.default_rng(0)
    model, y = {
        "classes": (linear(), sick * rng.integers(1, 3, 120)),
        "number": (linear(uf.Regressor), 5 * sick + rng.normal(size=120)),
        "survival": (linear(uf.Survival, horizon=1), followed(2.0 * sick)),
    }[task]
    result = uf.stability(model, cohort, y, n_bootstrap=3, new=cohort[:4])
    assert len(result.to_frame()) == (12 if task == "classes" else 4)
    assert (result.to_frame()["low"] < result.to_frame()["high"]).all()
    curve = uf.effect(result.model, cohort, "marker")
    assert np.diff(curve.to_frame()[:-1, 4 if task == "classes" else 3].gather([0, -1])) > 0
    for each in (result, curve):
        assert each.plot().axes
        assert "\n" in str(each)


def test_too_small_data_and_wrong_arguments_are_refused():
    X = np.random.default_rng(0).normal(size=(12, 1))
    with pytest.raises(uf.InputError, match=r"cannot be fitted.*only one class"):
        uf.stability(linear(), X, np.arange(12) == 0, n_bootstrap=20)
    with pytest.raises(uf.InputError, match="n_bootstrap= must be"):
        uf.stability(linear(), X, np.arange(12) % 2, n_bootstrap=0)


def test_the_commands_give_what_python_does(run, tmp_path):
    (table := clinic()).write_csv(data := tmp_path / "d.csv")
    table[:3].drop("died").write_csv(tmp_path / "new.csv")
    linear().fit(table, "died").save(model := tmp_path / "m.unfilled")
    expected = uf.stability(linear(), table, "died", n_bootstrap=4, new=table[:3].drop("died")).to_frame()
    for _ in range(2):
        status, _, err = run(
            "stability",
            model,
            data,
            "--n-bootstrap",
            4,
            "--new",
            tmp_path / "new.csv",
            "--out",
            tmp_path / "s.csv",
        )
        assert status == 0, err
        assert (
            run("effect", model, data, "--of", "urea", "--out", tmp_path / "e.csv")[1]
            == f"{uf.effect(uf.load(model), table, 'urea')}\n"
        )
    np.testing.assert_allclose(pl.read_csv(tmp_path / "s.csv"), expected, atol=1e-6)
    assert (
        "At least 662 " in run("sample-size", "--n-parameters", 24, "--prevalence", 0.174, "--r2", 0.288)[1]
    )


def test_sample_sizes_equal_those_of_pmsampsize():
    assert uf.sample_size(n_parameters=24, prevalence=0.174, r2=0.288).to_frame()["n"].to_list() == [
        623,
        662,
        221,
    ]
    result = uf.sample_size(n_parameters=30, r2=0.051, rate=0.065, horizon=2, follow_up=2.07)
    assert (result.n, result.n_events) == (5143, 692)
    error = 1.96 * (0.065 / (result.to_frame()["n"][-1] * 2.07)) ** 0.5
    assert np.exp(-2 * (0.065 - error)) - np.exp(-2 * 0.065) == pytest.approx(0.05, abs=3e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Give prevalence="),
        ({"rate": 0.1}, "Give prevalence="),
        ({"prevalence": 17.4}, "share between 0 and 1"),
        ({"prevalence": 0.05, "r2": 0.4}, r"at most 0\.328.*Nagelkerke"),
        ({"rate": 6.5, "horizon": 2, "follow_up": 2}, "same unit"),
    ],
)
def test_wrong_assumptions_are_refused(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.sample_size(n_parameters=10, **keywords)


def test_a_fit_on_far_too_few_events_says_so_in_every_result(tmp_path):
    table, new = clinic(60), clinic(100, 1)
    with pytest.warns(uf.DataWarning, match="60 patients .* far too few"):
        uf.Classifier(uf.models.Additive(n_folds=2), random_state=0).fit(table, "died").save(tmp_path / "m")
    model = uf.load(tmp_path / "m")
    with pytest.warns(uf.DataWarning, match="far too few"):
        uf.predict(model, new)
    results = [
        model.equation(),
        uf.evaluate(model, new),
        uf.evaluate(model, new).to_html(importance=False, robustness=False),
        uf.robustness(model, new),
        uf.explain(model, new[:1]),
        uf.effect(model, new, "urea"),
        uf.cross_validate(linear(), table, "died", cv=2),
        uf.compare([linear()], table, "died", cv=2),
        uf.tune(linear(), table, "died", n_trials=1),
        uf.stability(linear(), table, "died", n_bootstrap=2),
        uf.inspect(table),
    ]
    assert all("far too few" in str(each) for each in results)
    assert "far too few" not in str(model.update(clinic(600, 2)).equation())


def test_the_verdict_counts_patients_and_agrees_with_sample_size(recwarn):
    table = clinic(900)
    needed = uf.sample_size(n_parameters=4, prevalence=table["died"].mean()).n
    page = uf.evaluate(linear().fit(table, "died"), clinic(100, 1)).to_html(
        importance=False, robustness=False
    )
    assert not recwarn.list
    for text in (str(uf.inspect(table)), page):
        assert "are enough" in text
        assert f"4 parameters needs {needed}," in text
    with pytest.warns(uf.DataWarning, match="on 30 patients"):
        linear().fit(table, "died", groups=np.arange(900) % 30)


@pytest.mark.parametrize(
    ("time", "status", "values", "flags"),
    [
        ("futime", "death", [0, 1], []),
        ("OS_MONTHS", "OS_STATUS", ["0:LIVING", "1:DECEASED"], ["--event-value"]),
        ("AVAL", "CNSR", [1, 0], ["--event-value"]),
        ("days to event", "status", ["no", "yes"], []),
    ],
)
def test_inspect_recognises_a_time_and_a_status(time, status, values, flags, run, tmp_path):
    ended = followed(np.log(clinic()["urea"].to_numpy()))
    table = (
        clinic()
        .drop("died")
        .with_columns(**{time: ended["time"], status: np.array(values)[ended["event"] * 1]})
    )
    table.write_csv(tmp_path / "d.csv")
    result = uf.inspect(tmp_path / "d.csv")
    words = [values[1] if word == "VALUE" else word for word in shlex.split(result.command)]
    assert words[3:7] == ["--duration", time, "--event", status]
    assert set(flags) <= set(words)
    assert (f"({ended['event'].sum()} with the event)" in str(result)) == (not flags)
    assert "c-index" in run(*words[1:-1], tmp_path / "m.unfilled", "--model", "linear")[1]


def test_inspect_takes_no_age_or_delay_for_follow_up():
    table = clinic().rename({"age": "age_years", "sodium": "door to needle time"})
    assert "--target died" in uf.inspect(table).command


@pytest.mark.parametrize("variable", ["urea", "ward"])
def test_an_effect_is_the_mean_prediction_with_the_column_overwritten(variable):
    table = clinic().with_columns(pl.when(pl.int_range(300) % 5 > 0).then("urea"))
    model = uf.Classifier(uf.models.Boosting(n_folds=2), random_state=0).fit(table, "died")
    frame, having = uf.effect(model, table, variable).to_frame(), table.drop_nulls(variable)
    for row in frame.iter_rows(named=True):
        value = (
            None if row["label"] == "not measured" else row["label"] if variable == "ward" else row["value"]
        )
        own = risks(model, having.with_columns(pl.lit(value, table.schema[variable]).alias(variable)))
        assert (row["risk"], row["upper_quartile"]) == pytest.approx((own.mean(), np.quantile(own, 0.75)))
    assert frame["share"].sum() == pytest.approx(1)
    assert frame["share"][-1] == table[variable].is_null().mean()
    with pytest.raises(uf.InputError, match='Did you mean "urea"'):
        uf.effect(model, table, "Urae" if variable == "ward" else "UREA")


def test_the_effect_of_an_age_from_a_birth_date_and_of_a_diagnosis():
    rng, start = np.random.default_rng(0), dt.datetime(2020, 1, 1)
    age, has_it = rng.uniform(20, 90, 400), rng.random(400) < 0.4
    static = pl.DataFrame(
        {"id": range(400), "born": [start - dt.timedelta(days=round(365.25 * x)) for x in age]}
    )
    events = pl.DataFrame({"id": [*range(400), *np.flatnonzero(has_it)], "at": start})
    events = events.with_columns(code=pl.Series(["visit"] * 400 + ["gout"] * has_it.sum()))
    cohort = uf.read_events(
        events, id="id", time="at", variable="code", static=static, birth="born", end=start
    )
    model = linear(uf.Regressor).fit(cohort, age + 10 * has_it + rng.normal(size=400))
    by_age = uf.effect(model, cohort, "age").to_frame()[:-1]
    np.testing.assert_allclose(by_age["prediction"], by_age["value"] + 4, atol=1)
    by_gout = uf.effect(model, cohort, "gout").to_frame()
    assert by_gout["label"].to_list() == ["happened", "not recorded"]
    assert -by_gout["prediction"].diff()[1] == pytest.approx(10, abs=1)


def test_a_resample_without_a_rare_class_counts_as_failed():
    X, y = simulated(150, 0)
    y[:2], y[2:40] = 3, 2
    result = uf.stability(uf.Classifier(uf.models.Linear(n_folds=2), verbose=False), X, y, n_bootstrap=25)
    assert 20 <= result.n_bootstrap < 25
    assert any("failed" in note for note in result.notes)


def test_the_command_refits_the_saved_model_without_new_columns_or_its_held_out_rows(run, tmp_path):
    table, model, out = clinic(200), tmp_path / "m.unfilled", tmp_path / "rows.csv"
    table.write_csv(first := tmp_path / "first.csv")
    table.with_columns(later=pl.col("died") + np.sin(np.arange(200))).write_csv(
        wider := tmp_path / "wider.csv"
    )
    run(
        "fit", first, "--target", "died", "--model", "linear", "--test-size", 0.3, "--seed", 0, "--out", model
    )
    status, _, said = run("stability", model, wider, "--n-bootstrap", 2, "--new", first, "--out", out)
    assert (status, "not the data" in said) == (0, False)
    assert pl.read_csv(out)["risk"].to_numpy() == pytest.approx(risks(uf.load(model), table), abs=0.02)
    table[:150].write_csv(wider)
    assert "not the data" in run("stability", model, wider, "--n-bootstrap", 2)[2]


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        (["ptime", "pstat", "futime", "death"], "--outcomes futime,death --duration ptime --event pstat"),
        (["followup", "hiv_status", "died"], "data.csv --duration followup --event died"),
    ],
)
def test_inspect_sets_other_outcomes_aside_and_keeps_a_state_as_an_input(columns, flags, run, tmp_path):
    rng = np.random.default_rng(0)
    drawn = {name: rng.integers(99 if re.search("time|up", name) else 2, size=200) for name in columns}
    pl.DataFrame({"height": rng.normal(size=200)} | drawn).write_csv(path := tmp_path / "data.csv")
    assert flags in run("inspect", path)[1]


def test_no_verdict_rests_on_a_guessed_event_or_overlooks_a_rare_class():
    table = clinic(400).with_columns(time=pl.col("age") * 3)
    status = pl.when(pl.col("died") == 1).then(pl.lit("Dead")).otherwise(pl.lit("Living"))
    assert "Riley" not in str(uf.inspect(table.with_columns(status=status).drop("died")))
    table[[0, 1, 2], "died"] = 2
    assert "(3 with the rarest class) are far too few" in str(uf.inspect(table.drop("time")))
