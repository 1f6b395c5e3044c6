"""From predictions to metrics with intervals, for all samples and for each subgroup."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np

from unfilled.analysis.evaluation.result import Evaluation, leading
from unfilled.analysis.inspection.subgroups import Subgroup
from unfilled.data.cells.clock import plain_number
from unfilled.data.cohort.outcomes import schedule_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator
from unfilled.errors import InputError, kw
from unfilled.estimators.base import trained
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.supervised import Supervised
from unfilled.metrics import pooling
from unfilled.metrics.bootstrap import Estimate, intervals
from unfilled.metrics.classification import wilson
from unfilled.report.charts import Chart
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import length_of
from unfilled.tasks.scoring import Other, Scorer, ScoringOptions

UNGROUPED = "The fit had groups of samples, but the scored data has none, so the intervals may be too narrow."
_FEWEST = 10
"""Groups of each kind of outcome. With fewer, percentile intervals are far too narrow."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that an evaluation rests on, which its report draws from."""

    fits: list[tuple[Supervised, np.ndarray]]
    """Each fitted model, and the samples that it predicted. Risks from elsewhere have none."""
    data: Labelled
    scorer: Scorer
    predictions: np.ndarray
    random_state: Any
    other: Other | None = None
    subgroups: dict[str, Subgroup] = field(default_factory=dict)
    is_apparent: bool = False
    centres: dict[str, Subgroup] = field(default_factory=dict)
    """Each was left out of the fit that predicted it."""
    only: tuple[str, ...] | None = None
    """See `Other`."""
    final: Supervised | None = None
    """After cross-validation, any fit on all the samples."""

    @property
    def model(self) -> Supervised | None:
        """The one model that the evaluation speaks for, if there is one."""
        return self.fits[0][0] if len(self.fits) == 1 else self.final

    def charts(self) -> list[Chart]:
        found = self.scorer.charts(self.predictions, self.other, self.data.groups)
        return [each for each in found if each.is_of_ranks or not self.only]

    def report(self, result: Evaluation, **sections: bool) -> str:
        """The HTML page of the `result` that was made from this."""
        from unfilled.analysis.evaluation.page import report  # It loads matplotlib.

        return report(result, self, **sections)


def scorer_for(
    model: Supervised, task: Task, data: Labelled, horizon: Any, threshold: Any, **circumstances: bool
) -> Scorer:
    """The scorer of `data`, from the user's arguments. `circumstances` are further `ScoringOptions`."""
    if threshold is not None and not 0 < (threshold := plain_number(threshold) or 0) < 1:
        raise InputError("threshold must be a probability between 0 and 1, such as 0.2.")
    if horizon is not None and not task.takes_horizon:
        raise InputError(
            f"{kw.horizon} applies to a Survival model, not a {type(model).__name__}. Leave it out."
        )
    if threshold is not None and not task.has_risk:
        raise InputError(
            f"{kw.threshold} applies to a risk: of one of two classes, or of an event. Leave it out."
        )
    horizon = getattr(model, "horizon", None) if horizon is None else horizon
    horizons = [] if horizon is None else horizon if np.ndim(horizon) else [horizon]
    options = ScoringOptions(
        cohort=data.cohort,
        weights=data.weights,
        horizons=tuple(sorted({length_of(each, data.cohort.store.clock) for each in horizons})),
        threshold=getattr(model, "threshold", None) if threshold is None else threshold,
        schedule=schedule_of(data.cohort, data.outcome.state()),
    )
    return task.scorer(data.values, options._replace(**circumstances))  # type: ignore[arg-type]


def predictions_of(model: Supervised, cohort: CohortData, scorer: Scorer) -> np.ndarray:
    """What a fitted model predicts for these samples, in the scorer's form."""
    own = trained(model)
    return scorer.predictions(own.task, own.outputs(cohort))


def evaluation_of(evidence: Evidence, notes: list[str]) -> Evaluation:
    """The metrics of all samples, at any further horizons or cuts, and of each subgroup."""

    def of(
        scorer: Scorer, select: Callable[[np.ndarray], np.ndarray], groups: np.ndarray, is_part: bool
    ) -> Evaluation:
        other = evidence.other and evidence.other._replace(predictions=select(evidence.other.predictions))
        result = scored(
            scorer,
            select(evidence.predictions),
            groups,
            evidence.random_state,
            other,
            only=evidence.only,
            withhold=is_part,
        )
        return replace(result, apparent=evidence.is_apparent)

    scorer = evidence.scorer
    data = evidence.data
    whole = of(scorer, np.asarray, data.groups, is_part=False)
    at = {
        each.key: whole
        if each.key == whole.horizon
        else of(each.scorer, each.select, data.groups, is_part=False)
        for each in scorer.slices()
    }
    subgroups, centres = (
        {
            name: of(scorer[rows], itemgetter(rows), data.groups[rows], is_part=True)
            for name, (rows, _) in each.items()
        }
        for each in (evidence.subgroups, evidence.centres)
    )
    subgroups = {
        name: _beside(each, evidence.subgroups[name].reference, subgroups) for name, each in subgroups.items()
    }
    pooled = {
        name: pooling.pooled(name, [each.metrics[name] for each in centres.values()])
        for name in (leading(whole) if centres else ())
        if name in pooling.SCALES
    }
    weighted = [f"Samples are weighted {words}. Counts are not."] if (words := data.weighting.words) else []
    caveats = next((own for model, _ in evidence.fits if (own := trained(model).caveats)), [])
    said = (*notes, *caveats, *weighted, *whole.notes)
    return replace(
        whole, notes=said, at=at, subgroups=subgroups, centres=centres, pooled=pooled, _evidence=evidence
    )


def _beside(own: Evaluation, reference: str, subgroups: dict[str, Evaluation]) -> Evaluation:
    """A subgroup's evaluation, with its differences from the `reference` subgroup unless it is that."""
    if own is (other := subgroups[reference]):
        return own
    differences = {name: pooling.difference(each, other.metrics[name]) for name, each in own.metrics.items()}
    return replace(own, reference=reference, from_reference=differences)


def scored(
    scorer: Scorer,
    predictions: np.ndarray,
    groups: np.ndarray,
    random_state: Any,
    other: Other | None = None,
    *,
    only: tuple[str, ...] | None = None,
    withhold: bool = False,
) -> Evaluation:
    """The metrics with their intervals. Where a kind of outcome is scarce, `withhold` gives no intervals."""
    own, theirs = scorer.scores(predictions), other and scorer.scores(other.predictions)

    def scores(weight: np.ndarray) -> dict[tuple[str, str], float]:
        # A resample may draw only samples without a weight. It then counts as the data itself.
        weight = weight * scorer.weights if (weight * scorer.weights).any() else scorer.weights
        ours = own(weight)
        against = theirs(weight) if theirs else {}
        ours = {name: x for name, x in ours.items() if name in (only or ours)}
        against = {k: x for k, x in against.items() if k in ours and other and k in (other.only or against)}
        parts = {
            "metrics": ours,
            "against": against,
            "differences": {k: ours[k] - x for k, x in against.items()},
        }
        return {(part, name): value for part, values in parts.items() for name, value in values.items()}

    fewest = min(len(np.unique(groups[rows])) for rows in scorer.kinds())
    notes = []
    if fewest < _FEWEST:
        outcome = "there are no intervals" if withhold else "any intervals are too narrow"
        kind = "have the rarest outcome" if len(scorer.kinds()) > 1 else "are scored"
        notes.append(f"Fewer than {_FEWEST} groups {kind}, so the values are rough and {outcome}.")
    if fewest < _FEWEST and withhold:
        estimates = {
            name: Estimate(float(x), np.nan, np.nan) for name, x in scores(np.ones(len(groups))).items()
        }
    else:
        estimates = intervals(scores, groups, generator(random_state))
    found: dict[str, Any] = {}
    for (part, name), estimate in estimates.items():
        found.setdefault(part, {})[name] = estimate
    if (alert := scorer.alerts(predictions)) is not None:
        cases, controls = scorer.kinds()
        among = {
            "sensitivity": cases,
            "specificity": controls,
            "ppv": alert,
            "npv": ~alert,
            "events_caught": cases,
        }
        _widen(
            found["metrics"], {name: rows for name, rows in among.items() if name in found["metrics"]}, groups
        )
    said = (*scorer.notes(found["metrics"]), *notes)
    found |= {"n_samples": len(groups), "n_groups": len(np.unique(groups))} | scorer.facts()
    found |= {"threshold": None} if only else {}
    return Evaluation(**found, notes=said, _scorer=scorer)


def _widen(metrics: dict[str, Estimate], among: dict[str, np.ndarray], groups: np.ndarray) -> None:
    """Give Wilson's interval to a share of 0 or 1, or of a few groups, whose doubt resampling cannot show."""
    for name, rows in among.items():
        (value, low, high) = metrics[name]
        size = len(np.unique(groups[rows]))
        if size and not np.isnan(low) and (low == high or size < _FEWEST):
            metrics[name] = Estimate(value, *wilson(value, size))
