"""MIMIC-III's five tables of events, each as batches of `icustay_id`, `time`, `code`, `unit` and `value`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from unfilled.datasets.streaming import batches
from unfilled.errors import InputError

WHOLE, NUMBER, TEXT, TIME = pa.int64(), pa.float64(), pa.string(), pa.timestamp("us")
_ITEM = {"icustay_id": WHOLE, "itemid": TEXT}
_RESULT = {"charttime": TIME, "value": TEXT, "valuenum": NUMBER}
_AMOUNT = {"amount": NUMBER, "amountuom": TEXT}
_TABLES: dict[str, dict[str, Any]] = {
    "OUTPUTEVENTS": _ITEM | {"charttime": TIME, "value": NUMBER},
    "INPUTEVENTS_CV": _ITEM | _AMOUNT | {"charttime": TIME},
    "INPUTEVENTS_MV": _ITEM
    | _AMOUNT
    | {"starttime": TIME, "endtime": TIME, "patientweight": NUMBER, "statusdescription": TEXT},
    "LABEVENTS": {"hadm_id": WHOLE, "itemid": TEXT} | _RESULT,
    "CHARTEVENTS": _ITEM | _RESULT | {"error": WHOLE},
}
_WORDS = {
    **dict.fromkeys(["Normal <3 Seconds", "Normal <3 secs", "NOT INTUBATED"], 0.0),
    **dict.fromkeys(["Abnormal >3 Seconds", "Abnormal >3 secs", "INTUBATED"], 1.0),
}
"""Capillary refill and intubation are charted in words."""
_HOUR = 3_600_000_000


def table_path(folder: Path, name: str) -> Path:
    for spelling in (name, name.lower()):
        for suffix in (".csv", ".csv.gz"):
            if (path := folder / (spelling + suffix)).is_file():
                return path
    raise InputError(
        f"{folder} has no {name}.csv or {name}.csv.gz. Give the folder of MIMIC-III's tables, from "
        "https://physionet.org/content/mimiciii/1.4/."
    )


def events(folder: Path, stays: pl.DataFrame, items: list[str]) -> Iterator[pl.DataFrame]:
    """The rows of these items, and each MetaVision order's weight under the code `"patientweight"`."""
    paths = {name: table_path(folder, name) for name in _TABLES}
    for name, path in paths.items():
        for batch in batches(path, _TABLES[name]):
            if name == "INPUTEVENTS_MV":
                batch = batch.filter(pl.col("statusdescription").ne_missing("Rewritten"))
                yield _shaped(
                    batch, time="starttime", code=pl.lit("patientweight"), value="patientweight"
                ).unique()
            yield _rows(name, batch.filter(pl.col("itemid").is_in(items)), stays)


def _shaped(rows: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    usual: dict[str, Any] = {"time": "charttime", "code": "itemid", "unit": pl.lit(""), "value": "value"}
    return rows.select("icustay_id", **usual | columns)


def _rows(name: str, rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    if name == "OUTPUTEVENTS":
        return _shaped(rows)
    if name.startswith("INPUTEVENTS"):
        unit = pl.col("amountuom").fill_null("")
        amount = pl.col("amount") * unit.replace_strict({"mcg": 1e-3, "L": 1e3}, default=1.0)
        rows = _by_hour(rows) if name.endswith("MV") else rows
        return _shaped(rows, unit=unit.replace({"mcg": "mg", "L": "ml"}), value=amount)
    if name == "CHARTEVENTS":
        rows = rows.filter(pl.col("error").ne_missing(1))
    else:
        rows = rows.join(stays, on="hadm_id").filter(pl.col("charttime").is_between("intime", "outtime"))
    return _shaped(rows, value=pl.col("value").replace_strict(_WORDS, default=pl.col("valuenum")))


def _by_hour(orders: pl.DataFrame) -> pl.DataFrame:
    """Each hour's share of an order's amount, at that hour's end, so that none is known before it is given."""
    length = (pl.col("endtime") - pl.col("starttime")).dt.total_microseconds()
    parts = orders.with_columns(begun=pl.int_ranges(0, length.clip(1), _HOUR)).explode("begun")
    ended = (pl.col("begun") + _HOUR).clip(upper_bound=length)
    share = pl.when(length > _HOUR).then((ended - pl.col("begun")) / length).otherwise(1.0)
    return parts.with_columns(
        pl.col("amount") * share, charttime=pl.col("starttime") + pl.duration(microseconds=ended)
    )
