"""Metrics, intervals and calibration."""

import json

import numpy as np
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
    np.testing.assert_allclose(calibration.probabilities(logits), truth, atol=0.03)


def test_calibration_on_a_few_separable_rows_stays_modest():
    logits = np.array([[0, -1.0], [0, -1], [0, 1], [0, 1]])
    p = Calibration.fit(logits, np.array([0, 0, 1, 1]))[0].probabilities(logits)[-1, 1]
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
