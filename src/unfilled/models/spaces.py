"""The settings that `tune` searches. A list holds choices, and a tuple is a range from low to high."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from sklearn.base import clone

from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, choices, kw, quoted
from unfilled.models import registry
from unfilled.models.base import Model, changed_settings
from unfilled.models.ensemble import Ensemble, distinct_names

Space = dict[str, Any]

OF_THE_ESTIMATOR = ("window", "step")
"""The arguments of an estimator that a space may have beside the model's settings."""


def with_members(model: Model, cohort: CohortData) -> Model:
    """A copy in which an ensemble lists its members as settings objects, so that a search can change them."""
    if isinstance(model, Ensemble):
        return clone(model).set_params(members=model._members(cohort))
    return clone(model)


def by_prefix(model: Model) -> dict[str, Model]:
    """The settings objects by the beginning of their settings' names: `"boosting__"` for an ensemble's member."""
    if not isinstance(model, Ensemble):
        return {"": model}
    members = [each if isinstance(each, Model) else registry.resolve(each) for each in model.members or ()]
    return {f"{name}__": each for name, each in zip(distinct_names(members), members, strict=True)}


def space_for(model: Model, given: Any, cohort: CohortData) -> Space:
    """The space that the user has `given`, checked; or the model's own, less the settings that the user changed."""
    parts = by_prefix(with_members(model, cohort))
    if given is None:
        changed = {
            prefix + name for prefix, each in by_prefix(model).items() for name in changed_settings(each)
        }
        own = {prefix + name: x for prefix, each in parts.items() for name, x in each._space.items()}
        given = {name: values for name, values in own.items() if name not in changed}
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f'There is nothing to tune. Pass {kw.space}, such as {{"n_layers": [1, 2], "hide": (0.0, 0.5)}}.'
        )
    known = [
        *(prefix + name for prefix, each in parts.items() for name in each.get_params()),
        *OF_THE_ESTIMATOR,
    ]
    space = {str(name).removeprefix("model__"): _checked(name, values) for name, values in given.items()}
    if unknown := [name for name in space if name not in known]:
        raise InputError(f"The model has no setting {quoted(unknown[0])}. {choices(unknown[0], known)}")
    for name, values in space.items():
        member, bar, last = name.rpartition("__")
        rule = parts[member + bar]._rules.get(last) if name not in OF_THE_ESTIMATOR else None
        if isinstance(values, tuple) and rule and rule.holds(sum(values) / 2):  # It takes fractions.
            space[name] = tuple(map(float, values))
    return space


def _checked(name: str, values: Any) -> Any:
    if isinstance(values, tuple):
        if len(values) == 2 and all(isinstance(x, Real) for x in values) and values[0] < values[1]:
            return values
    elif hasattr(values, "__iter__") and not isinstance(values, str):
        plain = [x.item() if hasattr(x, "item") else x for x in values]
        if plain and all(isinstance(x, str | int | float | None) for x in plain):
            return plain
    raise InputError(
        f"The space of {quoted(name)} must be a list of numbers or texts, or a tuple (low, high)."
    )
