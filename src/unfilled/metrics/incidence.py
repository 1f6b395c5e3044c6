"""The Aalen-Johansen estimate of the risk of an event, and the weights that correct for censoring.

Without competing events it is one less the Kaplan-Meier curve. Where an event and a censoring share a time, the event
comes first. So its weight is that of being followed just before then, where scikit-survival takes that of just after.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Curves(NamedTuple):
    """The first three have an entry for each distinct time. The last two begin with one more, for time 0."""

    at_risk: np.ndarray
    hazard: np.ndarray
    """The share of those at risk who have the event."""
    any_hazard: np.ndarray
    """The share who have an event of any kind."""
    event_free: np.ndarray
    risk: np.ndarray


class KnownOutcomes(NamedTuple):
    """Each sample's weight as one whose outcome by a horizon is known. Together they stand for all samples."""

    case: np.ndarray
    control: np.ndarray
    """Followed past the horizon, or with a competing event by then."""
    inverse: np.ndarray
    """One over the chance of being under follow-up just before the sample's own time."""
    risk: float
    """The observed risk; NaN where follow-up ends too soon to show it."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    """When each sample was at risk, which is after `entry` and up to `time`, and how that ended.

    >>> ended = FollowUp.of(np.array([1.0, 2, 3, 4]), np.array([1, 0, 1, 0]), competing=np.array([0, 1, 0, 0]))
    >>> ended.curves(np.ones(4)).risk.tolist()
    [0.0, 0.25, 0.25, 0.5, 0.5]
    """

    time: np.ndarray
    event: np.ndarray
    competing: np.ndarray
    entry: np.ndarray
    """0 for one who is at risk from the beginning, which includes time 0."""

    @classmethod
    def of(
        cls,
        time: np.ndarray,
        event: np.ndarray,
        competing: np.ndarray | None = None,
        entry: np.ndarray | None = None,
    ) -> "FollowUp":
        none = np.zeros(len(time))
        return cls(
            time, event > 0, (none if competing is None else competing) > 0, none if entry is None else entry
        )

    def __getitem__(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(self.time[rows], self.event[rows], self.competing[rows], self.entry[rows])

    @cached_property
    def times(self) -> np.ndarray:
        """The distinct times."""
        return np.unique(self.time)

    @cached_property
    def position(self) -> np.ndarray:
        """Of each sample's time among them."""
        return np.searchsorted(self.times, self.time)

    @cached_property
    def late(self) -> np.ndarray:
        """The samples that enter after the beginning."""
        return np.flatnonzero(self.entry > 0)

    @cached_property
    def n_missed(self) -> np.ndarray:
        """For each of those, how many of the distinct times pass before it is at risk."""
        return self.n_passed(self.entry[self.late])

    def n_passed(self, time: float | np.ndarray) -> np.ndarray:
        """How many of the distinct times are up to `time`. That is its position in a curve which begins at time 0."""
        return np.searchsorted(self.times, time, side="right")

    def sum_at(self, values: np.ndarray) -> np.ndarray:
        """At each distinct time, the sum of `values` over those whose follow-up ends then."""
        return np.bincount(self.position, values, minlength=len(self.times))

    def sum_at_risk(self, values: np.ndarray) -> np.ndarray:
        """At each distinct time, the sum of `values` over those at risk."""
        leaving = self.sum_at(values)
        if len(self.late):
            leaving -= np.bincount(self.n_missed, values[self.late], minlength=len(self.times) + 1)[1:]
        return leaving[::-1].cumsum()[::-1]

    def curves(self, weight: np.ndarray) -> Curves:
        events = self.sum_at(weight * self.event)
        endings = self.sum_at(weight * (self.event | self.competing))
        at_risk = np.maximum(self.sum_at_risk(weight), endings)
        hazard = shares(events, at_risk)
        any_hazard = shares(endings, at_risk)
        event_free = np.append(1.0, (1 - any_hazard).cumprod())
        return Curves(
            at_risk, hazard, any_hazard, event_free, np.append(0.0, (event_free[:-1] * hazard).cumsum())
        )

    def risk_by(self, horizon: float, weight: np.ndarray) -> float:
        return float(self.curves(weight).risk[self.n_passed(horizon)])

    def known_by(self, horizon: float, weight: np.ndarray) -> KnownOutcomes:
        """The inverse probability weights. They give each sample the mass that the Aalen-Johansen estimate does."""
        curves = self.curves(weight)
        total = weight.sum()
        passed = self.n_passed(horizon)
        inverse = shares(total * curves.event_free[:-1], curves.at_risk)[self.position]
        ended = weight * inverse * (self.time <= horizon)
        followed = weight * ((self.entry <= horizon) & (self.time > horizon))
        control = ended * self.competing + followed * (
            total * curves.event_free[passed] / (followed.sum() or 1)
        )
        is_shown = followed.any() or curves.event_free[passed] < 1e-12
        return KnownOutcomes(
            ended * self.event, control, inverse, float(curves.risk[passed]) if is_shown else np.nan
        )

    def pseudo_values(self, horizon: float, weight: np.ndarray) -> np.ndarray:
        """Each sample's share in the risk by the horizon, by the infinitesimal jackknife. None may enter late.

        Without censoring they are 1 for a case and 0 for a control.
        """
        curves = self.curves(weight)
        passed = self.n_passed(horizon)
        is_counted = np.arange(len(self.times)) < passed
        # What one more event does to the risk: it adds its own mass, and any ending takes from all that comes later.
        adds = shares(curves.event_free[:-1], curves.at_risk) * is_counted
        takes = (
            shares(curves.risk[passed] - curves.risk[1:], curves.at_risk * (1 - curves.any_hazard))
            * is_counted
        )
        by_being_at_risk = (takes * curves.any_hazard - adds * curves.hazard).cumsum()
        at = self.position
        influence = adds[at] * self.event - takes[at] * (self.event | self.competing) + by_being_at_risk[at]
        return curves.risk[passed] + weight.sum() * influence

    def median_follow_up(self, weight: np.ndarray) -> float:
        """By reverse Kaplan-Meier, in which an event censors the follow-up; NaN if over half would go on past all."""
        followed = FollowUp.of(self.time, ~(self.event | self.competing)).curves(weight).event_free[1:]
        return float(self.times[np.argmax(followed <= 0.5)]) if followed[-1] <= 0.5 else np.nan


def shares(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and 0 where there is no whole."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
