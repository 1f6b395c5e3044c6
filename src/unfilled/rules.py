"""What a setting may be, and the message when it is something else."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from unfilled.errors import InputError, listed


@dataclass(frozen=True)
class Rule:
    expected: str
    holds: Callable[[Any], bool]

    def or_none(self) -> "Rule":
        return Rule(f"{self.expected}, or None", lambda value: value is None or self.holds(value))


def _number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


COUNT = Rule("a whole number from 1", lambda v: _number(v) and isinstance(v, Integral) and int(v) >= 1)
NOT_ZERO = Rule("a whole number other than 0", lambda v: _number(v) and isinstance(v, Integral) and v != 0)
POSITIVE = Rule("a number above 0", lambda v: _number(v) and v > 0)
NOT_NEGATIVE = Rule("a number from 0", lambda v: _number(v) and v >= 0)
SHARE = Rule("a share from 0 to below 1", lambda v: _number(v) and 0 <= v < 1)
PART = Rule("a share above 0, up to 1", lambda v: _number(v) and 0 < v <= 1)
PROBABILITY = Rule("a probability from 0 to 1", lambda v: _number(v) and 0 <= v <= 1)
FLAG = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))


def between(least: int, most: int) -> Rule:
    return Rule(
        f"a whole number from {least} to {most}",
        lambda v: isinstance(v, Integral) and least <= int(v) <= most,
    )


LAYERS = {"n_heads": COUNT, "n_layers": between(1, 256)}
"""Of attention. A model with both has `d_model` too, which its heads must divide."""


def one_of(*options: str) -> Rule:
    return Rule(f"one of {listed(options)}", lambda value: isinstance(value, str) and value in options)


def check(owner: Any, rules: Mapping[str, Rule]) -> None:
    """Refuse the first attribute of `owner` that breaks its rule."""
    for name, rule in rules.items():
        if not rule.holds(value := getattr(owner, name)):
            raise InputError(f"{name} must be {rule.expected}, not {value!r}.")
    if LAYERS.keys() <= rules.keys() and owner.d_model % owner.n_heads:
        raise InputError(f"n_heads={owner.n_heads} does not divide d_model={owner.d_model}. Change either.")
