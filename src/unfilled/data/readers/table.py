"""`read_table`: from a file with one row for each sample to a typed frame, or to a cohort."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, results, sentinels
from unfilled.data.cells.glossary import Glossary, told_apart
from unfilled.data.cells.labels import FEWEST_GROUPS
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, notes_on
from unfilled.data.cohort import selection
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.from_table import table_cohort
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers import keywords, role_columns
from unfilled.errors import InputError, counted, kw, listed, quoted, warn


def read_table(
    source: Any,
    *,
    categorical: str | Sequence[str] | None = None,
    names: Any = None,
    missing: Any = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    like: Any = None,
) -> pl.DataFrame:
    """Read a table into a polars frame of numbers and text, with null where a value is missing.

    A column of results stays text where a bare number would lose something, as of `3.1 mg/dL`, `120/80` or
    `NEG`. Models read the numbers in it.

    Args:
        source: A path, a glob, a folder, a pandas, polars or Arrow frame, a `Query`, a list of records, or a
            list of these, which are stacked. A file is delimited text, a workbook, ARFF, Parquet, a database, or from
            SAS, Stata or SPSS.
        categorical: Columns to read as categories even if they hold numbers.
        names: Renames the columns: `True` by the file's own variable labels, or else by a dictionary.
        missing: A value that means "missing", such as -1; a list of them; or a dict of them by column.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, `"."` or `","`, for a file that does not show it.
        header: Whether a text file's first line holds the column names, where that is in doubt.
        columns: The column names of a file without a header. By default `column_1`, `column_2`, ...
        like: A fitted model, whose variable types are reused.

    >>> written = pl.DataFrame({"age": ["71", "NA", "58"], "urine": ["NEG", "+", ""]})
    >>> read_table(written).to_dict(as_series=False)
    {'age': [71, None, 58], 'urine': ['NEG', '+', None]}
    """
    given = dict(locals())
    inherited, fitted_kinds, _, _ = keywords.remembered(like)
    roles = keywords.roles_from(Roles(missing=inherited.missing), {"missing": missing})
    declared = () if categorical is None else keywords.names(categorical)
    wanted = {*roles.named, *declared, *inherited.columns, *fitted_kinds}
    table = sources.load(source, "The table", keywords.file_options(inherited, given), wanted)
    selection.check_known({"categorical": declared}, table.columns)
    keywords.check_given(given, roles, inherited, table.columns)
    notes = notes_on([replace(table, read=())])
    table = sentinels.blanked(table, replace(roles, id=inherited.id, group=inherited.group), notes)
    kinds = fitted_kinds | dict.fromkeys([*table.categorical, *declared], "category")
    unused = () if like is None else table.repeated.difference(fitted_kinds, inherited.outcomes)
    used = (table.column(name) for name in table.columns if name not in unused)
    frame = pl.DataFrame([_typed(table, column, kinds.get(column.name), notes) for column in used])
    # A frame cannot carry the summary, so what was changed or set aside is said aloud.
    if notes.quiet:
        warn(" ".join(notes.quiet))
    if names is None or names is False:
        return frame
    glossary = table.glossary if names is True else keywords.read_names(names, FileOptions())
    return frame.rename(
        dict(
            zip(frame.columns, told_apart(frame.columns, map(glossary.title_of, frame.columns)), strict=True)
        )
    )


def _typed(table: Table, column: pl.Series, kind: str | None, notes: Notes) -> pl.Series:
    """The column in the plainest type that loses nothing. `kind` is that of a model's variable, if any."""
    # A later file may have only negative results, and the model knows whether a dash is one.
    keep_dashes = column.name in table.fitted.columns
    if kind == "category":
        return cells.stripped_labels(column.cast(pl.String), keep_dashes=keep_dashes).cast(pl.Categorical)
    if column.dtype != pl.String and not column.dtype.is_float():
        return column
    if (short := cells.if_plain(column)) and short.kind in ("points", "commas"):
        numbers = short.numbers(table.decimal_mark(column.name))
        if numbers is not None:
            return pl.Series(column.name, numbers, pl.Float64)
    exact = cells.typed_losslessly(column)
    if exact.dtype in (pl.Int64, pl.Boolean) or (kind is None and _holds_codes(exact)):
        return exact
    if exact.dtype != pl.Float64:
        tally = cells.Tally.of(table.parse(column))
        if kind is None and (tally.words or tally.numbers) and not tally.is_numeric:
            return cells.stripped_labels(column)
        words = {word: count for word, count in tally.words.items() if not results.is_no_result(word)}
        if _needs_text(tally, words) or (words and kind is not None):
            return cells.stripped_labels(table.with_points(column))
        if n_bounds := sum(n for text, n in tally.numbers.items() if re.match(results.BOUND, text)):
            notes.append(
                f"{quoted(column.name)}: a bound such as <0.01 counts as its number ({counted(n_bounds, 'cell')})."
            )
        if words:
            notes.warn(
                f"{quoted(column.name)} is numeric, so its words count as missing "
                f"({counted(sum(words.values()), 'cell')}: {listed(sorted(words), 3)}). "
                f"If it is a category, list it in {kw.categorical}."
            )
    return table.values(column.name, notes)["number"].alias(column.name)


def _needs_text(tally: cells.Tally, words: dict[str, int]) -> bool:
    """Whether a numeric column has a unit, a pair, or `words` that a model would use."""
    forms = {results.form_key(form) for form in results.forms(list(tally.numbers))} - {results.TEXT}
    is_used = (results.is_finding(word) or count >= FEWEST_GROUPS for word, count in words.items())
    return bool(forms - {results.PLAIN}) or any(is_used)


def _holds_codes(column: pl.Series) -> bool:
    """Whether it is digits that a number would not keep: with leading zeros, or too many of them."""
    return column.dtype == pl.String and not column.is_null().all() and column.str.contains(r"^\d+$").all()


def read_rows(source: Any, *, like: Any = None, **given: Any) -> Cohort:
    """A table as a cohort, with the keywords of `read_events` that do not concern time."""
    fitted = keywords.remembered(like)
    roles = keywords.roles_from(fitted.roles, given)
    options = keywords.file_options(fitted.roles, given, fitted.kinds)
    table = role_columns.load_main(source, "The table", roles, options, fitted.kinds)
    if given.get("names") is not None:
        table = replace(
            table, glossary=Glossary.merged([table.glossary, keywords.read_names(given["names"], options)])
        )
    roles = keywords.with_codes_of(roles, given, {*table.columns, *table.set_aside}, table.glossary)
    keywords.check_given(given, roles, fitted.roles, [*table.columns, *table.set_aside])
    if not len(table):
        raise InputError(f"{table.name} has no rows. Export it again.")
    paths = {
        name: sources.shown(each)
        for name, each in (("source", source), ("names", given.get("names")))
        if each is not None
    }
    cohort = table_cohort(table, roles, given | paths)
    names, counts = np.unique(cohort.ids, return_counts=True)
    if roles.group is None and counts.max() > 1:
        raise InputError(
            f"{table.name}: id {quoted(names[counts.argmax()])} has {counts.max()} rows. If they are visits over "
            f"time, name the column of times with {kw.time}. If each is a sample, pass {kw.group(roles.id)}."
        )
    return Cohort(cohort)
