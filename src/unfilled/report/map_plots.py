"""Maps in two dimensions: of a network's variables, and of clustered samples."""

from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unfilled.report import style
from unfilled.report.style import plain

_MOST_POINTS = 5_000
_NAME = pl.concat_str("variable", "level", separator=": ", ignore_nulls=True).alias("name")


def _map(axes: Axes, title: str) -> Axes:
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=11, loc="left")
    return axes


def embedding_map(points: pl.DataFrame, n_names: int) -> Figure:
    plot = style.figure(8, 6)
    axes = _map(plot.subplots(), "t-SNE map of the variables' embeddings")
    axes.scatter(points["x"], points["y"], 22 if len(points) < 100 else 8, style.BLUE, linewidths=0)
    axes.margins(0.15, 0.06)
    spans = [np.ptp(points[side].to_numpy()) or 1 for side in "xy"]
    taken: list[tuple[float, float, float]] = []
    commonest_first = points.sort("share", descending=True, maintain_order=True)
    for name, x, y in commonest_first.select(_NAME, "x", "y").iter_rows():
        text = plain(name, 24)
        box = (x / spans[0], y / spans[1], len(text) * 0.011)
        overlaps = (abs(box[1] - b) < 0.03 and abs(box[0] - a) < (box[2] + w) / 2 for a, b, w in taken)
        if len(taken) < n_names and not any(overlaps):
            taken.append(box)
            axes.annotate(text, (x, y), (0, 4), textcoords="offset points", ha="center", fontsize=8)
    return plot


def clusters(samples: pl.DataFrame, contrasts: pl.DataFrame, n_variables: int) -> Figure:
    """The samples on the embedding's axes, beside each cluster's largest differences from the others."""
    named = contrasts.with_columns(_NAME).with_columns(place=pl.int_range(pl.len()).over("cluster"))
    ranked = named.sort(pl.col("place") > 0, -pl.col("difference").abs())
    chosen = ranked.unique("name", keep="first", maintain_order=True).head(n_variables)
    names = chosen.sort("cluster", "place")["name"].to_list()
    sizes = samples["cluster"].value_counts().sort("cluster")
    plot = style.figure(11, max(4.5, 1.3 + 0.3 * len(names)))
    left, right = plot.subplots(1, 2, width_ratios=[3, 2])
    shown = samples.gather_every(-(-len(samples) // _MOST_POINTS))
    looks = zip(cycle(style.COLOURS), cycle(style.MARKERS[:6]))
    for (cluster, size), (colour, marker) in zip(sizes.iter_rows(), looks, strict=False):
        own = shown.filter(cluster=cluster)
        label = f"{cluster} (n={size:,})"
        left.scatter(own["x"], own["y"], 16, colour, marker=marker, alpha=0.7, linewidths=0, label=label)
    _map(left, "Samples on the embedding's two main axes")
    left.legend(title="Cluster", fontsize=8, ncols=1 + len(sizes) // 12)
    found = {
        (cluster, name): value for cluster, name, value in named["cluster", "name", "difference"].iter_rows()
    }
    grid = np.array(
        [[found.get((each, name), np.nan) for each in sizes["cluster"]] for name in names] or [[np.nan]]
    )
    image = right.imshow(grid, style.SIGNED, aspect="auto", vmin=-2.5, vmax=2.5)
    for (y, x), value in np.ndenumerate(grid) if len(sizes) <= 8 else ():
        right.text(x, y, "" if np.isnan(value) else f"{value:+z.1f}", ha="center", va="center", fontsize=8)
    right.set_yticks(range(len(names)), [plain(name, 26) for name in names])
    right.set_xticks(range(len(sizes)), sizes["cluster"])
    style.tidy(right, "Cluster").set_title("What sets each apart", fontsize=11, loc="left")
    plot.colorbar(image, label="Mean less the others', in standard deviations", extend="both")
    return plot
