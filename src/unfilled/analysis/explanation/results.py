"""What `explain` gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl
from scipy.special import expit

from unfilled.errors import counted
from unfilled.report.text import Grid, Shown, aligned, label_of, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 15


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Shown):
    """How much each observation, cell or variable of some samples matters to a model."""

    method: str
    scale: str
    """What `attribution` is an amount of."""
    samples: pl.DataFrame
    """A row for each sample, with its id. For attribution: the `output` that is explained, the `baseline` of
    a sample with nothing observed, and a classifier's `class`. For influence: the `sum`."""
    _rows: pl.DataFrame
    _by_variable: bool = False
    notes: Sequence[str] = ()

    def to_frame(self) -> pl.DataFrame:
        """The id, `time`, `variable`, `value` and `attribution`; then any `level`, and the `sample`'s position.

        A `prediction_time` follows, if there is one. `time` is null for what is static. Rollout adds the `bin`,
        whose beginning is the time, and influence the sum `without` the feature.
        """
        first = ["time", "variable", "value", "attribution", "level", "sample"]
        own = self.samples[self._rows["sample"]]
        times = [column for column in own if column.name == "prediction_time"]
        return pl.DataFrame([own.to_series(0), *self._rows.select(first), *times, *self._rows.drop(first)])

    def by_variable(self) -> pl.DataFrame:
        """From the most important: each `variable`'s mean absolute total in a sample, and its signed `mean`."""
        totals = (
            self._rows.group_by("sample", "variable").agg(total=pl.col("attribution").sum()).sort("sample")
        )
        means = totals.group_by("variable").agg(
            importance=pl.col("total").abs().sum(), mean=pl.col("total").sum()
        )
        return means.with_columns(pl.exclude("variable") / len(self.samples)).sort(
            -pl.col("importance"), "variable"
        )

    def plot(self, path: str | os.PathLike[str] | None = None, *, n_variables: int = 15) -> "Figure":
        """For one sample its timeline or map, and for several their most important variables.

        With a `path` that ends in `.png`, `.svg` or `.pdf`, it is also saved.
        """
        from unfilled.report.style import save

        return save(self._drawn(n_variables), path)

    def _drawn(self, n_variables: int) -> "Figure":
        from unfilled.report import explanation_plots as plots

        if len(self.samples) > 1:
            return plots.importance(self.by_variable(), self.scale, self._heading(), n_variables)
        if self.method == "influence":
            return plots.influence_map(
                self._rows, self.samples["sum"][0].to_numpy(), self._heading(), n_variables
            )
        if self.method != "attribution":
            return plots.rank_map(self._rows, self._heading(), n_variables)
        return plots.timeline(
            self._rows, self.scale, self._heading(), n_variables, timed=not self._by_variable
        )

    def _heading(self) -> str:
        if len(self.samples) > 1:
            return f"{self.method.capitalize()} over {counted(len(self.samples), 'sample')}"
        sample = self.samples.row(0, named=True)
        heading = f"{self.method.capitalize()} for {self.samples.columns[0]} {self.samples[0, 0]}"
        heading += f" at {time_text(sample['prediction_time'])}" if "prediction_time" in sample else ""
        if "output" not in sample:
            return heading
        scale = self.scale.replace("the predicted class", f'"{sample.get("class")}"')
        output, baseline = (
            number(sample[key]) + (f" ({expit(sample[key]):.1%})" if "class" in sample else "")
            for key in ("output", "baseline")
        )
        return f"{heading}: the {scale} is {output}, and {baseline} with nothing observed"

    def _parts(self) -> list[Any]:
        if len(self.samples) > 1:
            top = self.by_variable().head(_MOST_LISTED)
            rows = list(map(list, zip(top["variable"], aligned(top["importance"]), strict=True)))
            return [
                f"{self._heading()}, as {self.scale}",
                Grid([["Variable", "Mean size"], *rows], "<>"),
                *self.notes,
            ]
        top = self._rows.sort(pl.col("attribution").abs(), descending=True, maintain_order=True).head(
            _MOST_LISTED
        )
        rows = [
            [row["variable"], time_text(row["time"]), label_of(row), amount]
            for row, amount in zip(top.iter_rows(named=True), aligned(top["attribution"], "+"), strict=True)
        ]
        return [
            self._heading(),
            Grid([["Variable", "Time", "Value", "Attribution"], *rows], "<<>>"),
            *self.notes,
        ]


def time_text(time: Any) -> str:
    return "" if time is None else f"{time:g}" if isinstance(time, float) else str(time)


@dataclass(frozen=True, repr=False, eq=False)
class EmbeddingMap(Shown):
    """SUMMIT's vector for each variable, in two dimensions. Only nearness means anything."""

    _points: pl.DataFrame

    def to_frame(self) -> pl.DataFrame:
        """`variable`, `level`, `x`, `y`, and the `share` of the training samples that had the variable."""
        return self._points.clone()

    def plot(self, path: str | os.PathLike[str] | None = None, *, n_variables: int = 50) -> "Figure":
        """The map, with the names of as many of the commonest variables as have room."""
        from unfilled.report import map_plots, style

        return style.save(map_plots.embedding_map(self._points, n_variables), path)

    def _parts(self) -> list[Any]:
        return [f"A t-SNE map of {counted(len(self._points), 'embedding')}. See plot() or to_frame()."]


@dataclass(frozen=True, repr=False, eq=False)
class ClusterExplanation(Shown):
    """Where a `Clusterer` puts each sample, and what sets each cluster apart."""

    samples: pl.DataFrame
    """The id, `cluster`, and `x` and `y` on the two principal axes of the embedding."""
    _contrasts: pl.DataFrame

    def to_frame(self) -> pl.DataFrame:
        """`cluster`, `variable`, `level`, the mean `inside` and `outside` the cluster, their `difference` in standard
        deviations, and the share of the cluster that is `missing` the variable. The largest differences come first.
        """
        return self._contrasts.clone()

    def plot(self, path: str | os.PathLike[str] | None = None, *, n_variables: int = 15) -> "Figure":
        from unfilled.report import map_plots, style

        return style.save(map_plots.clusters(self.samples, self._contrasts, n_variables), path)

    def _parts(self) -> list[Any]:
        rows = [["Cluster", "Variable", "Inside", "Outside", "Difference in SD"]]
        for cluster, name, level, inside, outside, difference, _ in (
            self._contrasts.group_by("cluster", maintain_order=True).head(5).iter_rows()
        ):
            label = name if level is None else f"{name}: {level}"
            rows.append([str(cluster), label, number(inside), number(outside), f"{difference:+.2f}"])
        return [
            f"What sets each cluster apart, in {counted(len(self.samples), 'sample')}",
            Grid(rows, "<<>>>"),
        ]
