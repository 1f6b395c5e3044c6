"""Which estimator an outcome calls for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unfilled.data.cells.cells import Tally
from unfilled.data.cells.frames import series_of
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, choices, quoted
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.survival import Survival

_ESTIMATORS: dict[str, type[Supervised]] = {"classify": Classifier, "regress": Regressor, "survive": Survival}
_NOUNS = {"classification": "classify", "regression": "regress", "survival": "survive"}
_MOST_NUMBERED_CLASSES = 20


def estimator_type(
    task: str | None, cohort: Cohort | CohortData, y: Any, say: Callable[[str], None]
) -> type[Supervised]:
    """That of `task`, or without one what `y` shows. A guess that may be wrong is told to `say`."""
    if task is None:
        is_survival = isinstance(y, dict) or getattr(getattr(y, "dtype", None), "names", None)
        task = "survive" if is_survival else _task_of(data_of(cohort), y, say)
    if (task := _NOUNS.get(task, task)) not in _ESTIMATORS:
        raise InputError(f"There is no task {quoted(task)}. {choices(task, _ESTIMATORS)}")
    return _ESTIMATORS[task]


def _task_of(cohort: CohortData, y: Any, say: Callable[[str], None]) -> str:
    """Numbers are a quantity if they have fractions or are many. Text that is mostly numbers is too."""
    column = cohort.outcome(y) if isinstance(y, str) else series_of(np.ravel(y).tolist())
    tally, name = (
        Tally.of(outcome_table(column, cohort).parse(column)),
        quoted(y) if isinstance(y, str) else "y",
    )
    has_fractions = any("." in number for number in tally.numbers)
    if not tally.is_numeric or (len(tally.numbers) <= 2 and not has_fractions):
        return "classify"
    if len(tally.numbers) > _MOST_NUMBERED_CLASSES or has_fractions:
        say(f'{name} is taken as a quantity. If it is a class, pass task="classify".')
        return "regress"
    say(f'{name} is taken as {len(tally.numbers)} classes. If it is a quantity, pass task="regress".')
    return "classify"
