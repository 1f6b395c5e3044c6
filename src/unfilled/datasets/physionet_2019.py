"""The PhysioNet/Computing in Cardiology Challenge 2019: sepsis in intensive care, hour by hour."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.formats.files import read_bytes
from unfilled.data.readers.events import read_events
from unfilled.datasets.files import archived
from unfilled.errors import InputError, kw
from unfilled.metrics.alerts import utility

_STATIC = ["Age", "Gender", "Unit1", "Unit2", "HospAdmTime"]
_CLOCK = "ICULOS"
_LABEL = "SepsisLabel"


def physionet2019(
    folder: str | os.PathLike[str], *, hours: int | None = None, every: int | None = None
) -> Cohort:
    """The ICU stays of PhysioNet 2019 (Reyna et al. 2020; CC BY 4.0), one sample each, from your own copy.

    `folder` holds the `.psv` files, at any depth, or `.tar.gz` archives of them. Times are hours in the ICU,
    and the input `"first_hour"` is when a record begins. The outcomes are `"SepsisLabel"` (whether the
    label ever turns 1), `"onset"` (the hour at which it does) and `"last_hour"`.

    With `hours`, the prediction time is the last of a stay's first `hours` rows. Stays that have ended or
    are labelled by then are left out.

    With `every`, there is a sample each so many hours of a stay, and `"SepsisLabel"` is that hour's. `every=1`
    is the challenge's task.
    """
    for name, value in {"hours": hours, "every": every}.items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise InputError(f"{name} must be a whole number from 1, not {value!r}.")
    if hours and every:
        raise InputError(f"{kw.hours} makes one sample for each stay, and {kw.every} a series. Give one.")
    rows = _rows(Path(folder).expanduser())
    clock = pl.col(_CLOCK)
    stays = rows.group_by("id").agg(
        pl.col(_STATIC).first(),
        pl.col(_LABEL).max().cast(pl.Int64),
        first_hour=clock.min(),
        last_hour=clock.max(),
        onset=clock.filter(pl.col(_LABEL) == 1).min(),
    )
    labels = stays.select("id", _LABEL, "onset", "last_hour")
    if hours is not None:
        labels = labels.with_columns(at=stays["first_hour"] + hours - 1).filter(
            pl.min_horizontal("onset", "last_hour") > pl.col("at")
        )
    static = stays.select("id", *_STATIC, "first_hour")
    timing: dict[str, Any]
    if every is None:
        rows = rows.drop(_LABEL)
        timing = {"end": None if hours is None else "at"}
    else:
        rows = rows.cast({_LABEL: pl.Int64})
        labels = labels.drop(_LABEL).with_columns(first=stays["first_hour"])
        timing = {"outcomes": _LABEL, "start": "first", "every": every, "day": 24}
    return read_events(rows.drop(_STATIC), id="id", time=_CLOCK, static=static, labels=labels, **timing)


def sepsis_utility(cohort: Cohort, alerts: Any) -> float:
    """The challenge's score of an alert, or none, at each sample: 0 for never alerting, and 1 at best.

    `cohort` holds every hour of its stays, with the outcome `"SepsisLabel"`, which turns 1 six hours before onset.
    """
    alerts = np.asarray(alerts)
    label = cohort.labels(_LABEL)
    data = data_of(cohort)
    if data.every != 1 or alerts.shape != cohort.shape or not np.isin(alerts, (0, 1)).all():
        raise InputError(
            f"The utility needs a cohort that was read with {kw.every(1)}, and a 0 or 1 for each of its samples."
        )
    stay = data.stay_rows
    onset = np.full(data.stay_rows.max() + 1, np.inf)
    np.minimum.at(onset, stay[label == 1], data.anchor[label == 1] + 6)
    return utility(data.anchor - onset[stay], alerts.astype(bool))


def _files(folder: Path) -> Iterator[tuple[Path, bytes]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder of the challenge's .psv files.")
    folder = inner if (inner := folder / "physionet2019").is_dir() else folder
    unpacked = sorted(folder.rglob("*.psv"))
    yield from ((path, read_bytes(path)) for path in unpacked)
    for archive in () if unpacked else sorted(folder.glob("*.tar.gz")):
        yield from archived(archive, ".psv")


def _rows(folder: Path) -> pl.DataFrame:
    """Every row of every record, with the number in its file's name as `id`."""
    records = {int(p.stem[1:]): data.split() for p, data in _files(folder) if p.stem[1:].isdigit()}
    headers = {lines[0] if lines else b"" for lines in records.values()}
    names = next(iter(headers), b"").decode(errors="replace").split("|")
    if len(headers) != 1 or not {*_STATIC, _CLOCK, _LABEL} <= set(names):
        raise InputError(
            f"{folder} does not hold the challenge's records, such as p000001.psv, all with its header. "
            "Get them from https://physionet.org/content/challenge-2019/1.0.0/."
        )
    text = b"".join(b"%d|%b\n" % (id, line) for id, lines in records.items() for line in lines[1:])
    schema = pl.Schema({"id": pl.Int64} | dict.fromkeys(names, pl.Float64))
    try:
        return pl.read_csv(text, separator="|", has_header=False, schema=schema, null_values="NaN")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"A record in {folder} is damaged ({error}). Download them again.") from None
