"""One subject's predictions over time, above the observations that moved them."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unfilled.report import style, time_axis
from unfilled.report.style import plain

_MOST_LEVELS = 4


class Course(NamedTuple):
    time: pl.Series
    stay: np.ndarray
    """A line is broken between stays."""
    lines: dict[str, np.ndarray]
    scale: str
    threshold: float | None
    is_positive: np.ndarray | None
    """Where the outcome is known to be the positive one."""


def draw(course: Course, observed: pl.DataFrame, variables: list[str], title: str) -> Figure:
    """`observed` has `time`, `variable`, `value` and `level`."""
    plot = style.figure(9, 3.2 + 0.75 * len(variables))
    style.titled(plot, title)
    heights = [3.0] + [1.0] * len(variables)
    panels = plot.subplots(len(heights), 1, sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    time_axis.label(panels[-1], course.time)
    _course(panels[0], course)
    for axes, name in zip(panels[1:], variables, strict=True):
        _observations(axes, observed.filter(variable=name))
        axes.set_ylabel(plain(name, 24), rotation=0, ha="right", va="center", fontsize=9)
    for axes in panels[:-1]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return plot


def _course(axes: Axes, course: Course) -> None:
    order = np.argsort(course.stay, kind="stable")
    x, breaks = time_axis.positions(course.time), np.flatnonzero(np.diff(course.stay[order])) + 1
    handles, labels = [], list(course.lines)
    for values, colour, dashes in zip(course.lines.values(), cycle(style.COLOURS), cycle(style.DASHES)):
        broken = (np.insert(each[order].astype(float), breaks, np.nan) for each in (x, values))
        marker = "." if len(x) <= 200 else ""
        handles += axes.plot(
            *broken, color=colour, linestyle=dashes, marker=marker, drawstyle="steps-post", clip_on=False
        )
    if course.threshold is not None:
        handles.append(axes.axhline(course.threshold, color=style.GREY, linestyle=":", linewidth=1))
        labels.append("Threshold")
    if course.is_positive is not None and course.is_positive.any():
        marks = x[course.is_positive]
        handles += axes.plot(
            marks,
            np.full(len(marks), 0.97),
            "v",
            color=style.ORANGE,
            markersize=4,
            transform=axes.get_xaxis_transform(),
        )
        labels.append("Outcome positive")
        axes.margins(y=0.12)
    if min(values.min() for values in course.lines.values()) >= 0 and course.scale.startswith("Risk"):
        axes.set_ylim(bottom=0)
    axes.set_ylabel(plain(course.scale, 30), fontsize=10)
    if len(handles) > 1:
        names = [plain(label, 20) for label in labels]
        axes.legend(
            handles, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize=9
        )


def _observations(axes: Axes, rows: pl.DataFrame) -> None:
    """Marks alone, since a line would fill the gaps. Rare levels share a row."""
    y, levels = (
        rows["value"].fill_null(0),
        rows["level"].drop_nulls().value_counts().sort("count", "level", descending=[True, False])["level"],
    )
    if len(levels):
        shown = levels.head(_MOST_LEVELS - (len(levels) > _MOST_LEVELS)).to_list()
        y = rows["level"].replace_strict(shown, range(len(shown)), default=len(shown))
        names = [plain(level, 14) for level in shown] + ["(others)"] * (len(shown) < len(levels))
        axes.set_yticks(range(len(names)), names)
    elif rows["value"].count():
        axes.yaxis.set_major_locator(MaxNLocator(2))
    else:
        axes.set_yticks([])
    axes.scatter(time_axis.positions(rows["time"]), y, 12, style.GREY, linewidths=0)
    axes.margins(y=0.25)
