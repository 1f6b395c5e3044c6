"""One source's rows, with what an error needs in order to point at a cell."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, dates, decimals, plain, results
from unfilled.data.cells.clock import plain_number
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.errors import InputError, choices, counted, kw, listed, quoted

MAX_COLUMNS = 20_000


class Origin(NamedTuple):
    """Where the rows of one source lie among those of several."""

    before: int
    """The number of lines that come before its first."""
    name: str
    unit: str = "row"
    stem: str | None = None
    """A file's name without its endings."""


def place_of(origins: Sequence[Origin], line: int) -> str:
    place = origins[bisect_left(origins, line, key=lambda place: place.before) - 1]
    return f"{place.name}, {place.unit} {line - place.before}"


def name_key(name: str) -> str:
    """One spelling for `Heart Rate`, `HEART_RATE` and R's `heart.rate`."""
    return re.sub(r"[\s_.]+", " ", name.casefold().removeprefix("# ")).strip()


def respellings(own: Iterable[str], names: Iterable[str], source: str) -> tuple[dict[str, str], list[str]]:
    """Those of `own` that can only mean one absent name of `names`, each with that name; and a note of them."""
    own = set(own)
    names = set(names)
    if not own - names:
        return {}, []
    counts = Counter(map(name_key, own ^ names))
    absent = {name_key(name): name for name in names - own}
    others = {name: name_key(name) for name in sorted(own - names)}
    changes = {name: absent[key] for name, key in others.items() if key in absent and counts[key] == 2}
    return changes, [f"{source}: {listed(changes)} taken as {listed(changes.values())}."] if changes else []


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """Text, numbers, booleans and times: categorical types are resolved to their values."""
    name: str
    categorical: frozenset[str] = frozenset()
    """The columns that the source declared to be categories."""
    repeated: frozenset[str] = frozenset()
    """The names of several different columns, of which the frame has the first. Using one is refused."""
    lines: np.ndarray | None = None
    """Each row's line in a text file, or its row in another source when some were left out."""
    origins: tuple[Origin, ...] = ()
    decimal: str | None = None
    time_format: str | None = None
    """These two, when the user has said what they are."""
    fitted: Roles = field(default_factory=Roles)
    """Those of a model, for what the table does not show itself."""
    header: tuple[str, ...] = ()
    """The columns that it was read with, where some were added or removed since."""
    separator: str | None = None
    empty_lines: np.ndarray | None = None
    """Lines of nothing but separators, which were set aside but count in `row_numbers`."""
    set_aside: tuple[str, ...] = ()
    """The columns that were removed because they are not used."""
    has_typed_numbers: bool = False
    """Whether numbers were turned into text with a point, as those of a workbook are."""
    day_first: bool | None = None
    """The order that its dates showed before they were typed."""
    units: tuple[tuple[str, str], ...] = ()
    """Each column's unit, from a row under the header."""
    exact_codes: bool = False
    """Whether the names of variables are a standard's identifiers, in which even a space counts."""
    verbatim: Collection[str | None] = ()
    """The columns of names and codes, which are never respelled as numbers, and show no decimal mark."""
    glossary: Glossary = field(default_factory=Glossary)
    withheld: tuple[str, ...] = ()
    """Patterns of the codes that the source itself says are no inputs."""
    part: Hashable = None
    """Where a table comes in blocks of rows, what those have in common."""
    whole: "Table | None" = None
    """The table that this is a part of, which shows the decimal mark."""
    read: tuple[str, ...] = ()
    """What each source was."""
    notes: list[str] = field(default_factory=list)
    warnings: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return self.frame.height

    @property
    def line_numbers(self) -> np.ndarray:
        return np.arange(1, len(self) + 1) if self.lines is None else self.lines

    @property
    def sources(self) -> tuple[Origin, ...]:
        return self.origins or (Origin(0, self.name),)

    @property
    def source_of_rows(self) -> np.ndarray:
        """For each row, its position in `sources`."""
        return np.searchsorted([place.before for place in self.sources], self.line_numbers) - 1

    @property
    def row_numbers(self) -> np.ndarray:
        numbers = np.arange(1, len(self) + 1)
        if self.empty_lines is None or self.lines is None:
            return numbers
        return numbers + np.searchsorted(self.empty_lines, self.lines)

    def remembered_in(self, roles: Roles) -> Roles:
        """`roles`, with what a model should keep of how this table was written."""
        decimal = self.decimal or ("," if self.separator == ";" and self.shows_commas else None)
        return replace(roles, columns=self.header or tuple(self.columns), decimal=decimal)

    def column(self, name: str, role: str | None = None) -> pl.Series:
        if (column := self.frame.get_column(name, default=None)) is None:
            wanted = f" for {kw(role)}" if role else ""
            more = {
                "id": one_file_each(),
                "time": f" Give a table without times as {kw.static} or {kw.labels}.",
                "variable": " Beside long tables, one with a column for each variable must be unpivoted first.",
            }.get(role or "", "")
            known = list(dict.fromkeys([*self.columns, *self.set_aside]))
            raise InputError(
                f"{self.name} has no column {quoted(name)}{wanted}. {choices(name, known, more)}"
            )
        if name in self.repeated:
            raise InputError(
                f"{self.name} has more than one column named {quoted(name)}. Rename or remove one. Events, and any "
                f"file on the command line, can leave them out with {kw.exclude(name)}."
            )
        return column

    def take(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, frame=self.frame[rows], lines=self.line_numbers[rows])

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=[*self.notes, *notes])

    def with_columns(self, *columns: Any) -> "Table":
        return replace(self, frame=self.frame.with_columns(*columns))

    def without(self, rows: np.ndarray, what: str | None = None) -> "Table":
        """The table without these positions. If `what` says what they were, a note counts them."""
        if not len(rows):
            return self
        kept = np.ones(len(self), dtype=bool)
        kept[rows] = False
        table = replace(self, frame=self.frame.filter(kept), lines=self.line_numbers[kept])
        note = f"{self.where(int(rows.min()))}: {what}, set aside ({counted(int((~kept).sum()), 'row')})."
        return table if what is None else table.noting(note)

    def dropping(self, rows: np.ndarray, why: str) -> "Table":
        """The table without rows of data. That deserves a warning, where `without` only notes it."""
        table = self.without(rows, why)
        return replace(table, notes=self.notes, warnings=(*self.warnings, *table.notes[len(self.notes) :]))

    def spelled_like(self, names: Iterable[str]) -> "Table":
        """The table in which a column that differs from one of `names` only in case or spacing has that name."""
        changes, notes = respellings(self.columns, names, self.name)
        return self.renamed(changes).noting(*notes) if changes else self

    def renamed(self, names: dict[str, str]) -> "Table":
        categorical = frozenset(names.get(name, name) for name in self.categorical)
        repeated = frozenset(names.get(name, name) for name in self.repeated)
        titles = {names.get(name, name): title for name, title in self.glossary.names.items()}
        frame = self.frame.rename(names)
        glossary = replace(self.glossary, names=titles)
        return replace(self, frame=frame, categorical=categorical, repeated=repeated, glossary=glossary)

    def where(self, row: int) -> str:
        """Where a row is, as an error begins."""
        return place_of(self.sources, row + 1 if self.lines is None else self.lines[row])

    def parse(self, column: pl.Series, *, keep_dashes: bool = False) -> pl.DataFrame:
        """`cells.parse` with this table's decimal mark."""
        return cells.parse(column, self.decimal_mark(column.name), keep_dashes=keep_dashes)

    def decimal_mark(self, column: str) -> decimals.DecimalMark:
        stated = None if self.has_typed_numbers else self.decimal
        return stated or partial(self._decimal_mark, column)

    def with_points(self, column: pl.Series) -> pl.Series:
        """A text column whose numbers have a decimal point and no other mark, so it can leave this table."""
        texts, which = cells.distinct(column)
        number = self.parse(texts)["number"]
        tidy = cells.tidied(texts)
        written = results.number_texts(tidy).fill_null(tidy.str.replace(results.BOUND, ""))
        is_other = written.str.contains("[.,]") & number.ne_missing(written.cast(pl.Float64, strict=False))
        rows = (number.is_not_null() & is_other).arg_true()
        cells_and_numbers = zip(tidy[rows], written[rows], cells.as_text(number[rows]), strict=True)
        respelled = [cell.replace(old, new, 1) for cell, old, new in cells_and_numbers]
        return (
            texts.clone()
            .scatter(rows, pl.Series(respelled, dtype=pl.String))
            .gather(which)
            .alias(column.name)
        )

    def typed(self, column: pl.Series) -> pl.Series:
        """`cells.typed_losslessly`, with this table's decimal mark."""
        exact = cells.typed_losslessly(column)
        may_have_commas = exact.dtype == pl.String and (self.decimal == "," or self.separator == ";")
        if column.dtype != pl.String or not (exact.dtype == pl.Float64 or may_have_commas):
            return exact
        parsed = self.parse(column)
        if parsed["word"].count() or not parsed["number"].count():
            return exact
        return parsed["number"].alias(column.name)

    def values(self, name: str, notes: Notes) -> pl.DataFrame:
        """The `number` and `word` of each cell of a column."""
        column = self.column(name)
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"{self.name}: column {quoted(name)} holds {column.dtype} values, not single numbers or "
                f"words. Unpack it, or leave it out with {kw.exclude}."
            )
        parsed = self.parse(column, keep_dashes=True)
        if math.isfinite(parsed["number"].sum()):
            return parsed
        if n_infinite := (infinite := parsed["number"].is_infinite()).sum():
            notes.warn(f"{quoted(name)}: infinity counts as missing ({counted(int(n_infinite), 'cell')}).")
            parsed = parsed.select(pl.when(~infinite.fill_null(False)).then(pl.all()).name.keep())
        return parsed

    def holds_dates(self, name: str) -> bool:
        if name in self.repeated:
            return False
        column = self.column(name)
        if column.dtype != pl.String and not column.dtype.is_numeric():
            return column.dtype in (pl.Date, pl.Datetime, pl.Time)
        if not column.count() or ((short := cells.if_plain(column)) and short.kind in ("words", "truths")):
            return False
        for number in (plain_number(cell) for cell in column.head(20)):
            if number is not None and not 19e6 < number < 22e6:
                return False
        for part in (column.head(1000), column):
            first = cells.stripped(cells.as_text(part.unique(maintain_order=True).head(1000))).drop_nulls()
            if len(first):
                break
        if len(first) and first.str.contains(r"^\d{8}$").all():
            return not dates.read(first, day_first=True)[0].has_nulls()
        return len(first) > 0 and first.str.contains(dates.LOOKS_LIKE_ONE).sum() > len(first) / 2

    def _decimal_mark(self, column: str, example: str, shown: set[str]) -> str:
        """The mark, where a cell such as `example` needs it and the column's other cells have `shown` theirs."""
        # A typed number has a point and no last zero, and does not stand among decimal commas.
        if self.has_typed_numbers and "." in example and not example.endswith("0") and "," not in shown:
            return "."
        if self.decimal:
            return self.decimal
        shown = shown or (self if self.whole is None else self.whole)._marks_shown
        usual = {",": ".", ";": ","}.get(self.separator or "")
        marks = {mark[-1] for mark in shown}
        if not marks and self.fitted.decimal:
            marks = {self.fitted.decimal}
            usual = self.fitted.decimal if self.separator != "," else usual
        if not marks and ("," not in example or usual == "."):
            return "."
        if len(marks) == 1:
            mark = marks.pop()
            # One stray "1,2" must not turn every 1.020 into a thousand and twenty.
            grouping_is_likely = mark == (usual or ".") or any(len(each) == 2 for each in shown)
            if mark in example or grouping_is_likely:
                return mark
        raise InputError(
            f"{self.name}: column {quoted(column)} holds {quoted(example)}, whose mark could be a decimal "
            f"point or a thousands separator. Read it with {kw.decimal('.')} or {kw.decimal(',')}."
        )

    @property
    def shows_commas(self) -> bool:
        return "," in self._marks_shown

    @cached_property
    def _marks_shown(self) -> set[str]:
        texts = [each for each in self.frame if each.dtype == pl.String and each.name not in self.verbatim]
        if texts and len(self) <= plain.LONGEST:
            texts = [pl.concat(texts)]
        return {mark for text in texts for mark in decimals.marks_shown(text.unique())}


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer, or give the "
            "data in long form, with one row for each value."
        )


def first_of_each_name(columns: Iterable[pl.Series]) -> tuple[pl.DataFrame, frozenset[str]]:
    """A frame with the first column of each name, and the names that a different column has too."""
    first = dict[str, pl.Series]()
    repeated = set()
    for column in columns:
        if column.name not in first:
            first[column.name] = column
        elif not column.equals(first[column.name], check_dtypes=True):
            repeated.add(column.name)
    return pl.DataFrame(list(first.values())), frozenset(repeated)


def check_names(names: list[str], source: str) -> None:
    check_width(len(names), source)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has more than one column named {listed(repeated)}. Rename or remove one.")


def one_file_each() -> str:
    """The advice for files that have no column of ids."""
    return f" If each file is one subject, pass {kw.id_from_filename}."


def notes_on(tables: Iterable[Table], *, is_silent: bool = False) -> Notes:
    """What was said while these were read."""
    notes = Notes(is_silent=is_silent)
    for table in tables:
        for line in (*table.read, *table.notes):
            notes.append(line)
        for line in table.warnings:
            notes.warn(line)
    return notes
