"""What estimators with an outcome share: pairing samples with it, and holding some out."""

from dataclasses import replace
from typing import Any

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.data.splits import hold_out
from unfilled.errors import InputError, counted, quoted, warn
from unfilled.estimators.inputs import Layout

VALIDATION_SHARE = 0.2


def labelled(cohort: Cohort, y: Any, name: str = "y") -> tuple[np.ndarray, Any]:
    """The positions of the samples that have an outcome, and those outcomes.

    Where `y` names an outcome, samples without one are left out, with a warning.
    """
    if y is None:
        raise InputError(
            f"This requires {name} to be passed, but the target {name} is None. "
            "Pass an array, or the name of an outcome."
        )
    if not isinstance(y, str):
        n_values = len(y) if hasattr(y, "__len__") else np.asarray(y).size
        if n_values != len(cohort):
            raise InputError(
                f"{name} has {counted(n_values, 'value')} for {counted(len(cohort), 'sample')}. Pass one for "
                "each sample, in sample order, or the name of an outcome."
            )
        return np.arange(len(cohort)), y
    values = cohort._outcome(y)
    kept = values.is_not_null().arg_true().to_numpy()
    if not len(kept):
        raise InputError(f"Outcome {quoted(y)} is empty for every sample. Choose another, or fill it in.")
    if len(kept) < len(cohort):
        warn(f"{quoted(y)} is empty for {counted(len(cohort) - len(kept), 'sample')}, left out.")
    return kept, values.drop_nulls()


def name_in(argument: Any) -> str | None:
    return argument if isinstance(argument, str) else None


def training_data(X: Any, y: Any, groups: Any) -> tuple[Layout, Cohort, Any, np.ndarray]:
    """The layout of `X`, its labelled samples, their outcomes and their groups."""
    layout, cohort = Layout.fit(X, target=name_in(y), group=name_in(groups))
    kept, outcomes = labelled(cohort, y)
    if isinstance(y, str) and y not in layout.roles.outcomes:
        layout = replace(layout, roles=replace(layout.roles, outcomes=(*layout.roles.outcomes, y)))
    return layout, cohort[kept], outcomes, groups_of(cohort, groups)[kept]


def groups_of(cohort: Cohort, groups: Any) -> np.ndarray:
    """The group of each sample: the cohort's own, or `groups`, an array or an outcome's name."""
    roles = cohort._samples.roles
    if groups is None or (isinstance(groups, str) and roles is not None and groups == roles.group):
        return cohort.groups
    given = np.asarray(cohort.labels(groups) if isinstance(groups, str) else groups)
    if given.shape != cohort.shape:
        raise InputError(
            f"groups has shape {given.shape} for {counted(len(cohort), 'sample')}. Pass one for each."
        )
    return given.astype(str) if given.dtype == object else given


def check_window(layout: Layout, cohort: Cohort, window: Any) -> None:
    if window is None and cohort._store.clock is not None and cohort._end is None and layout.n_steps is None:
        raise InputError(
            "A fit on events needs window= or a prediction time (end=), because the length of a record can "
            'reveal its outcome. To use whole records all the same, pass window="all".'
        )


def own_validation(
    groups: np.ndarray, classes: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The positions to train on and to validate on. A handful of samples would validate nothing."""
    train, validation = hold_out(groups, VALIDATION_SHARE, classes, rng)
    if len(validation) < 5:
        warn(
            "There are too few samples or groups to hold any out, so the model is not validated or calibrated."
        )
        return np.arange(len(groups)), validation[:0]
    return train, validation
