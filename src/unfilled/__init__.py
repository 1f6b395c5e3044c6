"""Predict, cluster and explain from data with gaps, without imputing.

Names load on first use, so that `import unfilled` and `unfilled --help` do not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from unfilled.errors import DataWarning, InputError
from unfilled.version import __version__

if TYPE_CHECKING:
    from unfilled import datasets as datasets
    from unfilled import models as models
    from unfilled.analysis.evaluation.evaluate import evaluate as evaluate
    from unfilled.analysis.evaluation.evaluate import robustness as robustness
    from unfilled.analysis.explanation.effect import effect as effect
    from unfilled.analysis.explanation.explain import explain as explain
    from unfilled.analysis.explanation.risk_curve import risk_curve as risk_curve
    from unfilled.analysis.inspection.inspect import inspect as inspect
    from unfilled.analysis.inspection.sample_size import sample_size as sample_size
    from unfilled.analysis.monitoring.monitor import monitor as monitor
    from unfilled.analysis.selection.compare import compare as compare
    from unfilled.analysis.selection.cross_validate import cross_validate as cross_validate
    from unfilled.analysis.selection.stability import stability as stability
    from unfilled.analysis.selection.tune import tune as tune
    from unfilled.data.cells.patterns import Event as Event
    from unfilled.data.cells.roles import FILENAME as FILENAME
    from unfilled.data.cohort.cohort import Cohort as Cohort
    from unfilled.data.formats.databases import Query as Query
    from unfilled.data.readers.events import read_events as read_events
    from unfilled.data.readers.meds import read_meds as read_meds
    from unfilled.data.readers.omop.reader import read_omop as read_omop
    from unfilled.data.readers.table import read_table as read_table
    from unfilled.estimators.autoencoder import Autoencoder as Autoencoder
    from unfilled.estimators.classifier import Classifier as Classifier
    from unfilled.estimators.clusterer import Clusterer as Clusterer
    from unfilled.estimators.kinds import load as load
    from unfilled.estimators.predictions import predict as predict
    from unfilled.estimators.predictions import write_meds_predictions as write_meds_predictions
    from unfilled.estimators.regressor import Regressor as Regressor
    from unfilled.estimators.survival import Survival as Survival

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
    "robustness": "analysis.evaluation.evaluate",
    "explain": "analysis.explanation.explain",
    "effect": "analysis.explanation.effect",
    "stability": "analysis.selection.stability",
    "sample_size": "analysis.inspection.sample_size",
    "risk_curve": "analysis.explanation.risk_curve",
    "inspect": "analysis.inspection.inspect",
    "monitor": "analysis.monitoring.monitor",
    "load": "estimators.kinds",
    "predict": "estimators.predictions",
    "read_events": "data.readers.events",
    "read_meds": "data.readers.meds",
    "read_omop": "data.readers.omop.reader",
    "Event": "data.cells.patterns",
    "Query": "data.formats.databases",
    "read_table": "data.readers.table",
    "write_meds_predictions": "estimators.predictions",
    "FILENAME": "data.cells.roles",
}
__all__ = ["DataWarning", "InputError", "__version__", "datasets", "models"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("datasets", "models"):
        return importlib.import_module(f"unfilled.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"unfilled.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unfilled' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
