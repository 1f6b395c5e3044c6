"""The instability plot, from plain numbers."""

import numpy as np
from matplotlib.figure import Figure

from unfilled.report import style

_MOST_DOTS = 20_000
_IN_EACH_BIN = 10


def draw(scale: str, original: np.ndarray, draws: np.ndarray, threshold: float | None) -> Figure:
    """Each sample's predictions by the bootstrap fits, as (fits, samples), over that by the `original` one."""
    plot = style.figure(5.0, 5.0)
    axes = style.tidy(plot.subplots(), f"{scale}, by the model", f"{scale}, by the bootstrap models")
    every = slice(None, None, max(draws.size // _MOST_DOTS, 1))
    x = np.broadcast_to(original, draws.shape).ravel()
    axes.scatter(x[every], draws.ravel()[every], 4, style.BLUE, alpha=0.15, linewidths=0, rasterized=True)
    bins = np.array_split(
        np.argsort(original), np.clip(len(original) // _IN_EACH_BIN, min(len(original), 4), 20)
    )
    middles = np.array([original[rows].mean() for rows in bins])
    ends = np.array([np.quantile(draws[:, rows] - original[rows], [0.025, 0.975]) for rows in bins])
    band = axes.plot(
        middles, middles[:, None] + ends, color=style.ORANGE, linestyle="--", marker="_", linewidth=1.4
    )
    span = [min(draws.min(), original.min()), max(draws.max(), original.max())]
    same = axes.plot(span, span, color=style.GREY, linestyle=":", linewidth=1)
    if threshold is not None:
        axes.axhline(threshold, color="#BBBBBB", linewidth=0.8)
        axes.axvline(threshold, color="#BBBBBB", linewidth=0.8)
    labels = ["95% of the predictions", "No change"]
    plot.legend([band[0], *same], labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return plot
