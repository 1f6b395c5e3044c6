"""A fit that is killed and run again gives what it would have given, and repeats little."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import unfilled as uf
from helpers import followed, gappy_table, planted, quick, with_network
from unfilled.data.cohort.saving import hashed
from unfilled.estimators import fits, setup
from unfilled.estimators.labelled import training_data
from unfilled.estimators.stored import model_file
from unfilled.estimators.stored.keys import RECIPE, fit_key
from unfilled.models import AnyNet, Boosting, Ensemble, STraTS, Summit
from unfilled.tasks.classification import Classification
from unfilled.training import trainer
from unfilled.trees import process as apart

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(60)
EVENTS, LATER = planted(40).read(), {"X_val": planted(30, seed=1).read()}
STORED = Path(__file__).parents[1] / "checkpoints"


class Killed(BaseException):
    pass


@pytest.fixture
def steps(monkeypatch):
    """The training steps so far. The fit dies when they number `steps.limit`."""

    class Steps(list):
        limit = None

    def counting(self, samples):
        if len(taken) == taken.limit:
            raise Killed
        taken.append(self.n_batches)
        original(self, samples)

    taken, original = Steps(), trainer.Trainer._step
    monkeypatch.setattr(trainer.Trainer, "_step", counting)
    monkeypatch.setattr(trainer, "_WORK_PER_CHECKPOINT", 0)
    return taken


def results(model, X):
    return getattr(model, next(m for m in ("predict_proba", "transform", "predict") if hasattr(model, m)))(X)


FITS = {
    "folds that stop together, then a refit": (quick(AnyNet(), max_epochs=4), FRAME, Y, {}),
    "the paper's records": (
        quick(Summit.paper(d_model=8, learning_rate=0.01), window=24, step=12, max_epochs=60),
        *(EVENTS, "sick", LATER),
    ),
    "pretraining": (quick(STraTS(d_model=8), window=24, max_epochs=6), EVENTS, "sick", LATER),
    "ensemble": (quick(with_network("setgru"), window=24), EVENTS, "sick", {}),
    "no seed": (uf.Survival(with_network(), max_epochs=3), FRAME, followed(2.0 * Y), {}),
    "autoencoder": (uf.Autoencoder(max_epochs=6, random_state=1), FRAME, None, {}),
    "clusterer": (uf.Clusterer(max_epochs=3, n_init=2, random_state=1), FRAME[:20], None, {}),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_that_dies_again_and_again_ends_as_one_that_never_did(name, steps, tmp_path):
    model, X, y, keywords = FITS[name]
    expected = clone(model).set_params(random_state=model.random_state or 0).fit(X, y, **keywords)
    n_whole, epoch = len(steps), max(steps)
    model = clone(model).set_params(checkpoint=tmp_path / "a b")
    for share in (0.3, 0.6, 0.95):
        steps.limit = n_whole + int(share * n_whole)
        with pytest.raises(Killed):
            clone(model).fit(X, y, **keywords)
    steps.limit = None
    np.testing.assert_array_equal(results(model.fit(X, y, **keywords), X), results(expected, X))
    assert model._trained.fitted.history == expected._trained.fitted.history
    assert len(steps) - 2 * n_whole <= 3 * epoch


def test_a_finished_fit_is_not_repeated_unless_its_data_or_settings_change(steps, interrupt, tmp_path):
    model, grown = quick(with_network(), checkpoint=tmp_path), interrupt(apart, "grow_here", -2)
    expected, n_steps = clone(model).fit(FRAME, Y).predict_proba(FRAME), len(steps)
    again = clone(model).set_params(verbose=False, n_jobs=1).fit(FRAME, Y)
    np.testing.assert_array_equal(again.predict_proba(FRAME), expected)
    assert (len(steps), len(grown)) == (n_steps, 2)
    clone(model).fit(FRAME, Y[::-1])
    clone(model).fit(FRAME.with_columns(FRAME["a"] * 2), Y)
    clone(model).set_params(model__n_folds=3).fit(FRAME, Y)
    assert (len(grown), len(list(tmp_path.iterdir()))) == (8, 4)
    again.save(tmp_path / "m")
    assert uf.load(tmp_path / "m").checkpoint is None


def test_ctrl_c_leaves_a_checkpoint_to_go_on_from(steps, interrupt, tmp_path):
    model = quick(window=24, step=12, max_epochs=6)
    expected = clone(model).fit(EVENTS, "sick", **LATER).predict_proba(EVENTS)
    interrupt(trainer.Trainer, "_step", 7)
    assert model.set_params(checkpoint=tmp_path).fit(EVENTS, "sick", **LATER).n_epochs_ == 4
    np.testing.assert_array_equal(model.fit(EVENTS, "sick", **LATER).predict_proba(EVENTS), expected)


def test_mistakes_name_the_way_out(tmp_path):
    model = quick(window=24, step=12, checkpoint=tmp_path).fit(EVENTS, "sick", **LATER)
    (path,) = tmp_path.glob("*/*")
    with pytest.raises(uf.InputError, match="is a checkpoint, not a model"):
        uf.load(path)
    with model_file.reading(path, model_file.CHECKPOINT) as state:
        next(iter(state["moments"].values()))["exp_avg"] = np.zeros(1, np.float32)
    for damage in (
        lambda: model_file.write(path, state, model_file.CHECKPOINT),
        lambda: path.write_text("x"),
    ):
        damage()
        with pytest.raises(uf.InputError, match=r"model\.checkpoint is a damaged checkpoint .* Delete it"):
            model.fit(EVENTS, "sick", **LATER)
    for wrong, message in ((path, "needs a folder"), (True, "needs the path of a folder")):
        with pytest.raises(uf.InputError, match=message):
            model.set_params(checkpoint=wrong).fit(EVENTS, "sick")
    for seed in (np.random.default_rng(0), np.random.RandomState(0)):
        with pytest.raises(uf.InputError, match="Give random_state= a whole number"):
            model.set_params(checkpoint=tmp_path, random_state=seed).fit(EVENTS, "sick")


@pytest.mark.parametrize("name", ["anynet", "boosting"])
def test_a_trial_that_a_search_cut_short_is_not_taken_for_a_whole_fit(name, tmp_path):
    model, held = (
        quick(name, max_epochs=8),
        dict(zip(("X_val", "y_val"), gappy_table(20, seed=1), strict=True)),
    )
    expected = clone(model).fit(FRAME, Y, **held).predict_proba(FRAME)
    found = uf.tune(model.set_params(checkpoint=tmp_path), FRAME, Y, **held, n_trials=2, time_limit=1e-3)
    assert found.model.checkpoint == tmp_path
    np.testing.assert_array_equal(model.fit(FRAME, Y, **held).predict_proba(FRAME), expected)


def test_the_command_resumes_after_a_real_kill(run, tmp_path):
    FRAME.with_columns(y=Y).write_csv(tmp_path / "t.csv")
    fit = ["fit", tmp_path / "t.csv", "--target", "y", "--model", "anynet", "--max-epochs", 30, "--n-jobs", 1]
    kept = [*fit, "--checkpoint", tmp_path / "kept", "--out", tmp_path / "resumed"]
    with subprocess.Popen([sys.executable, "-m", "unfilled", *map(str, kept)]) as process:
        while process.poll() is None and not list(tmp_path.glob("kept/*/*.checkpoint")):
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "resumed").exists()
    assert "fold 1 of 3: resumed after epoch" in run(*kept)[2]
    run(*fit, "--out", tmp_path / "whole")
    np.testing.assert_array_equal(*(uf.load(tmp_path / m).predict_proba(FRAME) for m in ("resumed", "whole")))


def stored_fit(folder):
    """The fit of which each folder in `checkpoints/` holds the trees, one fold and the first epochs of another."""
    members = ["boosting", Summit(d_model=4, d_feedforward=4)]
    model = quick(Ensemble(members=members, n_folds=2), window=24, step=12, max_epochs=4, checkpoint=folder)
    return model.fit(EVENTS, "sick")


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_the_checkpoints_of_every_format_and_recipe_resume(steps, interrupt, tmp_path, stored):
    grown = interrupt(apart, "grow_here", -2)
    model = stored_fit(shutil.copytree(stored, tmp_path / "progress"))
    assert (len(steps), grown) == (2, [])
    np.testing.assert_allclose(
        model.predict_proba(EVENTS)[:, 1], np.loadtxt(stored / "expected.txt"), atol=1e-3
    )


def test_the_current_format_and_recipe_have_their_checkpoints():
    assert (STORED / f"format{model_file.CHECKPOINT.version}-recipe{RECIPE}").is_dir()


@pytest.mark.parametrize(
    ("X", "y", "network"), [(FRAME, Y, "anynet"), (planted(40).read(end=24), "sick", "setgru")]
)
def test_a_default_that_was_begun_in_format_1_ends_under_that_default(X, y, network, tmp_path):
    model = quick(Ensemble(n_folds=2), checkpoint=tmp_path / "old")
    (model.checkpoint / fit_key(model, hashed([training_data(X, y, None, Classification).facts()]))).mkdir(
        parents=True
    )
    expected = quick(with_network(network).set_params(damaged_copies=0)).fit(X, y)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected.predict_proba(X))
    assert model.set_params(checkpoint=tmp_path / "new").fit(X, y).members_["name"][-1] == "boosting 2"


def test_work_under_another_recipe_is_not_taken_up(interrupt, monkeypatch, tmp_path):
    model, grown = quick(Boosting(n_folds=2), checkpoint=tmp_path / "kept"), interrupt(apart, "grow_here", -2)

    train, test = FRAME.with_columns(y=Y), gappy_table(30, seed=1)[0].with_columns(y=Y[:30])

    def work():
        clone(model).fit(FRAME, Y)
        uf.compare(
            [clone(model).set_params(checkpoint=None)], train, "y", test=test, resume=tmp_path / "fits"
        )
        return len(grown)

    assert [work(), work()] == [2, 2]
    with model_file.reading(next(tmp_path.glob("kept/*/*")), model_file.CHECKPOINT) as state:
        assert state["recipe"]["model"]["settings"]["damaged_copies"] == 2
    for module in (setup, fits):
        monkeypatch.setattr(module, "RECIPE", 3)
    assert work() == 4


def test_a_checkpoint_of_format_1_ends_with_the_variables_that_it_began_with(tmp_path):
    """That format stored rare levels, and named its folder by the fit alone."""
    frame = FRAME.with_columns(FRAME["colour"].clone().scatter(0, "mauve"))
    model = quick("boosting", checkpoint=tmp_path)
    data = training_data(frame, Y, None, Classification)
    assert "mauve" not in model.fit(frame, Y)._trained.view.vocabulary.variables[-1].levels
    (tmp_path / fit_key(model, hashed([data.facts()]))).mkdir()
    with pytest.warns(uf.DataWarning, match="earlier release"):
        assert "mauve" in model.fit(frame, Y)._trained.view.vocabulary.variables[-1].levels
