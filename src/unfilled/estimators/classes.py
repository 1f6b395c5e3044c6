"""The user's class labels, and their numbers."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import column_or_1d

from unfilled.data import cells
from unfilled.data.table import series_of
from unfilled.errors import InputError, listed, quoted

MAX_CLASSES = 1_000


def label_array(y: Any) -> np.ndarray:
    """Labels as one array of the user's type, with text stripped of stray spaces."""
    if hasattr(y, "to_numpy") and not isinstance(y, np.ndarray):
        y = y.to_numpy()
    try:
        array = column_or_1d(np.asarray(y), warn=True)
    except ValueError as error:
        raise InputError(f"{error} Pass one label for each sample.") from None
    if array.dtype.kind in "fiub":
        missing = ~np.isfinite(array)
    elif array.dtype.kind in "OUT":
        column = series_of(array.tolist())
        column = cells.stripped_labels(column) if column.dtype == pl.String else column
        column = column.cast(pl.String) if column.dtype.is_temporal() else column
        missing = (column.fill_nan(None) if column.dtype.is_float() else column).is_null().to_numpy()
        array = column.to_numpy().astype(array.dtype) if array.dtype.kind == "U" else column.to_numpy()
    else:
        raise InputError(
            f"Unknown label type: y holds {array.dtype} values. Use text, whole numbers or booleans."
        )
    if missing.any():
        raise InputError(
            f"y has no label (it is empty, NaN or infinite) at position {missing.argmax()}, and "
            f"{missing.sum():,} in all. Leave those samples out, or pass y as a column's name, which does."
        )
    return array


def find_classes(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "f" and len(fractions := labels[labels != np.round(labels)]):
        raise InputError(
            f"Unknown label type: y is continuous, with values such as {fractions[0]:g}, but a classifier "
            "needs classes. Cut it into classes first."
        )
    classes = np.unique(labels)
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {listed(classes)}. A classifier needs samples of two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it the right column?"
        )
    return classes


def _spelled(label: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, which is how a label changes on its way through files."""
    text = str(label).strip()
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    whole, point, decimals = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not decimals.strip("0") else text


def class_numbers(labels: np.ndarray, classes: np.ndarray, what: str | None = "y") -> np.ndarray:
    """The position of each label in `classes`. Another label is refused as `what`, or without it is -1."""
    spelled = {_spelled(label): number for number, label in enumerate(classes)}
    exact = {str(label): number for number, label in enumerate(classes)}
    distinct, which = np.unique(labels, return_inverse=True)
    numbers = np.array([exact.get(str(label), spelled.get(_spelled(label), -1)) for label in distinct])
    if what is not None and (numbers < 0).any():
        raise InputError(
            f"{what} holds {quoted(distinct[numbers.argmin()])}, which is not one of the model's classes "
            f"({listed(classes)}). Use the labels that it is trained on."
        )
    return numbers[which].astype(np.int64)


def positive_class(classes: np.ndarray, numbers: np.ndarray, pos_label: Any) -> int | None:
    """Which of two classes is the one of interest: `pos_label`; else 1, true or yes; else the rarer."""
    if len(classes) > 2:
        if pos_label is not None:
            raise InputError(f"pos_label applies to two classes, but y has {len(classes)}. Leave it out.")
        return None
    if pos_label is not None:
        return int(class_numbers(np.array([pos_label]), classes, "pos_label")[0])
    for number, label in enumerate(classes):
        if _spelled(label).lower() in ("1", "yes"):
            return number
    return int(numbers.mean() <= 0.5)


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """The number of each sample's likeliest class or, given a threshold, of the class on its side of it."""
    if threshold is None or positive is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
