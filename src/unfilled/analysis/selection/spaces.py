"""The settings that `tune` searches. A list holds choices, and a tuple is a range from low to high."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from sklearn.base import clone

from unfilled.errors import InputError, choices, quoted
from unfilled.estimators.supervised import Supervised
from unfilled.models import registry
from unfilled.models.base import Model
from unfilled.models.ensemble import Ensemble, distinct_names

Space = dict[str, Any]

_NETWORK = {
    "learning_rate": (2e-4, 5e-3),
    "hide": (0.0, 0.5),
    "dropout": (0.0, 0.5),
    "d_model": [32, 64, 128],
}
_ROWS = {
    "learning_rate": (1e-3, 3e-2),
    "hide": (0.0, 0.6),
    "d_model": [32, 64, 128, 256],
    "n_layers": [1, 2, 3],
}
_PAPER = {
    "d_model": [112, 128, 144, 160],
    "d_feedforward": list(range(64, 257, 16)),
    "learning_rate": [3e-3, 3e-4, 3e-5],
}
SPACES: dict[str, Space] = {
    "summit": _PAPER | {"n_heads": [1, 2], "n_layers": [1, 2, 4, 8], "down_factor": [2, 4, 6, 8]},
    "transformer": _PAPER | {"n_layers": [1, 2, 4, 8, 16]},
    "tcn": _NETWORK | {"n_layers": [2, 3, 4, 5]},
    "sand": _NETWORK | {"n_layers": [1, 2, 4], "reach": [3, 6, 12, 48], "n_factors": [4, 12, 24]},
    "mtan": _NETWORK | {"d_model": [64, 128, 256], "n_heads": [1, 2], "n_references": [16, 32, 64]},
    "strats": _NETWORK | {"n_layers": [1, 2, 3], "pretraining": [0.0, 0.5, 1.0]},
    "grud": _NETWORK | {"d_model": [32, 64, 128, 256]},
    "setgru": _NETWORK | {"d_model": [96, 192, 256], "learning_rate": (2e-3, 2e-2), "forecast": (0.5, 20.0)},
    "anynet": _ROWS | {"d_encoder": [8, 16, 32], "weight_decay": (1e-2, 1.0)},
    "mlp": _ROWS | {"weight_decay": (1e-2, 1.0)},
    "linear": {"bend": (0.0, 1.0), "scaling": ["zscore", "quantile"]},
    "boosting": {
        "n_leaves": (4, 64),
        "min_leaf_size": (2, 100),
        "column_share": (0.05, 1.0),
        "l2": (0.1, 50.0),
    },
    "forest": {"n_trees": [100, 300], "min_leaf_size": (1, 30), "column_share": (0.01, 0.5)},
    "xgboost": {
        "learning_rate": (0.02, 0.3),
        "max_depth": (2, 8),
        "column_share": (0.1, 1.0),
        "l2": (0.1, 50.0),
    },
}
_OF_THE_ESTIMATOR = ("window", "step")


def _parts(model: Model) -> dict[str, Model]:
    """The settings objects by the beginning of their settings' names: `"boosting__"` for an ensemble's member."""
    if not isinstance(model, Ensemble):
        return {"": model}
    members = list(model.members or ())
    return {f"{name}__": each for name, each in zip(distinct_names(members), members, strict=True)}


def space_for(model: Model, given: Any, fixed: Model) -> Space:
    """The user's space, checked; or the model's own, less the settings that the user has changed in `fixed`."""
    parts = _parts(model)
    if given is None:
        changed = {
            prefix + name
            for prefix, each in _parts(fixed).items()
            for name, value in each.get_params().items()
            if value != getattr(type(each)(), name)
        }
        own = {
            p + name: x
            for p, each in parts.items()
            for name, x in SPACES.get(registry.name_of(each), {}).items()
        }
        given = {name: values for name, values in own.items() if name not in changed}
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            'There is nothing to tune. Pass space=, such as {"n_layers": [1, 2], "hide": (0.0, 0.5)}.'
        )
    known = [
        *(prefix + name for prefix, each in parts.items() for name in each.get_params()),
        *_OF_THE_ESTIMATOR,
    ]
    space = {str(name).removeprefix("model__"): _checked(name, values) for name, values in given.items()}
    if unknown := [name for name in space if name not in known]:
        raise InputError(f"The model has no setting {quoted(unknown[0])}. {choices(unknown[0], known)}")
    for name, values in space.items():
        member, bar, last = name.rpartition("__")
        rule = parts[member + bar]._rules.get(last) if name not in _OF_THE_ESTIMATOR else None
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


def drawn(trial: Any, space: Space) -> dict[str, Any]:
    """Optuna's next settings. A range that spans a factor of 10 is drawn on a log scale."""

    def one(name: str, values: Any) -> Any:
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        low, high = values
        is_whole = isinstance(low, Integral) and isinstance(high, Integral)
        return (trial.suggest_int if is_whole else trial.suggest_float)(
            name, low, high, log=0 < 10 * low <= high
        )

    return {name: one(name, values) for name, values in space.items()}


def with_settings(estimator: Supervised, settings: dict[str, Any]) -> Supervised:
    """A copy, whose `model` must be a settings object, with any members as settings objects too."""
    estimator = clone(estimator)
    parts = _parts(estimator.model)
    for full, value in settings.items():
        member, bar, name = full.rpartition("__")
        (estimator if full in _OF_THE_ESTIMATOR else parts[member + bar]).set_params(**{name: value})
    return estimator
