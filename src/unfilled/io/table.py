"""`read_table`: from a file with one row for each sample to a typed frame, or to a cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from unfilled.data import cells, selection
from unfilled.data.cohort import Cohort
from unfilled.data.notes import Notes
from unfilled.data.table import Table
from unfilled.data.tabular import table_cohort
from unfilled.errors import InputError, quoted, warn
from unfilled.io import keywords, sources


def read_table(
    source: Any,
    *,
    categorical: str | Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    like: Any = None,
) -> pl.DataFrame:
    """Read a table into a polars frame of numbers and text, with null where a value is missing.

    Args:
        source: A delimited text, ARFF or Parquet file, or a pandas, polars or Arrow frame.
        categorical: Columns to read as categories even if they hold numbers.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, `"."` or `","`, for a file that does not show it.
        header: Whether a text file's first line holds the column names, where that is in doubt.
        columns: The column names of a file without a header. By default `column_1`, `column_2`, ...
        like: A fitted model, whose variable types are reused.
    """
    roles, vocabulary = keywords.remembered(like)
    table = sources.load(
        source, "The table", keywords.spelling_from(roles, encoding, decimal, header, columns)
    )
    declared = () if categorical is None else keywords.names(categorical)
    selection.check_known({"categorical": declared}, table.columns)
    kinds: dict[str, str] = {variable.name: variable.kind for variable in vocabulary.variables}
    kinds |= dict.fromkeys([*table.categorical, *declared], "category")
    notes = Notes()
    frame = pl.DataFrame([_typed(table, column, kinds.get(column.name), notes) for column in table.frame])
    # A frame cannot carry the summary, so what was changed or set aside is said aloud.
    if said := [*table.notes[1:], *notes.quiet]:
        warn(" ".join(said))
    return frame


def _typed(table: Table, column: pl.Series, kind: str | None, notes: Notes) -> pl.Series:
    if kind == "category":
        return cells.stripped(column.cast(pl.String)).cast(pl.Categorical)
    if column.dtype != pl.String and not column.dtype.is_float():
        return column
    exact = cells.typed_losslessly(column)
    if exact.dtype in (pl.Int64, pl.Boolean) or (kind is None and _holds_codes(exact)):
        return exact
    tally = cells.Tally.of(table.parse(column))
    if kind is None and (tally.words or tally.numbers) and not tally.is_numeric:
        return cells.stripped_labels(column)
    if note := tally.note_on_words(column.name):
        notes.warn(note)
    return table.values(column.name, notes)["number"].alias(column.name)


def _holds_codes(column: pl.Series) -> bool:
    """Whether it is digits that a number would not keep: with leading zeros, or too many of them."""
    return column.dtype == pl.String and not column.is_null().all() and column.str.contains(r"^\d+$").all()


def read_rows(source: Any, *, like: Any = None, **given: Any) -> Cohort:
    """A table as a cohort, with the keywords of `read_events` that do not concern time."""
    inherited = keywords.remembered(like)[0]
    spelled = {name: given.pop(name, None) for name in ("encoding", "decimal", "header", "columns")}
    roles = keywords.roles_from(inherited, **given)
    table = sources.load(source, "The table", keywords.spelling_from(inherited, **spelled))
    keywords.check_given(given, inherited, table.columns)
    if not len(table):
        raise InputError(f"{table.name} has no rows. Export it again.")
    cohort = table_cohort(table, roles)
    names, counts = np.unique(cohort.ids, return_counts=True)
    if roles.group is None and counts.max() > 1:
        raise InputError(
            f"{table.name}: id {quoted(names[counts.argmax()])} has {counts.max()} rows. If they are visits over "
            f"time, name the column of times with time=. If each is a sample, pass group={quoted(roles.id)}."
        )
    return cohort
