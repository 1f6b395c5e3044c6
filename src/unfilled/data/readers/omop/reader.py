"""`read_omop`, which makes a cohort of an OMOP database."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unfilled.data.cells.clock import DAY
from unfilled.data.cells.patterns import Event
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData, Samples, UsualEndings
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.events import cohort_of, read_samples, stated_keywords
from unfilled.data.readers.keywords import remembered
from unfilled.data.readers.large.stored import stored
from unfilled.data.readers.omop.concepts import Concepts, clinical_events, static_variables
from unfilled.data.readers.omop.tables import (
    DEATH,
    PERIOD_END,
    PERIOD_START,
    PERSON,
    tables_in,
    with_person,
)
from unfilled.errors import InputError, counted, kw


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
    opened = partial(tables_in, source, schema, options, in_blocks=folder is not None)
    with opened() as fetch:
        if not (
            people := [
                static_variables(each)
                for each in fetch("person", [PERSON, "gender_concept_id", "year_of_birth"])
            ]
        ):
            way_out = f"Give the whole of it or, in a database, name its {kw.schema}."
            raise InputError(f'The source has no table "person", so it is no OMOP database. {way_out}')
        # What does not fit in memory is read twice: for its concepts, and then with their names.
        parts = clinical_events(fetch, cohorts, options)
        kept = list(parts) if folder is None else []
        concepts = Concepts.of(kept or parts, fetch)

    def streamed() -> Iterator[Table]:
        with opened() as fetch:
            yield from concepts.named(clinical_events(fetch, cohorts, options))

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
        own["labels"] = with_person(sources.load(stated["labels"], "The labels table", options, wanted))
        if "cohort_start_date" in own["labels"].columns and remembered(stated.get("like")).roles.end is None:
            defaults["end"] = "cohort_start_date"
    endings = UsualEndings(
        *(Event(name) if name in concepts.domains else None for name in (PERIOD_END, DEATH))
    )
    return replace(read_samples(defaults | stated | own, folder), endings=endings)


def _observed(cohort: CohortData) -> CohortData:
    """The samples whose prediction time is in an observation period. Of other times, the database knows nothing."""
    counts = []
    for name, moments in ((PERIOD_START, cohort.anchor), (PERIOD_END, cohort.anchor - DAY)):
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
