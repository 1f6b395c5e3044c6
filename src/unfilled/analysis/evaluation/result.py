"""What `evaluate` returns."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from unfilled.data.formats.atomic import check_writable, replacing
from unfilled.errors import InputError, choices, counted, quoted
from unfilled.metrics.bootstrap import N_RESAMPLES, Estimate
from unfilled.report.text import Grid, Shown

TITLES = {
    "auprc": "AUPRC",
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "observed_over_expected": "Observed over expected",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "net_benefit": "Net benefit",
    "events_caught": "Events caught",
    "lead_time": "Median lead time",
    "false_alerts_per_day": "False alerts per patient-day",
    "false_alerts_per_time": "False alerts per unit of time",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "r2": "R squared",
    "c_index": "Harrell's c-index",
    "uno_c_index": "Uno's c-index",
}
_MAIN = ("c_index", "auroc", "auprc", "rmse", "r2", "observed_over_expected", "calibration_intercept")
"""The first three of these that a model has stand for it in a table of subgroups."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Shown):
    """Metrics with 95% intervals. It prints as a table, and `result["auroc"]` is one metric's value."""

    metrics: dict[str, Estimate]
    n_samples: int
    n_groups: int
    class_counts: dict[Any, int] = field(default_factory=dict)
    pos_label: Any = None
    threshold: float | None = None
    """The risk from which a sample counts as positive, for sensitivity and the like."""
    n_events: int | None = None
    """For survival, and for alerts over time."""
    n_cases: int | None = None
    """Samples of the positive class, or with the event by the horizon."""
    horizon: float | None = None
    """For survival, the time that all metrics but Harrell's c-index are about."""
    apparent: bool = False
    """Whether the model has seen many of the samples, so that the scores are too good."""
    against: dict[str, Estimate] = field(default_factory=dict)
    """The metrics of what the model was compared with."""
    differences: dict[str, Estimate] = field(default_factory=dict)
    """The model's metrics less those, on the same resamples."""
    subgroups: dict[str, "Evaluation"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    _evidence: Any = field(default=None, compare=False)

    def __getitem__(self, metric: str) -> float:
        if metric not in self.metrics:
            raise KeyError(f"There is no metric {quoted(metric)}. {choices(metric, self.metrics)}")
        return self.metrics[metric].value

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold, with `None` for what the data cannot support."""
        result: dict[str, Any] = {"n_samples": self.n_samples, "n_groups": self.n_groups}
        result |= {"apparent": True} if self.apparent else {}
        if self.class_counts:
            counts = {str(label): count for label, count in self.class_counts.items()}
            result |= {"class_counts": counts, "pos_label": self.pos_label}
        facts = {name: getattr(self, name) for name in ("n_events", "n_cases", "horizon", "threshold")}
        result |= {name: value for name, value in facts.items() if value is not None}
        for part in ("metrics", "against", "differences"):
            for name, estimate in getattr(self, part).items():
                plain = {key: None if math.isnan(x) else x for key, x in estimate._asdict().items()}
                result.setdefault(part, {})[name] = plain
        if self.subgroups:
            result["subgroups"] = {name: each.to_dict() for name, each in self.subgroups.items()}
        return result | {"notes": list(self.notes)}

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, importance: bool = True, rows: bool = False
    ) -> str | None:
        """Write the report, one page that needs no network; without a `path`, return it.

        Args:
            path: The file to write.
            importance: Whether to find each variable's importance, which takes the most time.
            rows: Whether to list each sample's id, outcome and prediction. Otherwise the page holds none.
        """
        from unfilled.analysis.evaluation.page import report

        if self._evidence is None:
            raise InputError("A subgroup has no report of its own. Write that of the whole evaluation.")
        return written(path, lambda: report(self, importance=importance, rows=rows))

    def _parts(self) -> list[Any]:
        subgroups = [self._subgroup_table(), *self._subgroup_notes()] if self.subgroups else []
        return [self._heading(), self._table(), *subgroups, self._method(), *self.notes]

    def _heading(self) -> str:
        size = f"{counted(self.n_samples, 'sample')} in {counted(self.n_groups, 'group')}"
        if self.apparent:
            size = f"Apparent performance, on data that the model has seen: {size}"
        if self.n_events is not None:
            size += f"; {counted(self.n_events, 'event')}"
        if self.horizon is not None:
            horizon = f"{self.horizon:g}{self._unit}"
            return f"{size}; all but Harrell's c-index are by time {horizon}"
        if self.pos_label is not None:
            return f"{size}; positive class {quoted(self.pos_label)} ({self.class_counts[self.pos_label]:,})"
        return (
            f"{size}; {len(self.class_counts)} classes, each scored against the rest"
            if self.class_counts
            else size
        )

    @property
    def _unit(self) -> str:
        clock = self._evidence and self._evidence.data.cohort.store.clock
        return " days" if clock and not clock.numeric else ""

    def _method(self) -> str:
        at = "" if self.threshold is None else f" A risk from {self.threshold:g} counts as positive."
        if "lead_time" in self.metrics:
            at += " Lead time is in hours." if self._unit else " Lead time is in the unit of the times."
        return f"Intervals are from {N_RESAMPLES:,} bootstrap samples of the groups.{at}"

    def _table(self, *, compared: bool = True, other: str = "Other") -> Grid:
        against = self.against if compared else {}
        rows = [
            ["Metric", "Value", "95% interval", *([other, "Difference", "95% interval"] if against else [])]
        ]
        for name, estimate in self.metrics.items():
            row = [TITLES[name], *shown(estimate)]
            if name in against:
                row += [shown(against[name])[0], *shown(self.differences[name], "+")]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
        return Grid(rows, "<><>><"[: len(rows[0])])

    @property
    def _main(self) -> list[str]:
        return [name for name in _MAIN if name in self.metrics][:3]

    def _subgroup_table(self, names: list[str] | None = None) -> Grid:
        has_cases = self.n_cases is not None
        rows = [
            [
                "Subgroup",
                "Samples",
                *(["Cases"] if has_cases else []),
                *map(TITLES.__getitem__, names or self._main),
            ]
        ]
        for label, each in self.subgroups.items():
            cases = [f"{each.n_cases:,}"] if has_cases else []
            rows.append(
                [label, f"{each.n_samples:,}", *cases, *(brief(each.metrics[n]) for n in names or self._main)]
            )
        return Grid(rows, "<" + ">" * (len(rows[0]) - 1))

    def _subgroup_notes(self) -> list[str]:
        notes = {
            name: [note for note in each.notes if note not in self.notes]
            for name, each in self.subgroups.items()
        }
        return [f"{quoted(name)}: {' '.join(own)}" for name, own in notes.items() if own]


def written(path: str | os.PathLike[str] | None, page: Callable[[], str]) -> str | None:
    """Write the page to `path`, which is checked first; without one, give it."""
    if path is None:
        return page()
    check_writable(path)
    text = page()
    with replacing(path) as file:
        file.write(text.encode())
    return None


def shown(estimate: Estimate, sign: str = "") -> list[str]:
    """The value and its interval. An error in a small unit keeps its digits."""
    if math.isnan(estimate.value):
        return ["undefined", ""]
    form = sign + (".2g" if 0 < max(map(abs, estimate)) < 0.001 else ".3f")
    value, low, high = (format(number, form) for number in estimate)
    return [value, "too few samples" if math.isnan(estimate.low) else f"{low} to {high}"]


def brief(estimate: Estimate, sign: str = "") -> str:
    value, interval = shown(estimate, sign)
    return f"{value} ({interval})" if interval else value


@dataclass(frozen=True, repr=False, kw_only=True)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold predictions."""

    predictions: pl.DataFrame = field(compare=False)
    """In sample order: the id or row number, `fold`, `observed`, `prediction`, and `p_<class>` for each class.

    For survival, `event` and `time` stand in place of `observed`, and `risk` is by the horizon.
    """
