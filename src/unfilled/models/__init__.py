"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from typing import TYPE_CHECKING, Any

from unfilled.models import registry

if TYPE_CHECKING:
    from unfilled.models.boosting import Boosting
    from unfilled.models.ensemble import Ensemble
    from unfilled.models.linear import Linear
    from unfilled.models.networks.baselines import GRUD, MTAN, TCN, SAnD, STraTS, Transformer
    from unfilled.models.networks.rows import MLP, AnyNet
    from unfilled.models.networks.setgru import SetGRU
    from unfilled.models.networks.summit import Summit
    from unfilled.models.tree_baselines import Forest, XGBoost

__all__ = [
    "GRUD",
    "MLP",
    "MTAN",
    "TCN",
    "AnyNet",
    "Boosting",
    "Ensemble",
    "Forest",
    "Linear",
    "SAnD",
    "STraTS",
    "SetGRU",
    "Summit",
    "Transformer",
    "XGBoost",
]


def __getattr__(name: str) -> Any:
    for key, entry in registry.MODELS.items():
        if str(entry).endswith(f".{name}"):
            return registry.model_type(key)
    raise AttributeError(f"module 'unfilled.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
