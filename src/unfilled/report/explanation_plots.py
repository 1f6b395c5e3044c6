"""Plots of what matters to a model. Each shows the most important variables, and says how many it leaves out."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unfilled.errors import InputError, counted
from unfilled.report import style
from unfilled.report.style import plain
from unfilled.report.text import label_of

_ROW = 0.3
"""Inches for each variable."""
_MOST_LABELLED = 8


def _figure(n_rows: int, width: float, title: str) -> Figure:
    plot = style.figure(width, 1.5 + _ROW * max(n_rows, 3))
    style.titled(plot, title)
    return plot


def _label_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [plain(name) for name in names])
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _top(totals: pl.DataFrame, n_variables: int) -> tuple[pl.DataFrame, str]:
    if not isinstance(n_variables, int) or not 1 <= n_variables <= 500:
        raise InputError(f"n_variables must be a whole number from 1 to 500, not {n_variables!r}.")
    n_more = len(totals) - n_variables
    return totals.head(n_variables), f"; {counted(n_more, 'more variable')} not shown" if n_more > 0 else ""


def _of_top(rows: pl.DataFrame, top: pl.DataFrame) -> pl.DataFrame:
    """The rows of the variables in `top`, with each one's place there as `y`."""
    return rows.join(top.select("variable").with_row_index("y"), on="variable")


def importance(
    by_variable: pl.DataFrame, scale: str, title: str, n_variables: int, width: float = 6.5
) -> Figure:
    top, more = _top(by_variable, n_variables)
    plot = _figure(len(top), width, title + more)
    axes = style.tidy(plot.subplots(), f"Mean size ({scale})")
    axes.barh(range(len(top)), top["importance"], 0.7, color=style.BLUE)
    _label_rows(axes, top["variable"].to_list())
    return plot


def timeline(rows: pl.DataFrame, scale: str, title: str, n_variables: int, *, timed: bool) -> Figure:
    """Each variable's total as a bar, beside its observations in time. Larger marks moved the output more."""
    size = pl.col("attribution").abs()
    totals = rows.group_by("variable").agg(
        pl.col("value", "level").last(),
        total=pl.col("attribution").sum(),
        weight=size.sum(),
        n_timed=pl.col("time").count(),
    )
    totals = totals.sort(-pl.max_horizontal(pl.col("total").abs(), pl.col("weight") / 3), "variable")
    top = _top(totals, n_variables)[0]
    timed = timed and rows["time"].count() > 0
    names = [
        row["variable"]
        if (timed and row["n_timed"]) or not label_of(row)
        else f"{row['variable']} = {label_of(row)}"
        for row in top.iter_rows(named=True)
    ]
    amounts = top["total"].to_list()
    if n_more := len(totals) - len(top):
        names.append(counted(n_more, "other variable"))
        amounts.append(totals["total"][len(top) :].sum())
    plot = _figure(len(names), 10 if timed else 6.5, title)
    widths = [3, 1] if timed else [3]
    panels = plot.subplots(1, len(widths), sharey=True, width_ratios=widths, squeeze=False)[0]
    bars = style.tidy(panels[-1], "Total" if timed else f"Attribution ({scale})")
    bars.barh(range(len(names)), amounts, 0.7, color=[style.ORANGE if x > 0 else style.BLUE for x in amounts])
    bars.axvline(0, color=style.GREY, linewidth=0.8)
    bars.tick_params(axis="y", length=0)
    bars.xaxis.set_major_locator(MaxNLocator(3 if timed else 6))
    if timed:
        _draw_marks(panels[0], _of_top(rows.drop_nulls("time"), top))
    _label_rows(panels[0], names)
    return plot


def _draw_marks(axes: Axes, rows: pl.DataFrame) -> None:
    style.time_axis(axes, rows["time"])
    axes.grid(axis="y", color="#EEEEEE")
    axes.set_axisbelow(True)
    if rows.is_empty():
        return
    rows = rows.sort(pl.col("attribution").abs())
    x = style.time_positions(rows["time"])
    y = rows["y"].to_numpy()
    amount = rows["attribution"].to_numpy()
    area = 6 + 150 * np.abs(amount) / (np.abs(amount).max() or 1)
    for side, marker, colour, label in (
        (amount > 0, "^", style.ORANGE, "raised it"),
        (amount <= 0, "v", style.BLUE, "lowered it"),
    ):
        axes.scatter(
            x[side], y[side], area[side], colour, marker=marker, alpha=0.8, linewidths=0, label=label
        )
    axes.margins(x=0.08)
    labelled: list[int] = []
    for at in range(len(rows) - 1, max(len(rows) - 3 * _MOST_LABELLED, -1), -1):
        is_free = all(y[at] != y[other] or abs(x[at] - x[other]) > np.ptp(x) / 8 for other in labelled)
        if is_free and len(labelled) < _MOST_LABELLED:
            labelled.append(at)
            text = plain(label_of(rows.row(at, named=True)), 14)
            axes.annotate(text, (x[at], y[at]), (4, 4), textcoords="offset points", fontsize=8)
    legend = axes.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=9, borderaxespad=0
    )
    for handle in legend.legend_handles:
        handle.set_sizes([50])  # type: ignore[union-attr]


def rank_map(rows: pl.DataFrame, title: str, n_variables: int) -> Figure:
    """The paper's heat map: each cell's rank, with variables by their mean rank. An empty cell is a gap."""
    # Cells with equal shares differ in their rounding, which is no rank.
    rows = rows.with_columns(rank=pl.col("attribution").round_sig_figs(5).rank("min", descending=True))
    means = rows.group_by("variable").agg(pl.col("rank").mean()).sort("rank", "variable")
    top, more = _top(means, n_variables)
    shown = _of_top(rows, top)
    n_bins = rows["bin"].n_unique()
    grid = np.full((len(top), n_bins), np.nan)
    grid[shown["y"], shown["bin"]] = shown["rank"]
    gaps = np.ones(grid.shape, dtype=bool)
    gaps[shown["y"], shown["bin"]] = ~shown["observed"]
    plot = _figure(len(top), 8, title + more)
    label = f"Beginning of the bin{style.time_unit(rows['time'])} (a dot is an empty cell)"
    axes = style.tidy(plot.subplots(), label)
    image = axes.imshow(grid, "viridis_r", aspect="auto", vmin=1, interpolation="nearest")
    # What is static has its one cell in the first bin.
    gaps[shown.filter(pl.col("time").is_null())["y"]] = False
    y, x = np.nonzero(gaps)
    axes.scatter(x, y, s=min(4, 200 / n_bins), color="#999999", linewidths=0)
    ticks = rows.drop_nulls("time").unique("bin").sort("bin").gather_every(-(-n_bins // 6))
    time = ticks["time"]
    if time.dtype == pl.Datetime:
        labels = time.dt.strftime("%Y-%m-%d\n%H:%M").to_list()
    else:
        labels = [f"{x:g}" for x in style.time_positions(time)]
    axes.set_xticks(ticks["bin"].to_numpy() - 0.5, labels)
    bar = plot.colorbar(image, label="Rank (1 gets the most attention)", ticks=MaxNLocator(5, integer=True))
    bar.ax.invert_yaxis()
    _label_rows(axes, top["variable"].to_list())
    return plot


def influence_map(rows: pl.DataFrame, whole: np.ndarray, title: str, n_variables: int) -> Figure:
    """The paper's heat map: the summed vector, and the same without each feature, with how far that moves it."""
    top, more = _top(rows.sort(-pl.col("attribution"), "variable"), n_variables)
    plot = _figure(len(top) + 1, 9, title + more)
    left, right = plot.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    vectors = np.vstack([whole, *top["without"].to_numpy()])
    image = left.imshow(vectors, "viridis", aspect="auto", interpolation="nearest")
    plot.colorbar(image, ax=left, label="Sum", pad=0.01)
    style.tidy(left, "Dimension of the sum")
    style.tidy(right, "Distance moved")
    right.barh(range(1, len(top) + 1), top["attribution"], 0.7, color=style.BLUE)
    right.tick_params(axis="y", length=0)
    _label_rows(left, ["all features", *(f"without {name}" for name in top["variable"])])
    return plot
