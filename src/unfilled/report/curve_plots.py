"""Plots of how good a model is, from plain points."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unfilled.report import style
from unfilled.report.charts import Chart
from unfilled.report.style import plain


def draw(chart: Chart) -> Figure:
    has_strip = chart.spread is not None or chart.at_risk is not None
    plot = style.figure(4.0, 3.7 + 0.1 * len(chart.curves) + 0.4 * has_strip)
    if has_strip:
        axes, strip = plot.subplots(2, sharex=True, height_ratios=[5, 1])
        style.tidy(axes, "", chart.y)
        _underneath(style.tidy(strip, chart.x), chart)
    else:
        axes = style.tidy(plot.subplots(), chart.x, chart.y)
    looks = zip(cycle(style.COLOURS), cycle(style.DASHES), cycle(style.MARKERS))
    greys = cycle([":", "-.", "--"])
    handles = []
    for _, (x, y, *interval), form, smooth in chart.curves:
        colour, dashes, marker = (style.GREY, next(greys), "") if form == "reference" else next(looks)
        if form == "bars":
            width = np.diff(x).min() if len(x) > 1 else 1
            handles.append(axes.bar(x, y, width, color=colour, edgecolor="white")[0])
        elif form == "points":
            axes.vlines(x, *interval, color=colour, linewidth=1, alpha=0.6)
            width = 0.8 if smooth is None else 0
            handles += axes.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=width)
            if smooth is None:
                handles[-1].set_linestyle(dashes)
            else:
                axes.plot(*smooth, color=colour, linewidth=1.4, linestyle=dashes)
        else:
            kind = "steps-post" if form == "steps" else "default"
            width = 1 if form == "reference" else 1.6
            handles += axes.plot(x, y, color=colour, linestyle=dashes, linewidth=width, drawstyle=kind)
    axes.locator_params("both" if chart.at_risk is None else "y", nbins=6)
    if chart.y_range:
        axes.set_ylim(*chart.y_range)
    if len(handles) > 1:
        labels = [plain(curve.label, 24) for curve in chart.curves]
        plot.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return plot


def _underneath(strip: Axes, chart: Chart) -> None:
    """Draw the histogram, or the numbers at risk in the colours of their curves."""
    strip.spines["left"].set_visible(False)
    strip.set_yticks([])
    if chart.spread is not None:
        middles, heights = chart.spread
        strip.bar(middles, heights, middles[1] - middles[0], color=style.BLUE, alpha=0.5, edgecolor="white")
    if chart.at_risk is not None:
        times, *rows = chart.at_risk
        strip.set_xticks(times, [f"{time:g}" for time in times])
        strip.set_ylabel("At risk", fontsize=9)
        strip.set_ylim(-0.7, len(rows) - 0.3)
        for row, (counts, colour) in enumerate(zip(rows, style.COLOURS, strict=False)):
            for time, count in zip(times, counts, strict=True):
                strip.text(time, row, f"{count:,.0f}", color=colour, fontsize=8, ha="center", va="center")
