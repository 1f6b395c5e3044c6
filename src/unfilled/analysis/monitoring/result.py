"""`Monitoring`: what `monitor` found, as tables, as text and as a page."""

import datetime as dt
import json
import os
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from unfilled.data.formats.atomic import write_page
from unfilled.errors import counted
from unfilled.metrics.catalogue import title_of
from unfilled.report.text import Grid, Picture, Section, Shown, html_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ADVICE = {
    "volume": "Check that the job runs, and that its export is whole.",
    "frequency": "Mend the feed. If practice has changed for good, teach the model with update.",
    "value": "Check the feed for another unit or code, and mend it. If the patients have changed, use update.",
    "calibration": "Mend any feed first. If the risks are still off, use recalibrate on recent patients.",
    "discrimination": "Mend any feed first. If the ranking is still worse, use update on recent patients.",
}
_COUNTS = {
    "n_scores": "Scores",
    "n_patients": "Patients",
    "n_alerts": "Alerts",
    "n_marked": "Marked",
    "n_outcomes": "Outcomes",
}
_MOST_LISTED = 12
_MOST_DRAWN = 40
_METHOD = (
    "Inputs are compared with the model's training data. A period has metrics once nine tenths of the outcomes that "
    "it awaits are known, with 95% intervals over its patients. An alarm needs a change that is both large and "
    "beyond chance, allowing for every variable and for a year of periods."
)


class Alarm(NamedTuple):
    model: str
    period: dt.date
    """Its first day."""
    kind: str
    """`"volume"`, `"frequency"`, `"value"`, `"calibration"` or `"discrimination"`."""
    variable: str | None
    text: str

    @property
    def advice(self) -> str:
        return _ADVICE[self.kind]


@dataclass(frozen=True, repr=False, eq=False)
class Monitoring(Shown):
    """Each model's periods, each variable's drift in them, and the alarms."""

    alarms: list[Alarm]
    _periods: pl.DataFrame
    drift: pl.DataFrame
    """For each `model`, `period` and `variable`: the `distance` of its values from those of training, from 0 to 1;
    the `share` of the samples that have it, beside the `fitted_share`; and their `count_ratio` of observations."""

    def to_frame(self) -> pl.DataFrame:
        """A row for each `model` and `period`, with its counts and, where its outcomes are mature, its metrics."""
        return self._periods.clone()

    def to_dict(self) -> dict[str, Any]:
        """The `alarms`, `periods` and `drift`, as plain values that JSON can hold."""
        alarms = [
            each._asdict() | {"period": str(each.period), "advice": each.advice} for each in self.alarms
        ]
        tables = {"periods": self._periods, "drift": self.drift}
        return {"alarms": alarms} | {name: json.loads(each.write_json()) for name, each in tables.items()}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report, one page that needs no network and names no patient; without a `path`, return it."""
        return write_page(path, self._page)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The counts and any metrics by period, of the newest model. With a `path`, it is also saved."""
        from unfilled.report import style

        return style.save(self._course(self._models[-1]), path)

    def _page(self) -> str:
        sections = [
            Section(f"Model {name}", [*self._of_model(name), *self._pictures(name)]) for name in self._models
        ]
        return html_page("Monitoring", self._verdict, [*sections, Section("Method", [_METHOD])])

    @property
    def _models(self) -> list[str]:
        return self._periods["model"].unique(maintain_order=True).to_list()

    @property
    def _verdict(self) -> str:
        if not self.alarms:
            return "No alarm."
        periods = sorted(each.period for each in self.alarms)
        return f"{counted(len(periods), 'alarm')}, the first in the period from {periods[0]}."

    def _parts(self) -> list[Any]:
        parts = [part for name in self._models for part in (f"Model {name}", *self._of_model(name))]
        return [*parts, self._verdict]

    def _of_model(self, name: str) -> list[Any]:
        periods = self._of(self._periods, name)
        counts = [each for each in _COUNTS if each in periods]
        metrics = _metrics_in(periods)
        rows = [
            [
                str(row["period"]),
                *(f"{row[each]:,}" for each in counts),
                *(_cell(row, each) for each in metrics),
            ]
            for row in periods.iter_rows(named=True)
        ]
        heading = ["From", *map(_COUNTS.__getitem__, counts), *map(title_of, metrics)]
        parts: list[Any] = [Grid.of_numbers([heading, *rows])]
        if "n_outcomes" in periods and not metrics:
            parts.append("No period has enough of its outcomes yet.")
        return self._changes(name) + parts

    def _changes(self, name: str) -> list[str]:
        """A sentence for each change where it first shows, and the advice for each kind."""
        found: dict[tuple[str, str | None], list[Alarm]] = {}
        for alarm in (each for each in self.alarms if each.model == name):
            found.setdefault((alarm.kind, alarm.variable), []).append(alarm)
        lines = []
        for _, group in groupby(sorted(found.values(), key=lambda own: own[0][1:3]), lambda own: own[0][1:3]):
            changes = list(group)
            for first, *later in changes[:_MOST_LISTED]:
                again = f" The last period with this alarm is from {later[-1].period}." if later else ""
                lines.append(f"From {first.period}: {first.text}.{again}")
            n_more = len(changes) - _MOST_LISTED
            more = f"So do {n_more:,} more variables. " if n_more > 0 else ""
            lines[-1] += f" {more}{changes[0][0].advice}"
        return lines

    def _course(self, name: str) -> "Figure":
        from unfilled.report import monitor_plot

        periods = self._of(self._periods, name)
        counts = {each: _COUNTS[each] for each in ("n_scores", "n_alerts", "n_marked") if each in periods}
        return monitor_plot.course(periods, counts, {each: title_of(each) for each in _metrics_in(periods)})

    def _pictures(self, name: str) -> list[Any]:
        from unfilled.report import monitor_plot, style

        periods = self._of(self._periods, name)
        drift = self._of(self.drift, name)
        course = self._course(name)
        pictures = [
            Picture("By period", "Counts, and any metrics with their intervals.", style.data_uri(course))
        ]
        if "variable" in drift:
            change = pl.max_horizontal(pl.col("^distance$"), (pl.col("share") - pl.col("fitted_share")).abs())
            most = (
                drift.group_by("variable")
                .agg(change.max().alias("by"))
                .sort("by", "variable", descending=True)
            )
            plot = monitor_plot.drift(drift, periods["period"], most["variable"].head(_MOST_DRAWN).to_list())
            pictures.append(
                Picture("Inputs", "The variables that moved most come first.", style.data_uri(plot))
            )
        return [[each] for each in pictures]

    @staticmethod
    def _of(frame: pl.DataFrame, name: str) -> pl.DataFrame:
        """One model's rows, without the columns that are empty for it."""
        own = frame.filter(model=name)
        return own.select(each.name for each in own if each.count())


def _metrics_in(periods: pl.DataFrame) -> list[str]:
    others = ("model", "period", *_COUNTS)
    return [name for name in periods.columns if name not in others and not name.endswith(("_low", "_high"))]


def _cell(row: dict[str, Any], metric: str) -> str:
    value, low, high = (row.get(metric + end) for end in ("", "_low", "_high"))
    return "" if value is None else f"{value:.2f}" + ("" if low is None else f" ({low:.2f} to {high:.2f})")
