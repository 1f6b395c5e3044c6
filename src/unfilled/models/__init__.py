"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from unfilled.models import registry
from unfilled.models.boosting import Boosting
from unfilled.models.ensemble import Ensemble
from unfilled.models.linear import Linear
from unfilled.models.networks.anynet import AnyNet
from unfilled.models.networks.grid_baselines import GRUD, TCN, SAnD, Transformer
from unfilled.models.networks.mlp import MLP
from unfilled.models.networks.point_baselines import MTAN, STraTS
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
