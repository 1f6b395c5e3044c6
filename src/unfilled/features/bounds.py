"""The values beyond which a later one is hardly of the same variable in the same unit.

A value can be far above the median, far below it or, in a positive variable, a small fraction of it. On each of
these sides the groups' largest distances are taken to follow a power law, which is extended to the distance that 1
group in 10,000 would exceed (Weissman 1978). A dozen values show a tail only roughly, and messy data with many
variables has many chances of a surprise. So all tails are made at least as heavy as it takes for nearly no training
group to be out of the bounds that the others give. A variable that many groups have is spared that: twice its
largest distance is far.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

UNBOUNDED = 1e200

_NEAR, _FAR = 3, 12
"""The ranks of the two distances that show a tail. The first two are passed over, since they may be errors."""

_LEAST_FACTOR = 2.5
_RARITY = 10_000
_OUT_OF_BOUNDS = 0.002
"""The share of the training groups that may be."""

_UNSEEN = 20
"""Few groups cannot show what is rare, so this over their number is added to the heaviness."""

_MANY = 500
"""With this many groups, twice the largest distance is far whatever the tail. Fewer need a larger multiple."""

_HEAVIEST = 1.5
"""A value that only a heavier tail would explain is an error."""


class _Side(NamedTuple):
    """The largest distances on one side of one variable, in falling order, one for each group."""

    distances: np.ndarray
    groups: np.ndarray
    n_groups: int

    @classmethod
    def of(cls, distances: np.ndarray, groups: np.ndarray) -> "_Side":
        farthest = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(farthest, groups, distances)
        largest = np.argsort(-farthest, kind="stable")[: _FAR + 1]
        return cls(farthest[largest].clip(0), largest, int((farthest > -np.inf).sum()))

    @property
    def _stretch(self) -> float:
        return max(_NEAR * _RARITY / self.n_groups, 2.0)

    def reach(self, least_heaviness: float, without: int | None = None) -> float:
        """The bound, as a distance; with `without`, that which the groups give but for the one of that rank."""
        distances = self.distances if without is None else np.delete(self.distances, without)
        near = distances[_NEAR - 1]
        far = distances[_FAR - 1]
        heaviness = min(np.log(near / far) / np.log(_FAR / _NEAR), _HEAVIEST) if far else 0.0
        by_law = (near or distances[0]) * max(_LEAST_FACTOR, self._stretch ** max(heaviness, least_heaviness))
        return min(by_law, distances[0] * 2 * max(1.0, _MANY / self.n_groups) ** 2)

    def heaviness_for(self, rank: int) -> float:
        """The least heaviness with which the group of this rank is within the bound of the others."""
        base = self.reach(0.0, rank)
        if not 0 < base < self.distances[rank]:
            return 0.0
        others = np.delete(self.distances, rank)
        return float(np.log(self.distances[rank] / (others[_NEAR - 1] or others[0])) / np.log(self._stretch))


def fit_bounds(
    variables: Mapping[int, tuple[np.ndarray, np.ndarray]], size: int, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper bound of each of `size` variables.

    Args:
        variables: For those to bound, their values and the group of each. Each needs more than 12 groups.
        size: The number of variables in all.
        n_groups: The number of groups in all.
    """
    sides = {index: _sides(*each) for index, each in variables.items() if np.ptp(each[0]) > 0}
    needed = np.zeros(n_groups)
    for side in (side for own in sides.values() for side in own):
        for rank in range(_NEAR):
            if (heaviness := side.heaviness_for(rank)) < _HEAVIEST:
                needed[side.groups[rank]] = max(needed[side.groups[rank]], heaviness)
    heaviness = float(np.quantile(needed, 1 - _OUT_OF_BOUNDS, method="higher"))
    heaviness += _UNSEEN / n_groups
    low = np.full(size, -UNBOUNDED)
    high = np.full(size, UNBOUNDED)
    for index, own in sides.items():
        values = variables[index][0]
        median = np.median(values)
        (below, above, *as_ratio) = (side.reach(heaviness) for side in own)
        # A side on which nothing lies, as below a count that is mostly 0, takes its scale from the other.
        low[index] = median - (below or above)
        high[index] = median + (above or below)
        if values.min() >= 0:
            least = median / (1 + as_ratio[0]) if as_ratio and as_ratio[0] else 0.0
            low[index] = max(low[index], least if least > _half_step(values) else 0.0)
    return low, high


def _sides(values: np.ndarray, groups: np.ndarray) -> list[_Side]:
    median = np.median(values)
    distances = [median - values, values - median]
    if values.min() >= 0 and median > 0:
        distances.append(median / values.clip(_half_step(values)) - 1)
    return [_Side.of(each, groups) for each in distances]


def _half_step(values: np.ndarray) -> float:
    """What a value that is recorded as 0 may have been."""
    return float(np.diff(np.unique(np.append(values, 0))).min() / 2)
