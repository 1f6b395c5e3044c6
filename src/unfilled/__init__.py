"""Predict, cluster and explain from data with gaps, without imputing.

Names load on first use, so that `import unfilled` and `unfilled --help` do not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from unfilled.errors import DataWarning, InputError
from unfilled.version import __version__

if TYPE_CHECKING:
    from unfilled import datasets, models
    from unfilled.data.cohort import Cohort
    from unfilled.data.roles import FILENAME
    from unfilled.estimators.autoencoder import Autoencoder
    from unfilled.estimators.classifier import Classifier
    from unfilled.estimators.clusterer import Clusterer
    from unfilled.estimators.loading import load
    from unfilled.estimators.regressor import Regressor
    from unfilled.estimators.survival import Survival
    from unfilled.evaluation.comparison import compare
    from unfilled.evaluation.cross_validation import cross_validate
    from unfilled.evaluation.evaluate import evaluate
    from unfilled.evaluation.inspection import inspect
    from unfilled.evaluation.meds_predictions import write_meds_predictions
    from unfilled.evaluation.predictions import predict
    from unfilled.evaluation.tuning import tune
    from unfilled.explanation.explain import explain
    from unfilled.explanation.risk_curve import risk_curve
    from unfilled.io.events import read_events
    from unfilled.io.meds import read_meds
    from unfilled.io.table import read_table

__all__ = [
    "FILENAME",
    "Autoencoder",
    "Classifier",
    "Clusterer",
    "Cohort",
    "DataWarning",
    "InputError",
    "Regressor",
    "Survival",
    "__version__",
    "compare",
    "cross_validate",
    "datasets",
    "evaluate",
    "explain",
    "inspect",
    "load",
    "models",
    "predict",
    "read_events",
    "read_meds",
    "read_table",
    "risk_curve",
    "tune",
    "write_meds_predictions",
]

_HOMES = {
    "Autoencoder": "estimators.autoencoder",
    "Classifier": "estimators.classifier",
    "Clusterer": "estimators.clusterer",
    "Regressor": "estimators.regressor",
    "Survival": "estimators.survival",
    "cross_validate": "evaluation.cross_validation",
    "compare": "evaluation.comparison",
    "tune": "evaluation.tuning",
    "Cohort": "data.cohort",
    "evaluate": "evaluation.evaluate",
    "explain": "explanation.explain",
    "risk_curve": "explanation.risk_curve",
    "inspect": "evaluation.inspection",
    "load": "estimators.loading",
    "predict": "evaluation.predictions",
    "read_events": "io.events",
    "read_meds": "io.meds",
    "read_table": "io.table",
    "write_meds_predictions": "evaluation.meds_predictions",
    "FILENAME": "data.roles",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "models"):
        return importlib.import_module(f"unfilled.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"unfilled.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unfilled' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
