"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from typing import TYPE_CHECKING, Any

from unfilled.models import registry

if TYPE_CHECKING:
    from unfilled.models.additive import Additive as Additive
    from unfilled.models.boosting import Boosting as Boosting
    from unfilled.models.ensemble import Ensemble as Ensemble
    from unfilled.models.linear import Linear as Linear
    from unfilled.models.networks.baselines import GRUD as GRUD
    from unfilled.models.networks.baselines import MTAN as MTAN
    from unfilled.models.networks.baselines import TCN as TCN
    from unfilled.models.networks.baselines import SAnD as SAnD
    from unfilled.models.networks.baselines import STraTS as STraTS
    from unfilled.models.networks.baselines import Transformer as Transformer
    from unfilled.models.networks.rows import MLP as MLP
    from unfilled.models.networks.rows import AnyNet as AnyNet
    from unfilled.models.networks.setgru import SetGRU as SetGRU
    from unfilled.models.networks.summit import Summit as Summit
    from unfilled.models.tree_baselines import Forest as Forest
    from unfilled.models.tree_baselines import XGBoost as XGBoost

_KEYS = {str(entry).rpartition(".")[2]: key for key, entry in registry.MODELS.items()}
"""The registry's key for the name of each class."""
__all__ = list(_KEYS)


def __getattr__(name: str) -> Any:
    if name in _KEYS:
        return registry.model_type(_KEYS[name])
    raise AttributeError(f"module 'unfilled.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
