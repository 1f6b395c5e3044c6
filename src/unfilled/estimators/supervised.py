"""What estimators with an outcome share: pairing samples with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.errors import InputError, counted, quoted, warn
from unfilled.estimators.inputs import Layout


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


@dataclass(frozen=True, eq=False)
class Labelled:
    """Samples, each with an outcome and a group."""

    layout: Layout
    cohort: Cohort
    outcomes: Any
    groups: np.ndarray
    target: str | None
    """The outcome's name, if it was given by one."""


def group_column(X: Any, groups: Any) -> str | None:
    """The column of `X` that `groups` names or was taken from, which is then no input."""
    if isinstance(groups, str):
        return groups
    name = name_in(getattr(groups, "name", None))
    return name if name is not None and name in getattr(X, "columns", ()) else None


def training_data(X: Any, y: Any, groups: Any) -> Labelled:
    layout, cohort = Layout.fit(X, target=name_in(y), group=group_column(X, groups))
    kept, outcomes = labelled(cohort, y)
    if isinstance(y, str) and y not in layout.roles.outcomes:
        layout = replace(layout, roles=replace(layout.roles, outcomes=(*layout.roles.outcomes, y)))
    return Labelled(layout, cohort[kept], outcomes, groups_of(cohort, groups)[kept], name_in(y))


def validation_data(train: Labelled, X_val: Any, y_val: Any, owner: str) -> Labelled | None:
    """The user's validation data, if any. `y_val` is by default the training outcome's name."""
    if X_val is None:
        if y_val is not None:
            raise InputError("y_val needs X_val. Pass both, or neither.")
        return None
    y_val = train.target if y_val is None else y_val
    cohort = train.layout.cohort(X_val, owner, name_in(y_val))
    kept, outcomes = labelled(cohort, y_val, "y_val")
    return Labelled(train.layout, cohort[kept], outcomes, cohort.groups[kept], name_in(y_val))


def groups_of(cohort: Cohort, groups: Any) -> np.ndarray:
    """The group of each sample: the cohort's own, or `groups`, an array or an outcome's name."""
    if groups is None or (isinstance(groups, str) and groups == cohort._samples.roles.group):
        return cohort.groups
    given = np.asarray(cohort.labels(groups) if isinstance(groups, str) else groups)
    if given.shape != cohort.shape:
        raise InputError(
            f"groups has shape {given.shape} for {counted(len(cohort), 'sample')}. Pass one for each."
        )
    if any(str(group) in ("None", "nan", "<NA>", "NaT") for group in given.tolist()):
        raise InputError("groups is empty for some samples. Give each sample its group.")
    return given.astype(str) if given.dtype == object else given


def check_window(data: Labelled, window: Any) -> None:
    open_ended = data.cohort._store.clock is not None and data.cohort._end is None
    if window is None and open_ended and data.layout.n_steps is None:
        raise InputError(
            "A fit on events needs window= or a prediction time (end=), because the length of a record can "
            'reveal its outcome. To use whole records all the same, pass window="all".'
        )
