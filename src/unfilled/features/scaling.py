"""Per-variable maps from the user's units to values that a network can take.

Each map is increasing, piecewise linear and constant past its last knot, so no value can be extreme.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from unfilled.data.cohort import ragged

_N_QUANTILES = 101
_Z_KNOTS = np.array([-30.0, -8.0, -3.0, 3.0, 8.0, 30.0]), np.array([-6.0, -5.0, -3.0, 3.0, 5.0, 6.0])

Knots = tuple[np.ndarray, np.ndarray]


def _quantile(values: np.ndarray) -> Knots:
    """To the normal quantile of each value's rank. Tied values take the middle of their ranks."""
    ordered = np.sort(values)
    grid = np.linspace(-3, 3, _N_QUANTILES)
    edges = ndtri((np.arange(len(values)) + 0.5) / len(values))
    x = np.unique(ordered[np.searchsorted(edges, grid).clip(max=len(values) - 1)])
    x = x if len(x) > 1 else ordered[[0, -1]]
    middle = (np.searchsorted(ordered, x, "left") + np.searchsorted(ordered, x, "right")) / 2
    return x, ndtri(middle / len(values))


def _zscore(values: np.ndarray) -> Knots:
    """Z-scores whose mean and spread leave out far outliers, flattened beyond 3 and bounded by 6."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    near = values[(values >= low - 3 * (high - low)) & (values <= high + 3 * (high - low))]
    centre = near.mean()
    spread = near.std()
    shift = 0.0
    if low == high:
        # Nearly all values are equal: the others set the scale, and they do not move a lone value to 0.
        centre = low
        spread = np.median(np.abs(values[values != low] - low)) / 3
        shift = float(low != 0)
    return centre + max(spread, abs(centre) * 1e-12) * _Z_KNOTS[0], _Z_KNOTS[1] + shift


def _unit(values: np.ndarray) -> Knots:
    """From the least and greatest value to 0 and 1."""
    return np.array([values.min(), values.max()]), np.array([0.0, 1.0])


METHODS = {"quantile": _quantile, "zscore": _zscore, "minmax": _unit}


@dataclass(frozen=True, eq=False)
class Scaling:
    """The knots of every variable, end to end. A variable with none is left as it is."""

    offsets: np.ndarray
    x: np.ndarray
    y: np.ndarray

    @classmethod
    def fit(cls, samples: Iterable[tuple[int, np.ndarray]], numeric: np.ndarray, method: str) -> "Scaling":
        """Fit a map for each variable that is marked `numeric`, from pairs of a variable and its values."""
        knots: list[Knots] = [(np.zeros(int(flag)), np.zeros(int(flag))) for flag in numeric]
        for index, values in samples:
            if numeric[index] and len(values):
                # SCANE multiplies by the value, so a variable with a single one must not scale to 0.
                constant = values.min() == values.max()
                knots[index] = (values[:1], np.ones(1)) if constant else METHODS[method](values)
        x, y = (np.concatenate([np.zeros(0), *(pair[side] for pair in knots)]) for side in (0, 1))
        return cls(ragged.offsets_of(np.array([len(pair[0]) for pair in knots])), x, y)

    def apply(self, variable: int, values: np.ndarray, *, inverse: bool = False) -> np.ndarray:
        """One variable's values, scaled or, if `inverse`, back in the user's units. NaN stays NaN."""
        part = slice(self.offsets[variable], self.offsets[variable + 1])
        if part.stop == part.start:
            return values
        x, y = (self.y, self.x) if inverse else (self.x, self.y)
        return np.where(np.isnan(values), np.nan, np.interp(values, x[part], y[part]))

    def transform(self, variable: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Entries of any variables, scaled."""
        result = np.empty(len(value), dtype=np.float32)
        for index, where in ragged.by_key(variable):
            result[where] = self.apply(index, value[where])
        return result

    def state(self) -> dict[str, Any]:
        return {"offsets": self.offsets, "x": self.x, "y": self.y}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_variables: int) -> "Scaling":
        offsets = state["offsets"].reshape(n_variables + 1)
        return cls(offsets, *(state[side].reshape(offsets[-1]) for side in "xy"))
