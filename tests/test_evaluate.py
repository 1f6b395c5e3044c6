"""Metrics, intervals and calibration."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import unfilled as uf
from helpers import planted
from unfilled.metrics.bootstrap import intervals
from unfilled.metrics.calibration import Calibration
from unfilled.metrics.classification import ClassScores


@given(st.integers(0, 10**6), st.sampled_from([0, 1]))
def test_weighted_binary_metrics_equal_scikit_learns_on_repeated_rows(seed, positive):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0.05, 0.95, 200).round(2)
    y, weight = (rng.random(200) < p) * 1, rng.integers(0, 4, 200)
    ours = ClassScores(y, np.stack([1 - p, p], axis=1), (p > 0.5) * 1, positive)(weight.astype(float))
    y, p = y.repeat(weight), p.repeat(weight)
    assert ours == pytest.approx(
        {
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


def test_metrics_of_three_classes_equal_scikit_learns():
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=(300, 3)), axis=1)
    y = rng.multinomial(1, p).argmax(axis=1)
    ours = ClassScores(y, p, p.argmax(axis=1), None)(np.ones(300))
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
    calibration, _ = Calibration.fit(logits, rng.multinomial(1, truth).argmax(axis=1))
    np.testing.assert_allclose(softmax(calibration(logits), axis=1), truth, atol=0.03)


def test_calibration_on_a_few_separable_rows_stays_modest():
    logits = np.array([[0, -1.0], [0, -1], [0, 1], [0, 1]])
    p = softmax(Calibration.fit(logits, np.array([0, 0, 1, 1]))[0](logits), axis=1)[-1, 1]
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
    with pytest.warns(uf.DataWarning, match="trained on"):
        uf.evaluate(fitted, tables.read()[::-1])


def test_what_one_class_cannot_support_is_said(cohort, fitted):
    result = uf.evaluate(fitted, cohort[cohort.labels("sick") == 0])
    assert result.to_dict()["metrics"]["auroc"] == {"value": None, "low": None, "high": None}
    assert "Only one class" in str(result)
    with pytest.raises(uf.InputError, match='holds "2", which is not one of the model\'s classes'):
        uf.evaluate(fitted, cohort[:2], [0, 2])


def test_a_paired_difference_matches_a_direct_bootstrap(fitted):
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
