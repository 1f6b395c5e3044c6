"""`monitor`: a log of scores, period by period, and the alarms that it raises."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr
from scipy.stats import binom, poisson

from unfilled.analysis.monitoring import bins
from unfilled.analysis.monitoring.due import PRESENT, moment_of
from unfilled.analysis.monitoring.log import Log, Logged
from unfilled.analysis.monitoring.outcomes import Matched, matched
from unfilled.analysis.monitoring.result import Alarm, Monitoring
from unfilled.data.cells.clock import DAY, YEAR, Clock, microseconds
from unfilled.data.cohort.splits import generator
from unfilled.errors import InputError, counted, kw, quoted
from unfilled.estimators.base import trained
from unfilled.metrics.bootstrap import Z_95, Estimate, estimate_columns, intervals
from unfilled.metrics.catalogue import title_of

_FALSE_ALARMS = 0.05
"""The chance of any alarm in a year in which nothing changes. Inputs and outcomes have half of it each."""
_COMPLETE = 0.9
"""A period is judged on its outcomes once this share of them is known."""
_FEWEST = 10
"""Patients of each outcome, for intervals."""
_RESAMPLES = 300
_RANKING = ("c_index", "auroc", "r2")
_CALIBRATION = "observed_over_expected"
_SHOWN = (*_RANKING, _CALIBRATION, "calibration_slope")

# Smaller changes than these raise no alarm, however sure they are.
_MISCALIBRATION = 1.25
_FALL = 0.05
_THINNING = 3
_EMPTY = 0.1


def monitor(
    log: str | os.PathLike[str],
    labels: Any = None,
    *,
    period: str = "1mo",
    as_of: Any = None,
    since: Any = None,
    y: Any = None,
    delay: Any = None,
) -> Monitoring:
    """Go through a log of scores period by period, and say what changed, when, and what to do.

    Args:
        log: The folder that `unfilled predict --log` or `unfilled serve --log` has filled.
        labels: A table with the id and the outcome's columns, as at fit. Without it, only the inputs are judged.
        period: Whole days, weeks, months, quarters or years, such as `"1w"` or `"3mo"`.
        as_of: The date of the review; by default, the present. Scores of later days are left out.
        since: Alarms of periods that ended by this date are left out, as for a feed that has been mended.
        y: The outcome, if it is not named as at fit.
        delay: How long an outcome takes to be known, such as `"30d"`. It is at least the model's own `within` or
            horizon.
    """
    if not isinstance(period, str) or not re.fullmatch(r"[1-9]\d{0,2}(d|w|mo|q|y)", period):
        raise InputError(
            f'{kw.period} must be such as "1d", "1w", "1mo", "1q" or "1y", not {quoted(period)}.'
        )
    if (wait := 0.0 if delay is None else microseconds(delay)) is None or wait < 0:
        raise InputError(f'{kw.delay} must be a duration such as "30d", not {quoted(delay)}.')
    reviews = []
    models = Log(log).read()
    last_run = max(
        (each.scores["logged_at"].dt.epoch("us").to_numpy().max(initial=0) for each in models), default=0
    )
    for logged in models:
        own = trained(logged.model.estimator)
        clock = own.view.window.clock
        clock = clock if clock is not None and clock.has_dates else Clock("date")
        until = moment_of(PRESENT if as_of is None else as_of, clock, own.layout.roles, "as_of")
        first = -np.inf if since is None else moment_of(since, clock, own.layout.roles, "since")
        review = _Review(logged, period, np.inf if as_of is None else until)
        if len(review.scores):
            if labels is not None:
                review.outcomes = matched(logged, review.scores, labels, y, until, wait)
            reviews.append(review.done(first))
            if last_run in logged.scores["logged_at"].dt.epoch("us"):
                review.note_silence(min(until, clock.present()) - last_run)
    if not reviews:
        raise InputError(
            "The log has no score yet" + ("." if as_of is None else f" by {kw.as_of}. Give a later one.")
        )
    periods, drift = (
        pl.DataFrame([row for each in reviews for row in getattr(each, name)], infer_schema_length=None)
        for name in ("periods", "drift")
    )
    return Monitoring([alarm for each in reviews for alarm in each.alarms], periods, drift)


@dataclass(eq=False)
class _Review:
    """The review of one model's scores, period by period."""

    logged: Logged
    period: str
    until: float
    outcomes: Matched | None = None
    periods: list[dict[str, Any]] = field(default_factory=list)
    drift: list[dict[str, Any]] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)

    def __post_init__(self) -> None:
        model = self.logged.model
        is_by_then = pl.col("time").dt.date().dt.epoch("us") <= self.until
        self.scores = self.logged.scores.filter(is_by_then).sort("time", "id")
        self.counts = self.logged.counts.filter(pl.col("day").dt.epoch("us") <= self.until)
        self.name = " ".join([model.hash, *(f"{key}={each}" for key, each in model.settings.items())])
        self.model = trained(model.estimator)
        self.earlier: list[Estimate] = []

    def done(self, first: float) -> "_Review":
        begun = self.scores["time"].dt.date().dt.truncate(self.period)
        starts = pl.date_range(begun[0], begun[-1], self.period, eager=True)
        counted_in = self.counts["day"].dt.truncate(self.period)
        ends = starts.dt.offset_by(self.period)
        for start, end, last in zip(starts, ends, ends.dt.epoch("us"), strict=True):
            chance = _FALSE_ALARMS / 2 * min((end - start).total_seconds() * 1e6 / YEAR, 1)
            rows = (begun == start).to_numpy()
            key = {"model": self.name, "period": start}
            self.periods.append(key | self._volume(rows))
            found = [
                *(self._thinning(chance / 20) if start != starts[-1] else ()),
                *self._withheld(rows, chance / 20),
                *self._inputs(key, rows, self.counts.filter(counted_in == start), chance * 0.9),
                *self._outcomes(rows, chance),
            ]
            self.alarms += [Alarm(self.name, start, *each) for each in found if last > first]
        return self

    def note_silence(self, length: float) -> None:
        """Raise an alarm if nothing has been logged for this long, which is far longer than ever before."""
        runs = np.unique(self.logged.scores["logged_at"].dt.epoch("us"))
        if len(runs) > 1 and length > 2 * max(np.diff(runs).max(), DAY):
            text = f"Nothing has been logged for {length / DAY:,.0f} days"
            self.alarms.append(Alarm(self.name, self.periods[-1]["period"], "volume", None, text))

    def _volume(self, rows: np.ndarray) -> dict[str, Any]:
        own = self.scores.filter(rows)
        return {
            "n_scores": len(own),
            "n_patients": own["patient"].n_unique(),
            "n_alerts": own["alert"].sum() if self.scores["alert"].count() else None,
            "n_marked": own["check"].count(),
        }

    def _thinning(self, chance: float) -> Iterator[tuple[str, str | None, str]]:
        """The alarm for a period with far fewer patients than the earlier ones. The first may be a part of one."""
        *earlier, n = (each["n_patients"] for each in self.periods)
        if (
            earlier
            and n < (usual := np.median(earlier)) / _THINNING
            and poisson.cdf(n, usual * 2 / 3) < chance
        ):
            yield "volume", None, f"{counted(n, 'patient')} had a score, where {usual:,.0f} is usual"

    def _withheld(self, rows: np.ndarray, chance: float) -> Iterator[tuple[str, str | None, str]]:
        """The alarm for many samples with nothing in them. They are withheld only if few were so in training."""
        n = self.periods[-1]["n_patients"]
        share = self.scores["withheld"].to_numpy()[rows].sum() / max(rows.sum(), 1)
        if share > _EMPTY and binom.sf(round(share * n) - 1, n, _EMPTY / 3) < chance:
            yield "volume", None, f"Nothing was observed in {share:.0%} of the samples, so they have no score"

    def _inputs(
        self, key: dict[str, Any], rows: np.ndarray, counts: pl.DataFrame, chance: float
    ) -> Iterator[tuple[str, str | None, str]]:
        """Note each variable's drift, and give its alarms."""
        view = self.model.view
        size = getattr(self.model.record, "size", None)
        if not len(own := self.scores.filter(rows, withheld=0)):
            return
        n_fitted = min(view.profile.n_samples, size.n_groups if size else self.model.record.n_samples)
        counts = counts.group_by("variable", "kind", "bin").agg(pl.sum("n"))
        found = bins.drifts(counts, view, len(own), own["patient"].n_unique(), n_fitted)
        for name, drift in zip(view.vocabulary.names, found, strict=True):
            self.drift.append(key | {"variable": name} | dict(zip(drift._fields[:-1], drift, strict=False)))
            sure = [each for each in drift.changes if each.chance < chance / (3 * len(view.vocabulary))]
            for kind in dict.fromkeys(each.kind for each in sure):
                yield kind, name, f"{quoted(name)} {next(each.text for each in sure if each.kind == kind)}"

    def _outcomes(self, rows: np.ndarray, chance: float) -> Iterator[tuple[str, str | None, str]]:
        """Note the period's metrics if its outcomes are mature, and give their alarms."""
        if (outcomes := self.outcomes) is None:
            return
        n_awaited = int(rows[outcomes.awaited].sum())
        n_answered = int(rows[outcomes.answered].sum())
        self.periods[-1]["n_outcomes"] = n_answered
        own = rows[outcomes.rows]
        if (
            outcomes.scorer is None
            or outcomes.given is None
            or not own.any()
            or n_answered < _COMPLETE * n_awaited
        ):
            return
        scorer = outcomes.scorer[own]
        predictions = outcomes.given.predictions[own]
        patients = self.scores["patient"].to_numpy()[outcomes.rows[own]]
        of = scorer.scores(predictions)
        available = of(scorer.weights)
        names = [name for name in _SHOWN if name in available and name in (outcomes.given.only or _SHOWN)]
        names = [name for name in names if name not in _RANKING or name == names[0]]

        def scores(weight: np.ndarray) -> dict[str, float]:
            found = of(weight * scorer.weights)
            return {name: found[name] for name in names}

        metrics = intervals(scores, patients, generator(0), _RESAMPLES)
        is_scarce = min(len(np.unique(patients[kind])) for kind in scorer.kinds()) < _FEWEST
        for name, each in metrics.items():
            cells = estimate_columns(name, Estimate(each.value, np.nan, np.nan) if is_scarce else each)
            self.periods[-1] |= {column: x if np.isfinite(x) else None for column, x in cells.items()}
        if _CALIBRATION in metrics:
            risk = predictions[:, getattr(scorer, "positive", -1)].mean()
            yield from self._miscalibration(metrics[_CALIBRATION], risk, len(np.unique(patients)), chance / 2)
        if not is_scarce:
            yield from self._fall(names[0], metrics[names[0]], chance / 2)

    def _miscalibration(
        self, ratio: Estimate, risk: float, n_patients: int, chance: float
    ) -> Iterator[tuple[str, None, str]]:
        # Resampling shows no doubt where events are lacking, and the model's own level rests on few events too.
        size = getattr(self.model.record, "size", None)
        variance = np.fmax(_error(ratio) ** 2, (1 - risk) / max(risk * n_patients, 1e-9))
        variance += (1 - risk) / size.n_events if size and size.n_events else 0
        is_large = ratio.value > _MISCALIBRATION or ratio.value < 1 / _MISCALIBRATION
        if is_large and 2 * ndtr(-abs(ratio.value - 1) / variance**0.5) < chance:
            yield "calibration", None, f"The event rate is {ratio.value:.2f} times what the model expects"

    def _fall(self, name: str, own: Estimate, chance: float) -> Iterator[tuple[str, None, str]]:
        """The alarm for a ranking that is worse than in the earlier periods that raised none."""
        if not np.isfinite(own).all():
            return
        if self.earlier:
            usual = np.mean([each.value for each in self.earlier])
            variance = (
                _error(own) ** 2 + sum(_error(each) ** 2 for each in self.earlier) / len(self.earlier) ** 2
            )
            if usual - own.value > _FALL and ndtr((own.value - usual) / max(variance, 1e-12) ** 0.5) < chance:
                yield "discrimination", None, f"The {title_of(name)} is {own.value:.3f}, and was {usual:.3f}"
                return
        self.earlier.append(own)


def _error(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / (2 * Z_95)
