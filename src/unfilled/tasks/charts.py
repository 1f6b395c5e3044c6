"""The curves of a report, for each kind of outcome. None shows a single sample."""

from typing import Any

import numpy as np

from unfilled.analysis.evaluation.evidence import Evidence
from unfilled.analysis.evaluation.result import TITLES
from unfilled.metrics import curves
from unfilled.metrics.curves import Risks
from unfilled.metrics.survival import kaplan_meier
from unfilled.report.curve_plots import Chart, Curve
from unfilled.tasks.scoring import ClassScorer, SurvivalScorer

_MOST_CLASSES = 6
_SHARES = (-0.02, 1.02)


def charts_of(evidence: Evidence) -> list[Chart]:
    scorer, groups, other = evidence.scorer, evidence.data.groups, evidence.other
    ranked = {"Model": evidence.predictions} | ({"Other": other.predictions} if other else {})
    calibrated = {"Model": evidence.predictions} if other and other.only else ranked
    if isinstance(scorer, SurvivalScorer):
        return _of_survival(scorer, ranked, list(calibrated), groups)
    if not isinstance(scorer, ClassScorer):
        return _of_numbers(scorer.truth, {name: each[:, 0] for name, each in ranked.items()}, groups)
    if scorer.positive is None:
        commonest = np.argsort(-np.bincount(scorer.truth), kind="stable")[:_MOST_CLASSES]
        columns = {str(scorer.classes[at]): (evidence.predictions, at) for at in commonest}
    else:
        columns = {name: (each, scorer.positive) for name, each in ranked.items()}
    risks = {
        name: Risks(p[:, at], (scorer.truth == at) * 1.0, (scorer.truth != at) * 1.0)
        for name, (p, at) in columns.items()
    }
    sound = risks if scorer.positive is None else {name: risks[name] for name in calibrated}
    points = {
        name: curves.calibration(each.risk, each.case, groups, are_shares=True)
        for name, each in sound.items()
    }
    charts = [*_ranking(risks, is_binary=scorer.positive is not None), _calibration(points, "risk", "share")]
    return charts if scorer.positive is None else [*charts, *_decision(sound), *_over_time(scorer, risks)]


def _over_time(scorer: ClassScorer, risks: dict[str, Risks]) -> list[Chart]:
    if (schedule := scorer.schedule) is None or not risks["Model"].case.any():
        return []

    def scores(risk: np.ndarray) -> np.ndarray:
        """Events caught, lead time and false alerts as rows, from rare alerts to many."""
        thresholds, ones = np.quantile(risk, 1 - np.geomspace(1e-3, 0.5, 40)), np.ones(len(risk))
        return np.array([list(scorer.alert_scores(schedule, risk >= x)(ones).values()) for x in thresholds]).T

    found, rate = {name: scores(each.risk) for name, each in risks.items()}, TITLES[schedule.rate_name]
    caught, lead = ([Curve(name, each[[2, row]]) for name, each in found.items()] for row in (0, 1))
    charts = [
        Chart(
            "Events caught",
            "What more alerts gain, as the threshold falls.",
            rate,
            "Events caught",
            caught,
            _SHARES,
        ),
        Chart(
            "Lead time",
            "How early the caught events are, at the same thresholds.",
            rate,
            "Median lead time",
            lead,
        ),
    ]
    return charts[: 1 if np.isnan(found["Model"][1]).all() else 2]


def _ranking(risks: dict[str, Risks], *, is_binary: bool = True) -> list[Chart]:
    if not (risks := {name: each for name, each in risks.items() if each.case.any() and each.control.any()}):
        return []
    _, case, control = next(iter(risks.values()))
    share = case.sum() / (case + control).sum()
    each_class = "" if is_binary else " The commonest classes are shown, each against the rest."
    roc = [Curve(name, np.array(curves.roc(each))) for name, each in risks.items()]
    precision = [Curve(name, np.array(curves.precision_recall(each))) for name, each in risks.items()]
    return [
        Chart(
            "ROC curve",
            f"The cases found and the false alerts, at every threshold.{each_class}",
            "1 - specificity",
            "Sensitivity",
            [*roc, _reference("Chance", [0, 1], [0, 1])],
            _SHARES,
        ),
        Chart(
            "Precision and recall",
            "The share of the alerts that are right, as more of the cases are found.",
            "Sensitivity (recall)",
            "PPV (precision)",
            precision + [_reference("Chance", [0, 1], [share] * 2)] * is_binary,
            _SHARES,
        ),
    ]


def _reference(label: str, x: Any, y: Any) -> Curve:
    return Curve(label, np.array([x, y], dtype=np.float64), "reference")


def _calibration(points: dict[str, np.ndarray], predicted: str, observed: str) -> Chart:
    ends = [function(np.hstack([each[:2] for each in points.values()])) for function in (np.min, np.max)]
    return Chart(
        "Calibration",
        "Samples in up to ten equal bins by their prediction, with rough 95% intervals.",
        f"Mean predicted {predicted}",
        f"Observed {observed}",
        [*(Curve(name, each, "points") for name, each in points.items()), _reference("Ideal", ends, ends)],
    )


def _decision(risks: dict[str, Risks]) -> list[Chart]:
    own = risks["Model"]
    if not (share := own.case.mean()) or not own.control.any():
        return []
    thresholds = np.linspace(0, np.clip(np.quantile(own.risk, 0.98), min(2 * share, 0.9), 0.9), 80)
    everyone = curves.net_benefit(own._replace(risk=np.ones(len(own.risk))), thresholds)
    lines = [
        Curve(name, np.array([thresholds, curves.net_benefit(each, thresholds)]))
        for name, each in risks.items()
    ]
    lines += [
        _reference("Treat all", thresholds, everyone),
        _reference("Treat none", thresholds, 0 * thresholds),
    ]
    caption = "Acting on the model helps at the thresholds where its curve lies above treating all and treating none."
    return [Chart("Decision curve", caption, "Threshold", "Net benefit", lines, (-share / 5, share * 1.1))]


def _of_survival(
    scorer: SurvivalScorer, ranked: dict[str, np.ndarray], calibrated: list[str], groups: np.ndarray
) -> list[Chart]:
    event, time, own = scorer.truth["event"], scorer.truth["time"], ranked["Model"]
    weights = scorer.scores(own).cases_and_controls(np.ones(len(own)))
    risks = {name: Risks(each[:, 1], *weights) for name, each in ranked.items()}
    points = {
        name: curves.censored_calibration(risks[name].risk, event, time, scorer.horizon, groups)
        for name in calibrated
    }
    third, lines = np.searchsorted(np.quantile(own[:, 0], [1 / 3, 2 / 3]), own[:, 0]), []
    for at in np.unique(third):
        times, curve = kaplan_meier(event[third == at], time[third == at])
        grid = np.linspace(0, times[-1], 120)
        name = f"{('Lowest', 'Middle', 'Highest')[at]} third"
        lines.append(
            Curve(name, np.array([grid, curve[np.searchsorted(times, grid, side="right")]]), "steps")
        )
    lines.append(_reference("Horizon", [scorer.horizon] * 2, [0, 1]))
    caption = "Kaplan-Meier curves of the thirds of the samples, by their predicted risk."
    return [
        Chart(
            "Survival by risk", caption, "Time from the prediction", "Share without the event", lines, _SHARES
        ),
        *_ranking(risks)[:1],
        *(
            [_calibration(points, "risk by the horizon", "risk (Kaplan-Meier)")]
            if points["Model"].size
            else []
        ),
        *_decision({name: risks[name] for name in calibrated}),
    ]


def _of_numbers(truth: np.ndarray, predicted: dict[str, np.ndarray], groups: np.ndarray) -> list[Chart]:
    own = predicted["Model"]
    points = {
        name: curves.calibration(each, truth, groups, are_shares=False) for name, each in predicted.items()
    }
    counts, edges = np.histogram((own - truth).clip(*np.quantile(own - truth, [0.005, 0.995])).round(9), 25)
    sizes = {
        name: np.array(
            [(each[rows].mean(), np.abs(each - truth)[rows].mean()) for rows in curves.bins_by(each)]
        ).T
        for name, each in predicted.items()
    }
    top = max(each[1].max() for each in sizes.values())
    return [
        _calibration(points, "value", "mean"),
        Chart(
            "Errors",
            "How far the predictions lie from the outcomes. The outer bars hold the farthest 1%.",
            "Predicted less observed",
            "Samples",
            [Curve("Model", np.array([(edges[1:] + edges[:-1]) / 2, counts]), "bars")],
        ),
        Chart(
            "Error by prediction",
            "Whether the model is less sure of some values than of others.",
            "Mean predicted value",
            "Mean absolute error",
            [Curve(name, each[[0, 1, 1, 1]], "points") for name, each in sizes.items()],
            (0, 1.15 * top or 1),
        ),
    ]
