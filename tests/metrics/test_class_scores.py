"""The calibration slope of resamples, which starts from that of the whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from unfilled.metrics.classification import ClassScores


@given(st.integers(0, 1000), st.sampled_from([25, 400]), st.sampled_from([0.05, 1, 6]))
def test_each_resample_has_the_slope_of_its_own_regression(seed, size, spread):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=size)
    y, risk = (rng.random(size) < expit(score)).astype(int), expit(spread * score - 1)
    scores = ClassScores(y, np.column_stack([1 - risk, risk]), y, 1, np.ones(size))
    for weight in (np.ones(size), *rng.poisson(1, (3, size)).astype(float)):
        if abs(slope := scores(weight)["calibration_slope"]) * spread < 10:
            own = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
                logit(risk)[:, None], y, weight
            )
            assert slope == pytest.approx(own.coef_[0, 0], rel=1e-4, abs=1e-5)
