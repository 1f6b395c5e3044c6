"""Boosting: the node arrays against LightGBM's own predictions, and the route through another process."""

import subprocess
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import unfilled as uf
from helpers import followed, gappy_table, python, raw_outputs, tree_job
from unfilled.data.cohort.splits import Split
from unfilled.trees import lightgbm as growing
from unfilled.trees import process
from unfilled.trees.bitwise import BitwiseTrees
from unfilled.trees.nodes import TreeBuilder, Trees

FRAME, Y = gappy_table(200)


def grown(table, y, n_classes=1, n_rounds=5):
    parameters = {"verbosity": -1, "num_threads": 1, "min_data_in_leaf": 3, "min_data_per_group": 3}
    parameters |= {"objective": "multiclass", "num_class": n_classes} if n_classes > 1 else {}
    booster = lightgbm.train(parameters, lightgbm.Dataset(table, y, categorical_feature=[0]), n_rounds)
    builder = TreeBuilder()
    for tree in booster.dump_model()["tree_info"]:
        builder.add(tree["tree_structure"], tree["tree_index"] % n_classes, 1.0)
    return booster, builder.build()


def levels_and_numbers(seed, n_levels=8):
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.integers(n_levels, size=300), rng.normal(size=(300, 2)).round(1)])
    return table, table[:, 0] % 3 + (table[:, 1] > 0) + rng.normal(size=300) / 3


@given(st.integers(0, 1000), st.sampled_from([1, 3]), st.sampled_from([3, 40]))
def test_nodes_give_what_lightgbm_gives(seed, n_classes, n_levels):
    table, y = levels_and_numbers(seed, n_levels)
    table[np.random.default_rng(seed).random(table.shape) < 0.2] = np.nan
    booster, trees = grown(table, y.round() % 3 if n_classes > 1 else y, n_classes)
    expected = booster.predict(table, raw_score=True).reshape(len(table), -1)
    for sums in (trees.walked, BitwiseTrees.of(trees), Trees.joined([trees])):
        np.testing.assert_allclose(sums(table, n_classes), expected, atol=1e-12)


@given(st.integers(0, 1000), st.sampled_from([np.float32, np.float64]), st.sampled_from([1, 65, 1100]))
def test_bits_give_what_the_walk_gives_on_thresholds_new_levels_and_unforeseen_gaps(seed, dtype, n_rows):
    rng = np.random.default_rng(seed)
    trees = Trees.joined([grown(*levels_and_numbers(seed + at), n_rounds=3)[1] for at in range(2)])
    table = rng.choice(trees.value[trees.column > 0], (n_rows, 3))
    table[:, 0] = rng.integers(12, size=n_rows)
    table = np.where(rng.random(table.shape) < 0.2, np.nan, table).astype(dtype)
    np.testing.assert_allclose(BitwiseTrees.of(trees)(table, 1), trees.walked(table, 1), atol=1e-12)


def test_a_node_with_two_parents_is_refused():
    state = grown(*levels_and_numbers(0))[1].state()
    state["roots"][1] = state["children"][0, 0]
    with pytest.raises(ValueError, match="malformed"):
        Trees.from_state(state, 3, 1)


def test_a_gap_that_training_never_saw_gets_the_mean_and_is_not_read_as_zero():
    table, y = levels_and_numbers(0)
    table[:, 1] += 10
    booster, trees = grown(table, y, n_rounds=1)
    assert trees(np.full((1, 3), np.nan), 1)[0, 0] == pytest.approx(booster.predict(table).mean())


@pytest.mark.parametrize(
    "change",
    [
        lambda t: {"children": t.children * 0},
        lambda t: {"children": t.children + len(t.column)},
        lambda t: {"column": t.column + 3},
        lambda t: {"roots": t.roots - 1},
        lambda t: {"output": t.output + 1},
        lambda t: {"value": t.value[:-1]},
        lambda t: {"roots": t.roots.astype(float)},
    ],
)
def test_malformed_trees_are_refused_before_use(change):
    trees = grown(*levels_and_numbers(0))[1]
    Trees.from_state(trees.state(), 3, 1)
    with pytest.raises(ValueError, match="malformed"):
        Trees.from_state(replace(trees, **change(trees)).state(), 3, 1)


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Survival])
def test_the_macos_route_grows_the_same_trees(monkeypatch, kind):
    y = Y if kind is uf.Classifier else followed(Y * 1.0)
    here = raw_outputs(kind("boosting", random_state=0).fit(FRAME, y), FRAME)
    monkeypatch.setattr(process, "is_needed", lambda: True)
    monkeypatch.setattr(growing, "grow", None)
    model = kind("boosting", random_state=0).fit(FRAME, y)
    np.testing.assert_array_equal(raw_outputs(model, FRAME), here)


def test_on_macos_neither_process_holds_both_libraries():
    parent = (
        "import sys, numpy, unfilled as uf, unfilled.trees.process as apart; apart.is_needed = lambda: True\n"
        "X = numpy.random.rand(40, 2); uf.Classifier('boosting').fit(X, X.sum(1) > 1).predict(X)\n"
        "print('lightgbm' in sys.modules)"
    )
    child = "import sys; from unfilled.trees import process, forest, lightgbm, xgboost; print('torch' in sys.modules)"
    assert [python("-c", code) for code in (parent, child)] == ["False\n"] * 2


def job(rate, seconds=np.inf):
    table, y = levels_and_numbers(0)
    parameters = {"learning_rate": rate, "seed": 0, "verbosity": -1, "num_threads": 1}
    splits = [Split(np.arange(200), np.arange(200, 300))]
    return replace(tree_job(table, y, "squares", np.zeros(1), splits, parameters), seconds=seconds)


def test_ctrl_c_ends_the_other_process(monkeypatch, interrupt):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[0])
    interrupt(Future, "result", at=0)
    with pytest.raises(KeyboardInterrupt):
        process.grow_apart("lightgbm", job(1e-6))
    assert started[0].returncode not in (None, 0)


def test_ctrl_c_counts_though_the_other_process_had_just_finished(monkeypatch):
    result = Future.result

    def interrupted_at_the_end(future, timeout=None):
        result(future)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", interrupted_at_the_end)
    assert process.grow_apart("lightgbm", job(0.5)).stopped == "interrupted"


@pytest.mark.parametrize("n_classes", [1, 3])
def test_each_fold_keeps_the_trees_that_it_had_at_the_best_round(monkeypatch, n_classes):
    """Most columns are too sparse to split, so a round that draws one of those adds no tree."""
    table, y = levels_and_numbers(0)
    sparse = np.zeros((300, 3))
    sparse[:30] = 1
    table = np.column_stack([table[:, 1], sparse])
    labels, loss = (y.round().clip(0, 2), "classes") if n_classes > 1 else (y - y.mean(), "squares")
    rows = np.arange(300)
    splits = [Split(rows[rows % 2 != at], rows[rows % 2 == at]) for at in range(2)]
    parameters = job(0.1).parameters | {"feature_fraction": 0.25, "min_data_in_leaf": 20}
    seen, update = defaultdict(list), lightgbm.Booster.update

    def recording(booster):
        update(booster)
        seen[booster].append((booster.num_trees(), booster.predict(table, raw_score=True)))

    monkeypatch.setattr(lightgbm.Booster, "update", recording)
    result = process.grow_here(
        "lightgbm", tree_job(table, labels, loss, np.zeros(n_classes), splits, parameters)
    )
    for trees, rounds in zip(result.trees, seen.values(), strict=True):
        n_trees, outputs = rounds[result.best_round - 1]
        assert len(trees.roots) == n_trees < min(result.best_round * n_classes, rounds[-1][0])
        np.testing.assert_allclose(2 * trees(table, n_classes), outputs.reshape(300, -1), atol=1e-12)


def test_a_fold_without_a_tree_at_the_best_round_keeps_none():
    task = job(0.1)
    booster = grown(task.table, task.rows.labels)[0]
    trees = Trees.from_state(growing._trees(task, booster, 0).state(), 3, 1)
    assert (len(trees.roots), trees(task.table, 1).any()) == (0, False)


def test_ctrl_c_keeps_the_rounds_so_far(interrupt):
    interrupt(lightgbm.Booster, "update", at=7)
    result = process.grow_here("lightgbm", job(0.05))
    assert (result.stopped, len(result.trees[0].roots)) == ("interrupted", 7)


def test_ctrl_c_within_a_round_of_a_forest_keeps_the_rounds_before(interrupt):
    task = job(0.1)
    labels = (task.rows.labels > 1) * 1
    table = task.table.astype(np.float32)  # As models give it, and as scikit-learn reads it.
    task = tree_job(table, labels, "classes", np.zeros(2), task.splits, {"n_trees": 10, "seed": 0})
    expected = RandomForestClassifier(4, random_state=0).fit(task.table[:200], labels[:200])
    interrupt(DecisionTreeClassifier, "_fit", at=5)
    result = process.grow_here("forest", task)
    assert result.stopped == "interrupted"
    np.testing.assert_allclose(
        result.trees[0](task.table[:200], 2)[:, 1], expected.predict_proba(task.table[:200])[:, 1]
    )


def test_a_time_limit_raises_the_rate(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(growing.time, "monotonic", lambda: next(ticks))
    task = job(0.001, seconds=60)
    result = process.grow_here("lightgbm", task)
    assert result.n_rounds <= 60
    assert np.std(result.trees[0](task.table, 1)[:, 0] - task.rows.labels) < 0.5
