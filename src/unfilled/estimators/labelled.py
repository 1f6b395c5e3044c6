"""Pairing samples with their outcomes and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cells.ids import check_whole_subjects
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, counted, kw, warn
from unfilled.estimators.inputs import Layout
from unfilled.estimators.weights import Weighting, as_counts, weight_column, weights_of
from unfilled.features.fingerprint import digest
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import Outcome, check_kind, parse_outcome


@dataclass(frozen=True, eq=False)
class Labelled:
    """Samples, each with an outcome, a weight and a group."""

    layout: Layout
    cohort: CohortData
    outcome: Outcome
    values: np.ndarray
    """See `Task.values`."""
    weights: np.ndarray
    weighting: Weighting
    groups: np.ndarray
    kept: np.ndarray
    """The positions of these samples among those that were given."""
    n_given: int

    def select(self, per_sample: Any) -> np.ndarray | None:
        """Of an array with an entry for each sample that was given, those of these samples."""
        return None if per_sample is None else np.asarray(per_sample)[self.kept]

    @property
    def on_events(self) -> bool:
        return self.cohort.store.clock is not None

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
        arrays = [
            self.values.tolist(),
            self.groups.tolist(),
            *[self.weights.tolist()] * bool(self.weighting.words),
        ]
        named = self.outcome.state()
        if isinstance(named, dict):  # The values show what these do, and format 1 had neither.
            named = {key: each for key, each in named.items() if key not in ("censored", "origin")}
        return [digest(self.cohort), self.layout.facts(), named, *arrays]

    def to_learn_from(self) -> "Labelled":
        """The samples that have a weight, with those weights as a fit takes them."""
        data = self if self.weights.all() else self[self.weights > 0]
        return replace(data, weights=as_counts(data.weights))

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        per_sample = ("cohort", "values", "weights", "groups", "kept")
        return replace(self, **{name: getattr(self, name)[rows] for name in per_sample})


def with_outcomes(
    layout: Layout,
    cohort: CohortData,
    outcome: Outcome,
    task: type[Task],
    sample_weight: Any,
    argument: str = "y",
) -> Labelled:
    """The samples that have the outcome, which the user gave as `argument`."""
    check_kind(outcome, task.named_by, argument)
    kept, written = outcome.select(cohort, argument)
    values = task.values(written, cohort)
    weights = weights_of(cohort, kept, outcome, sample_weight)
    return Labelled(layout, cohort[kept], outcome, values, *weights, cohort.groups[kept], kept, len(cohort))


def group_column(X: Any, groups: Any) -> str | None:
    """The column of `X` that `groups` names or was taken from, which is then no input."""
    if isinstance(groups, str):
        return groups
    name = getattr(groups, "name", None)
    return name if isinstance(name, str) and name in getattr(X, "columns", ()) else None


def training_data(
    X: Any, y: Any, groups: Any, task: type[Task], sample_weight: Any = None, beside: Sequence[str] = ()
) -> Labelled:
    """The data of a fit, from its arguments. The columns of a frame `beside` the outcome are no inputs either."""
    outcome = parse_outcome(y)
    column = weight_column(X, sample_weight)
    named = tuple(dict.fromkeys([*outcome.columns, *([column] if column else []), *beside]))
    layout, cohort = Layout.fit(X, outcomes=named, group=group_column(X, groups))
    roles = replace(layout.roles, outcomes=tuple(dict.fromkeys([*layout.roles.outcomes, *named])))
    data = with_outcomes(replace(layout, roles=roles), cohort, outcome, task, column or sample_weight)
    return replace(data, groups=groups_of(cohort, groups)[data.kept])


def unlabelled_data(X: Any, y: Any, groups: Any) -> tuple[Layout, CohortData, np.ndarray]:
    """The layout, samples and groups of a fit without an outcome. A column that `y` or `groups` names is no input."""
    layout, cohort = Layout.fit(X, outcomes=parse_outcome(y).columns, group=group_column(X, groups))
    if isinstance(X, Cohort) and isinstance(y, str):
        X.labels(y)  # Refuses the name of an input, which a cohort cannot set aside.
    return layout, cohort, groups_of(cohort, groups)


def validation_data(
    train: Labelled,
    X_val: Any,
    y_val: Any,
    owner: str,
    task: type[Task],
    names: tuple[str, str] = ("X_val", "y_val"),
    sample_weight: Any = None,
) -> Labelled | None:
    """The user's held-out data, if any, given as the arguments `names`.

    `y_val` and `sample_weight` are by default the columns that the training data had them in.
    """
    if X_val is None:
        if y_val is not None:
            raise InputError(f"{names[1]} needs {names[0]}. Pass both, or neither.")
        return None
    outcome = parse_outcome(train.outcome.state() if y_val is None else y_val)
    column = weight_column(X_val, sample_weight)
    cohort = train.layout.cohort(X_val, owner, (*outcome.columns, *([column] if column else [])))
    if sample_weight is None and train.weighting.column in cohort.samples.outcomes:
        sample_weight = train.weighting.column
    if sample_weight is None and train.weighting.is_given:
        warn(f"X has weights and {names[0]} has none, so its samples are taken to stand for everyone alike.")
    samples = train.cohort.samples
    if all(each.has_ids or each.roles.group for each in (samples, cohort.samples)):
        own, other = (set(each.groups.astype(str).tolist()) for each in (train.cohort, cohort))
        if n_shared := len(own & other):
            warn(
                f"The held-out data shares {counted(n_shared, 'group')} with the training data, so the model looks "
                "better on it than it is. Keep all of a patient's samples on one side."
            )
    return with_outcomes(train.layout, cohort, outcome, task, sample_weight, names[1])


def regrouped(data: Labelled, groups: Any) -> Labelled:
    """The data with the `groups` that the user gave for all of `X`, if any."""
    if groups is None:
        return data
    is_for_all = not isinstance(groups, str) and np.shape(groups) == (data.n_given,)
    return replace(data, groups=groups_of(data.cohort, data.select(groups) if is_for_all else groups))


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
    check_whole_subjects(cohort.ids if cohort.samples.links else cohort.groups, given, f"{kw.groups}")
    return given
