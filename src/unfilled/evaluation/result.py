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
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics with 95% intervals. It prints as a table, and `result["auroc"]` is one metric's value."""

    metrics: dict[str, Estimate]
    n_samples: int
    n_groups: int
    class_counts: dict[Any, int]
    pos_label: Any
    notes: tuple[str, ...] = ()

    def __getitem__(self, metric: str) -> float:
        if metric not in self.metrics:
            raise KeyError(f"There is no metric {quoted(metric)}. {choices(metric, self.metrics)}")
        return self.metrics[metric].value

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold, with `None` for what the data cannot support."""
        return {
            "n_samples": self.n_samples,
            "n_groups": self.n_groups,
            "class_counts": {str(label): count for label, count in self.class_counts.items()},
            "pos_label": self.pos_label,
            "metrics": {
                name: {key: None if math.isnan(x) else x for key, x in estimate._asdict().items()}
                for name, estimate in self.metrics.items()
            },
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        about = f"{len(self.class_counts)} classes, each scored against the rest"
        if self.pos_label is not None:
            about = f"positive class {quoted(self.pos_label)} ({self.class_counts[self.pos_label]:,})"
        rows = [["Metric", "Value", "95% interval"]]
        for name, (value, low, high) in self.metrics.items():
            interval = "too few samples" if math.isnan(low) else f"{low:.3f} to {high:.3f}"
            rows.append(
                [_TITLES[name], *(["undefined", ""] if math.isnan(value) else [f"{value:.3f}", interval])]
            )
        heading = f"{counted(self.n_samples, 'sample')} in {counted(self.n_groups, 'group')}; {about}"
        method = f"Intervals are from {N_RESAMPLES:,} bootstrap samples of the groups."
        return "\n".join([heading, "", text_table(rows, "<><"), "", method, *self.notes])


@dataclass(frozen=True, repr=False)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold predictions."""

    predictions: pl.DataFrame = field(kw_only=True, compare=False)
    """In sample order: the id or row number, `fold`, `observed`, `prediction`, and `p_<class>` for each class."""
