"""The hazard of one kind of event among all training samples, and the intervals in which a model may depart from it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unfilled.metrics.incidence import FollowUp, shares

_MOST_INTERVALS = 10
_EVENTS_IN_EACH = 20
_MOST_KNOTS = 40
_EVENTS_BY_KNOT = 5


@dataclass(frozen=True, eq=False)
class Baseline:
    cause: str
    """The name of the kind of event; empty where there is only one."""
    cuts: np.ndarray
    """Where each interval `(a, b]` ends: at quantiles of the event times, and at the longest follow-up."""
    knots: np.ndarray
    """The same, but finer, and with one at the last event and one at the first entry."""
    hazards: np.ndarray
    """Events for each unit of time at risk, up to each knot."""
    n_events: int

    @classmethod
    def fit(cls, cause: str, follow_up: FollowUp, weights: np.ndarray, step: float) -> Self:
        """The baseline of the `follow_up`'s event, whose times are at least `step` apart."""
        event = follow_up.event
        time = follow_up.time
        entry = follow_up.entry
        ends, n_events = np.where(time[event] > 0, time[event], step / 2), round(weights[event].sum())

        def quantiles(in_each: int, most: int) -> np.ndarray:
            n_parts = np.clip(n_events // in_each, 1, most)
            parts = np.arange(1, n_parts + 1) / n_parts
            return np.unique(np.quantile(ends, parts, weights=weights[event], method="inverted_cdf"))

        inner = quantiles(_EVENTS_IN_EACH, _MOST_INTERVALS)
        cuts = np.append(inner[inner < ends.max()], time.max())
        knots = np.union1d(cuts, quantiles(_EVENTS_BY_KNOT, _MOST_KNOTS))
        knots = np.union1d(knots, [entry.min()]) if entry.all() else knots
        exact = exact_times(follow_up, step)
        counts = np.bincount(np.searchsorted(knots, exact[event]), weights[event], minlength=len(knots))
        reached = [
            weights @ (np.minimum(exact, knot) - np.minimum(entry, knot)) for knot in np.append(0, knots)
        ]
        hazards = shares(np.where(counts > 0, counts, 0.5), np.diff(reached))
        if not counts[-1]:
            # Half an event keeps the hazard after the last one above 0, but must not raise it.
            hazards[-1] = hazards[-2:].min()
        return cls(cause, cuts, knots, hazards, max(n_events, 1))

    def stretched_to(self, follow_up: FollowUp, weights: np.ndarray, step: float) -> Self:
        """Where these are followed for longer, the last interval goes on, with the shape of their own baseline."""
        if (longest := follow_up.time.max()) <= self.cuts[-1]:
            return self
        knots = np.array([longest])
        hazards = self.hazards[-1:]
        if follow_up.event.any():
            local = self.fit(self.cause, follow_up, weights, step)
            observed, expected, _ = weights @ self.encode(follow_up, step).sum(axis=2) + 1
            is_later = local.knots > self.cuts[-1]
            knots = local.knots[is_later]
            hazards = local.hazards[is_later] * expected / observed
        cuts = np.append(self.cuts[:-1], longest)
        return replace(
            self, cuts=cuts, knots=np.append(self.knots, knots), hazards=np.append(self.hazards, hazards)
        )

    def encode(self, follow_up: FollowUp, step: float) -> np.ndarray:
        """The targets, as `Hazards` describes them. Follow-up past the last cut counts as censored there."""
        time = exact_times(follow_up, step)
        events = follow_up.event[:, None] & (
            np.searchsorted(self.cuts, time)[:, None] == np.arange(len(self.cuts))
        )
        reached, missed = (self.expected(each.clip(max=self.cuts[-1])) for each in (time, follow_up.entry))
        return np.stack([events, (reached - missed).clip(0), missed], axis=1)

    def expected(self, time: np.ndarray) -> np.ndarray:
        """The cumulative hazard in each interval, as (times, intervals). The last one has no end."""
        knots = np.append(0.0, self.knots)
        total = np.append(0.0, np.cumsum(self.hazards * np.diff(knots)))
        reached = np.interp(time, knots, total) + (time - knots[-1]).clip(0) * self.hazards[-1]
        begins = np.interp(np.append(0.0, self.cuts[:-1]), knots, total)
        return (reached[:, None] - begins).clip(0, np.append(np.diff(begins), np.inf))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        cuts = state["cuts"].ravel()
        knots = state["knots"].ravel()
        hazards = state["hazards"].reshape(len(knots))
        if (
            any(not len(ends) or (np.diff(ends, prepend=0) <= 0).any() for ends in (cuts, knots))
            or (hazards < 0).any()
        ):
            raise ValueError("its intervals are not in order")
        return cls(str(state["cause"]), cuts, knots, hazards, int(state["n_events"]))


def exact_times(follow_up: FollowUp, step: float) -> np.ndarray:
    """An event noted at a yearly visit happened before it, and one at time 0 must have some time at risk."""
    time = follow_up.time
    earlier = np.where(time >= step, time - step / 2, np.maximum(time / 2, step / 4))
    earlier = np.where(earlier > follow_up.entry, earlier, (time + follow_up.entry) / 2)
    return np.where(follow_up.event | follow_up.competing, earlier, time)
