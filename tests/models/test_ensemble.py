"""The default: its blend, its members, and what a time limit or Ctrl-C leaves of it."""

import itertools
import time

import numpy as np
import pytest
from scipy.special import softmax

import unfilled as uf
from helpers import classes, gappy_table, planted, raw_outputs, with_network
from unfilled.metrics.calibration import fit_blend
from unfilled.models import Ensemble, Linear, ensemble
from unfilled.tasks.classification import Classification

FRAME, Y = gappy_table(150)
EQUAL = np.full(3, 1 / 3)


@pytest.fixture(scope="module")
def model():
    return uf.Classifier(with_network(), random_state=0, max_epochs=20).fit(FRAME, Y)


@pytest.mark.parametrize(("n", "expected", "within"), [(20_000, [0.75, 0.25, 0], 0.03), (4, EQUAL, 0.15)])
def test_weights_follow_the_evidence_and_stay_equal_without_it(n, expected, within):
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(3, n, 2))
    truth = softmax(1.5 * outputs[0] + 0.5 * outputs[1] - 0.3 * outputs[2], axis=1)
    targets = classes(2).targets(rng.multinomial(1, truth).argmax(axis=1))
    weights = fit_blend(outputs, classes(2).held_out(outputs, targets), EQUAL)[0]
    np.testing.assert_allclose(weights, expected, atol=within)
    assert weights.min() >= 0


def test_it_is_the_weighted_sum_of_its_members(model):
    members = model.members_
    assert members.columns == ["name", "weight", "folds", "loss", "auroc", "damaged_weight"]
    assert members["name"].to_list() == ["linear", "boosting", "anynet"]
    damaged = softmax(model._trained.fitted.gate.outputs(model._trained.cohort(FRAME), "cpu"), axis=1)[:, 1:]
    each = [
        ((1 - damaged) * weight + damaged * if_damaged) * raw_outputs(model.member(name), FRAME)
        for name, weight, if_damaged in members["name", "weight", "damaged_weight"].iter_rows()
    ]
    assert members["weight"].sum() == pytest.approx(1)
    np.testing.assert_allclose(raw_outputs(model, FRAME), sum(each), atol=1e-9)
    assert uf.evaluate(model, *gappy_table(500, seed=1))["auroc"] > 0.98


def test_a_network_joins_on_the_events_of_many_subjects(monkeypatch):
    monkeypatch.setattr(ensemble, "_FEWEST_FOR_A_NETWORK", 60)

    def members(X, y, window=None):
        return (
            uf.Classifier(Ensemble(n_folds=2), window=window, max_epochs=1, random_state=0)
            .fit(X, y)
            .members_["name"]
            .to_list()
        )

    assert members(planted(60).read(), "sick", 24) == ["linear", "boosting", "boosting 2", "setgru"]
    assert (
        members(planted(60).read()[:59], "sick", 24)
        == members(FRAME, Y)
        == ["linear", "boosting", "boosting 2"]
    )


def test_scores_are_held_out():
    """Members can learn random labels by heart, so only a score on their own rows would be high."""
    rng = np.random.default_rng(0)
    model = uf.Classifier(with_network(), random_state=0, max_epochs=20).fit(
        rng.normal(size=(300, 30)), rng.integers(2, size=300)
    )
    assert model.members_["auroc"].max() < 0.62


@pytest.mark.parametrize("name", ["linear", "boosting", "anynet"])
def test_a_member_works_and_saves_alone(model, name, tmp_path):
    alone, (X, y) = model.member(name), gappy_table(300, seed=1)
    alone.save(tmp_path / "m")
    np.testing.assert_array_equal(uf.load(tmp_path / "m").predict_proba(X), alone.predict_proba(X))
    assert alone.score(X, y) > 0.9
    assert not hasattr(alone, "members_")


def test_what_only_one_network_has_is_refused_with_the_way_out(model):
    assert not hasattr(model, "n_epochs_")
    with pytest.raises(uf.InputError, match=r"\.member\(name\)"):
        model.embed(FRAME)
    with pytest.raises(uf.InputError, match='Did you mean "anynet"'):
        model.member("anynets")


def test_members_can_be_chosen_and_repeated(tmp_path):
    members = [Linear(penalty=1.0), "linear", Linear(bend=1.0)]
    uf.Classifier(Ensemble(members=members, n_folds=3)).fit(FRAME, Y).save(tmp_path / "m")
    loaded = uf.load(tmp_path / "m")
    assert loaded.members_.select("name", "folds").rows() == [("linear", 3), ("linear 2", 3), ("linear 3", 3)]
    assert loaded.model.members[2].bend == 1.0


@pytest.mark.parametrize(
    ("members", "message"),
    [([], "list of models"), ("linear", "list of models"), (["auto"], "member of another")],
)
def test_bad_members_are_refused(members, message):
    with pytest.raises(uf.InputError, match=message):
        uf.Classifier(Ensemble(members=members)).fit(FRAME, Y)


@pytest.mark.parametrize("limit", [1, 30, 300, 1000])
def test_a_time_limit_drops_work_and_never_the_result(monkeypatch, limit):
    """On a clock that ticks whenever it is read, which is once or twice a step."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    model = uf.Classifier(with_network().set_params(n_folds=8), time_limit=limit, random_state=0).fit(
        FRAME, Y
    )
    assert next(ticks) < 1.2 * limit + 20
    assert model.members_["folds"].sum() < 24
    assert model.score(*gappy_table(300, seed=1)) > 0.85


def test_time_may_run_out_at_any_moment_of_a_networks_first_epochs(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    for limit in range(1, 25):
        model = uf.Classifier("anynet", time_limit=limit, random_state=0)
        with pytest.warns(uf.DataWarning, match="time limit"):
            assert model.fit(FRAME, Y, X_val=(held := gappy_table(20, seed=1))[0], y_val=held[1]).n_epochs_


def test_ctrl_c_keeps_the_members_so_far(interrupt):
    interrupt(Classification, "loss", at=2)
    with pytest.warns(uf.DataWarning, match="interrupted"):
        model = uf.Classifier(with_network(), random_state=0).fit(FRAME, Y)
    assert model.members_["weight"][:2].sum() > 0.8
    assert model.score(*gappy_table(300, seed=1)) > 0.9
