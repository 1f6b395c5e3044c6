"""From OMOP's rows to events and static variables, with the names and ancestors of their concepts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from unfilled.data.cells import times
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.table import Table
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.omop.tables import (
    DEATH,
    DOMAINS,
    PERIOD_END,
    PERIOD_START,
    PERSON,
    RESULT,
    Fetch,
    checked,
)
from unfilled.errors import InputError, counted, quoted

_NO_INPUTS = ("cohort*", DEATH, PERIOD_START, PERIOD_END)
_SEXES = {8507: "male", 8532: "female"}


def clinical_events(fetch: Fetch, cohorts: Any, options: FileOptions) -> Iterator[tuple[str, Table]]:
    """Each domain whose table exists and has rows, with `_events` of those; or of each block of them."""
    fields: dict[str, list[str]] = {}
    for table, *own in DOMAINS.values():
        fields.setdefault(table, [PERSON]).extend(name for name in own if name)
    for name, wanted in fields.items():
        found: Iterable[Table] = fetch(name, wanted)
        if name == "cohort" and cohorts is not None:
            found = [checked(sources.load(cohorts, "The cohort table", options), wanted)]
        for rows in filter(len, found):
            yield from ((domain, _events(domain, rows)) for domain, own in DOMAINS.items() if own[0] == name)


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
    _, concept, date = DOMAINS[domain]
    moment = _moments(table, f"{date}time")
    columns = {
        PERSON: table.column(PERSON),
        "time": moment.set(moment == moment.dt.truncate("1d"), None)
        .fill_null(_moments(table, date))
        .fill_null(moment),
        "concept": _ids(table, concept or ""),
        "number": _numbers(table, RESULT[0]),
        "answer": _ids(table, RESULT[1]),
        "unit": _ids(table, RESULT[2]),
        "written unit": table.frame.get_column(RESULT[3], default=pl.Series([None] * len(table))).cast(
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
class Concepts:
    """What the vocabulary says of the concepts that the events have."""

    domains: set[str]
    names: dict[int, str]
    spellings: dict[int, str]
    """Their codes, which for a unit are its usual form."""
    glossary: Glossary
    """The names and ancestors of the events' codes."""

    @classmethod
    def of(cls, parts: Iterable[tuple[str, Table]], fetch: Fetch) -> "Concepts":
        used = dict[str, set[int]]()
        others = set[int]()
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
        names = dict[int, str]()
        spellings = dict[int, str]()
        for table in fetch("concept", ["concept_id", "concept_name"], wanted):
            ids = _ids(table, "concept_id")
            rows = table.frame.with_columns(ids).filter(ids.is_in(wanted))
            for known, field in ((names, "concept_name"), (spellings, "concept_code")):
                if field in rows:
                    known.update(rows.select("concept_id", pl.col(field).cast(pl.String)).drop_nulls().rows())
        titles = dict[str, str]()
        above = {}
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
            has_concept = DOMAINS[domain][1] is not None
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


def static_variables(people: Table) -> Table:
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
