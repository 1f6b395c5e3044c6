"""What every estimator must do with every model on rows."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.utils.estimator_checks import parametrize_with_checks

import unfilled as uf
from helpers import gappy_table, planted
from unfilled.estimators.base import trained

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(60)
SHORT = {"max_epochs": 4, "random_state": 0}
ESTIMATORS = [uf.Classifier("anynet", **SHORT), uf.Autoencoder(**SHORT), uf.Clusterer(2, n_init=1, **SHORT)]
MODELS = [
    "anynet",
    "mlp",
    uf.models.MLP(impute="zero"),
    uf.models.AnyNet(n_layers=2, n_decoder_layers=1, scaling="minmax"),
]


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


def outputs(estimator, X):
    return estimator.transform(X) if isinstance(estimator, uf.Autoencoder) else estimator.predict_proba(X)


@parametrize_with_checks(
    [
        uf.Classifier(
            uf.models.Ensemble(members=["linear", "boosting", "anynet"], n_folds=2),
            max_epochs=1,
            random_state=0,
        ),
        uf.Regressor(uf.models.Linear(n_folds=2), random_state=0),
        uf.Autoencoder(max_epochs=1, random_state=0),
        uf.Clusterer(2, n_init=1, max_epochs=8, random_state=0),
    ],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "Folds are drawn by row. test_weights.py has an exact fit."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("on_events", [False, True])
def test_saving_pickling_and_batches_change_nothing(estimator, model, on_events, cohort, tmp_path):
    X, y = (cohort, "sick") if on_events else (FRAME, Y)
    expected = outputs(estimator.set_params(model=model, window=24 if on_events else None).fit(X, y), X)
    estimator.save(tmp_path / "m")
    for copy in (uf.load(tmp_path / "m"), pickle.loads(pickle.dumps(estimator))):
        np.testing.assert_array_equal(outputs(copy, X), expected)
    np.testing.assert_allclose(outputs(estimator, X[3:4]), expected[3:4], atol=1e-5)
    assert np.ptp(expected, axis=0).min() > 0


def test_column_order_changes_nothing(estimator):
    turned = FRAME.select(reversed(FRAME.columns))
    expected = outputs(clone(estimator).fit(FRAME, Y), FRAME)
    np.testing.assert_array_equal(outputs(estimator.fit(turned, Y), FRAME), expected)
    np.testing.assert_array_equal(outputs(estimator, turned), expected)


def test_empty_rows_and_odd_columns_give_finite_outputs(estimator):
    frame = pl.concat([FRAME[:50], FRAME.clear(10)]).with_columns(
        never=None, same=pl.Series([5, 5, None] * 20)
    )
    assert np.isfinite(outputs(estimator.fit(frame, Y), frame.with_columns(a=1e30, never=1))).all()


def test_events_after_the_window_change_nothing(estimator, tables, cohort):
    later = tables.read(
        pl.concat([tables.events, tables.events.with_columns(pl.col("hour") + 24.5, result=1e9)])
    )
    estimator.set_params(model="anynet", window=24)
    np.testing.assert_array_equal(*(outputs(clone(estimator).fit(X, "sick"), X) for X in (cohort, later)))


def test_a_knn_model_works_but_is_not_saved(estimator, tmp_path):
    assert np.isfinite(
        outputs(estimator.set_params(model=uf.models.MLP(impute="knn")).fit(FRAME, Y), FRAME)
    ).all()
    with pytest.raises(uf.InputError, match="k-NN needs its training rows"):
        estimator.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("impute", "reference"),
    [
        ("mean", SimpleImputer()),
        ("knn", KNNImputer()),
        ("zero", SimpleImputer(strategy="constant", fill_value=0)),
    ],
)
def test_the_baselines_impute_as_scikit_learn_does(impute, reference):
    X = FRAME.drop("colour").to_numpy()
    model = uf.Autoencoder(uf.models.MLP(impute=impute, scaling="minmax"), max_epochs=1).fit(X)
    scaled = (X - np.nanmin(X, axis=0)) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    np.testing.assert_allclose(
        model._trained.fitted.preparation.transform(trained(model).cohort(X)).table,
        reference.fit_transform(scaled),
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", [uf.Autoencoder, uf.Clusterer])
def test_summit_is_refused_by_name_without_an_outcome(kind):
    with pytest.raises(uf.InputError, match=f'{kind.__name__} cannot use the model "summit"'):
        kind(model="summit").fit(FRAME)


@pytest.mark.parametrize("model", ["anynet", "mlp"])
def test_default_settings_learn_a_table(model):
    fitted = uf.Classifier(model, random_state=0).fit(*gappy_table(400))
    assert uf.evaluate(fitted, *gappy_table(1000, seed=1))["auroc"] > 0.98


def test_anynet_finds_a_signal_in_events():
    model = uf.Classifier("anynet", window=24, random_state=0).fit(planted(400).read(), "sick")
    assert uf.evaluate(model, planted(500, seed=1).read())["auroc"] >= 0.95


def test_a_column_of_ids_is_no_input_whether_or_not_it_is_passed_as_groups(estimator, tmp_path):
    frame = FRAME.with_columns(patient=pl.format("MRN-{}", pl.int_range(60) // 2))
    for groups in (frame["patient"], None):
        estimator.fit(frame, Y, groups=groups).save(tmp_path / "m")
        assert b"MRN" not in (tmp_path / "m").read_bytes()
        assert "patient" not in estimator.variables_


@pytest.mark.parametrize("categorical", ["c", [2], [False, False, True, False]])
def test_categories_are_declared_by_name_position_or_mask(categorical):
    model = uf.Autoencoder(categorical=categorical, max_epochs=1).fit(FRAME)
    assert [v.kind for v in model._trained.view.vocabulary.variables] == [
        "number",
        "number",
        "category",
        "category",
    ]


def test_a_summary_that_training_never_saw_is_no_input(tables):
    once = tables.read(tables.events.unique(["id", "test"], keep="first"))
    columns = uf.Autoencoder(max_epochs=1).fit(once).reconstruct(tables.read()).columns
    assert ("pulse: mean" in columns, "pulse: slope" in columns) == (True, False)
