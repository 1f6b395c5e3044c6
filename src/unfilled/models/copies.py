"""Training for gaps that the data does not have: damaged copies stand beside their samples, in the same folds."""

from dataclasses import replace

import numpy as np

from unfilled.data.cohort.splits import Split, spaced
from unfilled.features.damage import with_copies
from unfilled.features.feeds import Feeds
from unfilled.features.view import View
from unfilled.models.base import Part, Problem
from unfilled.tasks.base import Targets, Task
from unfilled.tasks.classification import Classification

IS_COPY = Classification(np.arange(2), 1)

_MOST_COPIES = 50_000
_MOST_OBSERVATIONS = 20_000_000
"""In the samples that are copied. With `_MOST_COPIES`, it bounds the time and memory that copies add."""
_EMPTY_PRIOR = 10
"""As how many empty samples the base rate counts, beside those that training had."""


def with_damage(problem: Problem, n_each: int, rng: np.random.Generator) -> Problem:
    """The problem with about `n_each` damaged copies of every sample, which together weigh as much as it does."""
    feeds = Feeds.fit(problem.train.cohort, problem.view)
    train, trained_from = _extended(problem.train, problem, feeds, n_each, rng)
    validation = train
    held_from = trained_from
    if not problem.has_folds:
        validation, held_from = _extended(problem.validation, problem, feeds, n_each, rng)
    splits = [
        Split(
            np.flatnonzero(np.isin(trained_from, each.train)), np.flatnonzero(np.isin(held_from, each.held))
        )
        for each in problem.splits
    ]
    return replace(problem, train=train, validation=validation, splits=splits)


def _extended(
    part: Part, problem: Problem, feeds: Feeds, n_each: int, rng: np.random.Generator
) -> tuple[Part, np.ndarray]:
    """The part with its copies, and the position of the sample that each of them all comes from."""
    usual_size = problem.view.window.runs(part.cohort)[1].sum() / len(part) + 1
    n_copies = max(min(n_each * len(part), _MOST_COPIES, int(_MOST_OBSERVATIONS / usual_size)), 1)
    copied = spaced(n_each * len(part), n_copies) // n_each
    origin = np.concatenate([np.arange(len(part)), copied])
    targets = part.targets[origin]
    targets.weights[len(part) :] *= min(len(part) / n_copies, 1)
    strata = problem.task.strata(part.targets)[copied]
    both = with_copies(part.cohort, problem.view, feeds, copied, strata, rng)
    return Part(both, targets, part.groups[origin], n_copies), origin


def without_copies(problem: Problem) -> Problem:
    """The problem of a model that neither learns from the copies nor stops by them, but predicts those held out."""
    train = problem.train
    validation = problem.validation
    if not train.n_copies:
        return problem
    targets = Targets(validation.targets.values, validation.targets.weights * ~validation.is_copy)
    splits = [Split(each.train[each.train < train.n_real], each.held) for each in problem.splits]
    real = train[np.arange(train.n_real)]
    return replace(problem, train=real, validation=replace(validation, targets=targets), splits=splits)


def telling_copies(problem: Problem) -> Problem:
    """The problem of telling the copies from the real samples, as `IS_COPY`."""

    def relabelled(part: Part) -> Part:
        return replace(part, targets=Targets(part.is_copy.astype(np.int64), part.targets.weights))

    train = relabelled(problem.train)
    validation = train if problem.has_folds else relabelled(problem.validation)
    return replace(problem, task=IS_COPY, train=train, validation=validation)


def empty_outputs(task: Task, view: View, part: Part) -> np.ndarray:
    """The outputs for a sample with nothing observed: the rate of such samples, or the base rate where they are few."""
    weights = part.targets.weights * (view.is_empty(part.cohort) + _EMPTY_PRIOR / len(part))
    return task.best_constant(Targets(part.targets.values, weights))
