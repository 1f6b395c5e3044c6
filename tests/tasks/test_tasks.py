"""What every task must hold to: one likelihood in all its forms, and weights that count as repeats."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import followed
from unfilled.data.cohort.follow_up import structured
from unfilled.data.cohort.splits import Split
from unfilled.tasks.base import Targets
from unfilled.tasks.classification import Classification
from unfilled.tasks.ordered import Ordered
from unfilled.tasks.regression import Regression
from unfilled.tasks.survival import Hazards
from unfilled.trees import process
from unfilled.trees.job import Job

N = 60
ENDED = followed(np.ones(N), longest=9)
CAUSES = np.array(["a", "b", "a"] * (N // 3))
COMPETING = structured(
    ENDED["event"] & (CAUSES == "a"),
    ENDED["time"],
    cause=np.where(ENDED["event"], CAUSES, ""),
    entry=ENDED["time"] * (np.arange(N) % 2) / 2,
)


def ordered(values, weights):
    plain = Classification.fit(values, weights)
    return Ordered.of(plain, np.array([1, 2, 0]), plain.targets(values, weights))


VALUES = {
    "two classes": (Classification.fit, np.arange(N) % 2),
    "three classes": (Classification.fit, np.array(["a", "b", "c"] * (N // 3))),
    "ordered classes": (ordered, np.array(["a", "b", "c"] * (N // 3))),
    "number": (Regression.fit, np.random.default_rng(0).normal(9, 3, N)),
    "survival": (Hazards.fit, ENDED),
    "competing events": (Hazards.fit, COMPETING),
}
pytestmark = pytest.mark.parametrize("name", VALUES)
seeds = given(seed=st.integers(0, 999))


def case(name, seed):
    """A task, weighted targets, and outputs."""
    (fit, values), rng = VALUES[name], np.random.default_rng(seed)
    task = fit(values, np.ones(N))
    return task, task.targets(values, rng.integers(1, 4, N) * 1.0), rng.normal(size=(N, task.d_out))


def repeated(targets):
    """The positions of each sample as often as its weight, and their targets with weights of 1."""
    rows = np.arange(len(targets)).repeat(targets.weights.astype(int))
    return rows, Targets(targets.values[rows], np.ones(len(rows)))


@seeds
def test_the_gradient_matches_finite_differences(name, seed):
    task, targets, outputs = case(name, seed)
    step = 1e-5 * np.random.default_rng(seed + 1).normal(size=outputs.shape)
    change = task.likelihood(outputs + step, targets)[0] - task.likelihood(outputs - step, targets)[0]
    assert change == pytest.approx(2 * (task.likelihood(outputs, targets)[1] * step).sum(), rel=1e-4)


@seeds
def test_a_networks_loss_is_the_likelihood(name, seed):
    task, targets, outputs = case(name, seed)
    if task.has_baseline:  # Its loss adds a penalty on effects that are not proportional.
        outputs = outputs[:, :1] + outputs[0]
    tensors = Targets(torch.tensor(targets.values), torch.tensor(targets.weights))
    loss = task.loss(torch.tensor(outputs), tensors, focus=0).item()
    assert N * loss == pytest.approx(task.likelihood(outputs, targets)[0])


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_counts_as_repeats(name, seed):
    task, targets, outputs = case(name, seed)
    rows, plain = repeated(targets)
    assert task.likelihood(outputs, targets)[0] == pytest.approx(task.likelihood(outputs[rows], plain)[0])
    np.testing.assert_allclose(task.intercepts(targets), task.intercepts(plain))
    assert task.held_out_loss(outputs, targets) == pytest.approx(task.held_out_loss(outputs[rows], plain))
    scores = task.scores(outputs, targets), task.scores(outputs[rows], plain)
    assert scores[0][task.score_name] == pytest.approx(scores[1][task.score_name])


def test_trees_minimise_the_weighted_likelihood(name):
    """With one column of two levels, they end where the likelihood's gradient is 0 in each."""
    task, targets, _ = case(name, 0)
    table, objective = (np.arange(N) < N / 2)[:, None] * 1.0, task.objective(task.intercepts(targets))
    parameters = {"learning_rate": 0.1, "seed": 0, "verbosity": -1, "min_data_in_leaf": 1, "num_threads": 1}
    whole = [Split(np.arange(N), np.arange(0))]
    job = Job(table, np.zeros(1), objective, task.tree_rows(targets), None, whole, parameters, np.inf)
    added = objective.added(process.grow_here("lightgbm", job).trees[0], table)
    before, after = (
        np.abs(task.likelihood(objective.start + each, targets)[1].reshape(2, N // 2, -1).sum(axis=1)).sum()
        for each in (0 * added, added)
    )
    assert after < 0.1 * before


def test_it_is_the_same_after_storing(name):
    task, _, outputs = case(name, 0)
    horizon = 1.0 if task.takes_horizon else None
    np.testing.assert_equal(
        *(t.focused(horizon).columns(outputs, None) for t in (task, type(task).from_state(task.state())))
    )
