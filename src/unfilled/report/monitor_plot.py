"""A model's log over its periods: counts and metrics, and each variable's drift."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from unfilled.report import style


def course(periods: pl.DataFrame, counts: Mapping[str, str], metrics: Mapping[str, str]) -> Figure:
    """A panel of `counts`, and one for each of the `metrics`. Both are titles by their columns."""
    plot = style.figure(8, 2.2 + 1.4 * len(metrics))
    time = periods["period"].cast(pl.Datetime)
    first, *others = panels = plot.subplots(1 + len(metrics), sharex=True, squeeze=False)[:, 0]
    x = style.time_positions(time)
    for (name, title), colour, marker in zip(counts.items(), style.COLOURS, style.MARKERS, strict=False):
        first.plot(x, periods[name], color=colour, marker=marker, markersize=4, label=title)
    style.tidy(first, y="Samples").set_ylim(0)
    first.legend(frameon=False, ncols=len(counts), loc="lower left", bbox_to_anchor=(0, 1), fontsize=9)
    for axes, (name, title) in zip(others, metrics.items(), strict=True):
        style.tidy(axes).set_title(title, fontsize=10, loc="left")
        axes.plot(x, periods[name].to_numpy(), "o", color=style.BLUE, markersize=4)
        if f"{name}_low" in periods:
            axes.vlines(x, periods[f"{name}_low"].to_numpy(), periods[f"{name}_high"].to_numpy(), style.BLUE)
        if name in ("observed_over_expected", "calibration_slope"):
            axes.axhline(1, color=style.GREY, linewidth=1, linestyle=":")
    style.time_axis(panels[-1], time)
    panels[-1].set_xlabel("First day of the period")
    return plot


def drift(rows: pl.DataFrame, periods: pl.Series, variables: Sequence[str]) -> Figure:
    """Two maps of the `variables` by period, from the `rows` of `Monitoring.drift`."""
    plot = style.figure(8, 1.7 + 0.2 * len(variables))
    maps = {
        "Distance of the values": (pl.coalesce(pl.col("^distance$"), np.nan), "Oranges", 0),
        "Change in the share that has it": (pl.col("share") - pl.col("fitted_share"), style.SIGNED, -1),
    }
    rows = rows.filter(pl.col("variable").is_in(variables))
    days = periods.to_list()
    places = (
        [variables.index(each) for each in rows["variable"]],
        [days.index(each) for each in rows["period"]],
    )
    ticks = range(0, len(days), -(-len(days) // 6))
    for axes, (title, (value, colours, low)) in zip(
        plot.subplots(1, 2, sharey=True), maps.items(), strict=True
    ):
        cells = np.full((len(variables), len(days)), np.nan)
        cells[places] = rows.with_columns(cell=value)["cell"].to_numpy()
        image = axes.imshow(cells, colours, vmin=low, vmax=1, aspect="auto", interpolation="nearest")
        plot.colorbar(image, ax=axes, aspect=30)
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xticks(ticks, [str(days[at]) for at in ticks], rotation=40, ha="right", fontsize=8)
        axes.set_yticks(range(len(variables)), [style.plain(each) for each in variables], fontsize=8)
    return plot
