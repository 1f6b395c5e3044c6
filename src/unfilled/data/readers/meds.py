"""The Medical Event Data Standard (MEDS 0.4): a folder of shards with its splits and label files."""

import glob
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from unfilled.data.cells import cells
from unfilled.data.cells.table import Table
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.formats import files, sources
from unfilled.data.formats.header import Spelling
from unfilled.data.readers import meds_codes
from unfilled.data.readers.events import read_events
from unfilled.data.readers.keywords import names, remembered
from unfilled.errors import InputError, choices, listed, printable, quoted

SUBJECT, PREDICTION_TIME = "subject_id", "prediction_time"
LABELS = ("boolean_value", "integer_value", "float_value", "categorical_value")
_VALUES = {"numeric_value": pl.Float32, "text_value": pl.String}
_SPLITS = Path("metadata", "subject_splits.parquet")
_METADATA = Path("metadata", "dataset.json")


def is_meds(path: str | os.PathLike[str]) -> bool:
    """Whether it is a folder of shards under `data/` whose first has the standard's columns."""
    first = next((Path(path).expanduser() / "data").rglob("*.parquet"), None)
    try:
        return first is not None and {SUBJECT, "time", "code"} <= set(pq.read_schema(first).names)
    except (pa.ArrowException, OSError):
        return True


def read_meds(
    root: str | os.PathLike[str], *, labels: Any = None, split: Any = None, **keywords: Any
) -> Cohort:
    """Read a MEDS folder into a cohort. `MEDS_BIRTH` becomes the age, and starts no window.

    `MEDS_BIRTH` and `MEDS_DEATH` stand for their longer forms too, such as `MEDS_DEATH//CARDIAC`. The
    `code_modifier_columns` of `metadata/dataset.json` become part of a variable's name, as in `GLUCOSE//mg/dL`,
    unless `variable="code"` is passed.

    Args:
        root: The folder that holds `data/` and `metadata/`.
        labels: A task's label files: a folder, a file or a frame. Each row is a sample, which sees the events
            up to and at its `prediction_time`. The outcome keeps its name, such as `"boolean_value"`.
            Without them there is one sample for each subject.
        split: `"train"`, `"tuning"`, `"held_out"` or any other in `metadata/subject_splits.parquet`, or several.
        **keywords: Those of `read_events`, such as `include`, `codes`, `unit` or `like`.
    """
    folder = Path(root).expanduser()
    if not any((folder / "data").rglob("*.parquet")):
        raise InputError(
            f"{printable(root, 500)} has no Parquet files under data/. Give the root of a MEDS folder."
        )
    given = {"labels": sources.shown(labels) if labels is not None else None, "split": split}
    subjects = None if split is None else _subjects(folder, split)
    defaults: dict[str, Any] = {"id": SUBJECT, "time": "time", "variable": "code", "value": list(_VALUES)}
    fitted = remembered(keywords.get("like"))[0]
    end = keywords.get("end") or fitted.end
    if labels is not None:
        labels, defaults["end"] = _labels(labels, subjects, split), PREDICTION_TIME
        subjects = labels.frame[SUBJECT].unique()
    elif PREDICTION_TIME in (end if isinstance(end, tuple | list) else [end]):
        raise InputError(
            "The model predicts at the prediction times of a task. Give its label files with labels=."
        )
    if (fitted.id, fitted.time) == (SUBJECT, "time"):  # A model of MEDS data keeps its own choices.
        defaults = {role: column for role, column in defaults.items() if getattr(fitted, role) is None}
    pattern = Path(glob.escape(str(folder)), "data", "**", "*.parquet")
    shards = [
        _of(sources.load(file.path, file.name, Spelling()), subjects) for file in files.expand(pattern)[0]
    ]
    stated = {name: value for name, value in keywords.items() if value is not None}
    metadata = _metadata(folder)
    if "value" in defaults and "value" not in stated:
        _check_values(shards, metadata)
    shards = [_with_values(shard) for shard in shards]
    shards, stated = meds_codes.as_variables(
        shards, names(metadata.get("code_modifier_columns") or ()), stated
    )
    samples = data_of(read_events(shards, labels=labels, **defaults | stated)).samples
    own = {name: value for name, value in samples.given.items() if name in keywords}
    return Cohort(CohortData(replace(samples, given=own | given | {"source": [str(root)]})))


def _of(table: Table, subjects: pl.Series | None) -> Table:
    if subjects is None:
        return table
    wanted = subjects.cast(table.column(SUBJECT).dtype, strict=False)
    return table.take(table.column(SUBJECT).is_in(wanted.implode()).arg_true().to_numpy())


def _metadata(folder: Path) -> dict[str, Any]:
    if not (path := folder / _METADATA).is_file():
        return {}
    try:
        metadata = json.loads(files.read_bytes(path))
    except ValueError:
        metadata = None
    if not isinstance(metadata, dict):
        raise InputError(f"{printable(path, 500)} is not a JSON object, as MEDS requires. Correct it.")
    return metadata


def _check_values(shards: list[Table], metadata: dict[str, Any]) -> None:
    """Refuse data that has no `numeric_value`, but numbers in a column that the metadata does not explain."""
    if any("numeric_value" in shard.columns for shard in shards):
        return
    explained = {
        name for key, value in metadata.items() if key.endswith("_columns") for name in names(value or ())
    }
    floats = {name for shard in shards for name, dtype in shard.frame.schema.items() if dtype.is_float()}
    if others := sorted(floats - explained - {SUBJECT, "time"}):
        raise InputError(
            f'{shards[0].name} has no "numeric_value", but numbers in {listed(others)}. If they are the results, '
            f'pass value={quoted(others[0])}; if not, pass value="text_value".'
        )


def _with_values(table: Table) -> Table:
    """With both columns of values, either of which a shard may leave out."""
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in _VALUES.items() if name not in table.columns]
    return replace(table, frame=table.frame.with_columns(absent), exact_codes=True)


def _subjects(folder: Path, split: Any) -> pl.Series:
    if not (folder / _SPLITS).is_file():
        raise InputError(
            f"{printable(folder, 500)} has no {_SPLITS.as_posix()}, so it has no splits. Leave out split=."
        )
    table, wanted = sources.load(folder / _SPLITS, "The splits", Spelling()), names(split)
    known = table.column("split").drop_nulls().unique().sort().to_list()
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"{table.name} has no split {quoted(unknown[0])}. {choices(unknown[0], known)}")
    return table.column(SUBJECT).filter(table.column("split").is_in(wanted))


def _labels(source: Any, subjects: pl.Series | None, split: Any) -> Table:
    table = _of(
        sources.load(source, "The labels table", Spelling(header=True), [SUBJECT, PREDICTION_TIME]), subjects
    )
    table.column(SUBJECT), table.column(PREDICTION_TIME)
    if not len(table):
        raise InputError(
            f"{table.name} has no rows{'' if split is None else ' in this split'}. Check the task."
        )
    unused = [
        name for name in LABELS if name in table.columns and not cells.is_filled(table.column(name)).any()
    ]
    return replace(table, frame=table.frame.drop(unused))
