"""Each model's name, and the settings class that builds and fits it."""

from typing import Any

from sklearn.base import clone

from unfilled.errors import InputError, choices, listed, quoted
from unfilled.models.anynet import AnyNet
from unfilled.models.base import Model
from unfilled.models.mlp import MLP
from unfilled.models.summit import Summit
from unfilled.models.tabular import RowModel

MODELS: dict[str, type[Model]] = {
    "summit": Summit,
    "anynet": AnyNet,
    "mlp": MLP,
}


def resolve(model: Any, *, auto: str) -> Model:
    """A private, checked copy of the settings that an estimator's `model=` stands for."""
    if isinstance(model, str):
        name = auto if model == "auto" else model
        if name not in MODELS:
            raise InputError(f"There is no model {quoted(model)}. {choices(model, ['auto', *MODELS])}")
        return MODELS[name]()
    if not isinstance(model, Model):
        raise InputError(f"model must be a name or a settings object such as models.Summit(), not {model!r}.")
    settings = clone(model)
    settings._check()
    return settings


def resolve_unsupervised(model: Any, estimator: str) -> RowModel:
    settings = resolve(model, auto="anynet")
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
    return {"name": name_of(model), "settings": model.get_params(deep=False)}


def from_state(state: dict[str, Any]) -> Model:
    model = MODELS[state["name"]](**state["settings"])
    model._check()
    return model
