"""`Regressor.predict_interval`."""

import io

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import linear, planted

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def with_gaps(n, seed, most=0.6, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    y = 100 + X @ [4, 2, 1, 0] + noise * rng.normal(size=n)
    return np.where(rng.random(X.shape) < rng.uniform(0, most, (n, 1)), np.nan, X), y


def holds(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize("name", ["linear", "boosting"])
def test_it_covers_rows_with_many_gaps_as_those_with_few_and_follows_which_is_missing(name):
    model, (X, y) = uf.Regressor(name, random_state=0).fit(*with_gaps(2000, 0)), with_gaps(8000, 1)
    n_gaps, is_gap = np.isnan(X).sum(axis=1), np.isnan(X)
    for coverage in (0.5, 0.9):
        held = holds(model, X, y, coverage)
        for rows in (n_gaps == 0, n_gaps == 1, n_gaps >= 2, is_gap[:, 0], is_gap[:, 3]):
            assert held[rows].mean() == pytest.approx(coverage, abs=0.16 * (coverage * (1 - coverage)) ** 0.5)
    width = np.diff(model.predict_interval(X))[:, 0]
    assert width[(n_gaps == 1) & is_gap[:, 0]].mean() > 2.5 * width[(n_gaps == 1) & is_gap[:, 3]].mean()


@pytest.mark.parametrize("name", ["linear", "boosting"])
def test_it_covers_gaps_that_training_never_had(name):
    model, (X, y) = (
        uf.Regressor(name, random_state=0).fit(*with_gaps(1500, 0, most=0)),
        with_gaps(3000, 1, most=0),
    )
    assert holds(model, X, y).mean() == pytest.approx(0.9, abs=0.03)
    X[:, 0] = np.nan
    assert holds(model, X, y).mean() == pytest.approx(0.9, abs=0.06)


def test_with_few_samples_it_covers_on_average_and_refuses_what_they_cannot_give():
    X, y = with_gaps(500, 0, most=0)
    models = [linear(uf.Regressor).fit(*with_gaps(25, seed, most=0)) for seed in range(1, 21)]
    assert 0.87 < np.mean([holds(each, X, y) for each in models]) < 0.99
    with pytest.raises(uf.InputError, match=r"25 held-out patients.*at most 0\.961"):
        models[0].predict_interval(X, 0.99)


@pytest.mark.parametrize("method", ["recalibrate", "update"])
def test_it_follows_a_noisier_site(method, tmp_path):
    model, (X, y) = linear(uf.Regressor).fit(*with_gaps(600, 0)), with_gaps(3000, 1, noise=5)
    assert holds(model, X, y).mean() < 0.7
    getattr(model, method)(X[:600], y[:600]).save(tmp_path / "m")
    assert holds(uf.load(tmp_path / "m"), X[600:], y[600:]).mean() == pytest.approx(0.9, abs=0.04)


def test_on_events_and_from_the_command_line(run, tmp_path):
    tables = planted(150)
    tables.labels = tables.labels.with_columns(
        level=3.0 * pl.col("sick") + np.random.default_rng(0).normal(size=150)
    )
    model = linear(uf.Regressor, window="all").fit(cohort := tables.read(static=None), "level")
    assert holds(model, cohort, cohort.labels("level"), 0.8).mean() == pytest.approx(0.82, abs=0.1)
    model.save(tmp_path / "m.unfilled")
    tables.events.write_csv(tmp_path / "e.csv")
    rows = pl.read_csv(
        io.StringIO(run("predict", tmp_path / "m.unfilled", tmp_path / "e.csv", "--coverage", 0.8)[1])
    )
    np.testing.assert_allclose(rows["low", "high"], model.predict_interval(cohort, 0.8))


def test_what_has_no_interval_is_refused():
    X, y = with_gaps(100, 0)
    model = uf.Regressor(uf.models.Ensemble(members=["linear"], n_folds=2)).fit(X, y)
    for coverage in (0, 1, 90, "most"):
        with pytest.raises(uf.InputError, match="share between 0 and 1"):
            model.predict_interval(X, coverage)
    with pytest.raises(uf.InputError, match="no held-out residuals"):
        model.member("linear").predict_interval(X)
    with pytest.raises(uf.InputError, match="applies to a Regressor"):
        uf.predict(linear().fit(X, y > 100), X, coverage=0.9)
