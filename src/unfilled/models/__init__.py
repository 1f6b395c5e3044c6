"""Settings objects, to pass as an estimator's `model=` where its name alone is not enough."""

from unfilled.models.anynet import AnyNet
from unfilled.models.mlp import MLP
from unfilled.models.summit import Summit

__all__ = ["MLP", "AnyNet", "Summit"]
