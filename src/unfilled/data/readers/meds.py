"""The Medical Event Data Standard (MEDS 0.4): a folder of shards with its splits and label files."""

import glob
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from unfilled.data.cells import cells
from unfilled.data.cells.glossary import JOINT
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import Samples
from unfilled.data.formats import blocks, files, sources
from unfilled.data.formats.files import File
from unfilled.data.formats.header import FileOptions
from unfilled.data.formats.paths import expand
from unfilled.data.readers.births import MEDS_BIRTH
from unfilled.data.readers.events import cohort_of, read_samples, stated_keywords
from unfilled.data.readers.keywords import file_options, names, read_codes, remembered, roles_from
from unfilled.data.readers.large.stored import stored
from unfilled.errors import InputError, choices, counted, kw, listed, printable, quoted

SUBJECT = "subject_id"
PREDICTION_TIME = "prediction_time"
LABELS = ("boolean_value", "integer_value", "float_value", "categorical_value")
_VALUES = {"numeric_value": pl.Float32, "text_value": pl.String}
_SPLITS = Path("metadata", "subject_splits.parquet")
_METADATA = Path("metadata", "dataset.json")
MEDS_DEATH = "MEDS_DEATH"
_CODE = "code"
"""The column of codes. A model remembers its modifiers as the name of a role's column: `code//unit`."""
_NAMING = ("variable", "unit", "birth", "outcomes", "include", "exclude", "missing")


def is_meds(path: str | os.PathLike[str]) -> bool:
    """Whether it is a folder of shards under `data/` whose first has the standard's columns."""
    if not os.path.isdir(folder := os.path.expanduser(path)):  # noqa: PTH111, PTH112 (a query may be too long a name)
        return False
    first = next(Path(folder, "data").rglob("*.parquet"), None)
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
        **keywords: Those of `read_events`, such as `include`, `codes`, `unit`, `like` or `store`.

    >>> import datetime as dt
    >>> import tempfile
    >>> shard = pl.DataFrame(
    ...     {"subject_id": [1, 2], "time": dt.datetime(2024, 5, 1, 8), "code": "HR", "numeric_value": [71.0, 88.0]}
    ... )
    >>> with tempfile.TemporaryDirectory() as root:
    ...     Path(root, "data").mkdir()
    ...     shard.write_parquet(Path(root, "data", "0.parquet"))
    ...     read_meds(root)
    <Cohort: 2 samples in 2 groups, 1 variable>
    """
    folder = Path(root).expanduser()
    if not any((folder / "data").rglob("*.parquet")):
        raise InputError(
            f"{printable(root, 500)} has no Parquet files under data/. Give the root of a MEDS folder."
        )
    stated = stated_keywords(keywords | {"labels": labels})
    pattern = Path(glob.escape(str(folder)), "data", "**", "*.parquet")
    read = [pattern, *(path for path in (folder / _SPLITS, folder / _METADATA) if path.is_file())]
    build = partial(_samples, folder, expand(pattern)[0], split, stated)
    samples = stored(stated | {"source": read}, build, split=split and names(split))
    shown = {"source": [str(root)], "labels": sources.shown(labels) if labels is not None else None}
    return cohort_of(samples, stated, **shown, split=split)


def _samples(
    root: Path, found: list[File], split: Any, stated: dict[str, Any], folder: Path | None
) -> Samples:
    subjects = None if split is None else _subjects(root, split)
    defaults: dict[str, Any] = {"id": SUBJECT, "time": "time", "variable": "code", "value": list(_VALUES)}
    fitted = remembered(stated.get("like")).roles
    end = stated.get("end") or fitted.end
    if "labels" in stated:
        labels = _labels(stated["labels"], subjects, split)
        defaults["end"] = PREDICTION_TIME
        stated = stated | {"labels": labels}
        subjects = labels.frame[SUBJECT].unique()
    elif PREDICTION_TIME in (end if isinstance(end, tuple | list) else [end]):
        raise InputError(
            f"The model predicts at the prediction times of a task. Give its label files with {kw.labels}."
        )
    if (fitted.id, fitted.time) == (SUBJECT, "time"):  # A model of MEDS data keeps its own choices.
        defaults = {role: column for role, column in defaults.items() if getattr(fitted, role) is None}
    metadata = _metadata(root)
    modifiers = names(metadata.get("code_modifier_columns") or ())

    def in_blocks() -> Iterator[Table]:
        own = (block for file in found for block in blocks.blocks(file.path, file.name, FileOptions()))
        return (_of_subjects(block, subjects) for block in own)

    if folder is None:
        shards = [_of_subjects(sources.load(file.path, file.name, FileOptions()), subjects) for file in found]
    else:
        shards = _specimens(in_blocks(), {_CODE, *modifiers, *(fitted.variable or "").split(JOINT)})
    if "value" in defaults and "value" not in stated:
        _check_values(shards, metadata)
    shards = [_with_values(shard) for shard in shards]
    source, given = _as_variables(shards, modifiers, stated)
    if folder is None:
        return read_samples(defaults | given | {"source": source}, None)
    # Each block is read beside one of each layout. The first of them all gets the notes.
    layouts = list({tuple(shard.frame.schema.items()): shard.take(slice(0)) for shard in shards}.values())
    each = (
        _as_variables([*layouts[:at], _with_values(block), *layouts[at:]], modifiers, stated)[0][
            min(at, len(layouts))
        ]
        for at, block in enumerate(in_blocks())
    )
    return read_samples(defaults | given | {"source": each}, folder)


def _specimens(shards: Iterator[Table], columns: set[str]) -> list[Table]:
    """The shards, with one row of each kind: by the cells of these columns, and by having a number."""
    found = []
    seen = np.zeros(0, dtype=np.uint64)
    for shard in shards:
        own = [
            column.is_null() if column.name == "numeric_value" else column
            for column in shard.frame
            if column.name in {*columns, "numeric_value"}
        ]
        kinds, rows = np.unique(
            pl.DataFrame([shard.column(_CODE).alias(""), *own]).hash_rows(), return_index=True
        )
        new = shard.take(np.sort(rows[~np.isin(kinds, seen)]))
        found.append(replace(new, frame=cells.compacted(new.frame)))
        seen = np.union1d(seen, kinds)
    return found


def _of_subjects(table: Table, subjects: pl.Series | None) -> Table:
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
    column_lists = (value for key, value in metadata.items() if key.endswith("_columns"))
    explained = {name for value in column_lists for name in names(value or ())}
    floats = {name for shard in shards for name, dtype in shard.frame.schema.items() if dtype.is_float()}
    if others := sorted(floats - explained - {SUBJECT, "time"}):
        raise InputError(
            f'{shards[0].name} has no "numeric_value", but numbers in {listed(others)}. If they are the results, '
            f"pass {kw.value(others[0])}; if not, pass {kw.value('text_value')}."
        )


def _with_values(table: Table) -> Table:
    """The shard with both columns of values, either of which a shard may leave out."""
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in _VALUES.items() if name not in table.columns]
    return replace(table, frame=table.frame.with_columns(absent), exact_codes=True)


def _subjects(folder: Path, split: Any) -> pl.Series:
    if not (folder / _SPLITS).is_file():
        raise InputError(
            f"{printable(folder, 500)} has no {_SPLITS.as_posix()}, so it has no splits. Leave out {kw.split}."
        )
    table = sources.load(folder / _SPLITS, "The splits", FileOptions())
    wanted = names(split)
    known = table.column("split").drop_nulls().unique().sort().to_list()
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"{table.name} has no split {quoted(unknown[0])}. {choices(unknown[0], known)}")
    return table.column(SUBJECT).filter(table.column("split").is_in(wanted))


def _labels(source: Any, subjects: pl.Series | None, split: Any) -> Table:
    needed = [SUBJECT, PREDICTION_TIME]
    table = _of_subjects(sources.load(source, "The labels table", FileOptions(header=True), needed), subjects)
    for name in needed:
        table.column(name)  # Refuses a column that is absent.
    if not len(table):
        raise InputError(
            f"{table.name} has no rows{'' if split is None else ' in this split'}. Check the task."
        )
    unused = [
        name for name in LABELS if name in table.columns and not cells.is_filled(table.column(name)).any()
    ]
    return replace(table, frame=table.frame.drop(unused))


def _as_variables(
    shards: list[Table], modifiers: Sequence[str], given: dict[str, Any]
) -> tuple[list[Table], dict[str, Any]]:
    """The shards with a column that names each row's variable, and the keywords with which to read them.

    Args:
        modifiers: The `code_modifier_columns` of the data set. A model in `like=` has its own, or none.
        given: The user's keywords.
    """
    fitted, fitted_kinds, _, _ = remembered(given.get("like"))
    roles = roles_from(fitted, {name: given.get(name) for name in _NAMING})
    if "codes" in given:
        roles = replace(roles, codes=read_codes(given["codes"], file_options(fitted, given)))
    if not all(shard.column(_CODE).dtype == pl.String for shard in shards):
        return shards, given
    named = {*roles.named, *(row.code for row in roles.codes)}
    own = {*named, *fitted_kinds}
    # A model that has a longer form of birth as an event was trained without the age that it gives.
    if not any(name.startswith(MEDS_BIRTH + JOINT) for name in own):
        shards = [_shortened(shard, MEDS_BIRTH, ()) for shard in shards]
    if MEDS_DEATH in named:
        shards = [_shortened(shard, MEDS_DEATH, own) for shard in shards]
    if "like" not in given and roles.variable is None:
        present = [name for name in modifiers if any(name in shard.columns for shard in shards)]
        roles = _with_modifiers(roles, [name for name in present if name != roles.unit])
        given = {"variable": roles.variable or _CODE, "unit": roles.unit} | given
    if JOINT in (roles.unit or ""):
        shards = _with_joined(shards, str(roles.unit), named, ())
    if (roles.variable or "").startswith(_CODE + JOINT):
        return _modified(shards, roles, given)
    return shards, given


def _shortened(shard: Table, prefix: str, kept: Collection[str]) -> Table:
    """The shard with `prefix` in place of each longer form of it. A form among `kept` also stays as it is."""
    is_longer = shard.frame[_CODE].str.starts_with(prefix + JOINT).fill_null(False)
    if not is_longer.any():
        return shard
    # A value, such as a cause of death, belongs to the longer form. The prefix only says that it happened.
    bare = shard.frame.with_columns(
        pl.when(is_longer).then(pl.lit(prefix)).otherwise(_CODE).alias(_CODE),
        pl.when(~is_longer).then(pl.col("numeric_value", "text_value")).name.keep(),
    )
    again = shard.take((is_longer & shard.frame[_CODE].is_in(list(kept))).arg_true().to_numpy())
    lines = np.append(shard.line_numbers, again.line_numbers)
    both = replace(shard, frame=pl.concat([bare, again.frame]), lines=lines)
    count = counted(int(is_longer.sum()), "row")
    return both.noting(f"{shard.name}: {prefix}{JOINT}... counts as {prefix} ({count}).")


def _with_modifiers(roles: Roles, modifiers: list[str]) -> Roles:
    """The roles that keep codes apart by `modifiers`. A `codes=` table knows a modifier as the code's unit."""
    if not modifiers:
        return roles
    if roles.codes:
        return replace(roles, unit=roles.unit or JOINT.join(modifiers))
    return replace(roles, variable=JOINT.join([_CODE, *modifiers]))


def _modified(shards: list[Table], roles: Roles, given: dict[str, Any]) -> tuple[list[Table], dict[str, Any]]:
    """The shards with their modified codes, and the keywords in which a bare code stands for all its forms."""
    variable = str(roles.variable)
    whole = {MEDS_BIRTH, MEDS_DEATH, *roles.outcomes, *roles.exclude, *roles.columns_of(roles.birth)}
    _check_outcomes(shards, roles)
    shards = _with_joined(shards, variable, {*roles.named, _CODE}, whole)
    forms = defaultdict(set)
    if "include" in given or "missing" in given:
        for shard in shards:
            for code, name in shard.frame.select(_CODE, variable).unique().iter_rows():
                forms[code].add(name)
    if "include" in given:
        include = [name for code in roles.include or () for name in sorted(forms[code]) or [code]]
        given = given | {"include": include}
    if "missing" in given and any(code is not None for code, _ in roles.missing):
        missing = defaultdict(list)
        for code, value in roles.missing:
            for name in sorted(forms[code]) or [code]:
                missing[name].append(value)
        given = given | {"missing": dict(missing)}
    note = f"Codes are kept apart by their modifiers, {listed(variable.split(JOINT)[1:])}."
    shards = [replace(shard, frame=shard.frame.drop(_CODE)) for shard in shards]
    return [shards[0].noting(note), *shards[1:]], given


def _joined(shard: Table, name: str) -> pl.Expr:
    """The columns that `name` lists, as one text. Empty modifiers at the end leave no trace."""
    parts = [
        pl.col(column).cast(pl.String).fill_null("") if column in shard.columns else pl.lit("")
        for column in name.split(JOINT)
    ]
    return pl.concat_str(parts, separator=JOINT).str.replace(f"(?:{JOINT})+$", "")


def _with_joined(
    shards: list[Table], name: str, used: Collection[str], whole: Collection[str]
) -> list[Table]:
    """The shards with the column `name` in place of its parts, other than those `used`.

    The codes in `whole` stay as they are.
    """
    parts = name.split(JOINT)
    if absent := [part for part in parts if not any(part in shard.columns for shard in shards)]:
        raise InputError(
            f"The model tells codes apart by {quoted(absent[0])}, but {shards[0].name} has no such column. Add it."
        )
    unused = [part for part in parts if part not in used]
    is_whole = pl.col(_CODE).is_in(list(whole))
    found = []
    for shard in shards:
        column = pl.when(is_whole).then(_CODE).otherwise(_joined(shard, name)).alias(name)
        found.append(replace(shard, frame=shard.frame.with_columns(column).drop(unused, strict=False)))
    return found


def _check_outcomes(shards: list[Table], roles: Roles) -> None:
    """Refuse a code as an outcome if its numbers come with several modifiers, such as two units."""
    for code in roles.outcomes:
        is_result = (pl.col(_CODE) == code) & pl.col("numeric_value").is_not_null()
        joined = (
            shard.frame.filter(is_result).select(_joined(shard, str(roles.variable))) for shard in shards
        )
        forms = pl.concat(joined).to_series().unique()
        if len(forms) > 1:
            raise InputError(
                f"Outcome {quoted(code)} comes as {listed(sorted(forms))}. Name one of these in {kw.outcomes}, or pass "
                f"{kw.variable('code')} if the modifiers do not change what its numbers mean."
            )
