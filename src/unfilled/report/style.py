"""What all plots share. Figures are made without pyplot, so none opens a window or changes the user's settings."""

import base64
import io
import os
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.dates
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unfilled.data.cells.clock import HOUR
from unfilled.data.formats.atomic import replacing
from unfilled.data.formats.kinds import PICTURE
from unfilled.errors import InputError, printable

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, which stay apart under every common colour blindness. Lines and markers differ in form too."""
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^DvPX"
SIGNED = mpl.colors.LinearSegmentedColormap.from_list("signed", [BLUE, "#F2F2F2", ORANGE])


class Plot(Figure):
    """A figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png")


def figure(width: float, height: float) -> Plot:
    return Plot((width, height), layout="constrained", facecolor="white")


def tidy(axes: Axes, x: str = "", y: str = "") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.set_xlabel(plain(x, 90), fontsize=10)
    axes.set_ylabel(plain(y, 60), fontsize=10)
    return axes


def plain(text: Any, limit: int = 32) -> str:
    """A user's text, cut in its middle, where `$` starts no formula."""
    text = printable(text, 1_000)
    return (text if len(text) <= limit else f"{text[: limit - 10]}…{text[-9:]}").replace("$", r"\$")


def titled(plot: Figure, title: str) -> None:
    lines = textwrap.wrap(printable(title, 300), int(plot.get_figwidth() * 11))
    plot.suptitle("\n".join(plain(line, 300) for line in lines), fontsize=11, x=0.01, ha="left")


def _rendered(plot: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    # In SVG, text stays text, which the browser draws with whatever fonts it needs.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "unfilled"}), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"]) if kind == "svg" else None
        plot.savefig(file, format=kind, dpi=130, metadata=metadata)
    return file.getvalue()


def data_uri(plot: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(_rendered(plot, "svg")).decode()


def picture_kind(path: str | os.PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower()) not in PICTURE.suffixes:
        raise InputError(f"{printable(path, 500)} is no name of a picture. End it with .png, .svg or .pdf.")
    return kind[1:]


def save(plot: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write it, if there is a `path`, and hand it on."""
    if path is not None:
        picture = _rendered(plot, picture_kind(path))
        with replacing(path) as file:
            file.write(picture)
    return plot


def time_unit(time: pl.Series) -> str:
    if time.dtype == pl.Duration:
        return ", in hours"
    return ", in UTC" if getattr(time.dtype, "time_zone", None) else ""


def time_positions(time: pl.Series) -> np.ndarray:
    if time.dtype == pl.Datetime:
        return matplotlib.dates.date2num(time.dt.replace_time_zone(None).to_numpy())
    return (time.dt.total_microseconds() / HOUR if time.dtype == pl.Duration else time).to_numpy()


def time_axis(axes: Axes, time: pl.Series) -> None:
    tidy(axes, f"Time{time_unit(time)}")
    if time.dtype == pl.Datetime:
        axes.xaxis_date()
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
