import itertools
import time

import numpy as np
import optuna
import polars as pl
import pytest

import unfilled as uf
from helpers import followed, gappy_table, planted
from unfilled.analysis.selection.trials import drawn
from unfilled.data.readers.table import read_rows
from unfilled.estimators.supervised import Supervised
from unfilled.models import AnyNet, Ensemble, Linear, registry
from unfilled.models.spaces import space_for

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(120, missing=0.4)
WEAK, SPACE = uf.Classifier(Linear(penalty=1e-4, bend=1, n_folds=2)), {"penalty": (1e-3, 1e3)}


@pytest.mark.parametrize("name", [name for name in registry.MODELS if name != "auto"])
def test_every_model_has_a_space_of_valid_settings(name):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    draws = [
        drawn(study.ask(), space_for(registry.resolve(name), None, planted(5).read()._data))
        for _ in range(20)
    ]
    fewest = 5 if name == "additive" else 10  # Its whole space is six sizes.
    assert len({repr(registry.resolve(registry.model_type(name)(**each))) for each in draws}) > fewest


def test_the_best_trial_is_the_model_that_its_settings_fit():
    result = uf.tune(WEAK, FRAME, Y, n_trials=6, space=SPACE)
    losses = result.trials["loss"]
    assert losses.min() < losses[0]
    assert result.settings == {"penalty": result.trials["penalty"][losses.arg_min()]}
    again = uf.Classifier(Linear(bend=1, n_folds=2, **result.settings), random_state=0).fit(FRAME, Y)
    np.testing.assert_array_equal(result.model.predict_proba(FRAME), again.predict_proba(FRAME))
    assert WEAK.model.penalty == 1e-4


def test_given_validation_data_decides():
    new, y = gappy_table(200, seed=1, missing=0.4)
    result = uf.tune(WEAK, FRAME, Y, X_val=new, y_val=y, n_trials=3, space=SPACE)
    assert uf.evaluate(result.model, new, y)["log_loss"] == pytest.approx(
        result.trials["loss"].min(), abs=0.01
    )


def test_a_stopped_search_resumes_as_if_it_never_was(tmp_path, interrupt):
    def search(**keywords):
        return uf.tune(WEAK, FRAME, Y, n_trials=11, space=SPACE, **keywords)

    expected, calls = search(), interrupt(Supervised, "_fit", 9)
    with pytest.warns(uf.DataWarning, match="interrupted after 9 of 11"):
        search(resume=tmp_path / "a ?#%")
    for result in (search(resume=tmp_path / "a ?#%"), search(resume=tmp_path / "a ?#%")):
        assert result.trials.drop("seconds").equals(expected.trials.drop("seconds"))
        np.testing.assert_array_equal(result.model.predict_proba(FRAME), expected.model.predict_proba(FRAME))
    assert len(calls) == 12
    assert (
        len(uf.tune(WEAK, FRAME[20:], Y[20:], n_trials=1, space=SPACE, resume=tmp_path / "a ?#%").trials) == 1
    )


@pytest.mark.parametrize("prune", [True, False])
def test_only_lagging_networks_are_pruned(prune):
    model, space = uf.Classifier(AnyNet(), max_epochs=8), {"learning_rate": [1e-7, 1e-2]}
    new, y = gappy_table(100, seed=1)
    trials = uf.tune(model, FRAME, Y, X_val=new, y_val=y, n_trials=10, space=space, prune=prune).trials
    assert set(trials.filter(status="pruned")["learning_rate"]) == ({1e-7} if prune else set())


def test_the_time_limit_ends_the_search_with_a_model(monkeypatch):
    now, fit = [0.0], Linear._fit
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Linear, "_fit", lambda *each: (fit(*each), now.__setitem__(0, now[0] + 10))[0])
    with pytest.warns(uf.DataWarning, match="room for 3 of 20 trials"):
        assert len(uf.tune(WEAK, FRAME, Y, time_limit=35).trials) == 3


def test_a_first_trial_that_is_cut_short_gives_a_model_and_is_not_kept(tmp_path):
    model = uf.Classifier("anynet", max_epochs=3)
    cut = uf.tune(model, FRAME, Y, time_limit=1e-3, resume=tmp_path)
    assert (len(cut.trials), cut.model.n_epochs_) == (0, 1)
    assert "0 of 20 trials" in str(cut)
    assert uf.tune(model, FRAME, Y, n_trials=1, resume=tmp_path).trials["status"].to_list() == ["finished"]


@pytest.mark.parametrize(
    "model", [Ensemble(members=["anynet"]), Ensemble(members=["linear"] * 9), "boosting", "xgboost"], ids=str
)
def test_no_way_of_saving_time_passes_for_a_whole_fit(model, tmp_path, monkeypatch):
    """Each look at the clock takes a second, and the limit is two thirds of what a whole fit takes."""
    ticks, (new, y) = itertools.count(), gappy_table(60, seed=1)
    monkeypatch.setattr(time, "monotonic", lambda: float(next(ticks)))
    estimator = uf.Classifier(model, max_epochs=3, random_state=np.int64(3))
    whole = uf.tune(estimator, FRAME, Y, X_val=new, y_val=y, n_trials=1)
    cut = uf.tune(estimator, FRAME, Y, X_val=new, y_val=y, time_limit=next(ticks) * 2 / 3, resume=tmp_path)
    assert (len(whole.trials), len(cut.trials), list(tmp_path.glob("*.unfilled"))) == (1, 0, [])
    assert whole.model.random_state == 3


def test_a_range_gives_fractions_unless_the_setting_is_a_count():
    trials = uf.tune(WEAK, FRAME, Y, n_trials=3, space={"bend": (0, 1), "n_folds": (2, 3)}).trials[1:]
    assert trials["bend"].is_between(0, 1, closed="none").all()
    assert set(trials["n_folds"]) <= {2, 3}


def test_a_failed_trial_is_listed_and_the_search_goes_on():
    result = uf.tune(WEAK, FRAME, Y, n_trials=6, space={"penalty": [-1, 1]})
    assert result.settings == {"penalty": 1}
    assert "A trial failed: penalty must be a number above 0" in str(result)


def test_an_ensembles_members_are_tuned_and_changed_settings_are_kept():
    model = uf.Survival(Ensemble(members=[Linear(bend=0.2), "boosting"], n_folds=2))
    result = uf.tune(model, FRAME, followed(2.0 * Y), n_trials=2)
    assert {"linear__scaling", "boosting__l2"} <= set(result.trials.columns)
    assert "linear__bend" not in result.trials.columns
    assert result.trials["loss"].n_unique() == 2


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"space": {"penalti": [1]}}, 'Did you mean "penalty"'),
        ({"space": {"penalty": (2, 1)}}, r"tuple \(low, high\)"),
        ({"n_trials": 0}, "n_trials must be"),
        ({"space": {}}, "nothing to tune"),
    ],
)
def test_mistakes_are_refused(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.tune(WEAK, FRAME, Y, **keywords)


def test_the_command_tunes_without_its_test_rows(run, tmp_path):
    def tuned(frame):
        frame.write_csv(tmp_path / "t.csv")
        flags = [
            "--model",
            "linear",
            "--n-trials",
            3,
            "--test-size",
            0.25,
            "--trials-out",
            tmp_path / "trials.csv",
        ]
        status, out, _ = run("tune", tmp_path / "t.csv", "--target", "y", *flags, "--out", tmp_path / "m")
        assert (status, "3 trials" in out, "30 samples" in out) == (0, True, True)
        return pl.read_csv(tmp_path / "trials.csv")["loss"].to_list(), uf.load(tmp_path / "m").predict_proba(
            FRAME
        ).tolist()

    frame = FRAME.with_columns(y=Y)
    expected = tuned(frame)
    held = read_rows(tmp_path / "t.csv", outcomes=["y"]).split(0.25, stratify="y")[1]._data.rows
    assert tuned(frame.with_columns(frame["a"].clone().scatter(held, 99.0))) == expected
