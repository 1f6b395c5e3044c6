"""Every metric that an evaluation can have: its key, its title, and which way is better."""

import math
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    better: Literal["higher", "lower"] | None
    """`None` where the best value lies in between, so that models cannot be ranked by it."""


METRICS = {
    "auprc": Metric("AUPRC", "higher"),
    "auroc": Metric("AUROC", "higher"),
    "accuracy": Metric("Accuracy", "higher"),
    "log_loss": Metric("Log loss", "lower"),
    "brier": Metric("Brier score", "lower"),
    "scaled_brier": Metric("Scaled Brier score", "higher"),
    "rps": Metric("Ranked probability score", "lower"),
    "calibration_slope": Metric("Calibration slope", None),
    "calibration_intercept": Metric("Calibration intercept", None),
    "observed_over_expected": Metric("Observed over expected", None),
    "ici": Metric("Mean calibration error (ICI)", "lower"),
    "sensitivity": Metric("Sensitivity", "higher"),
    "specificity": Metric("Specificity", "higher"),
    "ppv": Metric("PPV", "higher"),
    "npv": Metric("NPV", "higher"),
    "net_benefit": Metric("Net benefit", "higher"),
    "net_benefit_all": Metric("Net benefit of treating all", None),
    "events_caught": Metric("Events caught", "higher"),
    "lead_time": Metric("Median lead time", "higher"),
    "false_alerts_per_day": Metric("False alerts per patient-day", "lower"),
    "false_alerts_per_time": Metric("False alerts per unit of time", "lower"),
    "rmse": Metric("RMSE", "lower"),
    "mae": Metric("Mean absolute error", "lower"),
    "r2": Metric("R squared", "higher"),
    "c_index": Metric("Harrell's c-index", "higher"),
    "uno_c_index": Metric("Uno's c-index", "higher"),
}


def title_of(metric: str) -> str:
    return METRICS[metric].title


def rank_key(metric: str, value: float) -> float:
    """What sorts the values of a metric from the best to the worst, with an undefined one last.

    >>> sorted([0.7, math.nan, 0.9], key=lambda value: rank_key("auroc", value))
    [0.9, 0.7, nan]
    """
    sign = {"higher": -1, "lower": 1, None: math.nan}[METRICS[metric].better]
    return math.inf if math.isnan(value) else sign * value
