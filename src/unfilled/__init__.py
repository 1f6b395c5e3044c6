"""Predict, cluster and explain from data with gaps, without imputing.

Names load on first use, so that `import unfilled` and `unfilled --help` do not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from unfilled.errors import DataWarning, InputError
from unfilled.version import __version__

if TYPE_CHECKING:
    from unfilled import datasets, models
    from unfilled.analysis.evaluation.evaluate import evaluate
    from unfilled.analysis.explanation.explain import explain
    from unfilled.analysis.explanation.risk_curve import risk_curve
    from unfilled.analysis.inspection.inspect import inspect
    from unfilled.analysis.selection.compare import compare
    from unfilled.analysis.selection.cross_validate import cross_validate
    from unfilled.analysis.selection.tune import tune
    from unfilled.data.cells.roles import FILENAME
    from unfilled.data.cohort.cohort import Cohort
    from unfilled.data.readers.events import read_events
    from unfilled.data.readers.meds import read_meds
    from unfilled.data.readers.table import read_table
    from unfilled.estimators.autoencoder import Autoencoder
    from unfilled.estimators.classifier import Classifier
    from unfilled.estimators.clusterer import Clusterer
    from unfilled.estimators.kinds import load
    from unfilled.estimators.predictions import predict, write_meds_predictions
    from unfilled.estimators.regressor import Regressor
    from unfilled.estimators.survival import Survival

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
    "cross_validate": "analysis.selection.cross_validate",
    "compare": "analysis.selection.compare",
    "tune": "analysis.selection.tune",
    "Cohort": "data.cohort.cohort",
    "evaluate": "analysis.evaluation.evaluate",
    "explain": "analysis.explanation.explain",
    "risk_curve": "analysis.explanation.risk_curve",
    "inspect": "analysis.inspection.inspect",
    "load": "estimators.kinds",
    "predict": "estimators.predictions",
    "read_events": "data.readers.events",
    "read_meds": "data.readers.meds",
    "read_table": "data.readers.table",
    "write_meds_predictions": "estimators.predictions",
    "FILENAME": "data.cells.roles",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "models"):
        return importlib.import_module(f"unfilled.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"unfilled.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unfilled' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
