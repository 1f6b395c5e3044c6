"""The OMOP Common Data Model, 5.3 and 5.4, from a folder, a zip or a database.

Only the fields that are named here are read, and both versions have them all. None is a source value but the unit's.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from unfilled.data.cells import times
from unfilled.data.cells.clock import DAY
from unfilled.data.cells.frames import table_of
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.patterns import Event
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData, Samples, UsualEndings
from unfilled.data.formats import blocks, databases, paths, sources
from unfilled.data.formats.files import File
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.events import cohort_of, read_samples, stated_keywords
from unfilled.data.readers.keywords import remembered
from unfilled.data.readers.large.stored import stored
from unfilled.errors import InputError, counted, kw, listed, printable, quoted

PERSON = "person_id"
_DEATH, _PERIOD_START, _PERIOD_END = "death", "observation period start", "observation period end"
_DOMAINS = {
    "measurement": ("measurement", "measurement_concept_id", "measurement_date"),
    "observation": ("observation", "observation_concept_id", "observation_date"),
    "condition": ("condition_occurrence", "condition_concept_id", "condition_start_date"),
    "drug": ("drug_exposure", "drug_concept_id", "drug_exposure_start_date"),
    "procedure": ("procedure_occurrence", "procedure_concept_id", "procedure_date"),
    "visit": ("visit_occurrence", "visit_concept_id", "visit_start_date"),
    "visit end": ("visit_occurrence", "visit_concept_id", "visit_end_date"),
    "cohort": ("cohort", "cohort_definition_id", "cohort_start_date"),
    "cohort end": ("cohort", "cohort_definition_id", "cohort_end_date"),
    _DEATH: ("death", None, "death_date"),
    _PERIOD_START: ("observation_period", None, "observation_period_start_date"),
    _PERIOD_END: ("observation_period", None, "observation_period_end_date"),
}
"""For the first part of each code: its table, the field of its second part, and its date."""
_NO_INPUTS = ("cohort*", _DEATH, _PERIOD_START, _PERIOD_END)
_RESULT = ("value_as_number", "value_as_concept_id", "unit_concept_id", "unit_source_value")
_SEXES = {8507: "male", 8532: "female"}
_MOST_IN_A_LIST = 50_000

Fetch = Callable[..., Iterator[Table]]
"""From a table's name, its wanted fields, and optionally the ids that the first may have, to its rows: whole, or
in blocks. It gives nothing for a table that does not exist."""


def read_omop(
    source: Any, *, labels: Any = None, cohorts: Any = None, schema: str | None = None, **keywords: Any
) -> Cohort:
    """Read an OMOP database into a cohort. Codes are such as `condition//201826`, and results show the concepts' names.

    The inputs are measurements, observations, conditions, drugs, procedures, visits, age and sex. These are events
    but no inputs: `death`, `observation period start` and `observation period end`, and `cohort//N` and
    `cohort end//N` for each cohort definition. So `end=Event("cohort//1")` makes a sample of each entry into cohort 1.
    In `with_outcome`, the observation period ends follow-up and death competes, unless you say otherwise.

    Args:
        source: A folder or a zip with a file for each table, a SQLite or DuckDB file, or a database's URL.
        labels: A table with a row for each sample and its `person_id`. It may be a cohort table, whose
            `cohort_start_date` is then the prediction time.
        cohorts: The cohort table, if it is not among the others.
        schema: The database's schema that holds the tables.
        **keywords: Those of `read_events`, such as `end`, `include`, `like` or `store`.
    """
    stated = stated_keywords(keywords | {"labels": labels})
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"read_omop takes a folder, a zip, a database file or a URL, not {type(source).__name__}."
        )
    read = {"source": source} | ({} if cohorts is None else {"cohorts": cohorts})
    samples = stored(stated | read, partial(_samples, source, cohorts, schema, stated), schema=schema)
    own = {name: each for name, each in stated.items() if name != "labels"}
    cohort = cohort_of(samples, own, source=sources.shown(source), **({"schema": schema} if schema else {}))
    is_placed = samples.endings.until is not None and samples.end is not None and "like" not in stated
    return Cohort(_observed(data_of(cohort))) if is_placed else cohort


def _samples(
    source: Any, cohorts: Any, schema: str | None, stated: dict[str, Any], folder: Path | None
) -> Samples:
    options = FileOptions(header=True, **{k: stated[k] for k in ("encoding", "time_format") if k in stated})
    tables_in = partial(_tables_in, source, schema, options, in_blocks=folder is not None)
    with tables_in() as fetch:
        if not (
            people := [
                _static(each) for each in fetch("person", [PERSON, "gender_concept_id", "year_of_birth"])
            ]
        ):
            way_out = f"Give the whole of it or, in a database, name its {kw.schema}."
            raise InputError(f'The source has no table "person", so it is no OMOP database. {way_out}')
        # What does not fit in memory is read twice: for its concepts, and then with their names.
        parts = _clinical_events(fetch, cohorts, options)
        kept = list(parts) if folder is None else []
        concepts = _Concepts.of(kept or parts, fetch)

    def streamed() -> Iterator[Table]:
        with tables_in() as fetch:
            yield from concepts.named(_clinical_events(fetch, cohorts, options))

    defaults: dict[str, Any] = {
        "source": list(concepts.named(kept)) if kept else streamed(),
        "id": PERSON,
        "time": "time",
        "variable": "code",
        "value": ["number", "answer"],
        "unit": "unit",
        "birth": "born",
    }
    own: dict[str, Any] = {"static": [*people, *sources.listed_in(stated.get("static", []))]}
    if "labels" in stated:
        wanted = [PERSON, "subject_id", "cohort_start_date"]
        own["labels"] = _with_person(sources.load(stated["labels"], "The labels table", options, wanted))
        if "cohort_start_date" in own["labels"].columns and remembered(stated.get("like")).roles.end is None:
            defaults["end"] = "cohort_start_date"
    endings = UsualEndings(
        *(Event(name) if name in concepts.domains else None for name in (_PERIOD_END, _DEATH))
    )
    return replace(read_samples(defaults | stated | own, folder), endings=endings)


def _observed(cohort: CohortData) -> CohortData:
    """The samples whose prediction time is in an observation period. Of other times, the database knows nothing."""
    counts = []
    for name, moments in ((_PERIOD_START, cohort.anchor), (_PERIOD_END, cohort.anchor - DAY)):
        offsets, time = cohort.samples.history.onsets(Event(name), cohort.store)
        first = offsets[cohort.subject]
        counts.append(ragged.search(time, first, offsets[cohort.subject + 1], moments, after=True) - first)
    if not (is_inside := counts[0] > counts[1]).any():
        raise InputError(f"No prediction time lies in an observation period. Check {kw.end}.")
    if not is_inside.all():
        cohort.notes.warn(
            f"{counted(int((~is_inside).sum()), 'sample')} outside the observation periods, set aside."
        )
    return cohort[is_inside]


def is_omop(source: str) -> bool:
    """Whether a command's source is a whole database, or a folder or a zip with the CDM's first two tables."""
    if (query := databases.as_query(source)) is not None:
        return not query.sql
    if not os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111
        return False
    path, needed = Path(source).expanduser(), {"person", "observation_period"}
    if databases.kind_of(path):
        with databases.opened(path) as database:
            return needed <= {name.lower() for _, name in database.tables()}
    return (path.is_dir() or zipfile.is_zipfile(path)) and needed <= set(_files_in(path))


def _files_in(path: Path) -> dict[str, list[File]]:
    """The files of each table: one of its name, or those in a folder of its name."""
    found: dict[str, list[File]] = {}
    known = {"person", "concept", "concept_ancestor", *(table for table, *_ in _DOMAINS.values())}
    for file in paths.in_archive(path) if path.is_file() else paths.expand(path)[0]:
        names = [re.sub(r"[-_.]\d+$", "", file.stem), *reversed(file.name.split("/")[:-1])]
        if table := next((name.lower() for name in names[:2] if name.lower() in known), None):
            found.setdefault(table, []).append(file)
    return found


@contextmanager
def _tables_in(source: Any, schema: str | None, options: FileOptions, *, in_blocks: bool) -> Iterator[Fetch]:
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
                yield from (_checked(sources.with_options(table, options), fields) for table in own)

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
        yield _checked(table_of(database.rows(sql), title), fields)
        return
    with database.keeping_little():
        tables = (_checked(table_of(batch, title), fields) for batch in database.batches(sql))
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
        *optional.get(table, _RESULT),
        *(f"{name}time" for name in needed if name.endswith("_date")),
    }


def _checked(table: Table, fields: Sequence[str]) -> Table:
    table = _with_person(table.renamed({name: name.lower() for name in table.columns}))
    if absent := [name for name in fields if name not in table.columns]:
        raise InputError(
            f"{table.name} lacks the field {quoted(absent[0])}, which the CDM requires. Export it whole."
        )
    return table


def _with_person(table: Table) -> Table:
    return (
        table
        if PERSON in table.columns or "subject_id" not in table.columns
        else table.renamed({"subject_id": PERSON})
    )


def _clinical_events(fetch: Fetch, cohorts: Any, options: FileOptions) -> Iterator[tuple[str, Table]]:
    """Each domain whose table exists and has rows, with `_events` of those; or of each block of them."""
    fields: dict[str, list[str]] = {}
    for table, *own in _DOMAINS.values():
        fields.setdefault(table, [PERSON]).extend(name for name in own if name)
    for name, wanted in fields.items():
        found: Iterable[Table] = fetch(name, wanted)
        if name == "cohort" and cohorts is not None:
            found = [_checked(sources.load(cohorts, "The cohort table", options), wanted)]
        for rows in filter(len, found):
            yield from ((domain, _events(domain, rows)) for domain, own in _DOMAINS.items() if own[0] == name)


def _numbers(table: Table, field: str) -> pl.Series:
    if field not in table.columns:
        return pl.Series(field, [None], pl.Float64).new_from_index(0, len(table))
    return table.parse(table.column(field))["number"].alias(field)


def _ids(table: Table, field: str) -> pl.Series:
    """A field of concepts, in which 0 stands for none."""
    return _numbers(table, field).cast(pl.Int64).replace(0, None)


def _moments(table: Table, field: str) -> pl.Series:
    """A field of dates or times, on the local clock. SQLite's editions have them as seconds since 1970."""
    if field not in table.columns or not table.frame[field].count():
        return pl.Series(field, [None], pl.Datetime("us")).new_from_index(0, len(table))
    if (column := table.frame[field]).dtype.is_numeric() and not column.is_between(18e6, 23e6).all():
        return (column.cast(pl.Float64) * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
    if column.dtype.is_numeric():
        table = table.with_columns(column.cast(pl.Int64).cast(pl.String))
    held, clock = times.read_times(table, field)
    if clock is not None and not clock.has_dates:
        raise InputError(f"{table.name}: {quoted(field)} holds no dates. Write them as 2024-01-31.")
    return pl.Series(field, held, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def _events(domain: str, table: Table) -> Table:
    """The rows of one domain, with concepts as their ids. A time of midnight is taken for the date alone."""
    _, concept, date = _DOMAINS[domain]
    moment = _moments(table, f"{date}time")
    columns = {
        PERSON: table.column(PERSON),
        "time": moment.set(moment == moment.dt.truncate("1d"), None)
        .fill_null(_moments(table, date))
        .fill_null(moment),
        "concept": _ids(table, concept or ""),
        "number": _numbers(table, _RESULT[0]),
        "answer": _ids(table, _RESULT[1]),
        "unit": _ids(table, _RESULT[2]),
        "written unit": table.frame.get_column(_RESULT[3], default=pl.Series([None] * len(table))).cast(
            pl.String
        ),
    }
    own = replace(table, frame=pl.DataFrame(columns), notes=list(table.notes), has_typed_numbers=True)
    if domain.endswith(" end"):
        own = replace(own, read=(), notes=[], warnings=())
    own = own.without(
        own.frame["time"].is_null().arg_true().to_numpy(), None if domain.endswith(" end") else "no date"
    )
    if concept is not None and (n_unmapped := own.frame["concept"].null_count()):
        own = own.without(own.frame["concept"].is_null().arg_true().to_numpy())
        own = own.noting(f"{own.name}: {counted(n_unmapped, 'row')} without a standard concept, set aside.")
    return own


@dataclass(frozen=True)
class _Concepts:
    """What the vocabulary says of the concepts that the events have."""

    domains: set[str]
    names: dict[int, str]
    spellings: dict[int, str]
    """Their codes, which for a unit are its usual form."""
    glossary: Glossary
    """The names and ancestors of the events' codes."""

    @classmethod
    def of(cls, parts: Iterable[tuple[str, Table]], fetch: Fetch) -> "_Concepts":
        used, others = dict[str, set[int]](), set[int]()
        for domain, part in parts:
            concepts, *more = (
                part.frame[name].drop_nulls().unique() for name in ("concept", "answer", "unit")
            )
            used.setdefault(domain, set()).update(() if "cohort" in domain else concepts)
            others.update(*more)
        if not used:
            raise InputError("The OMOP database has no clinical table with any rows. Export it again.")
        ancestors = _ancestors(fetch, sorted(set[int]().union(*used.values())))
        wanted = sorted(others.union(*used.values(), *ancestors.values()))
        names, spellings = dict[int, str](), dict[int, str]()
        for table in fetch("concept", ["concept_id", "concept_name"], wanted):
            ids = _ids(table, "concept_id")
            rows = table.frame.with_columns(ids).filter(ids.is_in(wanted))
            for known, field in ((names, "concept_name"), (spellings, "concept_code")):
                if field in rows:
                    known.update(rows.select("concept_id", pl.col(field).cast(pl.String)).drop_nulls().rows())
        titles, above = dict[str, str](), {}
        for domain, id in ((domain, id) for domain, own in used.items() for id in sorted(own)):
            above[f"{domain}//{id}"] = tuple(f"{domain}//{each}" for each in ancestors.get(id, ()))
            form = "End of {}" if domain.endswith(" end") else "{}"
            known_ids = (each for each in (id, *ancestors.get(id, ())) if each in names)
            titles |= {f"{domain}//{each}": form.format(names[each]) for each in known_ids}
        return cls(set(used), names, spellings, Glossary(titles, above))

    def named(self, parts: Iterable[tuple[str, Table]]) -> Iterator[Table]:
        """The events with their codes, answers and units as text; and those that have an hour apart from the others."""

        def words(column: str, known: dict[int, str]) -> pl.Expr:
            return pl.col(column).replace_strict(
                known, default="concept " + pl.col(column).cast(pl.String), return_dtype=pl.String
            )

        answer = words("answer", self.names)
        unit = pl.when(pl.col("number").is_not_null()).then(
            pl.coalesce(words("unit", self.spellings), "written unit")
        )
        for at, (domain, part) in enumerate(parts):
            has_concept = _DOMAINS[domain][1] is not None
            code = f"{domain}//" + pl.col("concept").cast(pl.String) if has_concept else pl.lit(domain)
            frame = part.frame.select(PERSON, "time", "number", code=code, answer=answer, unit=unit)
            has_hour = (frame["time"] != frame["time"].dt.truncate("1d")).to_numpy()
            part = replace(part, frame=frame, glossary=Glossary(), withheld=_NO_INPUTS)
            dated, timed = (
                replace(part.take(rows.nonzero()[0]), part=part.part and (part.part, domain, kind))
                for kind, rows in (("dated", ~has_hour), ("timed", has_hour))
            )
            dated = dated.with_columns(pl.col("time").cast(pl.Date))
            yield dated if at else replace(dated, glossary=self.glossary)
            if len(timed):
                yield replace(timed, read=(), notes=[], warnings=())


def _ancestors(fetch: Fetch, concepts: list[int]) -> dict[int, list[int]]:
    """Those of each concept, from the nearest."""
    fields = ["descendant_concept_id", "ancestor_concept_id", "min_levels_of_separation"]
    blocks_of_ids = (
        pl.DataFrame([_ids(table, name) for name in fields])
        for table in fetch("concept_ancestor", fields, concepts)
    )
    if not (found := [rows.drop_nulls().filter(pl.col(fields[0]).is_in(concepts)) for rows in blocks_of_ids]):
        return {}
    return dict(
        pl.concat(found).sort(fields[::-1]).group_by(fields[0], maintain_order=True).agg(fields[1]).rows()
    )


def _static(people: Table) -> Table:
    """Each person's sex and date of birth. One that is known only by its year or month lies in the middle of that."""
    year, month, day = (_ids(people, f"{part}_of_birth") for part in ("year", "month", "day"))
    text = pl.format(
        "{}-{}-{}", year, month.fill_null(7), pl.when(month.is_null()).then(1).otherwise(day.fill_null(15))
    )
    sex = _ids(people, "gender_concept_id")
    frame = people.frame.select(
        PERSON,
        sex=sex.replace_strict(_SEXES, default="concept " + sex.cast(pl.String), return_dtype=pl.String),
        born=text.str.to_date("%Y-%m-%d", strict=False),
    )
    return replace(people, frame=frame, categorical=frozenset())
