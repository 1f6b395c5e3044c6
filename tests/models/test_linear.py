"""The linear model against scikit-learn's, on the same columns."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import unfilled as uf
from helpers import followed, gappy_table, raw_outputs

FRAME, Y = gappy_table(300)
NUMBERS = FRAME.drop("colour").to_numpy()
SCALED = (NUMBERS - np.nanmin(NUMBERS, axis=0)) / (np.nanmax(NUMBERS, axis=0) - np.nanmin(NUMBERS, axis=0))
DESIGN = np.hstack([np.nan_to_num(SCALED), ~np.isnan(SCALED), FRAME["colour"].to_dummies().to_numpy()])


def outputs(kind, y):
    """Uncalibrated, of a model trained on every row."""
    model = kind(uf.models.Linear(penalty=2.0, scaling="minmax", n_folds=2), allow="overlap")
    model.fit(FRAME, y, X_val=FRAME[:50], y_val=y[:50])
    return model, raw_outputs(model, FRAME)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_are_a_logistic_regression(n_classes):
    y = Y if n_classes == 2 else Y * (1 + np.arange(300) // 150)
    expected = LogisticRegression(C=1 / 2.0, tol=1e-8).fit(DESIGN, y).predict_proba(DESIGN)
    np.testing.assert_allclose(softmax(outputs(uf.Classifier, y)[1], axis=1), expected, atol=5e-3)


def test_numbers_are_a_ridge_regression():
    y = 100 + 7 * Y + np.random.default_rng(0).normal(size=300)
    model, own = outputs(uf.Regressor, y)
    np.testing.assert_allclose(
        model._trained.task.expected(own), Ridge(2.0).fit(DESIGN, y).predict(DESIGN), atol=0.03
    )


def test_one_hazard_is_a_poisson_regression():
    y = followed(Y - 3.5)
    model, own = outputs(uf.Survival, y)
    expected = model._trained.task.targets(y).values[:, 1, 0]
    reference = PoissonRegressor(alpha=2.0 / expected.sum(), tol=1e-9, max_iter=1000)
    reference.fit(DESIGN, y["event"] / expected, sample_weight=expected)
    assert len(model.cuts_) == 1
    np.testing.assert_allclose(np.exp(own[:, 0]), reference.predict(DESIGN), rtol=0.02)


def test_noise_gets_a_stronger_penalty_than_a_signal():
    noise = np.random.default_rng(1).permutation(Y)
    chosen = [
        uf.Classifier("linear", random_state=0).fit(FRAME, y)._trained.fitted.history.best_epoch
        for y in (noise, Y)
    ]
    assert chosen[0] < chosen[1]


def test_a_bend_finds_risk_at_both_ends():
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = np.abs(X[:, 0]) > 0.7
    straight, bent = (
        uf.Classifier(uf.models.Linear(bend=b), random_state=0).fit(X[:200], y[:200]) for b in (0, 1)
    )
    assert straight.score(X[200:], y[200:]) < 0.75 < 0.88 < bent.score(X[200:], y[200:])
