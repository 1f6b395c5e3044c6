"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from unfilled.models import registry
from unfilled.models.anynet import AnyNet
from unfilled.models.baselines.on_bins import GRUD, TCN, SAnD, Transformer
from unfilled.models.baselines.on_flat_bins import Forest, XGBoost
from unfilled.models.baselines.on_points import MTAN, STraTS
from unfilled.models.boosting import Boosting
from unfilled.models.ensemble import Ensemble
from unfilled.models.linear import Linear
from unfilled.models.mlp import MLP
from unfilled.models.setgru import SetGRU
from unfilled.models.summit import Summit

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

registry.MODELS.update(
    auto=Ensemble,
    summit=Summit,
    anynet=AnyNet,
    mlp=MLP,
    boosting=Boosting,
    linear=Linear,
    setgru=SetGRU,
    forest=Forest,
    xgboost=XGBoost,
    transformer=Transformer,
    tcn=TCN,
    sand=SAnD,
    mtan=MTAN,
    strats=STraTS,
    grud=GRUD,
)
