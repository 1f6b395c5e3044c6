"""Plots of how good a model is, from plain points."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from unfilled.report import style
from unfilled.report.charts import Chart
from unfilled.report.style import plain


def draw(chart: Chart) -> Figure:
    plot = style.figure(4.0, 3.7 + 0.1 * len(chart.curves))
    axes = style.tidy(plot.subplots(), chart.x, chart.y)
    looks = zip(cycle(style.COLOURS), cycle(style.DASHES), cycle(style.MARKERS))
    greys = cycle([":", "-.", "--"])
    handles = []
    for _, (x, y, *interval), form in chart.curves:
        colour, dashes, marker = (style.GREY, next(greys), "") if form == "reference" else next(looks)
        if form == "bars":
            width = np.diff(x).min() if len(x) > 1 else 1
            handles.append(axes.bar(x, y, width, color=colour, edgecolor="white")[0])
        elif form == "points":
            axes.vlines(x, *interval, color=colour, linewidth=1, alpha=0.6)
            handles += axes.plot(
                x, y, color=colour, marker=marker, markersize=4, linewidth=0.8, linestyle=dashes
            )
        else:
            kind = "steps-post" if form == "steps" else "default"
            width = 1 if form == "reference" else 1.6
            handles += axes.plot(x, y, color=colour, linestyle=dashes, linewidth=width, drawstyle=kind)
    axes.locator_params(nbins=6)
    if chart.y_range:
        axes.set_ylim(*chart.y_range)
    if len(handles) > 1:
        labels = [plain(curve.label, 24) for curve in chart.curves]
        plot.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return plot
