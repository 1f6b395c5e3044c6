"""How many patients it takes to develop a prediction model, by the criteria of Riley et al. (BMJ 2020).

Each function gives the size that each criterion asks for. R squared is Cox and Snell's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from unfilled.errors import counted
from unfilled.metrics.bootstrap import Z_95

ASSUMED_SHARE = 0.15
"""Of the largest possible R squared, which that paper suggests where nothing is known."""
_SHRINKAGE = 0.9
_OPTIMISM = 0.05
_MARGIN = 0.05
_FOR_THE_SPREAD = 234
"""The degrees of freedom that give the spread of the residuals to within 10%."""
_FEW_EVENTS = 50
_VERY_FEW_EVENTS = 15


def most_r2_of_share(prevalence: float) -> float:
    """The largest R squared of a yes-or-no outcome."""
    return 1 - math.exp(2 * sum(each * math.log(each) for each in (prevalence, 1 - prevalence)))


def most_r2_of_events(events_each: float) -> float:
    """The same of a time to an event, with so many events for each patient."""
    return 1 - math.exp(2 * (events_each * math.log(events_each) - events_each))


def against_overfitting(n_parameters: int, most_r2: float, r2: float | None = None) -> dict[str, int]:
    """The two criteria that every kind of outcome has.

    >>> list(against_overfitting(24, most_r2_of_share(0.174), 0.288).values())
    [623, 662]
    """
    r2 = ASSUMED_SHARE * most_r2 if r2 is None else r2
    wanted = {
        "A shrinkage of at most 10%": _SHRINKAGE,
        "An optimism of at most 0.05 in Nagelkerke's R squared": r2 / (r2 + _OPTIMISM * most_r2),
    }
    # Where R squared is above the shrinkage, the second criterion is the one that binds.
    return {
        title: math.ceil(n_parameters / ((shrinkage - 1) * math.log(1 - r2 / shrinkage)))
        for title, shrinkage in wanted.items()
        if r2 < shrinkage
    }


def for_the_share(prevalence: float) -> dict[str, int]:
    return {
        "The overall risk to within 0.05": math.ceil((Z_95 / _MARGIN) ** 2 * prevalence * (1 - prevalence))
    }


def for_the_risk_by(horizon: float, rate: float, follow_up: float) -> dict[str, int]:
    """Under a constant `rate` of events, and a mean `follow_up`."""

    def excess(log_n: float) -> float:
        lowest = rate - Z_95 * math.sqrt(rate / (math.exp(log_n) * follow_up))
        return math.exp(-max(lowest, -rate) * horizon) - math.exp(-rate * horizon) - _MARGIN

    n = math.exp(brentq(excess, 0, 60)) if excess(0) > 0 else 1
    return {"The overall risk by the horizon to within 0.05": math.ceil(n)}


class Sufficiency(NamedTuple):
    """The size of some training data, beside what it would take under `ASSUMED_SHARE`."""

    n_groups: int
    n_events: int | None
    """The groups that have the event, or the rarest class; `None` for a quantity."""
    n_parameters: int
    n_needed: int
    is_of_classes: bool = False

    @classmethod
    def of_classes(cls, groups: np.ndarray, classes: np.ndarray, n_parameters: int) -> "Sufficiency":
        """That of samples in these groups, whose classes are numbered from 0.

        Of more than two, the rarest against the commonest asks for the most (Pate et al. 2023).
        """
        counts = np.bincount(classes)
        rarest, commonest = np.flatnonzero(counts)[np.argsort(counts[counts > 0], kind="stable")][[0, -1]]
        rows = np.isin(classes, [rarest, commonest])
        n_groups = len(np.unique(groups))
        pair = cls.of_events(groups[rows], classes[rows] != commonest, n_parameters, most_r2_of_share)
        return cls(
            n_groups, pair.n_events, n_parameters, math.ceil(pair.n_needed * n_groups / pair.n_groups), True
        )

    @classmethod
    def of_events(
        cls,
        groups: np.ndarray,
        is_event: np.ndarray,
        n_parameters: int,
        most_r2: Callable[[float], float] = most_r2_of_events,
    ) -> "Sufficiency":
        n_groups = len(np.unique(groups))
        n_events = len(np.unique(groups[is_event]))
        share = float(np.clip(n_events, 0.5, n_groups - 0.5)) / n_groups
        sizes = against_overfitting(n_parameters, most_r2(share)) | for_the_share(share)
        return cls(n_groups, n_events, n_parameters, max(sizes.values()))

    @classmethod
    def of_quantity(cls, groups: np.ndarray, n_parameters: int) -> "Sufficiency":
        sizes = [*against_overfitting(n_parameters, 1.0).values(), _FOR_THE_SPREAD + n_parameters]
        return cls(len(np.unique(groups)), None, n_parameters, max(sizes))

    def joined(self, later: "Sufficiency") -> "Sufficiency":
        """That of a model which has gone on to learn from `later` data."""
        n_events = None if self.n_events is None else self.n_events + (later.n_events or 0)
        return self._replace(n_groups=self.n_groups + later.n_groups, n_events=n_events)

    @property
    def is_far_short(self) -> bool:
        n_events = self.n_groups if self.n_events is None else self.n_events
        return n_events < _VERY_FEW_EVENTS or (n_events < _FEW_EVENTS and 4 * self.n_groups < self.n_needed)

    @property
    def _size(self) -> str:
        if self.n_events is None:
            return counted(self.n_groups, "patient")
        events = f" ({self.n_events:,} with {'the rarest class' if self.is_of_classes else 'the event'})"
        return counted(self.n_groups, "patient") + events

    @property
    def verdict(self) -> str:
        word = (
            "far too few" if self.is_far_short else "enough" if self.n_groups >= self.n_needed else "too few"
        )
        return (
            f"{self._size} are {word} by Riley's criteria. A regression on "
            f"{counted(self.n_parameters, 'parameter')} needs {self.n_needed:,}, if it explains "
            f"{ASSUMED_SHARE:.0%} of what can be explained. Other models need more."
        )

    @property
    def caveat(self) -> str:
        """What results say, where the data is far short."""
        return (
            f"The model was fitted on {self._size}, far too few for {counted(self.n_parameters, 'parameter')}, which "
            f"call for about {self.n_needed:,} patients. Its predictions are unstable: stability shows how much."
        )
