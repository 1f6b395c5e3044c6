"""Training on damaged copies: the risks stay right when a feed fails, and ordinary gaps still count."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sksurv.util import Surv

import unfilled as uf
from helpers import LONG, classes, clinic, gappy_table, linear, raw_outputs, risks
from unfilled.data.cohort.splits import folds
from unfilled.estimators.base import trained
from unfilled.models import Boosting, Ensemble, copies
from unfilled.models.base import Part, Problem

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def ordered_for_the_ill(n, seed):
    """Everyone has a pulse and a sodium, the more often the more ill. Only the ill have a lactate."""
    rng = np.random.default_rng(seed)
    illness = rng.normal(size=n)
    counts = {
        "pulse": np.full(n, 12),
        "sodium": 1 + rng.poisson(np.exp(0.5 * illness)),
        "lactate": rng.poisson(np.exp(illness - 0.5)).clip(max=5),
    }
    rows = [
        (subject, rng.uniform(0, 24), name, 10 + illness[subject] * (name != "sodium") + 3 * rng.normal())
        for name, count in counts.items()
        for subject in np.arange(n).repeat(count)
    ]
    return pl.DataFrame(rows, list(LONG.values()), orient="row"), illness


def outcome(kind, illness):
    rng = np.random.default_rng(0)
    if kind is uf.Classifier:
        return rng.random(len(illness)) < expit(1.5 * illness - 1.5)
    if kind is uf.Regressor:
        return np.exp(illness) + 0.1 * rng.normal(size=len(illness))
    time = rng.exponential(4 * np.exp(-illness))
    return Surv.from_arrays(time < 2, time.clip(max=2))


def mean_prediction(model, events):
    cohort = uf.read_events(events, like=model)
    if isinstance(model, uf.Survival):
        return model.predict_risk(cohort, 1).mean()
    return (risks(model, cohort) if isinstance(model, uf.Classifier) else model.predict(cohort)).mean()


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Regressor, uf.Survival])
def test_the_mean_prediction_holds_when_a_feed_fails_or_thins(kind):
    (events, illness), (new, _) = ordered_for_the_ill(1200, 0), ordered_for_the_ill(1000, 1)
    train, y = uf.read_events(events, **LONG, start=0, end=24), outcome(kind, illness)
    changes = [new.filter(pl.col("test") == "pulse"), new.gather_every(3)]

    def ratios(model):
        model = kind(model, window=24, random_state=0).fit(train, y)
        return np.array([mean_prediction(model, new) / mean_prediction(model, each) for each in changes])

    assert np.abs(np.log(ratios(Ensemble(n_folds=3)))).max() < np.log(1.25)
    assert ratios(Ensemble(n_folds=3, damaged_copies=0)).max() > 1.3


def test_a_gap_that_is_ordinary_still_counts():
    """In a table, a score is missing for the third who are too ill to answer."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(3000) < 1 / 3
    X = rng.normal(size=(3000, 8))
    X[is_ill, 0] = np.nan
    risk = risks(uf.Classifier(random_state=0).fit(X, rng.random(3000) < np.where(is_ill, 0.6, 0.1)), X)
    np.testing.assert_allclose([risk[is_ill].mean(), risk[~is_ill].mean()], [0.6, 0.1], atol=0.04)


@pytest.mark.parametrize("model", ["auto", "boosting"])
def test_an_empty_row_gets_the_base_rate_or_else_the_rate_of_such_rows(model, tmp_path):
    frame = clinic(600)
    empty = frame.drop("died").clear(1)
    uf.Classifier(model, random_state=0).fit(frame, "died").save(tmp_path / "m")
    assert risks(uf.load(tmp_path / "m"), empty)[0] == pytest.approx(frame["died"].mean(), abs=1e-4)
    usual = pl.concat([frame, frame.clear(200).with_columns(died=(pl.int_range(200) < 160).cast(int))])
    assert risks(uf.Classifier(model, random_state=0).fit(usual, "died"), empty)[0] == pytest.approx(
        0.8, abs=0.03
    )


def test_an_empty_record_gets_the_mean_or_the_mean_risk():
    events, illness = ordered_for_the_ill(300, 0)
    train = uf.read_events(events, **LONG, start=0, end=24)
    labels = pl.DataFrame({"id": [0, -1]})
    for kind in (uf.Regressor, uf.Survival):
        model = kind("boosting", window=24, random_state=0).fit(train, y := outcome(kind, illness))
        cohort = uf.read_events(events.filter(pl.col("id") == 0), labels=labels, like=model)
        empty = cohort[cohort.ids == -1]
        if kind is uf.Regressor:
            assert model.predict(empty)[0] == pytest.approx(y.mean(), abs=1e-3)
        else:
            assert model.predict_risk(empty, 1)[0] == pytest.approx((y["time"] <= 1).mean(), abs=0.02)


@pytest.mark.parametrize("most", [10_000, 120, 7])
def test_copies_share_their_samples_fold_and_outcome_and_are_bounded(most, monkeypatch):
    monkeypatch.setattr(copies, "_MOST_COPIES", most)
    frame, y = gappy_table(90)
    own, task, rng = trained(linear().fit(frame, y)), classes(2), np.random.default_rng(0)
    part = Part(own.cohort(frame), task.targets(y), np.arange(len(y)))
    problem = Problem(task, own.view, None, part, part, folds(np.arange(90), 3, y, rng))
    damaged = copies.with_damage(problem, 2, rng)
    both = damaged.train
    origin = both.cohort.ids - 1
    assert both.n_copies == min(most, 180)
    np.testing.assert_array_equal(both.targets.values, y[origin])
    assert both.targets.weights[90:].sum() == pytest.approx(min(most, 90))
    for before, after in zip(problem.splits, damaged.splits, strict=True):
        assert len(after.train) + len(after.held) == len(both)
        assert set(origin[after.held]) == set(before.held)
        assert set(origin[after.train]) == set(before.train)


def test_the_blend_leans_on_the_members_that_know_damage_only_where_a_sample_looks_damaged():
    (events, illness), (new, _) = ordered_for_the_ill(1200, 0), ordered_for_the_ill(300, 1)
    model = uf.Regressor(
        Ensemble(members=["boosting", Boosting(damaged_copies=0)], n_folds=3), window=24, random_state=0
    )
    model.fit(uf.read_events(events, **LONG, start=0, end=24), outcome(uf.Regressor, illness))
    plain = model.members_.row(1, named=True)
    assert plain["weight"] > 0.25 > 0.1 > plain["damaged_weight"]

    def distance(events):
        cohort = uf.read_events(events, like=model)
        apart = raw_outputs(model.member("boosting 2"), cohort) - raw_outputs(
            model.member("boosting"), cohort
        )
        return (
            np.abs(raw_outputs(model, cohort) - raw_outputs(model.member("boosting"), cohort)).mean()
            / np.abs(apart).mean()
        )

    assert distance(new) > 2 * distance(new.filter(pl.col("test") == "pulse"))


def test_trees_grow_on_many_columns_that_are_mostly_gaps():
    """LightGBM 4.7 corrupts its memory there, unless it is told to store them densely."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 300))
    X[:, 1:][rng.random((400, 299)) < 0.9] = np.nan
    model = uf.Classifier(Boosting(n_folds=2), random_state=0).fit(X, X[:, 0] + rng.normal(size=400) > 0)
    assert np.corrcoef(risks(model, X), X[:, 0])[0, 1] > 0.7
