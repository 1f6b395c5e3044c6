"""Charts as plain points, which `curve_plots` draws, and those that several tasks share."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from unfilled.metrics import curves
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.catalogue import title_of
from unfilled.metrics.classification import benefit
from unfilled.metrics.curves import Risks

SHARES = (-0.02, 1.02)
"""The range of an axis of shares."""


class Curve(NamedTuple):
    label: str
    points: np.ndarray
    """x and y as rows; for `"points"`, then the two ends of each one's interval."""
    form: Literal["line", "steps", "points", "bars", "reference"] = "line"
    smooth: np.ndarray | None = None
    """For `"points"`, x and y of a curve that is drawn in place of the line through them."""


class Chart(NamedTuple):
    title: str
    caption: str
    x: str
    y: str
    curves: list[Curve]
    y_range: tuple[float, float] | None = None
    spread: np.ndarray | None = None
    """The middles and heights of a histogram of x, which is drawn underneath."""
    at_risk: np.ndarray | None = None
    """Some values of x, and then a row of counts at them for each of the first curves, which is set underneath."""
    is_of_ranks: bool = False
    """Whether it holds for scores that only rank."""


def ranking(risks: dict[str, Risks], of_classes: str = "") -> list[Chart]:
    """The ROC and precision-recall curves of each that has both cases and controls.

    They are of models or, with a sentence `of_classes` that says which, of classes.
    """
    if not (risks := {name: each for name, each in risks.items() if each.case.any() and each.control.any()}):
        return []
    _, case, control = next(iter(risks.values()))
    share = case.sum() / (case + control).sum()
    roc = [Curve(name, np.array(curves.roc(each))) for name, each in risks.items()]
    precision = [Curve(name, np.array(curves.precision_recall(each))) for name, each in risks.items()]
    return [
        Chart(
            "ROC curve",
            f"The cases found and the false alerts, at every threshold.{of_classes}",
            "1 - specificity",
            "Sensitivity",
            [*roc, reference("Chance", [0, 1], [0, 1])],
            SHARES,
            is_of_ranks=True,
        ),
        Chart(
            "Precision and recall",
            "The share of the alerts that are right, as more of the cases are found.",
            "Sensitivity (recall)",
            "PPV (precision)",
            precision if of_classes else [*precision, reference("Chance", [0, 1], [share] * 2)],
            SHARES,
            is_of_ranks=True,
        ),
    ]


def reference(label: str, x: Any, y: Any) -> Curve:
    return Curve(label, np.array([x, y], dtype=np.float64), "reference")


def calibration(
    points: dict[str, np.ndarray],
    predicted: str,
    observed: str,
    smooth: dict[str, np.ndarray] | None = None,
    spread: np.ndarray | None = None,
) -> Chart:
    """The chart of each model's `curves.calibration`, whose axes are of what is `predicted` and `observed`.

    `smooth` has some of the models' `smooth_curve`, and `spread` is from `spread_of`.
    """
    smooth = smooth or {}
    every = np.hstack([each[:2] for each in (*points.values(), *smooth.values())])
    caption = "Samples in up to ten equal bins by their prediction, with rough 95% intervals."
    if smooth:
        caption += " The curve is a spline through all of them."
    if spread is not None:
        caption += " The bars show how the model's risks are spread."
    ends = [every.min(), every.max()]
    lines = [Curve(name, each, "points", smooth.get(name)) for name, each in points.items()]
    axes = f"Predicted {predicted}", f"Observed {observed}"
    return Chart("Calibration", caption, *axes, [*lines, reference("Ideal", ends, ends)], spread=spread)


def _usual_range(risk: np.ndarray) -> np.ndarray:
    """That of the risks without the farthest 1% or 5 samples at each end, whom a chart must not show singly."""
    share = min(max(0.01, 5 / len(risk)), 0.5)
    return np.quantile(risk, [share, 1 - share])


def smooth_curve(risk: np.ndarray, observed_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """x and y of a smooth calibration curve, over the usual range of the risks."""
    low, high = _usual_range(risk)
    grid = np.linspace(low, high, 60)
    return np.array([grid, observed_at(grid)])


def spread_of(risk: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """The histogram of the risks, in which the outer bars hold those beyond the usual range."""
    low, high = _usual_range(risk)
    if high - low < 1e-6:
        return None
    heights, edges = np.histogram(risk.clip(low, high), 30, weights=weights)
    return np.array([(edges[1:] + edges[:-1]) / 2, heights])


def decision(own: Risks, net_benefits: dict[str, Callable[[np.ndarray], np.ndarray]]) -> list[Chart]:
    """The decision curve of each function of thresholds, if the model's `own` risks have both cases and controls."""
    if not own.case.any() or not own.control.any():
        return []
    share = own.case.sum() / (own.case + own.control).sum()
    thresholds = np.linspace(0, np.clip(np.quantile(own.risk, 0.98), min(2 * share, 0.9), 0.9), 80)
    lines = [Curve(name, np.array([thresholds, each(thresholds)])) for name, each in net_benefits.items()]
    lines += [
        reference("Treat all", thresholds, [benefit(share, each) for each in thresholds]),
        reference("Treat none", thresholds, 0 * thresholds),
    ]
    caption = "Acting on the model helps at the thresholds where its curve lies above treating all and treating none."
    return [Chart("Decision curve", caption, "Threshold", "Net benefit", lines, (-share / 5, share * 1.1))]


def over_time(schedule: Schedule, risks: dict[str, Risks]) -> list[Chart]:
    """The events caught, and where it is known their lead time, against the rate of false alerts."""
    if not risks["Model"].case.any():
        return []

    def scores(risk: np.ndarray, case: np.ndarray, control: np.ndarray) -> np.ndarray:
        """Events caught, lead time and false alerts as rows, from rare alerts to many."""
        thresholds = np.quantile(risk, 1 - np.geomspace(1e-3, 0.5, 40))
        found = [AlertScores(schedule, case > 0, risk >= each)(case + control) for each in thresholds]
        return np.array([list(each.values()) for each in found]).T

    found = {name: scores(*each) for name, each in risks.items()}
    caught, lead = ([Curve(name, each[[2, row]]) for name, each in found.items()] for row in (0, 1))
    rate = title_of(schedule.rate_name)
    caption = "What more alerts gain, as the threshold falls."
    charts = [Chart("Events caught", caption, rate, "Events caught", caught, SHARES)]
    if not np.isnan(found["Model"][1]).all():
        caption = "How early the caught events are, at the same thresholds."
        if schedule.is_by_labels:
            caption += " The events' own times are not known, so this is counted to the change of the label."
        charts.append(Chart("Lead time", caption, rate, schedule.lead_title, lead))
    return charts
