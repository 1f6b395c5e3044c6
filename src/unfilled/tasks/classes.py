"""The user's class labels, and their numbers."""

import re
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import column_or_1d

from unfilled.data.cells import cells
from unfilled.data.cells.frames import series_of
from unfilled.data.cells.labels import alike, class_numbers, spelled, yes_among
from unfilled.errors import InputError, listed, warn

MAX_CLASSES = 1_000
_EVENT = (
    r"1|y|yes|\+|pos|positive|detected|reactive|present|abnormal|malignant|case|event|sick|ill|disease[ds]?|"
    r"dead|died?|death|deceased|expired|presence|fatal|infected|relapsed?|recurrence|readmitted|deteriorated|tumou?r|cancer"
)
_NO_EVENT = (
    r"0|no|-|neg|negative|absent|absence|none|normal|benign|control|censored|healthy|alive|living|"
    r"surviv(?:ed?|or|al)"
)
_FREE_OF_IT = r".+[ -]free|in remission"
_PAIRS = {("t", "f"), ("p", "n"), ("m", "b"), ("d", "a"), ("ja", "nein"), ("oui", "non"), ("high", "low")}
"""The event and its absence, in words that mean this only beside each other."""


def one_dimensional(y: Any) -> np.ndarray:
    if hasattr(y, "to_numpy") and not isinstance(y, np.ndarray):
        y = y.to_numpy()
    try:
        return column_or_1d(np.asarray(y), warn=True)
    except ValueError as error:
        raise InputError(f"{error} Pass one outcome for each sample.") from None


def label_array(y: Any) -> np.ndarray:
    """Labels as one array of the user's type, with text stripped of stray spaces."""
    array = one_dimensional(y)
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
            "needs classes. Use a Regressor, or cut it into classes."
        )
    classes, counts = np.unique(labels, return_counts=True)
    if (yes := yes_among(classes)) is not None:  # However it is typed, each answer is one class.
        answers = (np.flatnonzero(np.isin(classes, yes) == each) for each in (False, True))
        classes = classes[sorted(own[counts[own].argmax()] for own in answers if len(own))]
    else:
        classes = _one_spelling_each(classes, counts)
    if apart := alike(classes):
        warn(f"Classes kept apart although nearly alike: {listed(apart)}. If they are one, spell it one way.")
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {listed(classes)}. A classifier needs samples of two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it the right column?"
        )
    return classes


def _one_spelling_each(classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of words that differ only in case, the commonest. In a symbol, such as the genotype `Aa`, case counts."""
    commonest: dict[Any, int] = {}
    for at in np.argsort(-counts, kind="stable").tolist():
        is_word = isinstance(classes[at], str) and re.search(r"[^\W\d]{3}", classes[at])
        commonest.setdefault(classes[at].casefold() if is_word else classes[at], at)
    return classes[sorted(commonest.values())]


def positive_class(classes: np.ndarray, numbers: np.ndarray, pos_label: Any) -> int | None:
    """Which of two classes is the one of interest: `pos_label`; else the one that its name shows; else the rarer."""
    if len(classes) > 2:
        if pos_label is not None:
            raise InputError(f"pos_label applies to two classes, but y has {len(classes)}. Leave it out.")
        return None
    if pos_label is not None:
        return int(class_numbers(np.array([pos_label]), classes, "pos_label")[0])
    first, second = (_plain_words(label) for label in classes)
    if shared := set(first.split()) & set(second.split()):  # As in "tested positive" and "tested negative".
        own = [" ".join(word for word in each.split() if word not in shared) for each in (first, second)]
        first, second = own if all(own) else (first, second)
    if (difference := _interest(second, first) - _interest(first, second)) != 0:
        return int(difference > 0)
    is_free = [re.fullmatch(_FREE_OF_IT, each) is not None for each in (first, second)]
    return int(is_free[0] if sum(is_free) == 1 else numbers.mean() <= 0.5)


def _plain_words(label: Any) -> str:
    """A label in lower case, without a code before it as in `1:DECEASED`."""
    return re.sub(r"[\s_]+", " ", re.sub(r"^\d+\s*[:=-]\s*(?=\D)", "", spelled(label).lower()))


def _interest(label: str, other: str) -> int:
    """Above 0 if a label names the event, and below 0 if it names its absence."""
    if re.fullmatch(_EVENT, label) or (label, other) in _PAIRS:
        return 1
    if re.fullmatch(_NO_EVENT, label):
        return -1
    denied = re.fullmatch(r"(?:non|not|no|did not)[ -]?(.+)", label)
    if denied and re.fullmatch(_NO_EVENT, denied[1]):
        return 1
    return -1 if denied and (denied[1] == other or re.fullmatch(_EVENT, denied[1])) else 0


def probability_columns(classes: Any, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{label}": column for label, column in zip(classes, probabilities.T, strict=True)}
