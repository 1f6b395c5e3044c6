"""A model's scores under each change of the data, from plain numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from unfilled.metrics.bootstrap import Estimate
from unfilled.report import style


def draw(
    changes: Sequence[str],
    kept: Sequence[Estimate],
    is_harmful: Sequence[bool],
    metrics: Mapping[str, Sequence[float]],
) -> Figure:
    """A row for each change, with the gain that is kept and each of `metrics`. The first row is the data as it is."""
    plot = style.figure(3.5 + 1.8 * (1 + len(metrics)), 1.0 + 0.27 * len(changes))
    first, *others = plot.subplots(1, 1 + len(metrics), sharey=True)
    place = np.arange(len(changes))
    colours = [style.GREY] + [style.ORANGE if each else style.BLUE for each in is_harmful[1:]]
    value, low, high = np.array(kept).T.clip(-1, 2)
    style.tidy(first, "Gain that is kept").hlines(place, low, high, colours, linewidth=1.5)
    first.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    first.set_yticks(place, [style.plain(change, 44) for change in changes])
    first.set_ylim(len(changes) - 0.5, -0.5)
    for axes, title in zip(others, metrics, strict=True):
        style.tidy(axes, title)
    for axes, values in zip((first, *others), (value, *metrics.values()), strict=True):
        axes.scatter(values, place, 24, colours)
        axes.axvline(values[0], color=style.GREY, linewidth=1, linestyle=":")
        axes.locator_params("x", nbins=4)
        axes.grid(axis="y", color="#EEEEEE")
        axes.set_axisbelow(True)
    return plot
