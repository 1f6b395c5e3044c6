"""Time to an event: for each kind of event and each of a few intervals, the log of its hazard's ratio to the baseline.

Values are the structured array of `data.cohort.survival`. Targets are (samples, 3, outputs). For each interval they
have whether the event fell in it, the events expected at the baseline hazard while the sample was at risk, and those
expected before it entered.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.linalg import block_diag

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.labels import Known
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.follow_up import checked, competing_causes, field_of, follow_up_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.survival import needs_end, occasions
from unfilled.errors import InputError, kw, listed, quoted, warn
from unfilled.metrics.calibration_fits import cloglog
from unfilled.metrics.incidence import FollowUp
from unfilled.metrics.sample_size import Sufficiency
from unfilled.metrics.survival import Concordance
from unfilled.report.text import Grid
from unfilled.tasks.base import Formula, Targets, Task
from unfilled.tasks.baseline import Baseline
from unfilled.tasks.outcome import Outcome, TimeToEvent
from unfilled.tasks.scoring import Scorer, ScoringOptions
from unfilled.tasks.survival_scoring import SurvivalScorer
from unfilled.trees.job import TreeRows

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST_LOG_HAZARD = 30.0
_PROPORTIONALITY = 20.0
"""How strongly a network is pulled toward proportional hazards. It fades as events grow."""
_RANKED_AT = 0.75
"""Without a horizon, samples are ranked by the time of this share of the events, which a thin tail cannot rule."""
_AT_ONCE = 2_048
_PRINTED_ERROR = 0.002


@dataclass(frozen=True, eq=False)
class Hazards(Task):
    baselines: tuple[Baseline, ...]
    """Of the event, and then of each that competes with it."""
    step: float
    """The least difference between two times. An event is taken to lie half of that before its time."""
    usual: float
    """The time by which samples are ranked where there is no horizon."""
    horizon: float | None = None
    cause: int = 0
    """These two say which risk results are of. `focused` sets them, and they are not stored."""

    name = "hazards"
    words = ("survive", "survival")
    named_by = TimeToEvent
    takes_horizon = True
    score_name = "c_index"
    tree_loss = "poisson"
    trees_by_output = True
    has_baseline = True

    @classmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        return checked(y)

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        follow_up = follow_up_of(values)
        event = follow_up.event
        time = follow_up.time
        if not event.any():
            raise InputError(
                f"y has no event, so there is no hazard to learn. Check {kw.event} and {kw.event_value}."
            )
        if not time.any():
            raise InputError("Every survival time is 0, so there is no hazard to learn. Check the times.")
        step = float(np.diff(np.unique(np.concatenate([[0], time, follow_up.entry]))).min())
        cause = field_of(values, "cause")
        others = competing_causes(values)
        causes = ["" if cause is None else str(cause[event][0]), *np.unique(others[others != ""]).tolist()]
        baselines = (
            Baseline.fit(name, each, weights, step)
            for name, each in zip(causes, _by_cause(values, causes[1:]), strict=True)
        )
        usual = np.quantile(time[event], _RANKED_AT, weights=weights[event], method="inverted_cdf")
        return cls(tuple(baselines), step, max(float(usual), step))

    @property
    def causes(self) -> list[str]:
        return [each.cause for each in self.baselines]

    @property
    def longest(self) -> float:
        """The longest follow-up in training."""
        return float(self.baselines[0].cuts[-1])

    @property
    def focus(self) -> float:
        """The time that results are by."""
        return self.usual if self.horizon is None else self.horizon

    def _paired(self, values: np.ndarray) -> list[tuple[Baseline, FollowUp]]:
        return list(zip(self.baselines, _by_cause(values, self.causes[1:]), strict=True))

    def extended_to(self, values: np.ndarray, weights: np.ndarray) -> Self:
        stretched = (own.stretched_to(each, weights, self.step) for own, each in self._paired(values))
        return replace(self, baselines=tuple(stretched))

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        if note := self._note_on_unknown(values):
            warn(note)
        return np.concatenate([own.encode(each, self.step) for own, each in self._paired(values)], axis=2)

    def as_at_fit(self, outcome: Outcome) -> Outcome:
        return (
            replace(outcome, competing=tuple(self.causes[1:]))
            if isinstance(outcome, TimeToEvent)
            else outcome
        )

    def _note_on_unknown(self, values: np.ndarray) -> str | None:
        if not (unknown := sorted(set(competing_causes(values).tolist()) - {"", *self.causes[1:]})):
            return None
        return (
            f"The model was fitted without the competing event {listed(unknown)}, so its risks are too high where that "
            f"is common. Fit it anew or, if that is censoring, name it in {kw.censored}."
        )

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
        follow_up = follow_up_of(values)
        is_from_0 = field_of(values, "entry") is None
        return GuardedOutcome(follow_up.event + 2 * follow_up.competing, follow_up.time, is_from_0)

    def counts(self, values: np.ndarray) -> list[tuple[str, int]]:
        words = ["with the event", *(f"with the competing event {quoted(name)}" for name in self.causes[1:])]
        return [
            (own, int(each.event.sum())) for own, (_, each) in zip(words, self._paired(values), strict=True)
        ]

    def sufficiency(self, values: np.ndarray, groups: np.ndarray, n_parameters: int) -> Sufficiency:
        return Sufficiency.of_events(groups, values["event"], n_parameters)

    def strata(self, targets: Targets) -> np.ndarray:
        cause = np.repeat(np.arange(len(self.baselines)), [len(each.cuts) for each in self.baselines])
        return (targets.values[:, 0] @ (cause + 1)).astype(np.int64)

    @property
    def _blocks(self) -> list[slice]:
        """The outputs of each cause."""
        ends = np.cumsum([0, *(len(each.cuts) for each in self.baselines)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def d_out(self) -> int:
        return sum(len(each.cuts) for each in self.baselines)

    def parts(self) -> list[tuple[Task, slice]]:
        return [
            (replace(self, baselines=(own,)), block)
            for own, block in zip(self.baselines, self._blocks, strict=True)
        ]

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        """The piecewise-exponential likelihood."""
        weights = targets.weights[:, None]
        events = targets.values[:, 0]
        expected = targets.values[:, 1] * np.exp(outputs.clip(max=_LARGEST_LOG_HAZARD))
        return float((weights * (expected - events * outputs)).sum()), weights * (expected - events)

    def own_loss(self, outputs: np.ndarray, targets: Targets) -> float:
        block = self._blocks[self.cause]
        return self.likelihood(outputs[:, block], Targets(targets.values[..., block], targets.weights))[0]

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        expected = targets.values[:, 1] * outputs.clamp(max=_LARGEST_LOG_HAZARD).exp()
        loss = (targets.weights * (expected - targets.values[:, 0] * outputs).sum(dim=1)).mean()
        for own, block in zip(self.baselines, self._blocks, strict=True):
            varying = outputs[:, block] - outputs[:, block].mean(dim=1, keepdim=True)
            loss = loss + _PROPORTIONALITY / own.n_events * (varying - varying.mean(dim=0)).square().mean()
        return loss

    @property
    def directions(self) -> np.ndarray:
        """For each cause, proportional hazards and, at a higher cost, an effect that grows or fades with time."""
        sizes = (len(each.cuts) for each in self.baselines)
        return block_diag(*(np.stack([np.ones(n), np.linspace(-0.4, 0.4, n)])[:n] for n in sizes))

    @property
    def effects(self) -> np.ndarray:
        """Proportional hazards, for each cause."""
        return block_diag(*(np.ones(len(each.cuts)) for each in self.baselines))

    def tree_rows(self, targets: Targets) -> TreeRows:
        """A row for each interval in which a sample is at risk."""
        sample, interval = np.nonzero(targets.values[:, 1])
        events, expected, _ = targets.values[sample, :, interval].T
        return TreeRows(sample, events, targets.weights[sample], interval, np.log(expected))

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        _, expected, missed = targets.values[..., self._blocks[0]].sum(axis=2).T
        cause = self.strata(targets)
        # These are not the times, but in their order.
        follow_up = FollowUp.of((expected + missed).round(12), cause == 1, cause > 1, missed.round(12))
        return {"c_index": Concordance(follow_up, self.risk_scores(outputs)).harrell(targets.weights)}

    # From outputs to risks.

    def cumulative(self, outputs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The cumulative hazards, as (causes, samples, times)."""
        ratios = np.exp(outputs.clip(-_LARGEST_LOG_HAZARD, _LARGEST_LOG_HAZARD))
        pairs = zip(self.baselines, self._blocks, strict=True)
        return np.stack([ratios[:, block] @ own.expected(times).T for own, block in pairs])

    def risk_by(self, outputs: np.ndarray, horizon: float) -> np.ndarray:
        """The cumulative incidence of the cause: the integral of its hazard times the chance of no event so far."""
        if len(self.baselines) == 1:
            return -np.expm1(-self.cumulative(outputs, np.array([horizon]))[0, :, 0])
        knots = np.concatenate([[0, horizon], *(each.knots for each in self.baselines)])
        edges = np.unique(knots[knots <= horizon])  # Between two of them, every hazard is constant.
        parts = np.split(outputs, range(_AT_ONCE, len(outputs), _AT_ONCE))
        return np.concatenate([self._risk_over(each, edges) for each in parts])

    def _risk_over(self, outputs: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The risk by the last of the `edges`, if the causes' hazards keep their proportions between them."""
        cumulative = self.cumulative(outputs, edges)
        rises = np.diff(cumulative).clip(1e-300)
        ending = np.exp(-cumulative.sum(axis=0)[:, :-1]) * -np.expm1(-rises.sum(axis=0))
        return (ending * (rises[self.cause] / rises.sum(axis=0))).sum(axis=1)

    def risk_scores(self, outputs: np.ndarray) -> np.ndarray:
        """The complementary log-log of the risk by the horizon, or by the usual time."""
        if len(self.baselines) > 1:
            return cloglog(self.risk_by(outputs, self.focus))
        return np.log(self.cumulative(outputs, np.array([self.focus]))[0, :, 0].clip(1e-300))

    def warn_past_follow_up(self, horizon: float) -> None:
        if horizon > self.longest:
            warn(
                f"No training sample was followed past {self.longest:g}, so the risk by {horizon:g} assumes "
                "that the last hazard goes on."
            )

    def focused(self, horizon: float | None, cause: Any = None) -> Self:
        if cause is not None and not self.causes[0]:
            raise InputError(f"The model has one kind of event. Leave out {kw.cause}.")
        if (at := 0 if cause is None else Known(self.causes).position(cause)) < 0:
            raise InputError(
                f"The model has no cause {quoted(cause)}. Choose from {listed(self.causes, 50)}."
            )
        return replace(self, horizon=horizon, cause=at)

    @property
    def has_risk(self) -> bool:
        return True

    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        columns = {"prediction": self.risk_scores(outputs)}
        if self.horizon is not None:
            self.warn_past_follow_up(self.horizon)
            columns["risk"] = self.risk_by(outputs, self.horizon)
        return columns

    def curves(self, outputs: np.ndarray) -> tuple[str, dict[str, np.ndarray]]:
        self.warn_past_follow_up(self.focus)
        return "Risk", {"risk": self.risk_by(outputs, self.focus)}

    @property
    def by_when(self) -> str:
        return f" by {self.focus:g}"

    def formula(self, outputs: np.ndarray) -> Formula:
        horizon = self.focus
        result = f"Risk{self.by_when}"
        intercepts = np.zeros(len(self.baselines))
        if len(self.baselines) == 1:
            hazard = self.cumulative(outputs[None], np.array([horizon])).item()
            rule = (
                f"The risk by {horizon:g} is 1 - exp(-{hazard:.4g} x exp(score)). At a score of 0, which is the "
                f"baseline, it is {-np.expm1(-hazard):.1%}."
            )
            return Formula(["the score"], intercepts, [rule], result, "hazard ratio")
        edges, hazards = self._periods(outputs, horizon)
        rows = [
            [f"{edge:.4g}", *(f"{each:.4g}" for each in own)]
            for edge, own in zip(edges[1:], hazards.T, strict=True)
        ]
        parts = [
            "In each period, a cause's hazard is its baseline below times exp(its score). Call their sum H, and that "
            f"of {quoted(self.causes[self.cause])} h. The risk by {horizon:g} is the sum over the periods of "
            "h / H x (1 - exp(-H)) x exp(-the H of all earlier periods).",
            Grid(
                [["Period up to", *(f"Baseline of {quoted(each)}" for each in self.causes)], *rows],
                ">" * len(rows[0]),
            ),
        ]
        scores = [f"the score of {quoted(each)}" for each in self.causes]
        return Formula(scores, intercepts, parts, result, "hazard ratio", charted=self.cause)

    def _periods(self, outputs: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """A few periods over which the causes' hazards give the risk to within its rounding, and those hazards."""
        shifts = np.array([-1.0, 0, 1, 2])
        others = outputs + np.outer(shifts, self.effects.sum(axis=0) - self.effects[self.cause])
        probes = (others[:, None] + np.outer(shifts, self.effects[self.cause])).reshape(-1, self.d_out)
        exact, edges = self.risk_by(probes, horizon), np.array([0, horizon])
        inner = np.unique([float(f"{knot:.3g}") for own in self.baselines for knot in own.knots])

        def errors(edges: np.ndarray) -> np.ndarray:
            return np.abs(self._risk_over(probes, edges) - exact)

        while errors(edges).max() > _PRINTED_ERROR and len(
            left := np.setdiff1d(inner[inner < horizon], edges)
        ):
            # Errors of opposite signs can hide each other, so each cut goes where the causes' shares change the most.
            edges = max((np.union1d(edges, [knot]) for knot in left), key=partial(self._contrast, outputs))
        return edges, np.diff(self.cumulative(outputs[None], edges))[:, 0]

    def _contrast(self, outputs: np.ndarray, edges: np.ndarray) -> float:
        """The sum of squares of the cause's share of the hazard, over these periods."""
        rises = np.diff(self.cumulative(outputs[None], edges))[:, 0].clip(1e-300)
        return float((rises[self.cause] ** 2 / rises.sum(axis=0)).sum())

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.risk_scores(outputs)

    def explained_name(self, outcome: Outcome) -> str:
        hazard = "subdistribution hazard" if len(self.baselines) > 1 else "hazard"
        return f"log cumulative {hazard} by {self.focus:g}"

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        event = values["event"]
        time = values["time"]
        horizons = options.horizons or (
            float(min(np.median(time[event] if event.any() else time), self.longest)),
        )
        return SurvivalScorer(
            values,
            options.weights,
            horizons=horizons,
            is_stated=bool(options.horizons),
            threshold=options.threshold,
            longest=np.inf if options.are_given else self.longest,
            is_pooled=options.is_pooled,
            occasions=occasions(options.cohort, values),
            remark=self._note_on_unknown(values),
        )

    def state(self) -> dict[str, Any]:
        return {
            "baselines": [asdict(each) for each in self.baselines],
            "step": self.step,
            "usual": self.usual,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        event, *competing = map(Baseline.from_state, state["baselines"])
        return cls((event, *competing), float(state["step"]), float(state["usual"]))


def _by_cause(values: np.ndarray, competing: list[str]) -> list[FollowUp]:
    """The follow-up for the event and for each of the `competing` causes, to each of which all the others compete."""
    whole = follow_up_of(values)
    cause = competing_causes(values)
    has_ended = whole.event | whole.competing
    return [
        whole,
        *(replace(whole, event=cause == name, competing=has_ended & (cause != name)) for name in competing),
    ]
