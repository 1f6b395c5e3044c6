"""A forest plot: metrics by subgroup or centre, from plain numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from unfilled.metrics.bootstrap import Estimate
from unfilled.report import style


def draw(labels: Sequence[str], metrics: Mapping[str, Sequence[Estimate]], n_summaries: int) -> Figure:
    """A row for each label and a panel for each metric. The last `n_summaries` rows stand for all, and are orange."""
    plot = style.figure(2.0 + 2.1 * len(metrics), 0.9 + 0.27 * len(labels))
    panels = plot.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    n_parts = len(labels) - n_summaries
    place = np.arange(len(labels)) + 0.5 * (np.arange(len(labels)) >= n_parts)
    colours = [style.BLUE] * n_parts + [style.ORANGE] * n_summaries
    for axes, (title, estimates) in zip(panels, metrics.items(), strict=True):
        value, low, high = np.array(estimates).T
        style.tidy(axes, title).hlines(place, low, high, colours, linewidth=1.5)
        axes.scatter(value[:n_parts], place[:n_parts], 22, style.BLUE, marker="s")
        axes.scatter(value[n_parts:], place[n_parts:], 30, style.ORANGE, marker="D")
        axes.axvline(value[n_parts], color=style.GREY, linewidth=1, linestyle=":")
        if len(ends := np.sort(np.array(estimates)[:n_parts].ravel())) and np.isfinite(ends[0]):
            # With few centres, the interval for a new one is vast.
            least = ends[0]
            most = np.nanmax(ends)
            axes.set_xlim(np.clip(axes.get_xlim(), 2 * least - most - 0.01, 2 * most - least + 0.01))
        axes.locator_params("x", nbins=4)
        axes.grid(axis="y", color="#EEEEEE")
        axes.set_axisbelow(True)
    panels[0].set_yticks(place, [style.plain(label, 30) for label in labels])
    panels[0].set_ylim(place[-1] + 0.6, -0.6)
    return plot
