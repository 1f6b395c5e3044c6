"""`read_events`: from tables of timed measurements to a cohort."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unfilled.data.cells import ids
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, one_file_each
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData, Samples
from unfilled.data.formats import sources
from unfilled.data.readers import keywords, role_columns, side_tables
from unfilled.data.readers.assembly import Assembly
from unfilled.data.readers.large.pieces import Pieces, kept_marks
from unfilled.data.readers.large.spill import spilled
from unfilled.data.readers.large.stored import stored
from unfilled.errors import InputError, Suspicion, kw, warn

Columns = str | Sequence[str] | None


def read_events(
    source: Any,
    *,
    id: Columns = None,
    time: Columns = None,
    variable: Columns = None,
    value: Columns = None,
    unit: Columns = None,
    static: Any = None,
    labels: Any = None,
    start: Any = None,
    end: Any = None,
    every: Any = None,
    day: float | None = None,
    at_risk: Columns = None,
    group: Columns = None,
    birth: Columns = None,
    outcomes: Columns = None,
    include: Columns = None,
    exclude: Columns = None,
    codes: Any = None,
    names: Any = None,
    missing: Any = None,
    copies: str | None = None,
    on_error: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    like: Any = None,
    store: Any = None,
) -> Cohort:
    """Read timed measurements into a cohort, sorted by id, then `end`, then `start`.

    A role may list several columns: in each row, the first that is filled counts.

    Args:
        source: A path, a glob, a folder, a pandas, polars or Arrow frame, a `Query`, a list of records, or a
            list of these, which are stacked. So are `static`, `labels` and `codes`. A workbook's sheet is
            `"book.xlsx#name"`, and a database's table `"ehr.duckdb#name"`.
        id: The column that names the subject, in every table, or `FILENAME`.
        time: The column of times: numbers, dates or durations. A variable that never has one is static, and
            other rows without one are set aside. Among times of day, a date is known from the end of its day.
        variable: In long form, the column that names what was measured. Without it, the form is wide: each
            other column is a variable.
        value: In long form, the column of results. A variable that never has one means "happened".
        unit: In long form, the column of units. A variable in several units is kept apart.
        static: Tables with one row for each subject, whose columns are inputs without a time. One that has the
            column of `variable` and several rows for a subject lists codes that are known from the start.
        labels: A table with one row for each sample. Its columns are outcomes, never inputs. Tables that share
            nothing but ids are joined by them.
        start: Where a sample's period begins: a column, a point on the events' clock, or a shifted column such as
            `("admitted", "-24h")` or `("first event", "2h")`. Beside dates, a duration counts from the first
            event. By default, the first timed event. An `Event` makes a sample of each of its occurrences.
        end: The prediction time, in the same forms; a duration counts from `start`.
        every: Make a sample at `start` and at each multiple of this length after it, from the subject's first
            timed event. `end` then only stops the series, and is by default the end of follow-up by `at_risk`,
            or else the last event. The input `"time since start"` is added.
        day: For numeric times, the length of a day, such as 24 for hours. Alerts are counted by it.
        at_risk: The column of when follow-up ended, or several. Samples for which that is at or before `end`
            are left out. It becomes an outcome.
        group: The column that names the patient, where `id` names a stay. Splits keep a group together.
            By default, a column with a name such as `subject_id` or `mrn`.
        birth: The column or variable that says when a subject was born. It becomes the input `"age"`.
        outcomes: Columns or variables to keep as outcomes, and not as inputs.
        include: The only variables to use. Here, in `exclude` and in `codes`, `*` stands for any text.
        exclude: Variables not to use.
        codes: A table of `code` and `name`, and optionally `unit`, `scale`, `offset`, `low` and `high`, that
            selects, merges, converts and bounds the variables of the events. Or a dict from code to name.
        names: What results call each code: a dict, or tables such as MIMIC's `D_LABITEMS`.
        missing: A value that means "missing", such as -1; a list of them; or a dict of them by variable.
        copies: `"keep"` counts each exact copy of an event. By default (`"once"`) they count as one.
        on_error: `"drop"` leaves out and counts the rows without an id or a readable time, and the samples
            without their start, end or group. By default (`"raise"`) they are refused.
        time_format: For dates that do not show their order or century, a format such as `"%d/%m/%y %H:%M"`.
            `"excel"` reads a spreadsheet's serial numbers.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, `"."` or `","`, for a file that does not show it.
        header: Whether a text file's first line holds the column names, where that is in doubt.
        columns: The column names of a file without a header. By default `column_1`, `column_2`, ...
        like: A fitted model, whose roles and variable types are reused. A keyword overrides them.
        store: A folder in which to keep the observations, for data that need not fit in memory. A later call opens
            them from there, unless the sources have changed. The folder then holds patient data.

    >>> import polars as pl
    >>> labs = pl.DataFrame({"id": [2, 1, 1], "hour": [0, 0, 5], "pH": [7.4, None, 7.2]})
    >>> read_events(labs, id="id", time="hour")
    <Cohort: 2 samples in 2 groups, 1 variable>
    """
    given = {name: each for name, each in locals().items() if each is not None}
    return cohort_of(stored(given, partial(read_samples, given)), given)


def stated_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Those that another reader passes on, unless they are `None`. Refuses one that `read_events` lacks."""
    inspect.signature(read_events).bind(None, **given)
    return {name: each for name, each in given.items() if each is not None}


def cohort_of(samples: Samples, given: dict[str, Any], **shown: Any) -> Cohort:
    """All the samples. They know the reader's keywords, with sources as their paths or as they are `shown`."""
    own = {name: each for name, each in given.items() if name not in ("like", "store")}
    paths = {name: sources.shown(own[name]) for name in keywords.SOURCES if name in own}
    return Cohort(CohortData(replace(samples, given=own | paths | shown)))


def read_samples(given: dict[str, Any], folder: Path | None) -> Samples:
    """The samples for those keywords of `read_events` that are not `None`, with their observations in any `folder`."""
    fitted = keywords.remembered(given.get("like"))
    given = {name: each for name, each in given.items() if name not in ("like", "store")}
    source, static, labels, codes, names = map(given.get, keywords.SOURCES)
    options = keywords.file_options(fitted.roles, given, fitted.kinds)
    roles = keywords.roles_from(fitted.roles, given)
    _check(roles)
    if codes is not None:
        roles = replace(roles, codes=keywords.read_codes(codes, options))
    suspicions: list[Suspicion] = []
    if static is not None and roles.variable is not None:
        undated, static = side_tables.undated_codes(static, roles, options)
        source = [*sources.listed_in(source), *undated] if undated else source
        roles = replace(roles, has_undated=roles.has_undated or bool(undated))
        static = static or None
    elif roles.has_undated:
        warn(
            f"The model was fitted with a table of codes as {kw.static}. Without it, nobody has those codes."
        )
    if labels is not None:
        labels = side_tables.joined_labels(labels, roles, options, set(fitted.kinds))
    own_names = [] if names is None else [keywords.read_names(names, options)]
    load = partial(
        role_columns.load_main, title="The events", roles=roles, options=options, known=fitted.kinds
    )
    spill = None
    if folder is not None:
        source, spill = spilled(source, roles, options, fitted.kinds, folder)
    if spill is not None:
        kept = partial(kept_marks, load, roles, fitted) if roles.on_error == "drop" else None
        source = spill.outline(Glossary.merged([spill.glossary, *own_names]), kept)
    events = load(source, suspicions=suspicions)
    tables = [events]
    if labels is not None:
        labels = role_columns.load_side(labels, "labels", roles, options, fitted.kinds, tables)
        tables.append(labels)
    if static is not None:
        static = role_columns.load_side(static, "static", roles, options, fitted.kinds, tables)
        tables.insert(1, static)
    side_tables.check_one_kind_of_id(tables, roles)
    glossary = Glossary.merged([*(each.glossary for each in tables), *own_names])
    roles = keywords.with_codes_of(roles, given, _names_in(tables, roles), glossary)
    if roles.value is not None:
        own = roles.value if roles.value in events.columns else roles.columns_of(roles.value)[0]
        events.column(own, "value")  # Refuses a column that is absent.
    pieces = None
    if spill is not None:
        pieces = Pieces(spill, lambda parts: replace(load(parts), glossary=glossary), roles, fitted)
    assembly = Assembly([replace(events, glossary=glossary), static, labels], roles, fitted, pieces)
    assembly.notes.suspicions.extend({each.word: each for each in suspicions}.values())
    keywords.check_given(given, roles, fitted.roles, assembly.known_names())
    samples = assembly.samples(given, folder)
    if spill is not None:
        spill.remove()
    return samples


def _names_in(tables: list[Table], roles: Roles) -> set[str]:
    """The columns of the tables, and the codes of the first, where a keyword may name them."""
    names = {name for table in tables for name in (*table.columns, *table.set_aside)}
    if roles.variable in tables[0].columns and (roles.include or roles.exclude or roles.codes):
        names.update(ids.keys_of(tables[0], roles.variable, "variable", needed=False)[0])
    return names


def _check(roles: Roles) -> None:
    if roles.id is None or roles.time is None:
        raise InputError(
            f"Events need {kw.id} and {kw.time}: the columns that say whose each row is, and from when."
            + ("" if roles.id else one_file_each())
        )
    for role in ("value", "unit"):
        if getattr(roles, role) is not None and roles.variable is None:
            raise InputError(
                f"{kw(role)} needs {kw.variable}, the column that says what each value is a measurement of."
            )
