"""Matching a label with the known ones, however a file has spelled it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from unfilled.errors import InputError, listed, quoted


def spelled(label: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, which is how a label changes on its way through files."""
    text = str(label).strip()
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    whole, point, decimals = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not decimals.strip("0") else text


def yes_among(labels: Iterable[Any]) -> list[Any] | None:
    """Those of some distinct labels that mean yes; `None` unless they are 0 and 1, false and true, or no and yes."""
    spellings = {label: spelled(label).lower() for label in labels}
    if any(set(spellings.values()) <= pair for pair in ({"0", "1"}, {"no", "yes"})):
        return [label for label, text in spellings.items() if text in ("1", "yes")]
    return None


def class_numbers(labels: np.ndarray, classes: np.ndarray, what: str | None = "y") -> np.ndarray:
    """The position of each label in `classes`. Another label is refused as `what`, or without it is -1."""
    loose = {spelled(label): number for number, label in enumerate(classes)}
    exact = {str(label): number for number, label in enumerate(classes)}
    distinct, which = np.unique(labels, return_inverse=True)
    numbers = np.array([exact.get(str(label), loose.get(spelled(label), -1)) for label in distinct])
    if what is not None and (numbers < 0).any():
        raise InputError(
            f"{what} holds {quoted(distinct[numbers.argmin()])}, which is not one of the model's classes "
            f"({listed(classes)}). Use the labels that it is trained on."
        )
    return numbers[which].astype(np.int64)
