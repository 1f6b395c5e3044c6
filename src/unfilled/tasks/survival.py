"""Time to an event: for each of a few intervals, the log of the hazard's ratio to that of all training samples.

targets  (samples, 2, intervals), as `likelihoods.of_hazards` takes them
"""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from unfilled.metrics.likelihoods import LARGEST_LOG_HAZARD, Likelihood, of_hazards
from unfilled.metrics.survival import Concordance
from unfilled.tasks.base import Task
from unfilled.trees.job import Objective

_MOST_INTERVALS, _EVENTS_IN_EACH = 10, 20
_MOST_KNOTS, _EVENTS_BY_KNOT = 40, 5
_PROPORTIONALITY = 20.0
"""How strongly a network is pulled toward proportional hazards. It fades as events grow."""


@dataclass(frozen=True, eq=False)
class Hazards(Task):
    cuts: np.ndarray
    """Where each interval `(a, b]` ends: at quantiles of the event times, and at the longest follow-up."""
    knots: np.ndarray
    """The same, but finer, and with one at the last event."""
    baseline: np.ndarray
    """Events for each unit of time at risk, up to each knot."""
    step: float
    """The least difference between two times. An event is taken to lie half of that before its time."""
    n_events: int
    name: ClassVar[str] = "hazards"
    score_name: ClassVar[str] = "c_index"

    @classmethod
    def fit(cls, event: np.ndarray, time: np.ndarray) -> Self:
        step = float(np.diff(np.unique(np.append(time, 0))).min())
        ends = np.where(time[event] > 0, time[event], step / 2)
        inner = _quantiles(ends, np.clip(len(ends) // _EVENTS_IN_EACH, 1, _MOST_INTERVALS))
        cuts = np.append(inner[inner < ends.max()], time.max())
        knots = np.union1d(cuts, _quantiles(ends, np.clip(len(ends) // _EVENTS_BY_KNOT, 1, _MOST_KNOTS)))
        exact = _exact(event, time, step)
        n_events = np.bincount(np.searchsorted(knots, exact[event]), minlength=len(knots))
        at_risk = np.diff([np.minimum(exact, knot).sum() for knot in np.append(0, knots)])
        baseline = np.maximum(n_events, 0.5) / at_risk
        if not n_events[
            -1
        ]:  # Half an event keeps the hazard after the last one above 0, but must not raise it.
            baseline[-1] = baseline[-2:].min()
        return cls(cuts, knots, baseline, step, int(event.sum()))

    def targets(self, event: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Follow-up past the last cut counts as censored there."""
        time = _exact(event, time, self.step)
        events = event[:, None] & (np.searchsorted(self.cuts, time)[:, None] == np.arange(self.d_out))
        return np.stack([events, self._expected(time.clip(max=self.cuts[-1]))], axis=1)

    def _expected(self, time: np.ndarray) -> np.ndarray:
        """(times, intervals): the baseline's cumulative hazard in each interval. The last one has no end."""
        knots = np.append(0.0, self.knots)
        total = np.append(0.0, np.cumsum(self.baseline * np.diff(knots)))
        reached = np.interp(time, knots, total) + (time - knots[-1]).clip(0) * self.baseline[-1]
        begins = np.interp(np.append(0.0, self.cuts[:-1]), knots, total)
        return (reached[:, None] - begins).clip(0, np.append(np.diff(begins), np.inf))

    def cumulative(self, outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The cumulative hazard, as (samples, times)."""
        return np.exp(outputs.clip(-LARGEST_LOG_HAZARD, LARGEST_LOG_HAZARD)) @ self._expected(times).T

    def risk_by(self, outputs: np.ndarray, horizon: float) -> np.ndarray:
        return -np.expm1(-self.cumulative(outputs, np.array([horizon]))[:, 0])

    def risk_scores(self, outputs: np.ndarray) -> np.ndarray:
        """The log cumulative hazard at the last cut."""
        return np.log(self.cumulative(outputs, self.cuts[-1:])[:, 0])

    @property
    def d_out(self) -> int:
        return len(self.cuts)

    @property
    def likelihood(self) -> Likelihood:
        return of_hazards

    @property
    def directions(self) -> np.ndarray:
        """Proportional hazards and, at a higher cost, an effect that grows or fades with time."""
        return np.stack([np.ones(self.d_out), np.linspace(-0.4, 0.4, self.d_out)])[: self.d_out]

    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        expected = targets[:, 1] * outputs.clamp(max=LARGEST_LOG_HAZARD).exp()
        varying = outputs - outputs.mean(dim=1, keepdim=True)
        departure = (varying - varying.mean(dim=0)).square().mean()
        likelihood = (expected - targets[:, 0] * outputs).sum(dim=1).mean()
        return likelihood + _PROPORTIONALITY / self.n_events * departure

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0].sum(axis=1).astype(np.int64)

    def objective(self, targets: np.ndarray) -> Objective:
        return Objective("poisson", targets, np.zeros(self.d_out))

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        time = targets[:, 1].sum(axis=1)  # Not the time, but in its order.
        return Concordance(self.strata(targets) > 0, time, self.risk_scores(outputs))(np.ones(len(time)))[0]

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        cuts, knots = state["cuts"].ravel(), state["knots"].ravel()
        baseline = state["baseline"].reshape(len(knots))
        if (
            any(not len(ends) or (np.diff(ends, prepend=0) <= 0).any() for ends in (cuts, knots))
            or (baseline <= 0).any()
        ):
            raise ValueError("its intervals are not in order")
        return cls(cuts, knots, baseline, float(state["step"]), int(state["n_events"]))


def _quantiles(times: np.ndarray, n_parts: Any) -> np.ndarray:
    """Where each part ends. Each has at least one of `times`."""
    return np.unique(np.quantile(times, np.arange(1, n_parts + 1) / n_parts, method="inverted_cdf"))


def _exact(event: np.ndarray, time: np.ndarray, step: float) -> np.ndarray:
    """An event noted at a yearly visit happened before it, and one at time 0 must have some time at risk."""
    return np.where(event, np.where(time >= step, time - step / 2, np.maximum(time / 2, step / 4)), time)
