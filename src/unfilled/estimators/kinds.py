"""Which estimator a model file holds, and which one an outcome calls for."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from unfilled.data.cells.cells import Tally
from unfilled.data.cells.frames import series_of
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, choices, kw, quoted
from unfilled.estimators import autoencoder, classifier, clusterer, regressor, survival  # noqa: F401
from unfilled.estimators.base import ESTIMATORS  # The modules above fill it.
from unfilled.estimators.stored import model_file
from unfilled.estimators.supervised import Supervised
from unfilled.models import registry
from unfilled.tasks.outcome import is_survival

_MOST_NUMBERED_CLASSES = 20


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`, on any machine and with any earlier release."""
    with model_file.reading(path) as state:
        for name, known in ((state["estimator"], ESTIMATORS), (state["model"]["name"], registry.MODELS)):
            if name not in known:
                raise model_file.UnusableFile(
                    f"{path} holds a {quoted(name)}, which is not defined here. Import the code that defines it "
                    "first. If there is none, the file is damaged."
                )
        return ESTIMATORS[state["estimator"]]._from_state(state)


def by_task_word() -> dict[str, type[Supervised]]:
    """For each word that `task=` takes, the first estimator that was defined for that task."""
    kinds = (kind for kind in reversed(ESTIMATORS.values()) if issubclass(kind, Supervised))
    return {word: kind for kind in kinds if hasattr(kind, "_task_type") for word in kind._task_type.words}


def estimator_type(
    task: str | None, cohort: Cohort | CohortData, y: Any, say: Callable[[str], None]
) -> type[Supervised]:
    """The estimator for `task` or, without one, for what `y` shows. A guess that may be wrong is told to `say`."""
    if task is None:
        task = "survive" if is_survival(y) else _task_of(data_of(cohort), y, say)
    if task not in (kinds := by_task_word()):
        verbs = sorted({kind._task_type.words[0] for kind in kinds.values()})
        raise InputError(f"There is no task {quoted(task)}. {choices(task, verbs)}")
    return kinds[task]


def _task_of(cohort: CohortData, y: Any, say: Callable[[str], None]) -> str:
    """`"regress"` for numbers that have fractions or are many, even among a few texts; else `"classify"`."""
    column = cohort.outcome(y) if isinstance(y, str) else series_of(np.ravel(y).tolist())
    tally = Tally.of(outcome_table(column, cohort).parse(column))
    name = quoted(y) if isinstance(y, str) else "y"
    has_fractions = any("." in number for number in tally.numbers)
    if not tally.is_numeric or (len(tally.numbers) <= 2 and not has_fractions):
        return "classify"
    if len(tally.numbers) > _MOST_NUMBERED_CLASSES or has_fractions:
        say(f"{name} is taken as a quantity. If it is a class, pass {kw.task('classify')}.")
        return "regress"
    say(f"{name} is taken as {len(tally.numbers)} classes. If it is a quantity, pass {kw.task('regress')}.")
    return "classify"
