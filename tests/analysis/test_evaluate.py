"""Metrics, intervals and calibration."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import unfilled as uf
from helpers import classes, followed, gappy_table, planted
from unfilled.metrics import bootstrap
from unfilled.metrics.bootstrap import intervals
from unfilled.metrics.classification import ClassScores


@given(st.integers(0, 10**6), st.sampled_from([0, 1]))
def test_weighted_binary_metrics_equal_scikit_learns_on_repeated_rows(seed, positive):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0.05, 0.95, 200).round(2)
    y, weight = (rng.random(200) < p) * 1, rng.integers(0, 4, 200)
    ours = ClassScores(y, np.stack([1 - p, p], axis=1), (p > 0.5) * 1, positive, weight, 0.3)(weight * 1.0)
    del ours["ici"]  # The next test is of that.
    y, p = y.repeat(weight), p.repeat(weight)
    own, alert = p if positive else 1 - p, (p > 0.5) == positive
    assert expit(logit(own) + ours.pop("calibration_intercept")).mean() == pytest.approx(
        (y == positive).mean()
    )
    assert ours == pytest.approx(
        {
            "observed_over_expected": (y == positive).mean() / own.mean(),
            "sensitivity": metrics.recall_score(y, p > 0.5, pos_label=positive),
            "specificity": metrics.recall_score(y, p > 0.5, pos_label=1 - positive),
            "ppv": metrics.precision_score(y, p > 0.5, pos_label=positive),
            "npv": metrics.precision_score(y, p > 0.5, pos_label=1 - positive),
            "net_benefit": np.mean(alert * np.where(y == positive, 1, -0.3 / 0.7)),
            "net_benefit_all": np.mean(np.where(y == positive, 1, -0.3 / 0.7)),
            "scaled_brier": 1 - metrics.brier_score_loss(y, p) / y.var(),
            "auprc": metrics.average_precision_score(y == positive, p if positive else 1 - p),
            "auroc": metrics.roc_auc_score(y, p),
            "accuracy": metrics.accuracy_score(y, p > 0.5),
            "log_loss": metrics.log_loss(y, p),
            "brier": metrics.brier_score_loss(y, p),
            "calibration_slope": LogisticRegression(C=np.inf, tol=1e-10)
            .fit(logit(p)[:, None], y)
            .coef_[0, 0],
        },
        rel=1e-5,
    )


def test_the_ici_is_the_mean_distance_from_the_true_risks():
    rng = np.random.default_rng(0)
    x, ones = rng.normal(size=50_000), np.ones(50_000)
    p, truth = expit(x), expit(0.7 * x + 0.2 * x**2)
    scores = ClassScores((rng.random(50_000) < truth) * 1, np.column_stack([1 - p, p]), x > 0, 1, ones)
    assert scores(ones)["ici"] == pytest.approx(np.abs(p - truth).mean(), abs=0.005)


def test_metrics_of_three_classes_equal_scikit_learns():
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=(300, 3)), axis=1)
    y = rng.multinomial(1, p).argmax(axis=1)
    ours = ClassScores(y, p, p.argmax(axis=1), None, np.ones(300))(np.ones(300))
    assert ours["auroc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert ours["auprc"] == pytest.approx(metrics.average_precision_score(np.eye(3)[y], p))
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert ours["brier"] == pytest.approx(metrics.brier_score_loss(y, p))


def test_intervals_match_the_normal_formula_and_do_not_narrow_with_copies_of_a_patient():
    x = np.random.default_rng(0).normal(size=400)
    for copies in (1, 10):
        values, groups = x.repeat(copies), np.arange(400).repeat(copies)
        estimate = intervals(
            lambda w, v=values: {"mean": np.average(v, weights=w)}, groups, np.random.default_rng(1)
        )
        assert estimate["mean"] == pytest.approx(
            x.mean() + np.array([0, -1.96, 1.96]) * x.std() / 20, abs=0.012
        )


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    truth = softmax(2.5 * logits + [0.5, 0, -0.5], axis=1)
    calibration, _ = classes(3).calibration(
        logits, classes(3).targets(rng.multinomial(1, truth).argmax(axis=1))
    )
    np.testing.assert_allclose(softmax(calibration(logits), axis=1), truth, atol=0.03)


def test_calibration_on_a_few_separable_rows_stays_modest():
    logits = np.array([[0, -1.0], [0, -1], [0, 1], [0, 1]])
    p = softmax(
        classes(2).calibration(logits, classes(2).targets(np.array([0, 0, 1, 1])))[0](logits), axis=1
    )[-1, 1]
    assert expit(1) < p < 0.95


def test_evaluate_reports_the_models_own_predictions(fitted):
    test = planted(150, seed=3, effect=0.5).read()
    result = uf.evaluate(fitted, test, "sick")
    assert result["auroc"] == pytest.approx(
        metrics.roc_auc_score(test.labels("sick"), fitted.predict_proba(test)[:, 1])
    )
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert all(m["low"] < m["value"] < m["high"] for m in plain["metrics"].values())
    assert plain == uf.evaluate(fitted, test, test.labels("sick").astype(str)).to_dict()
    assert f"{result['auprc']:.3f}" in str(result)


def test_a_score_on_the_training_data_warns(tables, fitted, recwarn):
    uf.evaluate(fitted, planted(120, seed=5).read())
    assert not recwarn.list
    with pytest.warns(uf.DataWarning, match="in its training"):
        uf.evaluate(fitted, tables.read()[::-1])


def test_what_one_class_cannot_support_is_said(cohort, fitted):
    result = uf.evaluate(fitted, cohort[cohort.labels("sick") == 0])
    assert result.to_dict()["metrics"]["auroc"] == {"value": None, "low": None, "high": None}
    assert "Only one class" in str(result)
    with pytest.raises(uf.InputError, match='holds "2", which is not one of the model\'s classes'):
        uf.evaluate(fitted, cohort[:2], [0, 2])


def test_a_paired_difference_matches_a_direct_bootstrap(fitted, monkeypatch):
    monkeypatch.setattr(bootstrap, "N_RESAMPLES", 1_000)
    test = planted(200, seed=3, effect=0.5).read()
    y, own = test.labels("sick"), fitted.predict_proba(test)[:, 1]
    other = expit(np.log(own / (1 - own)) + np.random.default_rng(0).normal(size=len(y)))
    result = uf.evaluate(fitted, test, against=other)
    draws = np.random.default_rng(1).integers(len(y), size=(600, len(y)))
    direct = [((y - own) ** 2 - (y - other) ** 2)[rows].mean() for rows in draws]
    assert result.differences["auroc"].value == pytest.approx(
        metrics.roc_auc_score(y, own) - metrics.roc_auc_score(y, other)
    )
    assert result.differences["brier"][1:] == pytest.approx(np.quantile(direct, [0.025, 0.975]), abs=0.003)
    assert result.metrics == uf.evaluate(fitted, test).metrics
    assert "Difference" in repr(result)
    assert set(result.to_dict()["differences"]) == set(result.metrics)


def test_a_model_does_not_differ_from_itself_in_any_form(fitted):
    test = planted(80, seed=3, effect=0.5).read()
    probabilities = fitted.predict_proba(test)
    for against in (fitted, probabilities, probabilities[:, 1]):
        np.testing.assert_allclose(
            list(uf.evaluate(fitted, test, against=against).differences.values()), 0, atol=1e-6
        )


def test_a_clinical_score_is_compared_by_rank_and_stays_with_its_sample(fitted):
    tables = planted(80, seed=3)
    labels = tables.labels.with_columns(points=pl.col("sick") * 3 + pl.col("id") % 5)
    test = tables.read(labels=labels.with_columns(sick=pl.when(pl.col("id") >= 10).then("sick")))
    with pytest.warns(uf.DataWarning, match="left out"):
        results = [uf.evaluate(fitted, test, against=given) for given in ("points", labels["points"])]
    assert results[0] == results[1]
    assert set(results[0].against) == {"auprc", "auroc"}
    assert results[0].against["auroc"].value == pytest.approx(
        metrics.roc_auc_score(labels["sick"][10:], labels["points"][10:])
    )


@pytest.mark.parametrize(
    ("against", "message"),
    [
        (np.zeros(3), "3 scores for 120 samples"),
        (np.full(120, np.nan), "lacks 120 scores"),
        (np.ones((120, 2)), "sum to 1"),
        (uf.Regressor(), "takes a fitted Classifier"),
    ],
)
@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_what_cannot_be_compared_is_refused(fitted, cohort, against, message):
    with pytest.raises(uf.InputError, match=message):
        uf.evaluate(fitted, cohort, against=against)


def test_intervals_cover_the_truth_95_times_in_100_with_repeated_patients(monkeypatch):
    """Simulated: a patient's five samples share the outcome and most of the score."""
    monkeypatch.setattr(bootstrap, "N_RESAMPLES", 200)
    monkeypatch.setattr("unfilled.metrics.classification._OneClass._slope", lambda *arrays: np.nan)
    rng, patient = np.random.default_rng(0), np.arange(100).repeat(5)
    truth = {"auroc": norm.cdf(1 / 2**0.5), "sensitivity": norm.cdf(0.5), "specificity": norm.cdf(0.5)}

    def coverage(groups, n_trials):
        covered = []
        for _ in range(n_trials):
            y = (rng.random(100) < 0.4)[patient] * 1
            p = expit(y - 0.5 + 0.9 * rng.normal(size=100)[patient] + 0.19**0.5 * rng.normal(size=500))
            found = intervals(
                ClassScores(y, np.column_stack([1 - p, p]), (p >= 0.5) * 1, 1, np.ones(len(y))), groups, rng
            )
            covered.append([found[name].low <= value <= found[name].high for name, value in truth.items()])
        return np.mean(covered)

    assert 0.91 <= coverage(patient, 150) <= 0.98
    assert coverage(np.arange(500), 30) < 0.85


def test_a_threshold_and_subgroups_equal_scikit_learn_on_their_rows(fitted):
    tables = planted(200, seed=3, effect=0.8)
    test, site = tables.read(), np.where(np.arange(200) < 8, "small", "large")
    y, p = test.labels("sick"), fitted.predict_proba(test)[:, 1]
    result = uf.evaluate(fitted, test, threshold=0.3, by="ward", against=p[::-1])
    assert list(result.subgroups) == ["east", "north", "west"]
    for ward, part in result.subgroups.items():
        rows = (tables.static["ward"] == ward).to_numpy()
        assert part["ppv"] == pytest.approx(metrics.precision_score(y[rows], p[rows] >= 0.3))
        assert part.against["auroc"].value == pytest.approx(metrics.roc_auc_score(y[rows], p[::-1][rows]))
    by_site = uf.evaluate(fitted, test, by=site)
    assert by_site.to_dict()["subgroups"]["small"]["metrics"]["brier"]["low"] is None
    assert by_site.subgroups["large"].metrics["brier"].low > 0
    assert all(part in repr(by_site) for part in ("too few samples", '"small":', "there are no intervals"))


@pytest.mark.filterwarnings("error", "ignore:.*far too few")
def test_a_frames_other_columns_divide_it_and_samples_without_an_outcome_are_in_no_subgroup():
    frame, y = gappy_table(80)
    model = uf.Classifier("linear").fit(frame.with_columns(y=y), "y")
    test = gappy_table(60, seed=1)[0].with_columns(y=y[:60], site=pl.int_range(60) // 40)
    assert list(uf.evaluate(model, test, by=["site", "colour"]).subgroups)[:3] == [
        "site: 0",
        "site: 1",
        "colour: blue",
    ]
    with pytest.warns(uf.DataWarning, match="left out"):
        result = uf.evaluate(
            model,
            test.with_columns(y=pl.when(pl.int_range(60) >= 10).then("y")).drop("site"),
            by=test["site"],
        )
    assert [part.n_samples for part in result.subgroups.values()] == [30, 20]


def test_without_censoring_a_survival_threshold_is_that_of_two_classes():
    frame, sick = gappy_table(200)
    y = followed(sick * 1.0, longest=1e9)
    model = uf.Survival("linear").fit(frame[:100], y[:100])
    result, alert = (
        uf.evaluate(model, frame[100:], y[100:], horizon=0.5, threshold=0.5),
        model.predict_risk(frame[100:], 0.5) >= 0.5,
    )
    assert result["sensitivity"] == pytest.approx(metrics.recall_score(y["time"][100:] <= 0.5, alert))
    assert result["ppv"] == pytest.approx(metrics.precision_score(y["time"][100:] <= 0.5, alert))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"threshold": 20}, "between 0 and 1"), ({"by": "wardd"}, '"wardd"'), ({"by": [1]}, "1 value")],
)
def test_a_bad_threshold_or_subgroup_is_refused(fitted, keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.evaluate(fitted, planted(20, seed=3).read(), **keywords)


def test_a_share_of_1_gets_wilsons_interval_and_no_subgroup_or_class_is_lost_in_silence(fitted):
    test = planted(150, seed=3).read()
    result = uf.evaluate(fitted, test, threshold=1e-6, by=["missing", None, "x"] * 50)
    n_cases = int(test.labels("sick").sum())
    assert result.metrics["sensitivity"][1:] == pytest.approx(
        binomtest(n_cases, n_cases).proportion_ci(method="wilson"), abs=1e-4
    )
    assert [part.n_samples for part in result.subgroups.values()] == [50] * 3
    frame, y = gappy_table(90)
    three = uf.Classifier("linear").fit(frame, np.arange(90) % 3)
    assert 'No sample is of "2"' in repr(uf.evaluate(three, frame[:40], y[:40]))


def test_pooling_many_close_risks_leaves_the_calibration_as_it_is(monkeypatch):
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 8, 60_000)
    y = (rng.random(len(p)) < 0.6 * p**0.8) * 1
    scores = ClassScores(y, np.column_stack([1 - p, p]), (p >= 0.5) * 1, 1, np.ones(len(y)))
    pooled = scores(np.ones(len(p)))
    monkeypatch.setattr("unfilled.metrics.classification._MOST_DISTINCT", len(p))
    exact = scores(np.ones(len(p)))
    for name in ("calibration_slope", "calibration_intercept"):
        assert 0 < abs(pooled[name] - exact[name]) < 2e-5


def test_intervals_resample_given_groups_and_say_when_those_of_the_fit_are_lacking():
    (frame, y), patient = gappy_table(80), np.arange(80) // 4
    model, new = uf.Classifier("linear").fit(frame, y, groups=patient), gappy_table(80, seed=1)[0]
    assert uf.evaluate(model, new, y, groups=patient).n_groups == 20
    assert uf.evaluate(model, new.with_columns(who=patient), y, groups="who").n_groups == 20
    with pytest.warns(uf.DataWarning, match="fit had groups"):
        uf.evaluate(model, new, y)
    assert "fit had groups" in str(uf.compare(["linear"], frame, y, groups=patient, test=new, y_test=y))


def test_another_models_own_threshold_is_not_passed_over_in_silence():
    frame, y = gappy_table(60)
    first, second = (uf.Classifier("linear", threshold=each).fit(frame, y) for each in (None, 0.9))
    with pytest.warns(uf.DataWarning, match="threshold of 0.9, but both are scored at 0.5"):
        uf.evaluate(first, *gappy_table(60, seed=1), against=second)
