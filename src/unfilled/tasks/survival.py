"""Time to an event: for each of a few intervals, the log of the hazard's ratio to that of all training samples.

Values are a structured array of `event` and `time`. Targets are (samples, 2, intervals): whether the event fell in
each interval, and the events expected there at the baseline hazard, which is that hazard times the time at risk.
"""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.survival import COMPETING, checked, has_competing_events, needs_end
from unfilled.errors import InputError, kw, warn
from unfilled.metrics import curves
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.curves import Risks
from unfilled.metrics.survival import Concordance, SurvivalScores, kaplan_meier
from unfilled.report import charts
from unfilled.report.charts import Chart, Curve
from unfilled.tasks.base import Targets, Task
from unfilled.tasks.outcome import Outcome, TimeToEvent
from unfilled.tasks.scoring import Other, Scorer, ScoringOptions, Shortlist, by_name, one_each, quartiles
from unfilled.trees.job import TreeRows

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST_LOG_HAZARD = 30.0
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

    name = "hazards"
    words = ("survive", "survival")
    named_by = TimeToEvent
    takes_horizon = True
    score_name = "c_index"
    tree_loss = "poisson"
    trees_by_output = True

    @classmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        return checked(y)

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        event, time = values["event"], values["time"]
        if not event.any():
            raise InputError(
                f"y has no event, so there is no hazard to learn. Check {kw.event} and {kw.event_value}."
            )
        if not time.any():
            raise InputError("Every survival time is 0, so there is no hazard to learn. Check the times.")
        step = float(np.diff(np.unique(np.append(time, 0))).min())
        ends = np.where(time[event] > 0, time[event], step / 2)
        inner = _quantiles(ends, np.clip(len(ends) // _EVENTS_IN_EACH, 1, _MOST_INTERVALS))
        cuts = np.append(inner[inner < ends.max()], time.max())
        knots = np.union1d(cuts, _quantiles(ends, np.clip(len(ends) // _EVENTS_BY_KNOT, 1, _MOST_KNOTS)))
        exact = _exact(event, time, step)
        n_events = np.bincount(np.searchsorted(knots, exact[event]), minlength=len(knots))
        at_risk = np.diff([np.minimum(exact, knot).sum() for knot in np.append(0, knots)])
        baseline = np.maximum(n_events, 0.5) / at_risk
        if not n_events[-1]:
            # Half an event keeps the hazard after the last one above 0, but must not raise it.
            baseline[-1] = baseline[-2:].min()
        return cls(cuts, knots, baseline, step, int(event.sum()))

    def extended_to(self, values: np.ndarray) -> Self:
        """Where they are followed for longer, the last interval is stretched, with the shape of their baseline."""
        local = self.fit(values)
        if not (is_later := local.knots > self.cuts[-1]).any():
            return self
        observed, expected = self.encode(values, "y").sum(axis=(0, 2)) + 1
        return replace(
            self,
            cuts=np.append(self.cuts[:-1], local.cuts[-1]),
            knots=np.append(self.knots, local.knots[is_later]),
            baseline=np.append(self.baseline, local.baseline[is_later] * expected / observed),
        )

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        """The targets. Follow-up past the last cut counts as censored there."""
        time = _exact(values["event"], values["time"], self.step)
        events = values["event"][:, None] & (
            np.searchsorted(self.cuts, time)[:, None] == np.arange(self.d_out)
        )
        return np.stack([events, self._expected(time.clip(max=self.cuts[-1]))], axis=1)

    def _expected(self, time: np.ndarray) -> np.ndarray:
        """The baseline's cumulative hazard in each interval, as (times, intervals). The last one has no end."""
        knots = np.append(0.0, self.knots)
        total = np.append(0.0, np.cumsum(self.baseline * np.diff(knots)))
        reached = np.interp(time, knots, total) + (time - knots[-1]).clip(0) * self.baseline[-1]
        begins = np.interp(np.append(0.0, self.cuts[:-1]), knots, total)
        return (reached[:, None] - begins).clip(0, np.append(np.diff(begins), np.inf))

    @classmethod
    def lacks(cls, values: np.ndarray) -> str | None:
        return None if values["event"].any() else "no event"

    @classmethod
    def check_without_end(cls, window: Any) -> None:
        raise needs_end()

    @classmethod
    def stratify(cls, cohort: Cohort, y: Any) -> Any:
        return cohort.survival(**y)["event"]

    def guarded(self, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(values["event"].astype(np.int64), values["time"])

    def counts(self, values: np.ndarray) -> list[tuple[str, int]]:
        return [("with the event", int(values["event"].sum()))]

    def strata(self, targets: Targets) -> np.ndarray:
        return targets.values[:, 0].sum(axis=1).astype(np.int64)

    @property
    def d_out(self) -> int:
        return len(self.cuts)

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        """The piecewise-exponential likelihood."""
        weights = targets.weights[:, None]
        events = targets.values[:, 0]
        expected = targets.values[:, 1] * np.exp(outputs.clip(max=_LARGEST_LOG_HAZARD))
        return float((weights * (expected - events * outputs)).sum()), weights * (expected - events)

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        expected = targets.values[:, 1] * outputs.clamp(max=_LARGEST_LOG_HAZARD).exp()
        varying = outputs - outputs.mean(dim=1, keepdim=True)
        departure = (varying - varying.mean(dim=0)).square().mean()
        likelihood = (targets.weights * (expected - targets.values[:, 0] * outputs).sum(dim=1)).mean()
        return likelihood + _PROPORTIONALITY / self.n_events * departure

    @property
    def directions(self) -> np.ndarray:
        """Proportional hazards and, at a higher cost, an effect that grows or fades with time."""
        return np.stack([np.ones(self.d_out), np.linspace(-0.4, 0.4, self.d_out)])[: self.d_out]

    def tree_rows(self, targets: Targets) -> TreeRows:
        """A row for each interval in which a sample is at risk."""
        sample, interval = np.nonzero(targets.values[:, 1])
        events, expected = targets.values[sample, :, interval].T
        return TreeRows(sample, events, targets.weights[sample], interval, np.log(expected))

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        time = targets.values[:, 1].sum(axis=1)  # Not the time, but in its order.
        concordance = Concordance(self.strata(targets) > 0, time, self.risk_scores(outputs))
        return {"c_index": concordance(targets.weights)[0]}

    def cumulative(self, outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The cumulative hazard, as (samples, times)."""
        return np.exp(outputs.clip(-_LARGEST_LOG_HAZARD, _LARGEST_LOG_HAZARD)) @ self._expected(times).T

    def risk_by(self, outputs: np.ndarray, horizon: float) -> np.ndarray:
        return -np.expm1(-self.cumulative(outputs, np.array([horizon]))[:, 0])

    def risk_scores(self, outputs: np.ndarray) -> np.ndarray:
        """The log cumulative hazard at the last cut."""
        return np.log(self.cumulative(outputs, self.cuts[-1:])[:, 0])

    def warn_past_follow_up(self, horizon: float) -> None:
        if horizon > self.cuts[-1]:
            warn(
                f"No training sample was followed past {self.cuts[-1]:g}, so the risk by {horizon:g} assumes "
                "that the last hazard goes on."
            )

    @property
    def has_risk(self) -> bool:
        return True

    def columns(
        self, outputs: np.ndarray, horizon: float | None, threshold: float | None
    ) -> dict[str, np.ndarray]:
        columns = {"prediction": self.risk_scores(outputs)}
        if horizon is not None:
            self.warn_past_follow_up(horizon)
            columns["risk"] = self.risk_by(outputs, horizon)
        return columns

    def curves(self, outputs: np.ndarray, horizon: float | None) -> tuple[str, dict[str, np.ndarray]]:
        return "Risk", {"risk": self.columns(outputs, horizon, None)["risk"]}

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.risk_scores(outputs)

    def explained_name(self, outcome: Outcome) -> str:
        return "log cumulative hazard"

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        event, time = values["event"], values["time"]
        last_cut = float(self.cuts[-1])
        usual = float(min(np.median(time[event] if event.any() else time), last_cut))
        horizon = usual if options.horizon is None else options.horizon
        return SurvivalScorer(values, horizon, options.threshold, last_cut, options.is_pooled)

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


@dataclass(frozen=True, eq=False)
class SurvivalScorer(Scorer):
    """A row of predictions is the risk score, and the risk by the horizon."""

    horizon: float
    threshold: float | None
    last_cut: float
    is_pooled: bool

    output = "A hazard for each interval, and from it the risk by any time"

    def predictions(self, task: Hazards, outputs: np.ndarray) -> np.ndarray:
        score = task.risk_scores(outputs)
        if self.is_pooled:
            # Each fit has a baseline and a last cut of its own, which must not decide the order of pooled scores.
            score -= task.risk_scores(np.zeros((1, task.d_out)))
        return np.column_stack([score, task.risk_by(outputs, self.horizon)])

    def scores(self, predictions: np.ndarray) -> SurvivalScores:
        score, risk = predictions.T
        return SurvivalScores(
            self.truth["event"], self.truth["time"], score, risk, self.horizon, self.threshold
        )

    def given(self, scores: np.ndarray) -> Other:
        return Other(one_each(scores).repeat(2, axis=1), ("c_index", "uno_c_index", "auroc"))

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        outcomes = {"event": self.truth["event"], "time": self.truth["time"]}
        return outcomes | {"prediction": predictions[:, 0], "risk": predictions[:, 1]}

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        weights = self.scores(predictions).cases_and_controls(np.ones(len(predictions)))
        risks = {name: Risks(each[:, 1], *weights) for name, each in by_name(predictions, other).items()}
        sound = {name: risks[name] for name in by_name(predictions, other, calibrated=True)}
        points = {
            name: curves.censored_calibration(
                each.risk, self.truth["event"], self.truth["time"], self.horizon, groups
            )
            for name, each in sound.items()
        }
        found = [self._by_thirds(predictions[:, 0]), *charts.ranking(risks)[:1]]
        if points["Model"].size:
            found.append(charts.calibration(points, "risk by the horizon", "risk (Kaplan-Meier)"))
        return found + charts.decision(sound)

    def _by_thirds(self, score: np.ndarray) -> Chart:
        third = np.searchsorted(np.quantile(score, [1 / 3, 2 / 3]), score)
        lines = []
        for at in np.unique(third):
            times, curve = kaplan_meier(self.truth["event"][third == at], self.truth["time"][third == at])
            grid = np.linspace(0, times[-1], 120)
            points = np.array([grid, curve[np.searchsorted(times, grid, side="right")]])
            lines.append(Curve(f"{('Lowest', 'Middle', 'Highest')[at]} third", points, "steps"))
        lines.append(charts.reference("Horizon", [self.horizon] * 2, [0, 1]))
        caption = "Kaplan-Meier curves of the thirds of the samples, by their predicted risk."
        axes = "Time from the prediction", "Share without the event"
        return Chart("Survival by risk", caption, *axes, lines, charts.SHARES)

    def summary(self, unit: str) -> list[list[str]]:
        return [
            ["Events", f"{self.truth['event'].sum():,}"],
            ["Follow-up, median (quartiles)", quartiles(self.truth["time"]) + unit],
            ["Horizon", f"{self.horizon:g}{unit}"],
        ]

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(
            ("c_index", "auroc", "observed_over_expected"), "c_index", ("auroc", "c_index", "brier")
        )

    def heading(self, unit: str) -> list[str]:
        return [f"all but Harrell's c-index are by time {self.horizon:g}{unit}"]

    def kinds(self) -> list[np.ndarray]:
        cases = self.truth["event"] & (self.truth["time"] <= self.horizon)
        return [cases, ~cases & (self.truth["time"] >= self.horizon)]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        return None if self.threshold is None else predictions[:, 1] >= self.threshold

    def facts(self) -> dict[str, Any]:
        return {
            "n_events": int(self.truth["event"].sum()),
            "n_cases": int(self.kinds()[0].sum()),
            "horizon": self.horizon,
            "threshold": self.threshold,
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        is_followed = self.truth["time"].max() >= self.horizon
        notes = {
            COMPETING: has_competing_events(self.truth),
            f"No sample here is followed to the horizon. Choose an earlier {kw.horizon}.": not is_followed,
            "No event here is by the horizon.": not self.kinds()[0].any(),
            f"No training sample was followed past {self.last_cut:g}, so the risks assume that the last hazard "
            "goes on.": self.horizon > self.last_cut,
        }
        return [note for note, applies in notes.items() if applies]
