"""`load`: from a model file to the fitted estimator."""

import os
from typing import Any

from unfilled.estimators import model_file
from unfilled.estimators.autoencoder import Autoencoder
from unfilled.estimators.base import Estimator
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.clusterer import Clusterer
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.survival import Survival

_ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind for kind in (Classifier, Regressor, Survival, Autoencoder, Clusterer)
}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`, on any machine and with any earlier release."""
    with model_file.reading(path) as state:
        return _ESTIMATORS[state["estimator"]]._from_state(state)
