"""Each model's name, and the settings class that builds and fits it."""

from typing import Any

from sklearn.base import clone

from unfilled.errors import InputError, choices, quoted
from unfilled.models.base import Model
from unfilled.models.summit import Summit

MODELS: dict[str, type[Model]] = {
    "summit": Summit,
}


def resolve(model: Any) -> Model:
    """A private, checked copy of the settings that an estimator's `model=` stands for."""
    if isinstance(model, str):
        name = "summit" if model == "auto" else model
        if name not in MODELS:
            raise InputError(f"There is no model {quoted(model)}. {choices(model, ['auto', *MODELS])}")
        return MODELS[name]()
    if not isinstance(model, Model):
        raise InputError(f"model must be a name or a settings object such as models.Summit(), not {model!r}.")
    settings = clone(model)
    settings._check()
    return settings


def name_of(model: Model) -> str:
    for name, kind in MODELS.items():
        if type(model) is kind:
            return name
    raise InputError(f"{type(model).__name__} is not a registered model, so a file could not name it.")


def state_of(model: Model) -> dict[str, Any]:
    return {"name": name_of(model), "settings": model.get_params(deep=False)}


def from_state(state: dict[str, Any]) -> Model:
    return resolve(MODELS[state["name"]](**state["settings"]))
