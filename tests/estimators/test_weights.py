"""`sample_weight`: as repeated rows, in a case-cohort sample, through scikit-learn, and when it is wrong."""

import json

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV

import unfilled as uf
from helpers import clinic, followed, linear, risks

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def with_outcome(task, n, seed):
    """An estimator's class and keywords, two inputs, and an outcome that follows the first."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(n, 2))
    level = X[:, 0] + rng.logistic(size=n)
    kind, keywords, y = {
        "two classes": (uf.Classifier, {}, level > 0),
        "three classes": (uf.Classifier, {}, np.digitize(level, [-1, 1])),
        "ordered": (uf.Classifier, {"ordered": True}, np.digitize(level, [-1, 1])),
        "number": (uf.Regressor, {}, level),
        "survival": (uf.Survival, {"horizon": 1}, followed(X[:, 0], seed)),
    }[task]
    return kind, keywords, X, y


@pytest.mark.parametrize("task", ["two classes", "three classes", "ordered", "number", "survival"])
def test_a_weight_equals_repeated_rows_in_the_fit_and_in_the_scores(task):
    """With given validation data and no penalty, a linear fit depends on no draw and on no scaling."""
    kind, keywords, X, y = with_outcome(task, 200, 0)
    *_, X_val, y_val = with_outcome(task, 100, 1)
    weights = np.random.default_rng(2).integers(3, size=200)
    weights += 3 * (X[:, 1] > 0) * ((y["event"] if task == "survival" else y) > 0)
    rows = np.arange(200).repeat(weights)
    model = kind(uf.models.Linear(penalty=1e-9, scaling="zscore", n_folds=2), **keywords)
    models = [
        sklearn.clone(model).fit(*each, X_val=X_val, y_val=y_val)
        for each in ((X, y, weights), (X[rows], y[rows]), (X, y))
    ]
    weighted, repeated, plain = (getattr(each, "predict_proba", each.predict)(X_val) for each in models)
    np.testing.assert_allclose(weighted, repeated, atol=5e-3)
    assert np.abs(plain - repeated).max() > 0.03
    scores = uf.evaluate(models[2], X, y, sample_weight=weights), uf.evaluate(models[2], X[rows], y[rows])
    for name in scores[0].metrics:
        # Repeats are ties in time, which Efron's method treats as events that came one after the other.
        is_rough = task == "survival" and name in ("calibration_slope", "ici")
        assert scores[0][name] == pytest.approx(scores[1][name], abs=0.02 if is_rough else 1e-4), name


def case_control(n, seed):
    """All who died, and a fifth of the others, each of whom stands for five."""
    table = clinic(n, seed, intercept=-2.5)
    table = table.filter((pl.col("died") == 1) | (pl.int_range(n) % 5 == 0))
    return table.with_columns(stands_for=5 - 4 * pl.col("died"))


@pytest.mark.parametrize(
    "model", [uf.models.Ensemble(n_folds=2), "linear", "boosting", "anynet", "forest", "xgboost"], ids=str
)
def test_a_weighted_sample_gives_the_whole_cohorts_risk(model):
    fitted, everyone = uf.Classifier(model, max_epochs=10, random_state=0), clinic(3000, intercept=-2.5)
    fitted.fit(case_control(3000, 0), "died", sample_weight="stands_for")
    assert "stands_for" not in fitted.variables_
    assert risks(fitted, everyone).mean() == pytest.approx(everyone["died"].mean(), abs=0.015)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_the_weights_hardly_matters(factor):
    table = case_control(2000, 0)
    weights, X = table["stands_for"].to_numpy(), table.drop("stands_for")
    each = [
        risks(uf.Classifier("boosting", random_state=0).fit(X, "died", w), X)
        for w in (weights, weights * factor)
    ]
    assert np.abs(each[0] - each[1]).mean() < 0.02


def test_a_model_remembers_its_column_of_weights_in_python_and_on_the_command_line(run, tmp_path):
    train, test = case_control(3000, 0), case_control(3000, 1)
    model = linear().fit(train, "died", train["stands_for"])
    result = uf.evaluate(model, test)
    assert result["observed_over_expected"] == pytest.approx(1, abs=0.15)
    assert 'weighted by "stands_for"' in repr(result)
    assert uf.evaluate(model, test, sample_weight="")["observed_over_expected"] > 2
    folds = uf.cross_validate(linear(), train, "died", sample_weight="stands_for", cv=2)
    assert folds["observed_over_expected"] == pytest.approx(1, abs=0.1)
    assert risks(model.recalibrate(test), clinic(999, 2, intercept=-2.5)).mean() < 0.14

    train.write_csv(data := tmp_path / "train.csv")
    flags = "--target died --sample-weight stands_for --model linear --test-size 0.4".split()
    assert 'weighted by "stands_for"' in run("fit", data, *flags, "--out", tmp_path / "m")[1]
    scores = json.loads(run("evaluate", tmp_path / "m", data, "--json")[1])
    assert scores["metrics"]["observed_over_expected"]["value"] == pytest.approx(1, abs=0.15)


def test_scikit_learn_routes_the_weights_to_the_fit_and_the_score():
    table = case_control(1500, 0)
    X, y, weights = (
        table.select("urea", "age").to_numpy(),
        table["died"].to_numpy(),
        table["stands_for"].to_numpy(),
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = linear().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"model__bend": [0.0]}, cv=2).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(search.predict_proba(X), linear().fit(X, y, weights).predict_proba(X))
    assert search.best_score_ > 0.85 > 1 - y.mean()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1.0] * 29, r"shape \(29,\) for 30 samples"),
        ([1.0] * 29 + [-1], "is -1 for"),
        ([1.0] * 29 + [np.nan], "is empty for"),
        ([0] * 30, "zero for every sample"),
        (["heavy"] * 30, "must be numbers"),
        ("ward", "not a number"),
        ("wieght", "wieght"),
    ],
)
def test_wrong_weights_are_refused(weights, message):
    with pytest.raises(uf.InputError, match=message):
        linear().fit(clinic(30), "died", weights)
