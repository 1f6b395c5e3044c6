"""Learning, what may not reach a model, and scikit-learn's contract."""

import pickle
import random

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

import unfilled as uf
from helpers import gappy_table, planted, quick
from unfilled.features.sequences import tokens

FRAME, Y = gappy_table(60)


def test_default_settings_find_a_strong_signal_in_400_samples():
    model = uf.Classifier("summit", window=24, random_state=0).fit(planted(400).read(), "sick")
    result = uf.evaluate(model, planted(1000, seed=1).read())
    assert result["auroc"] >= 0.95
    assert 0.6 < result["calibration_slope"] < 1.6


def test_three_classes_in_a_3d_array():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    X = rng.normal(size=(400, 6, 3)) + 2 * np.eye(3)[y][:, None, :]
    X[rng.random(X.shape) < 0.4] = np.nan
    model = quick(max_epochs=15).fit(X[:300], y[:300])
    assert model._trained.fitted.preparation.bins.count == 6
    assert roc_auc_score(y[300:], model.predict_proba(X[300:]), multi_class="ovr") > 0.95
    assert model.embed(X[:5]).shape == (5, 16)
    with pytest.raises(uf.InputError, match="X has 2 features, but Classifier is expecting 3"):
        model.predict(X[..., :2])


@pytest.mark.parametrize("anchors", [{"start": 0}, {"start": None, "end": 24}, {"start": 0, "end": 24}])
def test_nothing_outside_the_window_reaches_the_fit_or_a_prediction(tables, anchors):
    outside = [
        tables.events.with_columns(pl.col("hour") + 24.01, result=pl.lit("1e30")),
        tables.events.with_columns(pl.col("hour") - 24.01, result=pl.lit("a word")),
        tables.events.with_columns(pl.col("hour") + 100, test=pl.lit("later")),
    ]
    clean = tables.read(**anchors)
    noisy = tables.read(pl.concat([tables.events, *outside], how="vertical_relaxed"), **anchors)
    model = quick(window=24).fit(clean, "sick")
    np.testing.assert_array_equal(model.predict_proba(noisy), model.predict_proba(clean))
    np.testing.assert_array_equal(
        quick(window=24).fit(noisy, "sick").predict_proba(clean), model.predict_proba(clean)
    )


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_validation_data_is_never_trained_on_and_moves_no_statistic(tables, cohort):
    wild = tables.read(
        tables.events.with_columns(result=pl.when(pl.col("id") < 90).then("result").otherwise(1e30))
    )
    one, other = (
        quick(window=24, max_epochs=1).fit(c[:90], "sick", X_val=c[90:], y_val=c[90:].labels("sick"))
        for c in (cohort, wild)
    )
    np.testing.assert_array_equal(one.embed(cohort), other.embed(cohort))
    assert one._trained.calibration.slope != other._trained.calibration.slope


def test_its_own_validation_keeps_groups_together(monkeypatch):
    seen, groups = [], np.arange(60) // 6
    fit = uf.models.Summit._fit
    monkeypatch.setattr(
        uf.models.Summit, "_fit", lambda self, *args: seen.append(args[0]) or fit(self, *args)
    )
    quick().fit(FRAME, Y, groups=groups)
    assert "patient" not in quick().fit(FRAME.with_columns(patient=groups), Y, groups="patient").variables_
    for problem in seen:
        assert len(problem.validation) == 12
        assert set(groups[problem.train.cohort.ids - 1]).isdisjoint(groups[problem.validation.cohort.ids - 1])


@pytest.mark.parametrize("settings", [{}, {"n_layers": 2, "n_heads": 2, "bias": True}])
def test_a_prediction_does_not_depend_on_its_batch(tables, cohort, settings):
    model = quick(uf.models.Summit(**settings), window=24, step=1).fit(cohort, "sick")
    rng = np.random.default_rng(0)
    long = tables.events.sample(50_000, with_replacement=True, seed=0).with_columns(
        id=0, hour=rng.uniform(0, 30, 50_000)
    )
    few = tables.events.filter(
        pl.col("id") > 0, (pl.col("id") > 2) | (pl.int_range(pl.len()).over("id") < 2 * pl.col("id") - 1)
    )
    mixed = tables.read(pl.concat([long, few], how="vertical_relaxed"))
    alone = np.concatenate([model.predict_proba(mixed[i]) for i in range(8)])
    np.testing.assert_allclose(alone, model.predict_proba(mixed)[:8], atol=1e-5, rtol=0)
    np.testing.assert_allclose(
        model.predict_proba(mixed[::-1])[::-1], model.predict_proba(mixed), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("seed", [0, None])
def test_the_callers_random_state_and_threads_are_untouched(cohort, seed, tmp_path):
    def state():
        return pickle.dumps(
            (
                random.getstate(),
                np.random.get_bit_generator().state,
                torch.get_rng_state().numpy(),
                torch.get_num_threads(),
            )
        )

    before = state()
    quick(window=24, random_state=seed, n_jobs=2).fit(cohort, "sick").save(tmp_path / "m")
    uf.load(tmp_path / "m").predict(cohort)
    assert state() == before


def test_a_threshold_decides_for_the_positive_class(cohort, fitted):
    model, p = pickle.loads(pickle.dumps(fitted)), fitted.predict_proba(cohort)[:, 1]
    np.testing.assert_array_equal(model.predict(cohort), p > 0.5)
    np.testing.assert_array_equal(model.set_params(threshold=np.median(p)).predict(cohort), p >= np.median(p))


def test_searches_and_pipelines_take_a_cohort(cohort):
    y, model = cohort.labels("sick"), quick(window=24, step=12, max_epochs=10)
    search = GridSearchCV(
        model, {"model__learning_rate": [1e-9, 1e-2]}, cv=cohort.folds(2), scoring="neg_log_loss"
    )
    assert search.fit(cohort, y).best_estimator_.model_.learning_rate == 1e-2
    assert (
        cross_val_score(Pipeline([("model", clone(model))]), cohort, y, cv=2, scoring="roc_auc").min() > 0.8
    )


def test_a_frame_can_hold_its_target():
    frame = FRAME.with_columns(y=Y)
    model = quick().fit(frame, "y")
    assert model.variables_ == model.feature_names_in_.tolist() == ["a", "b", "c", "colour"]
    np.testing.assert_array_equal(
        model.predict_proba(frame), quick().fit(FRAME, Y).predict_proba(FRAME.to_numpy())
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"window": None}, 'length of a record can reveal its outcome.*window="all"'),
        ({"window": "48h"}, "must be a plain number"),
        ({"window": -1}, "window must be above zero"),
        ({"window": 1e7, "step": 1}, "10,000,000 bins, and the limit is 2,000"),
        ({"model": "sumit"}, 'Did you mean "summit"'),
        ({"model": uf.models.Summit(n_heads=5)}, "does not divide"),
        ({"model": uf.models.Summit(hide=1)}, "hide must be a share"),
        ({"categorical": ["wards"]}, 'Did you mean "ward"'),
        ({"pos_label": "dead"}, "not one of the model's classes"),
        ({"max_epochs": 0}, "max_epochs must be a whole number from 1"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "has no device"),
    ],
)
def test_bad_arguments_name_the_way_out(cohort, keywords, message):
    with pytest.raises(uf.InputError, match=message):
        quick(**{"window": 24, **keywords}).fit(cohort, "sick")


def test_data_of_another_layout_is_refused(tables, fitted):
    with pytest.raises(uf.InputError, match="fitted on events, but this is a table"):
        fitted.predict(FRAME)
    with pytest.raises(uf.InputError, match="fitted without a prediction time"):
        fitted.predict(tables.read(end=12))
    with pytest.raises(uf.InputError, match="window and step apply to events"):
        quick(window=3).fit(FRAME, Y)


def test_a_sample_with_too_many_cells_is_refused_by_name(cohort, fitted, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_TOKENS", 5)
    with pytest.raises(uf.InputError, match=r'Subject "7" has \d+ observed cells'):
        fitted.predict(cohort[7])


def test_free_text_is_set_aside_and_levels_are_capped():
    frame, y = gappy_table(3000)
    frame = frame.with_columns(note=pl.format("note {}", pl.int_range(3000)))
    with pytest.warns(uf.DataWarning, match='different text in nearly every row.*"note"'):
        assert "note" not in quick(max_epochs=1).fit(frame, y).variables_
    kept = quick("linear", categorical="note", allow="note").fit(frame, y)
    assert kept._trained.view.vocabulary.n_levels.max() == 1000 + 1  # The rest are one level.


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_model_trained_on_an_accelerator_predicts_the_same_on_a_cpu(cohort, device, tmp_path):
    if not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    model = quick(window=24, device=device).fit(cohort, "sick")
    model.save(tmp_path / "m")
    on_cpu = uf.load(tmp_path / "m").set_params(device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(cohort), model.predict_proba(cohort), atol=1e-4)
