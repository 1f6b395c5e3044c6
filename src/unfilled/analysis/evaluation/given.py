"""Risks that come from anywhere: an existing score, or another program's predictions."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from unfilled.analysis.inspection.subgroups import values_of
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cohort.outcomes import numbers_in
from unfilled.errors import InputError, counted, kw, listed, quoted
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.labelled import Labelled, training_data
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.supervised import Supervised, task_type_of
from unfilled.estimators.survival import Survival
from unfilled.tasks.classes import find_classes
from unfilled.tasks.ordered import order_of
from unfilled.tasks.outcome import is_survival

_MOST_CLASSES = 20


def columns_of(risks: Any) -> list[str]:
    """The columns that `risks` names, if it is no array."""
    is_list = (
        isinstance(risks, list | tuple) and len(risks) > 0 and all(isinstance(each, str) for each in risks)
    )
    return [risks] if isinstance(risks, str) else list(risks) if is_list else []


def numbers_of(risks: Any, data: Labelled, argument: str, way_out: str) -> np.ndarray:
    """An array or named columns as numbers, with a row for each of these samples and NaN where there is none."""
    if columns := columns_of(risks):
        columns = _by_class(columns, data.values) or columns
        found = [
            numbers_in(values_of(data.cohort, name).alias(name), data.cohort, way_out) for name in columns
        ]
        return np.column_stack(found) if len(found) > 1 else found[0]
    try:
        given = np.atleast_1d(np.asarray(risks, dtype=np.float64))
    except (TypeError, ValueError):
        raise InputError(f"{way_out} It is a {type(risks).__name__}.") from None
    if len(given) != data.n_given:
        raise InputError(
            f"{argument} has {counted(len(given), 'score')} for {counted(data.n_given, 'sample')}. Pass one each."
        )
    return given[data.kept]


def _by_class(columns: list[str], values: np.ndarray) -> list[str] | None:
    """The columns in the order of the sorted classes, if each ends in the label of one, as `p_mild` does."""
    if len(columns) < 2 or values.dtype.names or len(np.unique(values)) != len(columns):
        return None
    found = []
    for label in find_classes(values).tolist():
        text = f"{label:g}" if isinstance(label, float) else str(label)
        named = [
            name for name in columns if re.search(rf"(?<![^\W_]){re.escape(text)}$", name, re.IGNORECASE)
        ]
        found += sorted(named, key=len)[:1]
    return found if sorted(found) == sorted(columns) else None


def with_risks(
    risks: Any, X: Any, y: Any, sample_weight: Any, groups: Any, classes: dict[str, Any], notes: Notes
) -> tuple[Supervised, Labelled, np.ndarray]:
    """An unfitted estimator for the kind of outcome, the samples that have an outcome and a risk, and those risks.

    `classes` has the keywords of a `Classifier` that the user gave.
    """
    way_out = "evaluate takes a fitted unfilled Classifier, Regressor or Survival, or risks as numbers."
    if hasattr(risks, "fit") or not (columns_of(risks) or np.ndim(risks)):
        raise InputError(
            f"{way_out} It is a {type(risks).__name__}. Of another library's model, pass its predictions."
        )
    if y is None:
        raise InputError("Risks have no outcome of their own. Give it as y: evaluate(risks, X, y).")
    kind: Supervised = Survival() if is_survival(y) else Classifier(**classes)
    X = np.zeros((len(risks), 1)) if X is None else X
    data = training_data(X, y, groups, task_type_of(kind), sample_weight, columns_of(risks))
    given = numbers_of(risks, data, "The risks", way_out)
    if isinstance(kind, Classifier) and not _has_two_classes(data.values):
        if given.size == len(given) and kind.ordered is None:
            kind = Regressor()
            data = _as_quantity(data, given)
        elif (
            given.size > len(given)
            and kind.ordered is not None
            and not _by_class(columns_of(risks), data.values)
        ):
            _check_one_order(find_classes(data.values), kind.ordered)
    if classes and not isinstance(kind, Classifier):
        raise InputError(
            f"{kw(next(iter(classes)))} is for classes, and this outcome has none. Leave it out."
        )
    has_risk = np.isfinite(given).reshape(len(given), -1).all(axis=1)
    if not data.weights[has_risk].any():
        raise InputError("The risks are empty for every sample that has an outcome. Check their column.")
    if not has_risk.all():
        notes.warn(
            f"{counted(int((~has_risk).sum()), 'sample')} without a risk, left out. The scores are of the others, "
            "who may differ."
        )
    return kind, data[has_risk], given[has_risk]


def _has_two_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    if len(distinct) <= 2 or yes_among(distinct) is not None:
        return True
    return (
        values.dtype.kind not in "fiu" and len(distinct) <= _MOST_CLASSES and len(find_classes(values)) == 2
    )


def _check_one_order(classes: np.ndarray, ordered: Any) -> None:
    if (np.diff(order_of(classes, ordered)) < 0).any():
        raise InputError(
            f"The probabilities could be in the order of {kw.ordered}, or in sorted order. Give them as columns of the "
            f"data that are named for their classes, such as {quoted(f'p_{classes[0]}')}."
        )


def _as_quantity(data: Labelled, given: np.ndarray) -> Labelled:
    """The data with numbers as its outcomes. Refuses what looks like one risk or score for several classes."""
    distinct = np.unique(data.values)
    if len(distinct) <= _MOST_CLASSES and (distinct.dtype.kind != "f" or (distinct % 1 == 0).all()):
        low, high = np.nanquantile(given, [0.05, 0.95])
        is_on_its_scale = distinct.dtype.kind in "fiu" and distinct[0] - 1 <= low and high <= distinct[-1] + 1
        if not is_on_its_scale or (np.nanmin(given) >= 0 and np.nanmax(given) <= 1):
            raise InputError(
                f"The outcome has {len(distinct)} classes ({listed(distinct, 5)}), but there is one risk or score for "
                "each sample. Give a column of probabilities for each class, or an outcome that is yes or no. To rank "
                f"classes that have an order, give {kw.ordered}."
            )
    return replace(data, values=task_type_of(Regressor).values(data.values, data.cohort))
