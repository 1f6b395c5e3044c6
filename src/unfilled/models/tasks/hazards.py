"""Time to an event: for each of a few intervals, the log of the hazard's ratio to that of all training samples.

targets  (samples, 2, intervals), as `likelihoods.of_hazards` takes them
"""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from unfilled.metrics.likelihoods import LARGEST_LOG_HAZARD, Likelihood, of_hazards
from unfilled.metrics.survival import Concordance
from unfilled.models.tasks.base import Task
from unfilled.trees.job import Objective

_MOST_INTERVALS, _EVENTS_IN_EACH = 10, 20
_PROPORTIONALITY = 20.0
"""How strongly a network is pulled toward proportional hazards. It fades as events grow."""


@dataclass(frozen=True, eq=False)
class Hazards(Task):
    cuts: np.ndarray
    """Where each interval `(a, b]` ends: at quantiles of the event times, and at the longest follow-up."""
    baseline: np.ndarray
    """Events for each unit of time at risk, in each interval."""
    instant: float
    """The time at risk of an event at time 0, whose hazard would otherwise be infinite."""
    n_events: int
    name: ClassVar[str] = "hazards"
    score_name: ClassVar[str] = "c_index"

    @classmethod
    def fit(cls, event: np.ndarray, time: np.ndarray) -> Self:
        instant = float(time[time > 0].min()) / 2
        time = np.where(event & (time == 0), instant, time)
        n_intervals = int(np.clip(event.sum() // _EVENTS_IN_EACH, 1, _MOST_INTERVALS))
        inner = np.quantile(time[event], np.arange(1, n_intervals) / n_intervals, method="inverted_cdf")
        # Every interval then has an event, so no baseline is 0.
        cuts = np.append(np.unique(inner[inner < time[event].max()]), time.max())
        n_events, at_risk = cls(cuts, np.ones(len(cuts)), instant, 0).targets(event, time).sum(axis=0)
        return cls(cuts, n_events / at_risk, instant, int(event.sum()))

    def targets(self, event: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Follow-up past the last cut counts as censored there."""
        time = np.where(event & (time == 0), self.instant, time)
        events = event[:, None] & (np.searchsorted(self.cuts, time)[:, None] == np.arange(self.d_out))
        return np.stack([events, self._at_risk(time.clip(max=self.cuts[-1])) * self.baseline], axis=1)

    def _at_risk(self, time: np.ndarray) -> np.ndarray:
        """(times, intervals): how much of each interval lies before each time. The last one has no end."""
        begins = np.append(0.0, self.cuts[:-1])
        return (time[:, None] - begins).clip(0, np.append(np.diff(begins), np.inf))

    def cumulative(self, outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The cumulative hazard, as (samples, times)."""
        ratios = np.exp(outputs.clip(-LARGEST_LOG_HAZARD, LARGEST_LOG_HAZARD))
        return (ratios * self.baseline) @ self._at_risk(times).T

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
        time = (targets[:, 1] / self.baseline).sum(axis=1)
        return Concordance(self.strata(targets) > 0, time, self.risk_scores(outputs))(np.ones(len(time)))[0]

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        cuts = state["cuts"].ravel()
        baseline = state["baseline"].reshape(len(cuts))
        if not len(cuts) or (np.diff(cuts, prepend=0) <= 0).any() or (baseline <= 0).any():
            raise ValueError("its intervals are not in order")
        return cls(cuts, baseline, float(state["instant"]), int(state["n_events"]))
