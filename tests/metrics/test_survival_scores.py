"""Scores of risks over time: against R, against scikit-survival, and against their definitions."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv import metrics
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv

from unfilled.metrics.incidence import FollowUp
from unfilled.metrics.survival import Concordance, SurvivalScores

seeds = st.integers(0, 10_000)


def simulated(n=400):
    """Times to two decimals, so that some are tied. The legacy generator's stream never changes."""
    rng = np.random.RandomState(0)
    marker = rng.normal(size=n)
    times = np.stack(
        [rng.uniform(1, 12, n), rng.exponential(14 * np.exp(-0.8 * marker)), rng.exponential(12, n)]
    )
    time = np.ceil(times.min(axis=0) * 100) / 100 + 0.003
    columns = {"time": time.round(3), "status": times.argmin(axis=0), "weight": rng.randint(1, 4, n)}
    risk = 1 - np.exp(-0.25 * np.exp(0.6 * marker + 0.3 * rng.normal(size=n)))
    return pl.DataFrame(columns | {"risk": risk, "entry": (time * rng.uniform(-1, 0.9, n)).clip(0).round(2)})


def scores_of(follow_up, risk, weights=None, horizon=5, **keywords):
    weights = np.ones(len(risk)) if weights is None else weights * 1.0
    return SurvivalScores(follow_up, risk, risk, horizon, weights, **keywords)(weights)


# These are what reference.R printed, with R 4.2.2, riskRegression 2022.11.28, survival 3.5.3 and pec 2022.5.4.
COMPETING = {
    "auroc": 0.633799,
    "brier": 0.196955,
    "scaled_brier": 0.053080,
    "observed_over_expected": 1.191140,
    "calibration_slope": 0.794546,
    "calibration_intercept": 0.172289,
    "uno_c_index": 0.625753,
    "net_benefit": 0.072378,
    "net_benefit_all": 0.060066,
}
ONE_KIND = {
    "auroc": 0.645699,
    "brier": 0.214232,
    "scaled_brier": 0.051952,
    "calibration_slope": 0.921882,
    "ici": 0.101535,
    "c_index": 0.635759,
}
LATE_AND_WEIGHTED = {"calibration_slope": 1.002735, "c_index": 0.637722, "observed": 0.426952}


def test_scores_under_competing_events_equal_those_of_r():
    time, status, _, risk, _ = (each.to_numpy() for each in simulated())
    scores = scores_of(FollowUp.of(time, status == 1, status == 2), risk, threshold=0.25)
    # R leaves each sample out for its pseudo-value, where these take the derivative. pec breaks ties otherwise.
    rough = ("calibration_slope", "calibration_intercept", "uno_c_index")
    for name, value in COMPETING.items():
        assert scores[name] == pytest.approx(value, abs=1e-3 if name in rough else 1e-6), name


def test_scores_of_one_kind_of_event_equal_those_of_r():
    time, status, _, risk, _ = (each.to_numpy() for each in simulated())
    scores = scores_of(FollowUp.of(time, status == 1), risk, is_cut=True)
    assert {name: scores[name] for name in ONE_KIND} == pytest.approx(ONE_KIND, abs=1e-5)


def test_scores_under_delayed_entry_and_weights_equal_those_of_r():
    time, status, weight, risk, entry = (each.to_numpy() for each in simulated())
    follow_up = FollowUp.of(time, status == 1, entry=entry)
    scores = scores_of(follow_up, risk, weight, is_cut=True) | {
        "observed": follow_up.risk_by(5, weight * 1.0)
    }
    assert {name: scores[name] for name in LATE_AND_WEIGHTED} == pytest.approx(LATE_AND_WEIGHTED, abs=1e-5)


@given(seeds, st.sampled_from([0, 1, 6]))
def test_weighted_metrics_equal_scikit_survival_on_repeated_rows(seed, decimals):
    """Few decimals give ties in time, between events and censorings, and in risk."""
    rng = np.random.default_rng(seed)
    risk, time = rng.random(90).round(decimals + 1), rng.uniform(1, 9, 90).round(decimals)
    event, weight = (rng.random(90) < risk) & (time < time.max()), rng.integers(3, size=90)
    time[0], event[0], weight[0] = 10, False, 1
    time = time + ~event * 1e-7  # So that scikit-survival too puts an event before a censoring at its time.
    y, r = Surv.from_arrays(event.repeat(weight), time.repeat(weight)), risk.repeat(weight)
    times, curve = kaplan_meier_estimator(y["event"], y["time"])
    expected = {
        "c_index": metrics.concordance_index_censored(y["event"], y["time"], r)[0],
        "uno_c_index": metrics.concordance_index_ipcw(y, y, r, tau=6.05)[0],
        "auroc": metrics.cumulative_dynamic_auc(y, y, r, [6.05])[0][0],
        "brier": metrics.brier_score(y, y, 1 - r, [6.05])[1][0],
        "observed_over_expected": (1 - curve[times <= 6.05][-1]) / r.mean(),
    }
    scores = scores_of(FollowUp.of(time.round(6), event), risk, weight, 6.05)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def drawn(seed, n=60):
    """Whole times with many ties, three kinds of ending, and weights."""
    rng = np.random.default_rng(seed)
    time, status = rng.integers(1, 9, n) * 1.0, rng.integers(3, size=n)
    time[:3], status[:3] = (9, 1, 2), (0, 1, 2)
    return time, status, rng.integers(1, 4, n), rng.random(n).round(1).clip(0.05, 0.95)


@given(seeds)
def test_cases_weigh_as_much_as_the_aalen_johansen_risk_however_coarse_the_times(seed):
    time, status, weight, _ = drawn(seed)
    times, risks = cumulative_incidence_competing_risks(status.repeat(weight), time.repeat(weight))
    known, expected = (
        FollowUp.of(time, status == 1, status == 2).known_by(5, weight * 1.0),
        risks[1, times <= 5][-1],
    )
    shares = [known.risk, known.case.sum() / weight.sum(), 1 - known.control.sum() / weight.sum()]
    assert shares == pytest.approx([expected] * 3)


@given(seeds)
def test_a_pseudo_value_is_what_a_little_more_weight_does_to_the_risk(seed):
    time, status, weight, _ = drawn(seed)
    follow_up = FollowUp.of(time, status == 1, status == 2)
    risk = follow_up.risk_by(5, weight * 1.0)
    slopes = [(follow_up.risk_by(5, weight + 1e-6 * own) - risk) / 1e-6 for own in np.eye(len(time))]
    np.testing.assert_allclose(
        follow_up.pseudo_values(5, weight * 1.0), risk + weight.sum() * np.array(slopes), atol=1e-5
    )


@given(seeds)
def test_the_c_index_counts_the_pairs_of_its_definition(seed):
    time, status, weight, risk = drawn(seed)
    entry = np.floor(time * np.random.default_rng(seed).uniform(-1, 1, len(time))).clip(0)
    first, later = time[:, None], (time > time[:, None]) | ((time == time[:, None]) & (status != 1))
    pairs = (status == 1)[:, None] * np.where(later, entry < first, status == 2) * np.outer(weight, weight)
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    follow_up = FollowUp.of(time, status == 1, status == 2, entry)
    assert Concordance(follow_up, risk).harrell(weight * 1.0) == pytest.approx(expected)


@pytest.mark.parametrize("competes", [False, True])
@given(seeds)
def test_follow_up_that_is_cut_into_rows_scores_as_it_does_whole(competes, seed):
    time, status, _, risk = drawn(seed)
    other, is_cut = (status == 2) & competes, time > 3.5
    whole = scores_of(FollowUp.of(time, status == 1, other), risk)
    ends = [
        np.append(np.where(is_cut, a, each), each[is_cut])
        for a, each in ((3.5, time), (0, status == 1), (0, other))
    ]
    entry = np.append(0 * time, np.full(is_cut.sum(), 3.5))
    in_rows = scores_of(FollowUp.of(*ends, entry), np.append(risk, risk[is_cut]))
    names = [
        "c_index",
        "uno_c_index",
        "auroc",
        "brier",
        "scaled_brier",
        *["calibration_slope"] * (not competes),
    ]
    assert [in_rows[name] for name in names] == pytest.approx(
        [whole[name] for name in names], abs=1e-5, nan_ok=True
    )


def test_follow_up_that_ends_at_the_horizon_is_scored_as_known():
    event, risk = np.array([True, False, True, False]), np.array([0.9, 0.2, 0.3, 0.4])
    scores = scores_of(FollowUp.of(np.array([1.0, 5, 4, 5]), event), risk)
    assert (scores["auroc"], scores["brier"]) == pytest.approx((0.75, np.mean((risk - event) ** 2)))
