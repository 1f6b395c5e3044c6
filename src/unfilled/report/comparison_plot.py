"""Models side by side, from plain numbers."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from unfilled.metrics.bootstrap import Estimate
from unfilled.report import style


class Row(NamedTuple):
    label: str
    estimate: Estimate
    difference: Estimate
    seconds: float


def draw(metric: str, rows: list[Row]) -> Figure:
    """Plot each model's score, its difference to the best, and its time.

    The best comes first, and is drawn at the top.
    """
    plot = style.figure(9.0, 1.0 + 0.3 * len(rows))
    own, paired, time = plot.subplots(1, 3, sharey=True, width_ratios=[3, 3, 2])
    labels, estimates, differences, seconds = zip(*rows, strict=True)
    place = np.arange(len(rows))
    colours = [style.ORANGE] + [style.BLUE] * (len(rows) - 1)
    for axes, title, each in ((own, metric, estimates), (paired, "Difference to the best", differences)):
        value, low, high = np.array(each).T
        style.tidy(axes, title).hlines(place, low, high, colours, linewidth=1.5)
        axes.scatter(value, place, 24, colours)
        axes.locator_params("x", nbins=5)
    paired.axvline(0, color=style.GREY, linewidth=1, linestyle=":")
    style.tidy(time, "Seconds to fit").scatter(seconds, place, 24, colours, marker="s")
    time.set_xscale("log")
    time.set_xlim(10 ** np.floor(np.log10(min(seconds)) - 0.05), 10 ** np.ceil(np.log10(max(seconds)) + 0.05))
    time.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    own.set_yticks(place, [style.plain(label, 36) for label in labels])
    own.set_ylim(len(rows) - 0.5, -0.5)
    for axes in (own, paired, time):
        axes.grid(axis="y", color="#EEEEEE")
        axes.set_axisbelow(True)
    return plot
