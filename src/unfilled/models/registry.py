"""Each model's name, and the settings class that builds and fits it."""

from typing import Any

from sklearn.base import clone

from unfilled.errors import InputError, choices, listed, quoted
from unfilled.models.base import Model
from unfilled.models.networks.rows import RowModel

MODELS: dict[str, type[Model]] = {}
"""Filled in `models/__init__.py`, because an ensemble both is a model and looks models up."""


def resolve(model: Any, on_events: bool = True, survival: bool = False) -> Model:
    """A private, checked copy of the settings that an estimator's `model=` stands for."""
    if isinstance(model, str) and model not in MODELS:
        raise InputError(f"There is no model {quoted(model)}. {choices(model, MODELS)}")
    if not isinstance(model, str | Model):
        raise InputError(f"model must be a name or a settings object such as models.Summit(), not {model!r}.")
    settings = MODELS[model]() if isinstance(model, str) else clone(model)
    settings._check()
    if settings._needs_events and not on_events:
        able = [name for name, kind in MODELS.items() if not kind._needs_events]
        raise InputError(
            f"The model {quoted(name_of(settings))} needs events with times, but this is a table. "
            f"Use one of {listed(able, 20)}."
        )
    if survival and not settings._survives:
        raise InputError(
            f'Survival cannot use the model {quoted(name_of(settings))}. For trees, use "boosting".'
        )
    return settings


def resolve_unsupervised(model: Any, estimator: str) -> RowModel:
    settings = resolve("anynet" if isinstance(model, str) and model == "auto" else model)
    if not isinstance(settings, RowModel):
        able = [name for name, kind in MODELS.items() if issubclass(kind, RowModel)]
        raise InputError(
            f"{estimator} cannot use the model {quoted(name_of(settings))}. Use one of {listed(able)}."
        )
    return settings


def name_of(model: Model) -> str:
    for name, kind in MODELS.items():
        if type(model) is kind:
            return name
    raise InputError(f"{type(model).__name__} is not a registered model, so a file could not name it.")


def state_of(model: Model) -> dict[str, Any]:
    settings = model.get_params(deep=False)
    if members := settings.get("members"):
        settings["members"] = [each if isinstance(each, str) else state_of(each) for each in members]
    return {"name": name_of(model), "settings": settings}


def from_state(state: dict[str, Any]) -> Model:
    settings = dict(state["settings"])
    if members := settings.get("members"):
        settings["members"] = [each if isinstance(each, str) else from_state(each) for each in members]
    model = MODELS[state["name"]](**settings)
    model._check()
    return model
