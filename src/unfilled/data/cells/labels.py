"""Matching a label with the known ones, however a file has spelled it."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from unfilled.errors import InputError, listed, quoted

FEWEST_GROUPS = 5
"""A level or code that fewer groups have could name a patient, so a model does not store it."""

_OTHER_FORM = {"0": "no", "1": "yes", "no": "0", "yes": "1"}


def spelled(label: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, which is how a label changes on its way through files."""
    text = str(label).strip()
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    whole, point, decimals = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not decimals.strip("0") else text


def _folded(label: Any) -> str:
    return spelled(label).casefold()


def yes_among(labels: Iterable[Any]) -> list[Any] | None:
    """Those of some distinct labels that mean yes; `None` unless they are 0 and 1, false and true, or no and yes."""
    spellings = {label: _folded(label) for label in labels}
    if any(set(spellings.values()) <= pair for pair in ({"0", "1"}, {"no", "yes"})):
        return [label for label, text in spellings.items() if text in ("1", "yes")]
    return None


class Known:
    """Labels among which another is found: as it is or, where only one fits, in another case or form of yes and no."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self._exact = {str(label): number for number, label in enumerate(labels)}

    def position(self, label: Any) -> int:
        """Where a label stands among the known ones, or -1 if it is none of them."""
        text = str(label)
        return self._exact[text] if text in self._exact else self._loose.get(_folded(text), -1)

    @cached_property
    def _loose(self) -> dict[str, int]:
        counts = Counter(map(_folded, self._exact))
        found = {key: at for text, at in self._exact.items() if counts[key := _folded(text)] == 1}
        if yes_among(self._exact) is None:
            return found
        return found | {_OTHER_FORM[key]: at for key, at in found.items()}


def alike(labels: Iterable[Any]) -> list[Any]:
    """Those of some distinct labels that differ from another only in case or form."""
    keys = {label: _folded(label) for label in labels}
    counts = Counter(keys.values())
    return [label for label, key in keys.items() if counts[key] > 1]


def class_numbers(labels: np.ndarray, classes: np.ndarray, what: str | None = "y") -> np.ndarray:
    """The position of each label in `classes`. Another label is refused as `what`, or without it is -1."""
    distinct, which = np.unique(labels, return_inverse=True)
    numbers = np.array(list(map(Known(classes).position, distinct)))
    if what is not None and (numbers < 0).any():
        raise InputError(
            f"{what} holds {quoted(distinct[numbers.argmin()])}, which is not one of the model's classes "
            f"({listed(classes)}). Use the labels that it is trained on."
        )
    return numbers[which].astype(np.int64)
