"""One subject's predictions over time, above the observations that moved them."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unfilled.report import style
from unfilled.report.style import plain

_MOST_LEVELS = 4


class RiskLines(NamedTuple):
    time: pl.Series
    stay: np.ndarray
    """A line is broken between stays."""
    lines: dict[str, np.ndarray]
    scale: str
    threshold: float | None
    is_positive: np.ndarray | None
    """Where the outcome is known to be the positive one."""


def draw(series: RiskLines, observed: pl.DataFrame, variables: list[str], title: str) -> Figure:
    """Plot the predictions above each variable's observations.

    `observed` has `time`, `variable`, `value` and `level`.
    """
    plot = style.figure(9, 3.2 + 0.75 * len(variables))
    style.titled(plot, title)
    heights = [3.0] + [1.0] * len(variables)
    panels = plot.subplots(len(heights), 1, sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    style.time_axis(panels[-1], series.time)
    _draw_predictions(panels[0], series)
    for axes, name in zip(panels[1:], variables, strict=True):
        _draw_observations(axes, observed.filter(variable=name))
        axes.set_ylabel(plain(name, 24), rotation=0, ha="right", va="center", fontsize=9)
    for axes in panels[:-1]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return plot


def _draw_predictions(axes: Axes, series: RiskLines) -> None:
    order = np.argsort(series.stay, kind="stable")
    x = style.time_positions(series.time)
    breaks = np.flatnonzero(np.diff(series.stay[order])) + 1
    handles = []
    labels = list(series.lines)
    for values, colour, dashes in zip(series.lines.values(), cycle(style.COLOURS), cycle(style.DASHES)):
        broken = (np.insert(each[order].astype(float), breaks, np.nan) for each in (x, values))
        marker = "." if len(x) <= 200 else ""
        handles += axes.plot(
            *broken, color=colour, linestyle=dashes, marker=marker, drawstyle="steps-post", clip_on=False
        )
    if series.threshold is not None:
        handles.append(axes.axhline(series.threshold, color=style.GREY, linestyle=":", linewidth=1))
        labels.append("Threshold")
    if series.is_positive is not None and series.is_positive.any():
        marks = x[series.is_positive]
        top = np.full(len(marks), 0.97)
        in_height = axes.get_xaxis_transform()
        handles += axes.plot(marks, top, "v", color=style.ORANGE, markersize=4, transform=in_height)
        labels.append("Outcome positive")
        axes.margins(y=0.12)
    if min(values.min() for values in series.lines.values()) >= 0 and series.scale.startswith("Risk"):
        axes.set_ylim(bottom=0)
    axes.set_ylabel(plain(series.scale, 30), fontsize=10)
    if len(handles) > 1:
        names = [plain(label, 20) for label in labels]
        axes.legend(
            handles, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize=9
        )


def _draw_observations(axes: Axes, rows: pl.DataFrame) -> None:
    """Draw one variable's observations. They are marks alone, since a line would fill the gaps."""
    y = rows["value"].fill_null(0)
    levels = (
        rows["level"].drop_nulls().value_counts().sort("count", "level", descending=[True, False])["level"]
    )
    if len(levels):
        # Rare levels share a row.
        has_others = len(levels) > _MOST_LEVELS
        shown = levels.head(_MOST_LEVELS - 1 if has_others else _MOST_LEVELS).to_list()
        y = rows["level"].replace_strict(shown, range(len(shown)), default=len(shown))
        names = [plain(level, 14) for level in shown] + (["(others)"] if has_others else [])
        axes.set_yticks(range(len(names)), names)
    elif rows["value"].count():
        axes.yaxis.set_major_locator(MaxNLocator(2))
    else:
        axes.set_yticks([])
    axes.scatter(style.time_positions(rows["time"]), y, 12, style.GREY, linewidths=0)
    axes.margins(y=0.25)
