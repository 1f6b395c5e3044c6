"""An axis of times as users have them: numbers, dates or durations."""

import matplotlib.dates
import numpy as np
import polars as pl
from matplotlib.axes import Axes

from unfilled.data.cells.clock import HOUR
from unfilled.report import style


def unit(time: pl.Series) -> str:
    if time.dtype == pl.Duration:
        return ", in hours"
    return ", in UTC" if getattr(time.dtype, "time_zone", None) else ""


def positions(time: pl.Series) -> np.ndarray:
    if time.dtype == pl.Datetime:
        return matplotlib.dates.date2num(time.dt.replace_time_zone(None).to_numpy())
    return (time.dt.total_microseconds() / HOUR if time.dtype == pl.Duration else time).to_numpy()


def label(axes: Axes, time: pl.Series) -> None:
    style.tidy(axes, f"Time{unit(time)}")
    if time.dtype == pl.Datetime:
        axes.xaxis_date()
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
