"""Each model's name, and the settings class that builds and fits it."""

import importlib
from typing import TYPE_CHECKING, Any, cast

from sklearn.base import clone

from unfilled.errors import InputError, choices, listed, quoted
from unfilled.models.base import Model
from unfilled.tasks.base import Task

if TYPE_CHECKING:
    from unfilled.models.networks.rows import RowModel

MODELS: dict[str, type[Model] | str] = {
    "auto": "ensemble.Ensemble",
    "summit": "networks.summit.Summit",
    "anynet": "networks.rows.AnyNet",
    "mlp": "networks.rows.MLP",
    "boosting": "boosting.Boosting",
    "linear": "linear.Linear",
    "additive": "additive.Additive",
    "setgru": "networks.setgru.SetGRU",
    "forest": "tree_baselines.Forest",
    "xgboost": "tree_baselines.XGBoost",
    "transformer": "networks.baselines.Transformer",
    "tcn": "networks.baselines.TCN",
    "sand": "networks.baselines.SAnD",
    "mtan": "networks.baselines.MTAN",
    "strats": "networks.baselines.STraTS",
    "grud": "networks.baselines.GRUD",
}
"""A class, or its place in this package. That is imported on first use, so that only a network loads torch."""


def model_type(name: str) -> type[Model]:
    if not isinstance(entry := MODELS[name], str):
        return entry
    module, _, attribute = entry.rpartition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), attribute)


def name_of(model: Model) -> str:
    kind = type(model)
    place = f"{kind.__module__}.{kind.__qualname__}".removeprefix(f"{__package__}.")
    for name, entry in MODELS.items():
        if entry in (kind, place):
            return name
    raise InputError(f"{kind.__name__} is not a registered model, so a file could not name it.")


def resolve(model: Any, on_events: bool = True, task: type[Task] | None = None) -> Model:
    """A private, checked copy of the settings that an estimator's `model=` stands for."""
    if isinstance(model, str) and model not in MODELS:
        raise InputError(f"There is no model {quoted(model)}. {choices(model, MODELS)}")
    if not isinstance(model, str | Model):
        raise InputError(f"model must be a name or a settings object such as models.Summit(), not {model!r}.")
    settings = model_type(model)() if isinstance(model, str) else clone(model)
    settings._check()
    if settings._needs_events and not on_events:
        able = [name for name in MODELS if not model_type(name)._needs_events]
        raise InputError(
            f"The model {quoted(name_of(settings))} needs events with times, but this is a table. "
            f"Use one of {listed(able, 20)}."
        )
    if task is not None and not settings._serves(task):
        raise InputError(
            f'{task.words[1].capitalize()} cannot use the model {quoted(name_of(settings))}. For trees, use "boosting".'
        )
    return settings


def resolve_unsupervised(model: Any, estimator: str) -> "RowModel":
    """The same for the named estimator without an outcome, which needs an autoencoder."""
    settings = resolve("anynet" if isinstance(model, str) and model == "auto" else model)
    if not settings._takes_rows:
        able = [name for name in MODELS if model_type(name)._takes_rows]
        raise InputError(
            f"{estimator} cannot use the model {quoted(name_of(settings))}. Use one of {listed(able)}."
        )
    return cast("RowModel", settings)


def state_of(model: Model) -> dict[str, Any]:
    settings = model.get_params(deep=False)
    if members := settings.get("members"):
        settings["members"] = [each if isinstance(each, str) else state_of(each) for each in members]
    return {"name": name_of(model), "settings": settings}


def from_state(state: dict[str, Any]) -> Model:
    settings = dict(state["settings"])
    if members := settings.get("members"):
        settings["members"] = [each if isinstance(each, str) else from_state(each) for each in members]
    model = model_type(state["name"])(**settings)
    model._check()
    return model
