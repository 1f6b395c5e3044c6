"""The tables of the OMOP Common Data Model, fetched from a folder, a zip or a database.

Only the fields that are named here are read, and 5.3 and 5.4 have them all. None is a source value but the unit's.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from unfilled.data.cells.frames import table_of
from unfilled.data.cells.table import Table
from unfilled.data.formats import blocks, databases, paths, sources
from unfilled.data.formats.files import File
from unfilled.data.formats.header import FileOptions
from unfilled.errors import InputError, kw, listed, printable, quoted

PERSON = "person_id"
DEATH = "death"
PERIOD_START = "observation period start"
PERIOD_END = "observation period end"
DOMAINS = {
    "measurement": ("measurement", "measurement_concept_id", "measurement_date"),
    "observation": ("observation", "observation_concept_id", "observation_date"),
    "condition": ("condition_occurrence", "condition_concept_id", "condition_start_date"),
    "drug": ("drug_exposure", "drug_concept_id", "drug_exposure_start_date"),
    "procedure": ("procedure_occurrence", "procedure_concept_id", "procedure_date"),
    "visit": ("visit_occurrence", "visit_concept_id", "visit_start_date"),
    "visit end": ("visit_occurrence", "visit_concept_id", "visit_end_date"),
    "cohort": ("cohort", "cohort_definition_id", "cohort_start_date"),
    "cohort end": ("cohort", "cohort_definition_id", "cohort_end_date"),
    DEATH: ("death", None, "death_date"),
    PERIOD_START: ("observation_period", None, "observation_period_start_date"),
    PERIOD_END: ("observation_period", None, "observation_period_end_date"),
}
"""For the first part of each code: its table, the field of its second part, and its date."""
RESULT = ("value_as_number", "value_as_concept_id", "unit_concept_id", "unit_source_value")
_MOST_IN_A_LIST = 50_000

Fetch = Callable[..., Iterator[Table]]
"""From a table's name, its wanted fields, and optionally the ids that the first may have, to its rows: whole, or
in blocks. It gives nothing for a table that does not exist."""


def is_omop(source: str) -> bool:
    """Whether a command's source is a whole database, or a folder or a zip with the CDM's first two tables."""
    if (query := databases.as_query(source)) is not None:
        return not query.sql
    if not os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111
        return False
    path = Path(source).expanduser()
    needed = {"person", "observation_period"}
    if databases.kind_of(path):
        with databases.opened(path) as database:
            return needed <= {name.lower() for _, name in database.tables()}
    return (path.is_dir() or zipfile.is_zipfile(path)) and needed <= set(_files_in(path))


def _files_in(path: Path) -> dict[str, list[File]]:
    """The files of each table: one of its name, or those in a folder of its name."""
    found: dict[str, list[File]] = {}
    known = {"person", "concept", "concept_ancestor", *(table for table, *_ in DOMAINS.values())}
    for file in paths.in_archive(path) if path.is_file() else paths.expand(path)[0]:
        names = [re.sub(r"[-_.]\d+$", "", file.stem), *reversed(file.name.split("/")[:-1])]
        if table := next((name.lower() for name in names[:2] if name.lower() in known), None):
            found.setdefault(table, []).append(file)
    return found


@contextmanager
def tables_in(source: Any, schema: str | None, options: FileOptions, *, in_blocks: bool) -> Iterator[Fetch]:
    path = Path(source).expanduser()
    if databases.is_url(source) or databases.kind_of(path):
        with databases.opened(source) as database:
            yield partial(_from_database, database, schema, in_blocks)
    elif path.is_dir() or zipfile.is_zipfile(path):
        files = _files_in(path)

        def fetch(name: str, fields: Sequence[str], ids: Sequence[int] = ()) -> Iterator[Table]:
            if name in files:
                own = (
                    blocks.blocks(files[name], name, options)
                    if in_blocks
                    else [sources.load(files[name], name, options)]
                )
                yield from (checked(sources.with_options(table, options), fields) for table in own)

        yield fetch
    else:
        raise InputError(
            f"{printable(source, 500)} is no folder, zip or database file. Give the whole OMOP database."
        )


def _from_database(
    database: databases.Database,
    schema: str | None,
    in_blocks: bool,
    name: str,
    fields: Sequence[str],
    ids: Sequence[int] = (),
) -> Iterator[Table]:
    schemas = sorted({own for own, table in database.tables() if table.lower() == "person"})
    if schema is None and len(schemas) > 1:
        raise InputError(
            f"{database.name} has OMOP tables in {listed(schemas)}. Choose one with {kw.schema}."
        )
    table = database.find(f"{schema or schemas[0]}.{name}") if schema or schemas else None
    if table is None and name.startswith("concept"):  # The vocabulary often has a schema of its own.
        table = database.find(name)
    if table is None:
        return
    title = f"{database.name}#{name}"
    present = {
        each.lower(): each
        for each in table_of(database.rows(f"select * from {table} where 0 = 1"), title).columns
    }
    used = [databases.in_quotes(present[each]) for each in present if each in _fields_of(name, fields)]
    sql = f"select {', '.join(used) or '*'} from {table}"
    if 0 < len(ids) <= _MOST_IN_A_LIST and fields[0] in present:
        sql += f" where cast({databases.in_quotes(present[fields[0]])} as bigint) in ({', '.join(map(str, ids))})"
    if not in_blocks:
        yield checked(table_of(database.rows(sql), title), fields)
        return
    with database.keeping_little():
        tables = (checked(table_of(batch, title), fields) for batch in database.batches(sql))
        yield from blocks.as_one_part(tables, "a database")


def _fields_of(table: str, needed: Sequence[str]) -> set[str]:
    """The fields that are read: those that the CDM requires, and the optional ones beside them."""
    optional = {
        "person": ["month_of_birth", "day_of_birth"],
        "concept": ["concept_code"],
        "cohort": ["subject_id"],
    }
    return {
        *needed,
        *optional.get(table, RESULT),
        *(f"{name}time" for name in needed if name.endswith("_date")),
    }


def checked(table: Table, fields: Sequence[str]) -> Table:
    table = with_person(table.renamed({name: name.lower() for name in table.columns}))
    if absent := [name for name in fields if name not in table.columns]:
        raise InputError(
            f"{table.name} lacks the field {quoted(absent[0])}, which the CDM requires. Export it whole."
        )
    return table


def with_person(table: Table) -> Table:
    return (
        table
        if PERSON in table.columns or "subject_id" not in table.columns
        else table.renamed({"subject_id": PERSON})
    )
