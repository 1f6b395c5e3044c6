"""A points chart as a nomogram, from plain numbers."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unfilled.report import style

_BETWEEN_TICKS = 8
_CHARACTER = 1.25
"""About how wide one is, in points of the chart."""


class Tick(NamedTuple):
    points: float
    label: str
    value: float | None
    """Of a number. The ticks that have one are joined in their order."""
    is_gap: bool


def draw(
    scales: Mapping[str, Sequence[Tick]], totals: np.ndarray, result: str, labels: Sequence[str]
) -> Figure:
    """A scale of points for each variable and then, if there are `labels`, the result at each of the `totals`."""
    has_result = len(labels) > 1
    rows = [(name * (not at), run) for name, ticks in scales.items() for at, run in enumerate(_runs(ticks))]
    titles = [*(title for title, _ in rows), *(["Total points", result] if has_result else [])]
    plot = style.figure(7.5, 0.9 + 0.48 * len(titles))
    axes = plot.subplots()
    for row, (_, ticks) in enumerate(rows):
        joined = [tick.points for tick in ticks if tick.value is not None]
        every = joined or [tick.points for tick in ticks]
        axes.plot(
            [min(every), max(every)], [row, row], color=style.BLUE if joined else "#CCCCCC", linewidth=1.4
        )
        _mark(axes, row, [(tick.points, _short(tick), tick.is_gap) for tick in ticks])
    if has_result:
        places = 100 * (totals - totals[0]) / (totals[-1] - totals[0])
        for row, texts in enumerate([totals.astype(str), labels], len(rows)):
            axes.plot([0, 100], [row, row], color="black", linewidth=1.4)
            _mark(axes, row, [(place, text, False) for place, text in zip(places, texts, strict=True)])
    axes.set_yticks(range(len(titles)), [style.plain(title, 28) for title in titles])
    axes.set(xlim=(-8, 108), ylim=(len(titles) - 0.3, -0.8), xticks=range(0, 101, 10))
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.spines["top"].set_bounds(0, 100)
    axes.tick_params(labelsize=9, left=False, bottom=False, labelbottom=False, top=True, labeltop=True)
    axes.vlines(range(0, 101, 10), -0.8, len(rows) - 0.5, color="#EEEEEE", zorder=0)
    axes.set_title("Points. An orange diamond is for a variable that was not measured.", fontsize=10)
    return plot


def _runs(ticks: Sequence[Tick]) -> list[list[Tick]]:
    """The ticks of one variable. A number gets round ones between its knots, and a new line wherever it turns."""
    knots = [tick for tick in ticks if tick.value is not None]
    runs = [[tick for tick in ticks if tick.value is None] + knots[:1]]
    was_rising = None
    for low, high in pairwise(knots):
        if (is_rising := high.points > low.points) != was_rising and was_rising is not None:
            runs.append([low])
        ends = [low.value or 0, high.value or 0]
        n_steps = int(abs(high.points - low.points) / _BETWEEN_TICKS)
        values = MaxNLocator(
            max(n_steps, 1), steps=[1, 2, 5, 10], integer=not any(x % 1 for x in ends)
        ).tick_values(*ends)
        for value, points in zip(values, np.interp(values, ends, [low.points, high.points]), strict=True):
            if (
                min(abs(points - low.points), abs(points - high.points)) > _BETWEEN_TICKS / 2
                and ends[1] - ends[0] != 1
            ):
                runs[-1].append(Tick(points, "", value, is_gap=False))
        runs[-1].append(high)
        was_rising = is_rising
    return runs


def _short(tick: Tick) -> str:
    return style.plain(tick.label, 16) if tick.value is None else f"{tick.value:.12g}"


def _mark(axes: Axes, row: int, ticks: list[tuple[float, str, bool]]) -> None:
    """Draw each tick, and its label above or else below, where there is room. That of a gap has none."""
    free = {"bottom": -np.inf, "top": -np.inf}
    for place, text, is_gap in sorted(ticks):
        axes.plot(
            place,
            row,
            "D" if is_gap else "|",
            color=style.ORANGE if is_gap else "black",
            markersize=5 + 2 * (not is_gap),
        )
        half = _CHARACTER * len(text) / 2
        side = next((name for name, edge in free.items() if edge <= place - half), None)
        if side is not None and not is_gap:
            axes.text(
                place, row + (-0.1 if side == "bottom" else 0.13), text, fontsize=8, ha="center", va=side
            )
            free[side] = place + half + 1
