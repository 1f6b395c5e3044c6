"""The MIMIC-III benchmark of Tipirneni and Reddy (2022), which the SUMMIT paper uses: death in hospital.

The items, ranges and conversions in `mimic3-codes.csv`, a table as `codes=` takes it, are theirs. It is applied to
each batch as it is read, because values are averaged only once they are converted and in range.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from unfilled.data.cells.codes import Codes, converted
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.events import read_events
from unfilled.data.readers.keywords import read_codes
from unfilled.datasets.files import batches
from unfilled.errors import InputError

CODES = Path(__file__).with_name("mimic3-codes.csv")
_LABEL = "hospital_expire_flag"
_DAY = pl.duration(hours=24)
_KEYS = ["icustay_id", "minute", "variable"]

WHOLE = pa.int64()
NUMBER = pa.float64()
TEXT = pa.string()
TIME = pa.timestamp("us")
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


def mimic3(folder: str | os.PathLike[str], *, hours: int = 24) -> Cohort:
    """Adult ICU stays of MIMIC-III (Johnson et al. 2016) that last a day alive, from your own credentialed copy.

    Times are hours from admission to the ICU, and groups are patients. The outcome is `"hospital_expire_flag"`,
    and `.labels("split")` is `"train"`, `"val"` or `"test"`, for 64, 16 and 20% of the patients.

    Args:
        folder: The tables, as `.csv` or `.csv.gz`. They are streamed, so memory follows the rows that are kept.
        hours: How much of each stay to keep: 24 as in the benchmark's source, or 48 as in the SUMMIT paper. The
            stays are the same, so with 48 some of them end, in death or discharge, within the window.
    """
    if not isinstance(hours, int) or hours < 1:
        raise InputError(f"hours must be a whole number from 1, not {hours!r}.")
    folder = Path(folder).expanduser()
    table = read_codes(CODES, FileOptions())
    stays = _stays(folder)
    lookup = Codes(table)
    variables = pl.Enum(sorted({row.name for row in table}))
    parts = events(folder, stays, sorted({row.code for row in table}))
    rows = pl.concat(_variables(_within(part, stays, max(hours, 24)), lookup, variables) for part in parts)
    # Sorted, so that the means do not depend on the order of the files' rows.
    rows = rows.sort(*_KEYS, "value").group_by(_KEYS, maintain_order=True).mean()
    first_day = rows.filter(pl.col("minute") <= 24 * 60)
    stays = stays.join(first_day, on="icustay_id", how="semi").sort("icustay_id")
    if not len(stays):
        raise InputError(
            f"No stay in {folder} has an event in its first day. Give tables of the same patients."
        )
    rows = rows.filter(pl.col("minute") <= hours * 60)
    return read_events(
        rows.join(stays, on="icustay_id", how="semi").with_columns(hour=pl.col("minute") / 60).drop("minute"),
        id="icustay_id",
        time="hour",
        variable="variable",
        value="value",
        static=stays.select("icustay_id", "Age", "Gender"),
        labels=stays.select("icustay_id", "subject_id", _LABEL, split=_split(stays["subject_id"].to_numpy())),
        group="subject_id",
        start=0,
    )


def _stays(folder: Path) -> pl.DataFrame:
    def whole(name: str, **schema: Any) -> pl.DataFrame:
        return pl.concat(batches(table_path(folder, name), schema))

    stays = (
        whole("ICUSTAYS", icustay_id=WHOLE, subject_id=WHOLE, hadm_id=WHOLE, intime=TIME, outtime=TIME)
        .join(whole("PATIENTS", subject_id=WHOLE, gender=TEXT, dob=TIME), on="subject_id")
        .join(whole("ADMISSIONS", hadm_id=WHOLE, deathtime=TIME, **{_LABEL: WHOLE}), on="hadm_id")
    )
    age = pl.col("intime").dt.year() - pl.col("dob").dt.year()
    day = pl.col("intime") + _DAY
    stays = stays.filter(age >= 18, pl.col("outtime") >= day, (pl.col("deathtime") >= day).fill_null(True))
    # The database hides an age above 89 as one of 300. Their true median is 91.4.
    return stays.with_columns(
        Age=pl.when(age > 200).then(91.4).otherwise(age), Gender=(pl.col("gender") == "F").cast(pl.Int64)
    )


def _within(rows: pl.DataFrame, stays: pl.DataFrame, hours: int) -> pl.DataFrame:
    rows = rows.join(stays.select("icustay_id", "intime"), on="icustay_id").drop_nulls("value")
    minute = (pl.col("time") - pl.col("intime")).dt.total_seconds() // 60
    return rows.with_columns(minute=minute).filter(pl.col("minute").is_between(0, hours * 60))


def _variables(rows: pl.DataFrame, codes: Codes, variables: pl.Enum) -> pl.DataFrame:
    """Rows by the table of codes: named, converted, and without those out of range."""
    pairs = rows.select("code", "unit").unique()
    found = [codes.find(*pair) for pair in pairs.iter_rows()]
    pairs = pairs.with_columns(variable=pl.Series([code and code.name for code in found], dtype=variables))
    rows = rows.join(pairs.drop_nulls().with_row_index("which"), on=["code", "unit"])
    name = pl.col("variable").cast(pl.String)
    value = pl.col("value")
    number = (
        pl.when((name == "FiO2") & (value > 1))
        .then(value / 100)
        .when((name == "Pantoprazole") & (value > 0))
        .then(1.0)
        .otherwise(value)
    )
    cells = converted(
        rows.select(number=number), list(filter(None, found)), rows["which"].to_numpy(), Roles(), Notes()
    )
    kept = rows.select(pl.col("icustay_id", "minute").cast(pl.Int32), "variable", value=cells["number"])
    return kept.filter(value.is_finite())


def _split(patients: np.ndarray) -> pl.Series:
    distinct, which = np.unique(patients, return_inverse=True)
    place = np.random.default_rng(0).permutation(len(distinct))[which] / len(distinct)
    return pl.Series(np.array(["train", "val", "test"])[np.searchsorted([0.64, 0.8], place, side="right")])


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
                weights = _shaped(
                    batch, time="starttime", code=pl.lit("patientweight"), value="patientweight"
                )
                yield weights.unique()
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
