"""What `evaluate` and `cross_validate` return, and the text and tables in which they are shown."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from unfilled.data.cells.labels import spelled
from unfilled.data.formats.atomic import check_writable, replacing
from unfilled.errors import InputError, choices, counted, quoted
from unfilled.metrics.bootstrap import N_RESAMPLES, Estimate
from unfilled.metrics.catalogue import title_of
from unfilled.report.text import Grid, Shown
from unfilled.tasks.scoring import Scorer, Shortlist

_SIDE_BY_SIDE = 3
_AT_A_CUT = ("auroc", "brier", "calibration_slope", "calibration_intercept", "observed_over_expected", "ici")


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Shown):
    """Metrics with 95% intervals. It prints as a table, and `result["auroc"]` is one metric's value.

    Examples:
        >>> import unfilled as uf
        >>> _, table, labels = uf.datasets.simulate(400)
        >>> table = table.drop("patient").with_columns(labels["died"])
        >>> model = uf.Classifier("linear", random_state=0).fit(table[:200], "died")
        >>> result = uf.evaluate(model, table[200:])
        >>> result.n_samples, result.metrics["auroc"].low < result["auroc"] < result.metrics["auroc"].high
        (200, True)
    """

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
    """For survival, the time by which risks are judged; of several, the last."""
    apparent: bool = False
    """Whether the model has seen many of the samples, so that the scores are too good."""
    against: dict[str, Estimate] = field(default_factory=dict)
    """The metrics of what the model was compared with."""
    differences: dict[str, Estimate] = field(default_factory=dict)
    """The model's metrics less those, on the same resamples."""
    at: dict[Any, "Evaluation"] = field(default_factory=dict)
    """The scores by each of several horizons; or, of ordered classes, those of being in each class or above it."""
    subgroups: dict[str, "Evaluation"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    _scorer: Scorer = field(compare=False)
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
        if self.at:
            result["at"] = {spelled(key): each.to_dict() for key, each in self.at.items()}
        if self.subgroups:
            result["subgroups"] = {name: each.to_dict() for name, each in self.subgroups.items()}
        return result | {"notes": list(self.notes)}

    def to_frame(self) -> pl.DataFrame:
        """A row for each `metric`, with its `value`, `low` and `high`.

        Where they apply, it has the `horizon`, the `cut` or the `subgroup` of each row, and `against`, `difference`,
        `difference_low` and `difference_high`.
        """
        parts: list[tuple[dict[str, Any], Evaluation]] = [] if self.horizon in self.at else [({}, self)]
        parts += [({"cut": key} if self.horizon is None else {}, each) for key, each in self.at.items()]
        parts += [({"subgroup": name}, each) for name, each in self.subgroups.items()]
        rows = []
        for keys, each in parts:
            for name, estimate in each.metrics.items():
                row = keys | ({} if each.horizon is None else {"horizon": each.horizon})
                rows.append(row | {"metric": name} | estimate._asdict())
                if name in each.against:
                    rows[-1]["against"] = each.against[name].value
                    rows[-1] |= zip(
                        ("difference", "difference_low", "difference_high"),
                        each.differences[name],
                        strict=True,
                    )
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        importance: bool = True,
        robustness: bool = True,
        rows: bool = False,
    ) -> str | None:
        """Write the report, one page that needs no network; without a `path`, return it.

        Args:
            path: The file to write.
            importance: Whether to find each variable's importance, which takes the most time.
            robustness: Whether to score it again with variables lost or thinned, as `unfilled.robustness` does.
            rows: Whether to list each sample's id, outcome and prediction. Otherwise the page holds none.
        """
        if self._evidence is None:
            raise InputError("A subgroup has no report of its own. Write that of the whole evaluation.")
        return written(
            path, lambda: self._evidence.report(self, importance=importance, robustness=robustness, rows=rows)
        )

    def _parts(self) -> list[Any]:
        subgroups = [subgroup_table(self), *subgroup_notes(self)] if self.subgroups else []
        return [heading(self), metric_table(self), *slice_parts(self), *subgroups, method(self), *self.notes]


@dataclass(frozen=True, repr=False, kw_only=True)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold predictions."""

    predictions: pl.DataFrame = field(compare=False)
    """In sample order: the id or row number, `fold`, `observed`, `prediction`, and `p_<class>` for each class.

    For survival, `event` and `time` stand in place of `observed`, and `risk` is by the horizon. Any earlier
    horizons have a `risk_<horizon>` each.
    """


def shortlist(result: Evaluation) -> Shortlist:
    return result._scorer.shortlist


def time_unit(result: Evaluation) -> str:
    """What follows a length of time: `" days"` where the events have dates."""
    clock = result._evidence and result._evidence.data.cohort.store.clock
    return " days" if clock and not clock.numeric else ""


def heading(result: Evaluation) -> str:
    size = f"{counted(result.n_samples, 'sample')} in {counted(result.n_groups, 'group')}"
    if result.apparent:
        size = f"Apparent performance, on data that the model has seen: {size}"
    events = [] if result.n_events is None else [counted(result.n_events, "event")]
    return "; ".join([size, *events, *result._scorer.heading(time_unit(result))])


def method(result: Evaluation) -> str:
    at = "" if result.threshold is None else f" A risk from {result.threshold:g} counts as positive."
    if "lead_time" in result.metrics:
        at += " Lead time is in hours." if time_unit(result) else " Lead time is in the unit of the times."
    return f"Intervals are from {N_RESAMPLES:,} bootstrap samples of the groups.{at}"


def metric_table(result: Evaluation, other: str | None = "Other") -> Grid:
    """Each metric, beside that of anything it was compared with, which is called `other`; `None` leaves that out."""
    against = {} if other is None else result.against
    rows = [
        ["Metric", "Value", "95% interval", *([str(other), "Difference", "95% interval"] if against else [])]
    ]
    for name, estimate in result.metrics.items():
        row = [title_of(name), *shown(estimate)]
        if name in against:
            row += [shown(against[name])[0], *shown(result.differences[name], "+")]
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    return Grid(rows, "<><>><"[: len(rows[0])])


def slice_parts(result: Evaluation) -> list[Any]:
    """Tables of the metrics by the earlier horizons, or at each cut, and their notes."""
    titles = {each.key: each.title for each in result._scorer.slices()}
    others = {titles[key]: each for key, each in result.at.items() if key != result.horizon}
    is_shown = _AT_A_CUT.__contains__ if result.horizon is None else bool
    parts: list[Any] = []
    for at in range(0, len(others), _SIDE_BY_SIDE):
        some = list(others.items())[at : at + _SIDE_BY_SIDE]
        names = filter(is_shown, some[0][1].metrics)
        rows = [[title_of(name), *(brief(each.metrics[name]) for _, each in some)] for name in names]
        parts.append(Grid([["Metric", *(title for title, _ in some)], *rows], "<" + ">" * len(some)))
    notes = (
        f"{title}: {note}"
        for title, each in others.items()
        for note in each.notes
        if note not in result.notes
    )
    return [*parts, *notes]


def subgroup_table(result: Evaluation, metrics: Sequence[str] = ()) -> Grid:
    """These metrics of each subgroup; by default, the headline ones."""
    metrics, has_cases = metrics or shortlist(result).headline, result.n_cases is not None
    rows = [["Subgroup", "Samples", *(["Cases"] if has_cases else []), *map(title_of, metrics)]]
    for label, each in result.subgroups.items():
        cases = [f"{each.n_cases:,}"] if has_cases else []
        rows.append([label, f"{each.n_samples:,}", *cases, *(brief(each.metrics[name]) for name in metrics)])
    return Grid(rows, "<" + ">" * (len(rows[0]) - 1))


def subgroup_notes(result: Evaluation) -> list[str]:
    notes = {
        name: [note for note in each.notes if note not in result.notes]
        for name, each in result.subgroups.items()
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
