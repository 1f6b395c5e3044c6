"""From rows of text to a table of data under its column names."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, first_of_each_name
from unfilled.data.formats import margins, row_kinds, totals
from unfilled.data.formats.delimited import Ragged
from unfilled.errors import InputError, counted, kw, listed, quoted

_INDEX_NAMES = r"Unnamed: \d+|\.\.\.\d+|index|rownames|level_0|Obs|#"
"""What pandas, R and SAS call the numbers of the rows. A study may have a variable of such a name too."""
_SHORTEST_RUN = 10


@dataclass(frozen=True)
class FileOptions:
    """The reader keywords that describe one file and not the data."""

    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] | None = None
    """Names for a file without a header."""
    time_format: str | None = None
    fitted: Roles = field(default_factory=Roles)
    """The roles of a model, whose columns name those of a file that has neither a header nor `columns`."""
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The type of each of a model's columns."""
    is_side: bool = False

    def for_side_tables(self) -> "FileOptions":
        return replace(self, header=True, columns=None, is_side=True)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {quoted(self.decimal)}.')


def named(table: Table, ragged: Ragged, options: FileOptions, wanted: Collection[str]) -> Table:
    """The rows of data, under their own header, or else under `columns`, the fitted columns, or numbered ones."""
    known = [*(options.columns or options.fitted.columns), *wanted]

    def has_header(rows: pl.DataFrame) -> bool | None:
        if options.header is not None:
            return options.header
        return row_kinds.has_header(rows, known, names_given=options.columns is not None)

    def may_follow_title(rows: pl.DataFrame) -> bool:
        """Whether the first row is a header, so that those above can be titles.

        `header=True` does not make a row of data one.
        """
        is_data = options.header and row_kinds.has_header(rows, known, names_given=False) is False
        return bool(has_header(rows)) and not is_data

    whole = _filled_rows(table)
    table = margins.without_comments(whole, ragged, options.header, known)
    table = margins.without_titles(table, ragged, may_follow_title)
    titles = whole.frame.to_series().head(int(np.searchsorted(whole.line_numbers, table.line_numbers[0])))
    repeats = margins.repeats_of_header(table) if options.header is not False else np.zeros(0, dtype=int)
    again = table.line_numbers[repeats]
    table = margins.without_footers(table, ragged, repeats, titles.str.strip_chars().to_list())
    table = _aligned(table, ragged, again)
    first = row_kinds.first_row(table.frame)
    where = table.where(0)
    if (header := has_header(table.frame)) is None:
        raise InputError(
            f"{where} ({listed(first, 3)}) could be column names or data. "
            f"Say which, with {kw.header(True)} or {kw.header(False)}."
        )
    if options.columns is not None and len(options.columns) != len(first):
        raise InputError(
            f"{table.name} has {counted(len(first), 'column')}, but {kw.columns} names {len(options.columns)}. "
            "Name each."
        )
    own = first if header else None
    names = list(options.columns or own or _fitted_names(len(first), table.name, options.fitted))
    if header:
        table = margins.without_units(_below_header(table, again), names, again)
    elif options.columns is None:
        table = table.noting(f"{table.name} has no header, so its columns are named {listed(names, 2)}.")
    return _named_columns(names, totals.without_unlabelled(table), where, wanted)


def _filled_rows(table: Table) -> Table:
    first = table.frame.to_series()
    empty = (~first.is_between(pl.lit("!"), pl.lit("~"))).fill_null(True).arg_true().to_numpy()
    for column in table.frame:
        if not len(empty := empty[~column.gather(empty).str.contains(r"\S").fill_null(False).to_numpy()]):
            break
    if len(empty) == len(table):
        raise InputError(f"{table.name} is empty. Export it again.")
    if not len(empty):
        return table
    lines = table.line_numbers[empty]
    kept = table.without(empty)
    return replace(kept, empty_lines=lines[(kept.line_numbers[0] < lines) & (lines < kept.line_numbers[-1])])


def _aligned(table: Table, ragged: Ragged, again: np.ndarray) -> Table:
    """Refuse a row of another width, unless it is a header that differs by a last separator or R's row names."""
    lines = table.line_numbers
    frame = table.frame
    if not ragged or not len(odd := np.flatnonzero(np.isin(lines, list(ragged)))):
        return table
    is_header_short = ragged.get(lines[0]) == frame.width - 1
    if is_header_short and np.isin(lines[odd[1:]], again).all() and len(table) > 1:
        data = frame[1:].filter(~np.isin(lines[1:], again))
        if not data[:, -1].str.contains(r"\S").any():
            return table
        openings = np.searchsorted(lines, again) - np.arange(1, len(again) + 1)
        if table.separator in ("\t", " ") and _counts_rows(data[:, 0], openings):
            names = pl.DataFrame([(None, *frame.row(0)[:-1])], frame.schema, orient="row")
            return replace(table, frame=pl.concat([names, frame[1:]]))
    raise InputError(
        f"{table.where(odd[0])}: there are {ragged[lines[odd[0]]]} fields, but other lines have {frame.width}. Correct "
        "the row, quote any text that holds the separator, and remove lines that are not part of the table."
    )


def _below_header(table: Table, again: np.ndarray) -> Table:
    """The rows under the header, without its repeats on the lines `again`.

    Files that were read together each begin with the header; only a repeat within one is worth a note.
    """
    if len(again):
        opens_file = np.isin(again, [place.before + 1 for place in table.sources])
        table = table.without(np.searchsorted(table.line_numbers, again[opens_file]))
        rows = np.flatnonzero(np.isin(table.line_numbers, again[~opens_file]))
        rules = [
            at for at in (rows + 1).tolist() if at < len(table) and row_kinds.is_rule(table.frame.row(at))
        ]
        table = table.without(np.array([*rows, *rules], dtype=int), "the header again")
    lines = table.line_numbers
    empty = table.empty_lines
    return replace(table.take(slice(1, None)), empty_lines=None if empty is None else empty[empty > lines[0]])


def _counts_rows(column: pl.Series, openings: np.ndarray) -> bool:
    """Whether a column counts up from 0 or 1. It may start again at `openings`, or after a long run."""
    numbers = column.str.strip_chars().cast(pl.Int64, strict=False)
    if numbers.has_nulls() or numbers.is_empty() or numbers[0] not in (0, 1):
        return False
    restarts = np.flatnonzero(np.diff(numbers.to_numpy()) != 1) + 1
    is_rare = _SHORTEST_RUN * len(np.setdiff1d(restarts, openings)) < len(numbers)
    return is_rare and bool((numbers.gather(restarts) == numbers[0]).all())


def _is_index(column: pl.Series, openings: np.ndarray) -> bool:
    """Whether a column without a name is an index: distinct integers, or rising ones from frames that were joined."""
    numbers = column.str.strip_chars().cast(pl.Int64, strict=False)
    if numbers.has_nulls() or numbers.is_empty():
        return False
    falls = np.flatnonzero(np.diff(numbers.to_numpy()) <= 0) + 1
    return 3 * len(np.setdiff1d(falls, openings)) < len(numbers) or numbers.n_unique() == len(numbers)


def _numbers_rows(name: str, at: int, table: Table) -> bool:
    """Whether the column at a position is one that an export added to number the rows."""
    if name and not re.fullmatch(_INDEX_NAMES, name):
        return False
    column = table.frame.to_series(at)
    openings = np.searchsorted(table.line_numbers, [place.before + 1 for place in table.sources])
    return _counts_rows(column, openings) if name or at else _is_index(column, openings)


def _named_columns(names: list[str], table: Table, where: str, wanted: Collection[str]) -> Table:
    """The columns that have a name. One without must be empty, or the first, where exports put an index."""
    kept = []
    notes = []
    for at, (name, column) in enumerate(zip(names, table.frame, strict=True)):
        name = " ".join(name.split()) if "\n" in name else name
        if at < 2 and name not in wanted and "column_1" not in wanted and _numbers_rows(name, at, table):
            notes.append(f"{table.name}: column {at + 1} only numbers the rows, so it is set aside.")
        elif name:
            kept.append(column.alias(name))
        elif column.str.contains(r"\S").any():
            if at:
                raise InputError(
                    f"{where}: column {at + 1} has no name. Name it or, if this line is a title, remove the "
                    "lines above the header."
                )
            notes.append(f'{table.name}: the first column has no name, so it is named "column_1".')
            kept.append(column.alias("column_1"))
    if not kept:
        raise InputError(f"{table.name} has no column with a name. Export it again, with a header.")
    empty = np.zeros(0) if table.empty_lines is None else table.empty_lines
    if len(table) and len(empty := empty[empty < table.line_numbers[-1]]):
        notes.append(f"{table.name}: {counted(len(empty), 'empty row')} set aside, from line {empty[0]}.")
    frame, repeated = first_of_each_name(kept)
    return replace(table, frame=frame, repeated=repeated).noting(*notes)


def _fitted_names(width: int, name: str, fitted: Roles) -> list[str]:
    if not fitted.columns:
        return [f"column_{number + 1}" for number in range(width)]
    for names in (fitted.columns, [column for column in fitted.columns if column not in fitted.outcomes]):
        if len(names) == width:
            return list(names)
    raise InputError(
        f"{name} has no header and {counted(width, 'column')}, but the model was fitted on "
        f"{len(fitted.columns)}. Add a header line, or name them with {kw.columns}."
    )
