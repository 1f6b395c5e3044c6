"""Pairing samples with their outcomes and groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cells.ids import check_whole_subjects
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, counted, listed, quoted, warn
from unfilled.estimators.inputs import Layout
from unfilled.features.fingerprint import digest

Values = Callable[[Any, CohortData], np.ndarray]
"""An estimator's way from the outcomes that a user gives to one checked array."""
_SURVIVAL_KEYWORDS = {"time", "event", "event_value", "recurrent"}


def _outcomes(cohort: CohortData, y: Any, name: str) -> tuple[np.ndarray, Any]:
    """The positions of the samples that have an outcome, and those outcomes.

    Where `y` names an outcome, samples without one are left out, with a warning.
    """
    if y is None:
        raise InputError(
            f"This requires {name} to be passed, but the target {name} is None. "
            "Pass an array, or the name of an outcome."
        )
    if isinstance(y, Mapping):
        return np.arange(len(cohort)), Cohort(cohort).survival(**y)
    if not isinstance(y, str):
        n_values = len(y) if hasattr(y, "__len__") else np.asarray(y).size
        if n_values != len(cohort):
            raise InputError(
                f"{name} has {counted(n_values, 'value')} for {counted(len(cohort), 'sample')}. Pass one for "
                "each sample, in sample order, or the name of an outcome."
            )
        return np.arange(len(cohort)), y
    values = cohort.outcome(y)
    kept = values.is_not_null().arg_true().to_numpy()
    if not len(kept):
        raise InputError(f"Outcome {quoted(y)} is empty for every sample. Choose another, or fill it in.")
    if len(kept) < len(cohort) and cohort.rule_for(y) is None:
        warn(f"{quoted(y)} is empty for {counted(len(cohort) - len(kept), 'sample')}, left out.")
    return kept, values.drop_nulls()


def names_in(y: Any) -> tuple[str, ...]:
    """The outcomes or columns that `y` names, which are then no inputs."""
    if not isinstance(y, Mapping):
        return (y,) if isinstance(y, str) else ()
    if not {"time", "event"} <= set(y) <= _SURVIVAL_KEYWORDS:
        raise InputError(
            f'A dict as y names a survival outcome by "time", "event" and, if needed, "event_value", not {listed(y)}.'
        )
    return tuple(dict.fromkeys([*names(y["time"]), *names(y["event"])]))


@dataclass(frozen=True, eq=False)
class Labelled:
    """Samples, each with an outcome and a group."""

    layout: Layout
    cohort: CohortData
    outcomes: np.ndarray
    groups: np.ndarray
    target: Any
    """The outcome's name, or the dict of a survival outcome's names, if it was given so."""
    kept: np.ndarray
    """The positions of these samples among those that were given."""
    n_given: int

    def select(self, per_sample: Any) -> np.ndarray | None:
        return None if per_sample is None else np.asarray(per_sample)[self.kept]

    @property
    def is_grouped(self) -> bool:
        """Whether the data says which samples belong together, or some do."""
        samples = self.cohort.samples
        is_named = samples.has_ids or samples.roles.group in samples.roles.columns
        return is_named or bool(samples.links) or self.has_repeats

    @property
    def has_repeats(self) -> bool:
        """Whether the user's groups hold several samples, so that later data needs groups too."""
        is_found = bool(self.cohort.samples.links) and np.array_equal(self.groups, self.cohort.groups)
        return not is_found and len(np.unique(self.groups)) < len(self.groups)

    def facts(self) -> list[Any]:
        """All that a fit on these samples depends on, as JSON values."""
        return [
            digest(self.cohort),
            self.layout.facts(),
            self.target,
            self.outcomes.tolist(),
            self.groups.tolist(),
        ]

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        parts = (self.cohort[rows], self.outcomes[rows], self.groups[rows])
        return Labelled(self.layout, *parts, self.target, self.kept[rows], self.n_given)


def with_outcomes(layout: Layout, cohort: CohortData, y: Any, values: Values, name: str = "y") -> Labelled:
    target = None if not names_in(y) else y if isinstance(y, str) else dict(y)
    kept, outcomes = _outcomes(cohort, y, name)
    return Labelled(
        layout, cohort[kept], values(outcomes, cohort), cohort.groups[kept], target, kept, len(cohort)
    )


def group_column(X: Any, groups: Any) -> str | None:
    """The column of `X` that `groups` names or was taken from, which is then no input."""
    if isinstance(groups, str):
        return groups
    name = getattr(groups, "name", None)
    return name if isinstance(name, str) and name in getattr(X, "columns", ()) else None


def training_data(X: Any, y: Any, groups: Any, values: Values) -> Labelled:
    layout, cohort = Layout.fit(X, targets=names_in(y), group=group_column(X, groups))
    outcomes = tuple(dict.fromkeys([*layout.roles.outcomes, *names_in(y)]))
    data = with_outcomes(replace(layout, roles=replace(layout.roles, outcomes=outcomes)), cohort, y, values)
    return replace(data, groups=groups_of(cohort, groups)[data.kept])


def validation_data(
    train: Labelled,
    X_val: Any,
    y_val: Any,
    owner: str,
    values: Values,
    names: tuple[str, str] = ("X_val", "y_val"),
) -> Labelled | None:
    """The user's held-out data, if any, given as the arguments `names`. `y_val` is by default the outcome's name."""
    if X_val is None:
        if y_val is not None:
            raise InputError(f"{names[1]} needs {names[0]}. Pass both, or neither.")
        return None
    y_val = train.target if y_val is None else y_val
    cohort = train.layout.cohort(X_val, owner, names_in(y_val))
    samples = train.cohort.samples
    if all(each.has_ids or each.roles.group for each in (samples, cohort.samples)):
        own, other = (set(each.groups.astype(str).tolist()) for each in (train.cohort, cohort))
        if n_shared := len(own & other):
            warn(
                f"{names[0]} shares {counted(n_shared, 'group')} with X, so the model looks better on it than it "
                "is. Split by group, as cohort.split does."
            )
    return with_outcomes(train.layout, cohort, y_val, values, names[1])


def groups_of(cohort: CohortData, groups: Any) -> np.ndarray:
    """The group of each sample: the cohort's own, or `groups`, an array or an outcome's name."""
    if groups is None or (isinstance(groups, str) and groups == cohort.roles.group):
        return cohort.groups
    given = np.asarray(cohort.outcome(groups) if isinstance(groups, str) else groups)
    if given.shape != (len(cohort),):
        raise InputError(
            f"groups has shape {given.shape} for {counted(len(cohort), 'sample')}. Pass one for each."
        )
    if any(str(group) in ("None", "nan", "<NA>", "NaT") for group in given.tolist()):
        raise InputError("groups is empty for some samples. Give each sample its group.")
    given = given.astype(str) if given.dtype == object else given
    check_whole_subjects(cohort.ids if cohort.samples.links else cohort.groups, given, "groups=")
    return given


def check_window(data: Labelled, window: Any) -> None:
    open_ended = data.cohort.store.clock is not None and data.cohort.end is None
    if window is None and open_ended and data.layout.n_steps is None:
        raise InputError(
            "A fit on events needs window= or a prediction time (end=), because the length of a record can "
            'reveal its outcome. To use whole records all the same, pass window="all".'
        )
