"""What `evaluate` and `cross_validate` return, and the text and tables in which they are shown."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from unfilled.data.cells.labels import spelled
from unfilled.data.formats.atomic import write_page
from unfilled.errors import InputError, choices, counted, quoted
from unfilled.metrics.bootstrap import N_RESAMPLES, Estimate, estimate_columns
from unfilled.metrics.pooling import Pooled
from unfilled.report.text import Grid, Shown
from unfilled.tasks.scoring import Scorer, Shortlist

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    reference: str | None = None
    """For a subgroup, the largest of its column, unless it is that."""
    from_reference: dict[str, Estimate] = field(default_factory=dict)
    """Its metrics less those of the `reference`."""
    centres: dict[str, "Evaluation"] = field(default_factory=dict)
    """Under `leave_out=`, each centre's scores by the fit that left it out."""
    pooled: dict[str, Pooled] = field(default_factory=dict)
    """The main metrics over those centres, by random effects."""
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
        facts = {
            name: getattr(self, name) for name in ("n_events", "n_cases", "horizon", "threshold", "reference")
        }
        result |= {name: value for name, value in facts.items() if value is not None}
        for part in ("metrics", "against", "differences", "from_reference", "pooled"):
            for name, estimate in getattr(self, part).items():
                plain = {key: None if math.isnan(x) else x for key, x in estimate._asdict().items()}
                result.setdefault(part, {})[name] = plain
        if self.at:
            result["at"] = {spelled(key): each.to_dict() for key, each in self.at.items()}
        for part, own in (("subgroups", self.subgroups), ("centres", self.centres)):
            result |= {part: {name: each.to_dict() for name, each in own.items()}} if own else {}
        return result | {"notes": list(self.notes)}

    def to_frame(self) -> pl.DataFrame:
        """A row for each `metric`, with its `value`, `low` and `high`.

        Where they apply, it has the `horizon`, the `cut`, the `subgroup` or the `centre` of each row; `against` and
        `difference`; and a subgroup's `reference` and `from_reference`. Each difference has a `_low` and a `_high`.
        """
        parts: list[tuple[dict[str, Any], Evaluation]] = [] if self.horizon in self.at else [({}, self)]
        parts += [({"cut": key} if self.horizon is None else {}, each) for key, each in self.at.items()]
        parts += [({"subgroup": name}, each) for name, each in self.subgroups.items()]
        parts += [({"centre": name}, each) for name, each in self.centres.items()]
        rows = []
        for keys, each in parts:
            for name, estimate in each.metrics.items():
                row = keys | ({} if each.horizon is None else {"horizon": each.horizon})
                rows.append(row | {"metric": name} | estimate._asdict())
                if name in each.against:
                    rows[-1] |= {"against": each.against[name].value} | estimate_columns(
                        "difference", each.differences[name]
                    )
                if each.reference is not None:
                    rows[-1] |= {"reference": each.reference} | estimate_columns(
                        "from_reference", each.from_reference[name]
                    )
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A forest plot of the centres or else of the subgroups; without either, the calibration or ROC curve.

        With a `path`, it is also saved.
        """
        from unfilled.report import curve_plots, style

        if self.centres or self.subgroups:
            return style.save(forest(self, of_centres=bool(self.centres)), path)
        if not (charts := [] if self._evidence is None else self._evidence.charts()):
            raise InputError(
                "There is no curve to draw of these samples. Plot an evaluation of more of them."
            )
        return style.save(curve_plots.draw(max(charts, key=lambda each: "Calibration" in each.title)), path)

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
        return write_page(
            path, lambda: self._evidence.report(self, importance=importance, robustness=robustness, rows=rows)
        )

    def _parts(self) -> list[Any]:
        parts = [heading(self), metric_table(self), *slice_parts(self)]
        if self.subgroups:
            parts += [subgroup_table(self), *difference_parts(self), *notes_of(self.subgroups, self)]
        return [*parts, *centre_parts(self), method_note(self), *self.notes]


@dataclass(frozen=True, repr=False, kw_only=True)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold predictions."""

    predictions: pl.DataFrame = field(compare=False)
    """In sample order: the id or row number, `fold`, `observed`, `prediction`, and `p_<class>` for each class.

    For survival, `event` and `time` stand in place of `observed`, and `risk` is by the horizon. Any earlier
    horizons have a `risk_<horizon>` each.
    """


def with_final_fit(result: Evaluation, model: Any) -> Evaluation:
    """A cross-validation whose report has any equation of `model`, which was fitted on all its samples."""
    return replace(result, _evidence=replace(result._evidence, final=model))


def shortlist(result: Evaluation) -> Shortlist:
    own = result._scorer.shortlist
    return own._replace(headline=tuple(name for name in own.headline if name in result.metrics))


def leading(result: Evaluation) -> list[str]:
    """The metrics by which subgroups and centres are set side by side: one of ranking, and those of calibration."""
    first, *others = shortlist(result).headline
    wanted = [first, *(others[-1:] or ()), "calibration_slope"]
    return [name for name in dict.fromkeys(wanted) if name in result.metrics]


def metric_title(result: Evaluation, metric: str) -> str:
    return result._scorer.title_of(metric)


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


def method_note(result: Evaluation) -> str:
    at = "" if result.threshold is None else f" A risk from {result.threshold:.3g} counts as positive."
    if "lead_time" in result.metrics:
        at += " The lead is in hours." if time_unit(result) else " The lead is in the unit of the times."
    return f"Intervals are from {N_RESAMPLES:,} bootstrap samples of the groups.{at}"


def metric_table(result: Evaluation, other: str | None = "Other") -> Grid:
    """Each metric, beside that of anything it was compared with, which is called `other`; `None` leaves that out."""
    against = {} if other is None else result.against
    rows = [
        ["Metric", "Value", "95% interval", *([str(other), "Difference", "95% interval"] if against else [])]
    ]
    for name, estimate in result.metrics.items():
        row = [metric_title(result, name), *estimate_cells(estimate)]
        if name in against:
            row += [estimate_cells(against[name])[0], *estimate_cells(result.differences[name], "+")]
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
        rows = [
            [metric_title(result, name), *(estimate_text(each.metrics[name]) for _, each in some)]
            for name in names
        ]
        parts.append(Grid.of_numbers([["Metric", *(title for title, _ in some)], *rows]))
    notes = (
        f"{title}: {note}"
        for title, each in others.items()
        for note in each.notes
        if note not in result.notes
    )
    return [*parts, *notes]


def subgroup_table(result: Evaluation, metrics: Sequence[str] = ()) -> Grid:
    """These metrics of each subgroup; by default, the headline ones."""
    return _table_of(result.subgroups, "Subgroup", result, metrics or shortlist(result).headline)


def _table_of(parts: dict[str, Evaluation], noun: str, whole: Evaluation, metrics: Sequence[str]) -> Grid:
    has_cases = whole.n_cases is not None
    rows = [
        [noun, "Samples", *(["Cases"] if has_cases else []), *(metric_title(whole, name) for name in metrics)]
    ]
    for label, each in parts.items():
        cases = [f"{each.n_cases:,}"] if has_cases else []
        rows.append(
            [label, f"{each.n_samples:,}", *cases, *(estimate_text(each.metrics[name]) for name in metrics)]
        )
    return Grid.of_numbers(rows)


def difference_parts(result: Evaluation) -> list[Any]:
    """The table of each subgroup less the largest of its column."""
    metrics = shortlist(result).headline
    rows = [
        [
            f"{quoted(label)} less {quoted(each.reference)}",
            *(estimate_text(each.from_reference[name], "+") for name in metrics),
        ]
        for label, each in result.subgroups.items()
        if each.reference is not None
    ]
    heading = ["Difference", *(metric_title(result, name) for name in metrics)]
    return [Grid.of_numbers([heading, *rows])] if rows else []


def centre_parts(result: Evaluation) -> list[Any]:
    """The table of the centres with their pooled figures, and notes on it."""
    if not result.centres:
        return []
    metrics = list(result.pooled)
    table = _table_of(result.centres, "Centre left out", result, metrics)
    blank = [""] * (len(table.align) - len(metrics) - 1)
    means = [estimate_text(Estimate(*each[:3])) for each in result.pooled.values()]
    new = [
        estimate_cells(Estimate(each.value, each.new_low, each.new_high))[1]
        for each in result.pooled.values()
    ]
    n_pooled = min(each.n_centres for each in result.pooled.values())
    left = f" Only the {n_pooled} with intervals are pooled." if n_pooled < len(result.centres) else ""
    return [
        Grid([*table.rows, ["Pooled", *blank, *means], ["A new centre", *blank, *new]], table.align),
        "Each centre is predicted by a fit on the others, and its intervals are over its own patients. They are pooled "
        f"by random effects, and the last row is the 95% prediction interval, which takes three centres.{left}",
    ]


def forest(result: Evaluation, *, of_centres: bool) -> "Figure":
    from unfilled.report import forest_plot

    parts = result.centres if of_centres else result.subgroups
    metrics = {}
    for name in result.pooled if of_centres else leading(result):
        summaries = [result.metrics[name]]
        if of_centres:
            own = result.pooled[name]
            summaries = [Estimate(*own[:3]), Estimate(own.value, own.new_low, own.new_high)]
        metrics[metric_title(result, name)] = [*(each.metrics[name] for each in parts.values()), *summaries]
    last = ["Pooled", "A new centre"] if of_centres else ["All"]
    return forest_plot.draw([*parts, *last], metrics, len(last))


def notes_of(parts: dict[str, Evaluation], whole: Evaluation) -> list[str]:
    notes = {name: [note for note in each.notes if note not in whole.notes] for name, each in parts.items()}
    return [f"{quoted(name)}: {' '.join(own)}" for name, own in notes.items() if own]


def estimate_cells(estimate: Estimate, sign: str = "") -> list[str]:
    """The value and its interval. An error in a small unit keeps its digits."""
    if math.isnan(estimate.value):
        return ["undefined", ""]
    form = sign + (".2g" if 0 < max(map(abs, estimate)) < 0.001 else ".3f")
    value, low, high = (format(number, form) for number in estimate)
    return [value, "too few samples" if math.isnan(estimate.low) else f"{low} to {high}"]


def estimate_text(estimate: Estimate, sign: str = "") -> str:
    value, interval = estimate_cells(estimate, sign)
    return f"{value} ({interval})" if interval else value
