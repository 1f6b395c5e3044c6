"""How a prediction moves with one variable, from plain numbers."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from unfilled.report import style


def draw(
    variable: str,
    scale: str,
    values: Sequence[float] | Sequence[str],
    shares: np.ndarray,
    lines: Mapping[str, np.ndarray],
    absent: str,
) -> Figure:
    """Each line over the `values`, and beside it where the variable is `absent`. The shares are drawn underneath.

    A line has the mean and the two quartiles as rows. It and `shares` end with the entry for `absent`.
    """
    are_levels = isinstance(values[0], str)
    plot = style.figure(6.0, 4.0 + 0.6 * are_levels)
    (axes, beside), (strip, gap) = plot.subplots(
        2, 2, sharex="col", sharey="row", height_ratios=[5, 1], width_ratios=[7, 1]
    )
    x = np.arange(len(values)) if are_levels else np.array(values)
    looks = zip(cycle(style.COLOURS), cycle(style.DASHES), cycle(style.MARKERS))
    handles = []
    for (mean, lower, upper), (colour, dashes, marker) in zip(lines.values(), looks, strict=False):
        if are_levels or len(x) < 3:
            axes.vlines(x, lower[:-1], upper[:-1], colour, linewidth=7, alpha=0.2)
            handles += axes.plot(x, mean[:-1], marker, color=colour)
        else:
            axes.fill_between(x, lower[:-1], upper[:-1], color=colour, alpha=0.2 / len(lines), linewidth=0)
            handles += axes.plot(x, mean[:-1], color=colour, linestyle=dashes, linewidth=1.8)
        beside.vlines(0, lower[-1], upper[-1], colour, linewidth=7, alpha=0.2)
        beside.plot(0, mean[-1], marker, color=colour)
    strip.bar(x, shares[:-1], 0.85 * (np.diff(x).min() if len(x) > 1 else 1), color=style.GREY, alpha=0.6)
    gap.bar(0, shares[-1], 0.6, color=style.GREY, alpha=0.6)
    gap.set(xlim=(-1, 1))
    gap.set_xticks([0], [absent.replace(" ", "\n", 1)])
    if are_levels:
        strip.set_xticks(x, [style.plain(each, 18) for each in values], rotation=30, ha="right")
    elif len(x) < 8:
        strip.set_xticks(x)
    style.tidy(axes, "", scale)
    style.tidy(strip, variable, "Share")
    for each in (beside, gap):
        style.tidy(each).spines["left"].set_visible(False)
        each.tick_params(left=False)
    if len(lines) > 1:
        names = [style.plain(name, 24) for name in lines]
        plot.legend(handles, names, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    style.titled(plot, "The mean prediction at each value, and its quartiles")
    return plot
