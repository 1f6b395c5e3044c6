"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from unfilled.models import registry
from unfilled.models.anynet import AnyNet
from unfilled.models.boosting import Boosting
from unfilled.models.ensemble import Ensemble
from unfilled.models.linear import Linear
from unfilled.models.mlp import MLP
from unfilled.models.setgru import SetGRU
from unfilled.models.summit import Summit

__all__ = ["MLP", "AnyNet", "Boosting", "Ensemble", "Linear", "SetGRU", "Summit"]

registry.MODELS.update(
    auto=Ensemble,
    summit=Summit,
    anynet=AnyNet,
    mlp=MLP,
    boosting=Boosting,
    linear=Linear,
    setgru=SetGRU,
)
