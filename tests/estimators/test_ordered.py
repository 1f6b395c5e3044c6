"""Ordered classes, on simulated proportional odds."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import linear

LEVELS = ["recovered", "independent", "dependent", "dead"]
CUTS = np.array([-1.0, 0.3, 1.5])


def strokes(n, seed=0):
    """A table with its `outcome`, and each row's true chance of being above each cut."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    score = X @ np.linspace(0.7, 0, 8)
    outcome = np.array(LEVELS)[np.digitize(score + rng.logistic(size=n), CUTS)]
    return pl.DataFrame(X).with_columns(outcome=outcome), expit(score[:, None] - CUTS)


def above(model, X):
    in_order = model.predict_proba(X)[:, [model.classes_.tolist().index(level) for level in LEVELS]]
    return 1 - in_order.cumsum(axis=1)[:, :-1]


@pytest.mark.parametrize("model", ["linear", uf.models.Boosting(n_folds=3)], ids=str)
def test_the_order_brings_few_samples_nearer_to_the_truth(model):
    test, truth = strokes(1000, 9)

    def error(ordered):
        fits = (
            uf.Classifier(model, ordered=ordered, random_state=0).fit(strokes(200, seed)[0], "outcome")
            for seed in range(3)
        )
        return np.mean([(above(each, test) - truth) ** 2 for each in fits])

    assert error(LEVELS) < 0.9 * error(None)


def test_it_is_scored_at_each_cut_and_its_classes_stay_sorted():
    model, (test, _) = linear(ordered=np.array(LEVELS)).fit(strokes(400)[0], "outcome"), strokes(200, 1)
    assert model.classes_.tolist() == sorted(LEVELS)
    assert model.predict(test).tolist() == model.classes_[model.predict_proba(test).argmax(axis=1)].tolist()
    result, risks = uf.evaluate(model, test), above(model, test)
    is_above = np.array([LEVELS.index(each) for each in test["outcome"]])[:, None] > np.arange(3)
    assert result["rps"] == pytest.approx(((risks - is_above) ** 2).mean())
    aurocs = [roc_auc_score(*pair) for pair in zip(is_above.T, risks.T, strict=True)]
    assert [result.at[level]["auroc"] for level in LEVELS[1:]] == pytest.approx(aurocs)
    assert "dependent or above" in repr(result)
    assert result.to_frame()["cut"].unique(maintain_order=True).to_list() == [None, *LEVELS[1:]]


def test_of_two_classes_the_higher_is_the_positive_one():
    table = strokes(200)[0].filter(pl.col("outcome").is_in(LEVELS[:2]))
    assert [
        linear(ordered=each).fit(table, "outcome").pos_label_ for each in (LEVELS, LEVELS[::-1])
    ] == LEVELS[1::-1]


@pytest.mark.parametrize(
    ("ordered", "message"),
    [
        (True, "must list the classes"),
        (LEVELS[1:], '"recovered", which ordered= lacks'),
        ([*LEVELS, "dead"], "twice"),
    ],
)
def test_an_order_that_does_not_place_every_class_is_refused(ordered, message):
    with pytest.raises(uf.InputError, match=message):
        linear(ordered=ordered).fit(strokes(60)[0], "outcome")


def test_the_command_takes_the_order_of_numbers(run, tmp_path):
    table = strokes(150)[0].with_columns(pl.col("outcome").replace_strict(LEVELS, [4, 3, 2, 1]))
    table.write_csv(tmp_path / "data.csv")
    run(
        "fit",
        tmp_path / "data.csv",
        *"--target outcome --ordered 4,3,2,1 --model linear --out".split(),
        tmp_path / "m",
    )
    expected = uf.Classifier("linear", ordered=[4, 3, 2, 1], random_state=0).fit(table, "outcome")
    np.testing.assert_allclose(uf.load(tmp_path / "m").predict_proba(table), expected.predict_proba(table))
