"""Charts as plain points, which `curve_plots` draws, and those that several tasks share."""

from typing import Any, Literal, NamedTuple

import numpy as np

from unfilled.metrics import curves
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.catalogue import title_of
from unfilled.metrics.curves import Risks

SHARES = (-0.02, 1.02)
"""The range of an axis of shares."""


class Curve(NamedTuple):
    label: str
    points: np.ndarray
    """x and y as rows; for `"points"`, then the two ends of each one's interval."""
    form: Literal["line", "steps", "points", "bars", "reference"] = "line"


class Chart(NamedTuple):
    title: str
    caption: str
    x: str
    y: str
    curves: list[Curve]
    y_range: tuple[float, float] | None = None


def ranking(risks: dict[str, Risks], *, is_binary: bool = True) -> list[Chart]:
    """The ROC and precision-recall curves of each that has both cases and controls."""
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
            [*roc, reference("Chance", [0, 1], [0, 1])],
            SHARES,
        ),
        Chart(
            "Precision and recall",
            "The share of the alerts that are right, as more of the cases are found.",
            "Sensitivity (recall)",
            "PPV (precision)",
            [*precision, reference("Chance", [0, 1], [share] * 2)] if is_binary else precision,
            SHARES,
        ),
    ]


def reference(label: str, x: Any, y: Any) -> Curve:
    return Curve(label, np.array([x, y], dtype=np.float64), "reference")


def calibration(points: dict[str, np.ndarray], predicted: str, observed: str) -> Chart:
    """The chart of each model's `curves.calibration`, whose axes are of what is `predicted` and `observed`."""
    ends = [function(np.hstack([each[:2] for each in points.values()])) for function in (np.min, np.max)]
    return Chart(
        "Calibration",
        "Samples in up to ten equal bins by their prediction, with rough 95% intervals.",
        f"Mean predicted {predicted}",
        f"Observed {observed}",
        [*(Curve(name, each, "points") for name, each in points.items()), reference("Ideal", ends, ends)],
    )


def decision(risks: dict[str, Risks]) -> list[Chart]:
    """The decision curve, if there are both cases and controls."""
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
        reference("Treat all", thresholds, everyone),
        reference("Treat none", thresholds, 0 * thresholds),
    ]
    caption = "Acting on the model helps at the thresholds where its curve lies above treating all and treating none."
    return [Chart("Decision curve", caption, "Threshold", "Net benefit", lines, (-share / 5, share * 1.1))]


def over_time(schedule: Schedule, risks: dict[str, Risks]) -> list[Chart]:
    """The events caught, and where it is known their lead time, against the rate of false alerts."""
    if not risks["Model"].case.any():
        return []

    def scores(risk: np.ndarray, is_case: np.ndarray) -> np.ndarray:
        """Events caught, lead time and false alerts as rows, from rare alerts to many."""
        thresholds = np.quantile(risk, 1 - np.geomspace(1e-3, 0.5, 40))
        found = [AlertScores(schedule, is_case, risk >= each)(np.ones(len(risk))) for each in thresholds]
        return np.array([list(each.values()) for each in found]).T

    found = {name: scores(each.risk, each.case > 0) for name, each in risks.items()}
    caught, lead = ([Curve(name, each[[2, row]]) for name, each in found.items()] for row in (0, 1))
    rate = title_of(schedule.rate_name)
    caption = "What more alerts gain, as the threshold falls."
    charts = [Chart("Events caught", caption, rate, "Events caught", caught, SHARES)]
    if not np.isnan(found["Model"][1]).all():
        caption = "How early the caught events are, at the same thresholds."
        charts.append(Chart("Lead time", caption, rate, "Median lead time", lead))
    return charts
