"""`update`: what a model learns from another site, what it keeps, and that the result is a model like any."""

import copy
import io

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sksurv.util import Surv

import unfilled as uf
from helpers import clinic, followed, gappy_table, linear, planted, quick, risks, rounds, ward
from unfilled.models import Ensemble

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def other_site(n, seed):
    """As `clinic`, but with a new ward, and a `lactate` that matters as much as `urea`."""
    rng = np.random.default_rng(seed)
    frame = clinic(n, seed).with_columns(
        lactate=rng.normal(size=n).round(2), ward=rng.choice(["east", "icu"], n)
    )
    odds = 2 * np.log(frame["urea"]) + frame["lactate"] + (frame["ward"] == "icu") - 1
    return frame.with_columns(died=(rng.random(n) < expit(odds.to_numpy())) * 1)


@pytest.fixture(scope="module")
def moved():
    return uf.Classifier(Ensemble(n_folds=3), random_state=0).fit(clinic(2000), "died")


@pytest.fixture(scope="module")
def updated(moved):
    return copy.copy(moved).update(other_site(600, 1))


def test_it_learns_new_variables_and_levels(moved, updated):
    new = other_site(4000, 2)
    local = uf.Classifier(Ensemble(n_folds=3), random_state=0).fit(other_site(600, 1), "died")
    loss, *others = (log_loss(new["died"], risks(model, new)) for model in (updated, moved, local))
    assert loss < min(others[0] - 0.05, others[1] + 0.005)
    assert set(updated.variables_) - set(moved.variables_) == {"lactate"}
    east, icu = (risks(updated, new.with_columns(ward=pl.lit(name))).mean() for name in ("east", "icu"))
    assert icu > east + 0.05


def test_few_patients_change_little(moved):
    new = clinic(500, 9)
    changes = [
        risks(copy.copy(moved).update(clinic(40, seed)), new) - risks(moved, new) for seed in range(1, 6)
    ]
    assert np.abs(changes).mean() < 0.04


def test_its_outputs_are_a_blend_of_both_models(moved, updated):
    """The log odds are exactly a line in those of the earlier and the local model."""
    new = other_site(50, 2)
    assert updated.members_["name"].to_list() == ["earlier", "local"]
    p = np.column_stack([risks(model, new) for model in (updated, moved, updated.member("local"))])
    odds = np.log(p / (1 - p))
    design = np.column_stack([odds[:, 1:], np.ones(50)])
    weights = np.linalg.lstsq(design, odds[:, 0])[0]
    np.testing.assert_allclose(design @ weights, odds[:, 0], atol=1e-5)
    assert weights[:-1].min() > 0
    np.testing.assert_allclose(risks(updated.member("earlier"), new), risks(moved, new))


def test_the_result_is_saved_explained_reported_and_updated_again(updated, tmp_path):
    new = other_site(200, 2)
    updated.save(tmp_path / "m")
    loaded = uf.load(tmp_path / "m")
    np.testing.assert_array_equal(risks(loaded, new), risks(updated, new))
    assert set(uf.explain(loaded, new[:30]).by_variable()["variable"][:2]) == {"urea", "lactate"}
    assert "On 600 samples of another site" in uf.evaluate(loaded, new).to_html(importance=False)
    loaded.update(other_site(100, 3).with_columns(bmi=pl.int_range(100) % 30 + 15.5)).save(tmp_path / "m")
    again = uf.load(tmp_path / "m")
    assert "bmi" in again.variables_
    assert np.corrcoef(risks(again, new.with_columns(bmi=20.5)), risks(updated, new))[0, 1] > 0.95


def test_data_that_it_has_seen_is_known_as_such(updated):
    for seen, use in ((clinic(2000), "training"), (other_site(600, 1), "update")):
        with pytest.raises(uf.InputError, match=f"in its {use}.*cannot update a model"):
            copy.copy(updated).update(seen)
        assert any(use in note for note in uf.evaluate(updated, seen).notes)


def test_the_first_data_is_still_known_where_it_has_a_variable_that_the_update_added():
    first = other_site(500, 7)
    model = linear().fit(first.drop("lactate"), "died").update(other_site(200, 1))
    assert uf.evaluate(model, first).apparent
    assert not uf.evaluate(model, other_site(500, 8)).apparent


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("urea", pl.format("{} mg/dL", pl.col("urea") * 6)),
        ("urea", pl.when(pl.col("urea") > 1).then(pl.lit("high")).otherwise(pl.lit("low"))),
        ("ward", pl.col("sodium") / 7),
    ],
)
def test_a_variable_that_the_site_writes_otherwise_is_not_dropped_in_silence(column, written):
    model = linear().fit(clinic(300).with_columns(urea=pl.format("{} mmol/L", "urea")), "died")
    site = clinic(300, 1).with_columns(written.alias(column))
    with pytest.raises(uf.InputError, match=f'"{column}" is in another unit or of another type'):
        model.update(site)
    assert "local" in model.update(site.rename({column: "local"})).variables_


def test_a_column_of_groups_is_no_input(moved):
    site = clinic(120, 1).with_columns(unit=pl.int_range(120) % 12)
    for groups in ("unit", site["unit"]):
        assert "unit" not in copy.copy(moved).update(site, groups=groups).variables_


def test_a_handful_of_patients_leaves_the_checks_as_they_were(moved):
    model, new = (
        copy.copy(moved).update(other_site(12, 1)),
        other_site(300, 2).with_columns(ward=pl.lit("east")),
    )
    far = new.with_columns(pl.col("urea") * 100)
    assert uf.predict(model, far)["check"].count() == 300
    assert uf.predict(model, clinic(300, 3).with_columns(new["lactate"]))["check"].count() < 6


def test_longer_follow_up_is_learnt():
    def site(n, seed, longest):
        """The hazard is 0.5 up to time 1, and 0.05 after it."""
        drawn = np.random.default_rng(seed).exponential(size=n)
        time = np.where(drawn < 0.5, drawn / 0.5, 1 + (drawn - 0.5) / 0.05)
        return gappy_table(n, seed)[0], Surv.from_arrays(time < longest, time.clip(max=longest))

    model = linear(uf.Survival).fit(*site(600, 0, 1)).update(*site(600, 1, 10))
    for horizon in (1, 8):
        risk = model.predict_risk(gappy_table(300, 2)[0], horizon).mean()
        assert risk == pytest.approx(-np.expm1(-0.5 - 0.05 * (horizon - 1)), abs=0.04)


def test_a_refusal_leaves_the_model_as_it_was(moved):
    model, new = copy.copy(moved), other_site(300, 1)
    mistakes = {
        "so it cannot update": new.with_columns(died=0),
        "copy": new.with_columns(copy=pl.col("died")),
        "2": new.with_columns(died=pl.int_range(300) % 3),
    }
    for words, frame in mistakes.items():
        with pytest.raises(uf.InputError, match=words):
            model.update(frame)
    np.testing.assert_array_equal(risks(model, new), risks(moved, new))


def test_a_chosen_threshold_is_dropped_aloud(moved):
    model = copy.copy(moved)
    model.choose_threshold(clinic(300, 5), sensitivity=0.8)
    with pytest.warns(uf.DataWarning, match="Choose it again"):
        assert model.update(other_site(100, 1)).threshold is None


@pytest.mark.parametrize("kind", [uf.Regressor, uf.Survival])
def test_other_tasks_follow_the_site(kind):
    def site(n, seed, shift):
        frame, sick = gappy_table(n, seed)
        noise = np.random.default_rng(seed).normal(size=n)
        return frame, 2.0 * sick + shift + noise if kind is uf.Regressor else followed(
            sick + shift - 1.0, seed
        )

    def mean(model):
        frame = gappy_table(500, 9)[0]
        return (model.predict(frame) if kind is uf.Regressor else model.predict_risk(frame, 1)).mean()

    model, truth = linear(kind).fit(*site(500, 0, 0)), mean(linear(kind).fit(*site(3000, 2, 1)))
    assert mean(model) < 0.7 * truth
    assert mean(model.update(*site(300, 1, 1))) == pytest.approx(truth, rel=0.08)


def test_a_network_on_events_keeps_its_own_variables(tmp_path):
    model = quick(window=24, step=12, max_epochs=6).fit(planted(150).read(), "sick")
    site = planted(150, seed=1)
    renamed = site.events.with_columns(pl.col("test").replace({"pulse": "a new test"}))
    cohort = uf.read_events(renamed, static=site.static, labels=site.labels, like=model)
    before = risks(model, cohort)
    model.update(cohort).save(tmp_path / "m")
    assert "a new test" in model.variables_
    np.testing.assert_allclose(risks(uf.load(tmp_path / "m").member("earlier"), cohort), before, atol=1e-6)


def test_risks_over_time_are_updated_by_stay():
    model, new = linear(window=6).fit(rounds(ward(60)), "soon"), rounds(ward(100, seed=2))
    result = uf.evaluate(model.update(rounds(ward(60, seed=1))), new)
    assert result["auroc"] > 0.9
    assert result["observed_over_expected"] == pytest.approx(1, abs=0.2)


def test_the_command_gives_the_same_model(moved, updated, run, tmp_path):
    moved.save(tmp_path / "old")
    other_site(600, 1).write_csv(tmp_path / "site.csv")
    status, _, said = run("update", tmp_path / "old", tmp_path / "site.csv", "--out", tmp_path / "new")
    assert (status, 'New variables: "lactate"' in said) == (0, True)
    written = pl.read_csv(io.StringIO(run("predict", tmp_path / "new", tmp_path / "site.csv")[1]))
    np.testing.assert_allclose(written["p_1"], risks(updated, other_site(600, 1)), atol=1e-6)
    assert run("update", tmp_path / "old", tmp_path / "site.csv", "--out", tmp_path / "site.csv")[0] == 2
