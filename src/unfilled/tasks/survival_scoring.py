"""How risks over time are scored and charted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unfilled.data.cohort.follow_up import competing_causes, follow_up_of
from unfilled.errors import InputError, kw, quoted
from unfilled.metrics import curves
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.curves import Risks
from unfilled.metrics.survival import SurvivalScores
from unfilled.report import charts
from unfilled.report.charts import Chart, Curve
from unfilled.report.text import number
from unfilled.tasks.scoring import (
    NO_PROBABILITIES,
    Other,
    Scorer,
    Shortlist,
    Slice,
    as_ranks,
    by_name,
    one_each,
)

if TYPE_CHECKING:
    from unfilled.tasks.survival import Hazards


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalScorer(Scorer):
    """A row of predictions has, for each horizon, the risk score and the risk. The metrics are of the last horizon."""

    horizons: tuple[float, ...]
    is_stated: bool
    """Whether the user chose them. Otherwise the c-index is of the model's own score, over all follow-up."""
    threshold: float | None
    longest: float
    """The longest follow-up in training."""
    is_pooled: bool
    occasions: np.ndarray
    """See `data.cohort.survival.occasions`."""
    remark: str | None

    output = "A hazard for each interval and each kind of event, and from them the risk by any time"

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(super().__getitem__(rows), occasions=self.occasions[rows])

    @property
    def horizon(self) -> float:
        return self.horizons[-1]

    def predictions(self, task: "Hazards", outputs: np.ndarray) -> np.ndarray:
        columns = []
        for horizon in self.horizons:
            ranking = task.focused(horizon if self.is_stated else None)
            score = ranking.risk_scores(outputs)
            if self.is_pooled and not self.is_stated:
                # Each fit ranks by a time of its own, which must not decide the order of pooled scores.
                score -= ranking.risk_scores(np.zeros((1, task.d_out)))
            columns += [score, task.risk_by(outputs, horizon)]
        return np.column_stack(columns)

    def scores(self, predictions: np.ndarray) -> SurvivalScores:
        score, risk = predictions[:, -2:].T
        outcomes = follow_up_of(self.truth)
        return SurvivalScores(
            outcomes, score, risk, self.horizon, self.weights, self.threshold, is_cut=self.is_stated
        )

    def slices(self) -> list[Slice]:
        return [self._by_one(at) for at in range(len(self.horizons))] if len(self.horizons) > 1 else []

    def _by_one(self, at: int) -> Slice:
        horizon = self.horizons[at]
        scorer = replace(self, horizons=(horizon,))
        return Slice(
            horizon, f"By {horizon:g}", scorer, lambda predictions: predictions[:, 2 * at : 2 * at + 2]
        )

    def given(self, scores: np.ndarray) -> Other:
        n_horizons = len(self.horizons)
        risks = scores.reshape(len(scores), -1)
        is_risk = risks.min() >= 0 and risks.max() <= 1
        if is_risk and self.is_stated and risks.shape[1] == n_horizons:
            if (np.diff(risks.mean(axis=0)) < 0).any():
                raise InputError(
                    "The risks fall from one horizon to the next. Give their columns from the earliest horizon to the "
                    "latest, as risks of the event and not as chances of survival."
                )
            return Other(risks.repeat(2, axis=1))
        note = f"only rank, since it is not said by when they are risks. Give {kw.horizon}, and a column for each."
        ranks = as_ranks(one_each(scores).ravel())[:, None].repeat(2 * n_horizons, axis=1)
        return Other(ranks, ("c_index", "uno_c_index", "auroc"), note if is_risk else NO_PROBABILITIES)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        outcomes = {name: self.truth[name] for name in self.truth.dtype.names or ()}
        earlier = {f"risk_{each:g}": predictions[:, 2 * at + 1] for at, each in enumerate(self.horizons[:-1])}
        return outcomes | {"prediction": predictions[:, -2], "risk": predictions[:, -1]} | earlier

    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        found = [self._by_thirds(predictions[:, -2])]
        for each in self.slices():
            theirs = other and other._replace(predictions=each.select(other.predictions))
            own = each.scorer.charts(each.select(predictions), theirs, groups)[1:]
            found += [chart._replace(title=f"{chart.title} {each.title.lower()}") for chart in own]
        return found if self.slices() else found + self._by_the_horizon(predictions, other, groups)

    def _by_the_horizon(
        self, predictions: np.ndarray, other: Other | None, groups: np.ndarray
    ) -> list[Chart]:
        sound = {
            name: self.scores(each) for name, each in by_name(predictions, other, calibrated=True).items()
        }
        own = sound["Model"]
        weights = self.weights
        known = own.follow_up.known_by(self.horizon, weights)
        population = own.population(weights)
        risks = {name: Risks(each[:, -1], *known[:2]) for name, each in by_name(predictions, other).items()}
        points = {
            name: curves.censored_calibration(each.risk, each.follow_up, self.horizon, weights, groups)
            for name, each in sound.items()
        }
        found = charts.ranking(risks)[:1]
        if points["Model"].size:
            has_both = known.case.any() and known.control.any()
            smooth = {
                name: charts.smooth_curve(each.risk, partial(each.smooth, weights))
                for name, each in sound.items()
                if has_both
            }
            spread = charts.spread_of(own.risk, population)
            found.append(
                charts.calibration(points, "risk by the horizon", "risk (Aalen-Johansen)", smooth, spread)
            )
        benefits = {
            name: np.vectorize(partial(each.net_benefit, weights, population)) for name, each in sound.items()
        }
        return found + charts.decision(risks["Model"], dict(benefits))

    def _by_thirds(self, score: np.ndarray) -> Chart:
        whole = follow_up_of(self.truth)
        weights = self.weights
        third = np.searchsorted(
            np.quantile(score, [1 / 3, 2 / 3], weights=weights, method="inverted_cdf"), score
        )
        ticks = _round_times(whole.time.max())
        lines = []
        at_risk = []
        for at in np.unique(third):
            own = whole[third == at]
            grid = np.linspace(0, own.times[-1], 120)
            risk = own.curves(weights[third == at]).risk[own.n_passed(grid)]
            lines.append(
                Curve(f"{('Lowest', 'Middle', 'Highest')[at]} third", np.array([grid, risk]), "steps")
            )
            at_risk.append(
                [(((own.entry < tick) | (own.entry == 0)) & (own.time >= tick)).sum() for tick in ticks]
            )
        top = min(1.1 * max(line.points[1, -1] for line in lines), 1.02) or 1.0
        lines.append(charts.reference("Horizon", [self.horizon] * 2, [0, top]))
        caption = (
            "Aalen-Johansen curves of the thirds of the samples by predicted risk, with the numbers at risk."
        )
        axes = "Time from the prediction", "Share with the event"
        return Chart(
            "Incidence by risk",
            caption,
            *axes,
            lines,
            (-top / 50, top),
            at_risk=np.array([ticks, *at_risk]),
            is_of_ranks=True,
        )

    def _n_events(self, has_it: np.ndarray) -> int:
        """An event counts once, however many of a subject's samples it ends."""
        return len(np.unique(self.occasions[has_it, 1]))

    def summary(self, unit: str) -> list[list[str]]:
        cause = competing_causes(self.truth)
        subject = self.occasions[:, 0]
        competing = [
            [f"Competing events, {quoted(name)}", f"{self._n_events(cause == name):,}"]
            for name in np.unique(cause[cause != ""])
        ]
        by_length = np.argsort(-self.truth["time"], kind="stable")
        longest = by_length[np.unique(subject[by_length], return_index=True)[1]]
        median = follow_up_of(self.truth[longest]).median_follow_up(self.weights[longest])
        return [
            ["Events", f"{self._n_events(self.truth['event']):,}"],
            *competing,
            [
                "Median follow-up, by reverse Kaplan-Meier",
                "not reached" if np.isnan(median) else number(median) + unit,
            ],
            ["Horizon", ", ".join(f"{each:g}" for each in self.horizons) + unit],
        ]

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(
            ("c_index", "auroc", "observed_over_expected"), "c_index", ("auroc", "c_index", "brier")
        )

    def heading(self, unit: str) -> list[str]:
        which = "metrics" if self.is_stated else "metrics other than Harrell's c-index"
        n_competing = self._n_events(competing_causes(self.truth) != "")
        competing = [f"{n_competing:,} competing"] if n_competing else []
        return [*competing, f"{which} are at time {self.horizon:g}{unit}"]

    def kinds(self) -> list[np.ndarray]:
        ended = follow_up_of(self.truth)
        cases = ended.event & (ended.time <= self.horizon)
        return [cases, ~cases & ((ended.time >= self.horizon) | ended.competing)]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        return None if self.threshold is None else predictions[:, -1] >= self.threshold

    def facts(self) -> dict[str, Any]:
        return {
            "n_events": self._n_events(self.truth["event"]),
            "n_cases": int(self.kinds()[0].sum()),
            "horizon": self.horizon,
            "threshold": self.threshold,
        }

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        is_followed = self.truth["time"].max() >= self.horizon
        notes = {
            str(self.remark): self.remark is not None,
            f"No sample here is followed to {self.horizon:g}. Choose an earlier {kw.horizon}.": not is_followed,
            f"No event here is by {self.horizon:g}.": not self.kinds()[0].any(),
            f"No training sample was followed past {self.longest:g}, so the risks assume that the last hazard "
            "goes on.": self.horizon > self.longest,
        }
        return [note for note, applies in notes.items() if applies]


def _round_times(longest: float) -> np.ndarray:
    """From 0, up to six round times within the follow-up."""
    steps = 10 ** np.floor(np.log10((longest or 1) / 6)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[np.argmax((longest or 1) / steps < 6)]
    return step * np.arange(int(longest / step) + 1)
