"""What `evaluate` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from unfilled.errors import choices, counted, quoted
from unfilled.evaluation.text import text_table
from unfilled.metrics.bootstrap import N_RESAMPLES, Estimate

_TITLES = {
    "auprc": "AUPRC",
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "r2": "R squared",
    "c_index": "Harrell's c-index",
    "uno_c_index": "Uno's c-index",
    "observed_over_expected": "Observed over expected",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """Metrics with 95% intervals. It prints as a table, and `result["auroc"]` is one metric's value."""

    metrics: dict[str, Estimate]
    n_samples: int
    n_groups: int
    class_counts: dict[Any, int] = field(default_factory=dict)
    pos_label: Any = None
    n_events: int | None = None
    horizon: float | None = None
    """For survival, the time that all metrics but Harrell's c-index are about."""
    against: dict[str, Estimate] = field(default_factory=dict)
    """The metrics of what the model was compared with."""
    differences: dict[str, Estimate] = field(default_factory=dict)
    """The model's metrics less those, on the same resamples."""
    notes: tuple[str, ...] = ()

    def __getitem__(self, metric: str) -> float:
        if metric not in self.metrics:
            raise KeyError(f"There is no metric {quoted(metric)}. {choices(metric, self.metrics)}")
        return self.metrics[metric].value

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold, with `None` for what the data cannot support."""
        result: dict[str, Any] = {"n_samples": self.n_samples, "n_groups": self.n_groups}
        if self.class_counts:
            counts = {str(label): count for label, count in self.class_counts.items()}
            result |= {"class_counts": counts, "pos_label": self.pos_label}
        if self.horizon is not None:
            result |= {"n_events": self.n_events, "horizon": self.horizon}
        for part in ("metrics", "against", "differences"):
            for name, estimate in getattr(self, part).items():
                plain = {key: None if math.isnan(x) else x for key, x in estimate._asdict().items()}
                result.setdefault(part, {})[name] = plain
        return result | {"notes": list(self.notes)}

    def __repr__(self) -> str:
        rows = [
            [
                "Metric",
                "Value",
                "95% interval",
                *(["Other", "Difference", "95% interval"] if self.against else []),
            ]
        ]
        for name, estimate in self.metrics.items():
            row = [_TITLES[name], *_shown(estimate)]
            if name in self.against:
                row += [_shown(self.against[name])[0], *_shown(self.differences[name], "+")]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
        table = text_table(rows, "<><>><"[: len(rows[0])])
        method = f"Intervals are from {N_RESAMPLES:,} bootstrap samples of the groups."
        return "\n".join([self._heading(), "", table, "", method, *self.notes])

    def _heading(self) -> str:
        size = f"{counted(self.n_samples, 'sample')} in {counted(self.n_groups, 'group')}"
        if self.n_events is not None:
            return f"{size}; {counted(self.n_events, 'event')}; all but Harrell's c-index are by time {self.horizon:g}"
        if self.pos_label is not None:
            return f"{size}; positive class {quoted(self.pos_label)} ({self.class_counts[self.pos_label]:,})"
        return (
            f"{size}; {len(self.class_counts)} classes, each scored against the rest"
            if self.class_counts
            else size
        )


def _shown(estimate: Estimate, sign: str = "") -> list[str]:
    """The value and its interval. An error in a small unit keeps its digits."""
    if math.isnan(estimate.value):
        return ["undefined", ""]
    form = sign + (".2g" if 0 < max(map(abs, estimate)) < 0.001 else ".3f")
    value, low, high = (format(number, form) for number in estimate)
    return [value, "too few samples" if math.isnan(estimate.low) else f"{low} to {high}"]


@dataclass(frozen=True, repr=False, kw_only=True)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold predictions."""

    predictions: pl.DataFrame = field(compare=False)
    """In sample order: the id or row number, `fold`, `observed`, `prediction`, and `p_<class>` for each class.

    For survival, `event` and `time` stand in place of `observed`, and `risk` is by the horizon.
    """
