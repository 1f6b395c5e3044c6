"""One source's rows, with what an error needs in order to point at a cell."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from unfilled.data import cells, spelling
from unfilled.data.notes import Notes
from unfilled.data.roles import Roles
from unfilled.errors import InputError, choices, counted, listed, quoted

_MONTH = "(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\\.?"
_DATE_FORMS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"\d\d?[-/. ]*{_MONTH}[-/, ]*\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
]
_DATE = f"(?i)^(?:[a-z]+day,? )?(?:{'|'.join(_DATE_FORMS)})(?:[T :,].*)?$"


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """Text, numbers, booleans and times: categorical types are resolved to their values."""
    name: str
    categorical: frozenset[str] = frozenset()
    """The columns that the source declared to be categories."""
    lines: np.ndarray | None = None
    """Each row's line in a text file, or its row in another source when some were left out."""
    from_text: bool = False
    decimal: str | None = None
    """The decimal mark, when the user has said which it is."""
    fitted_decimal: str | None = None
    """That of a model's training data, for a table that does not show its own."""
    separator: str | None = None
    empty_lines: np.ndarray | None = None
    """Lines of nothing but separators, which were set aside but count in `row_numbers`."""
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return self.frame.height

    @property
    def row_numbers(self) -> np.ndarray:
        numbers = np.arange(1, len(self) + 1)
        if self.empty_lines is None or self.lines is None:
            return numbers
        return numbers + np.searchsorted(self.empty_lines, self.lines)

    def remembered_in(self, roles: Roles) -> Roles:
        """`roles`, with what a model should keep of how this table was written."""
        decimal = self.decimal or ("," if self.separator == ";" and "," in self._marks_shown else None)
        return replace(roles, columns=tuple(self.columns), decimal=decimal)

    def column(self, name: str, role: str | None = None) -> pl.Series:
        if name not in self.frame.schema:
            wanted = f" for {role}=" if role else ""
            raise InputError(
                f"{self.name} has no column {quoted(name)}{wanted}. {choices(name, self.columns)}"
            )
        return self.frame[name]

    def take(self, rows: np.ndarray | slice) -> "Table":
        lines = np.arange(1, len(self) + 1) if self.lines is None else self.lines
        return replace(self, frame=self.frame[rows], lines=lines[rows])

    def renamed(self, names: dict[str, str]) -> "Table":
        categorical = frozenset(names.get(name, name) for name in self.categorical)
        return replace(self, frame=self.frame.rename(names), categorical=categorical)

    def where(self, row: int) -> str:
        """Where a row is, as an error begins."""
        number = row + 1 if self.lines is None else self.lines[row]
        return f"{self.name}, {'line' if self.from_text else 'row'} {number}"

    def parse(self, column: pl.Series) -> pl.DataFrame:
        """`cells.parse` with this table's decimal mark."""
        return cells.parse(column, self.decimal or partial(self._decimal_mark, column.name))

    def values(self, name: str, notes: Notes) -> pl.DataFrame:
        """The `number` and `word` of each cell of a column."""
        column = self.column(name)
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"{self.name}: column {quoted(name)} holds {column.dtype} values, not single numbers or "
                "words. Unpack it, or leave it out with exclude=."
            )
        parsed = self.parse(column)
        if n_infinite := (infinite := parsed["number"].is_infinite().fill_null(False)).sum():
            notes.warn(f"{quoted(name)}: infinity counts as missing ({counted(int(n_infinite), 'cell')}).")
            parsed = parsed.select(pl.when(~infinite).then(pl.all()).name.keep())
        if n_bounds := cells.count_bounds(parsed):
            notes.append(
                f"{quoted(name)}: a bound such as <0.01 counts as its number ({counted(n_bounds, 'cell')})."
            )
        return parsed

    def holds_dates(self, name: str) -> bool:
        column = self.column(name)
        if column.dtype == pl.String:
            first = cells.stripped(column.unique(maintain_order=True).head(1000)).drop_nulls()
            return len(first) > 0 and first.str.contains(_DATE).sum() > len(first) / 2
        return column.dtype in (pl.Date, pl.Datetime, pl.Time)

    def _decimal_mark(self, column: str, example: str, shown: set[str]) -> str:
        """The mark, where a cell such as `example` needs it and the column's other cells have `shown` theirs."""
        shown = shown or self._marks_shown
        usual = {",": ".", ";": ","}.get(self.separator or "")
        marks = {mark[-1] for mark in shown}
        if not marks and self.fitted_decimal:
            marks = {self.fitted_decimal}
            usual = self.fitted_decimal if self.separator != "," else usual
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
            'point or a thousands separator. Read it with decimal="." or decimal=",".'
        )

    @cached_property
    def _marks_shown(self) -> set[str]:
        texts = (column.unique() for column in self.frame if column.dtype == pl.String)
        return set().union(*map(spelling.marks_shown, texts))


def check_names(names: list[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has more than one column named {listed(repeated)}. Rename or remove one.")


def is_frame(source: Any) -> bool:
    """Whether `source` is a pandas, polars or Arrow frame."""
    return (
        isinstance(source, pl.DataFrame | pl.LazyFrame)
        or is_pandas(source)
        or hasattr(source, "column_names")
    )


def is_pandas(source: Any) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def table_of(source: Any, name: str) -> Table:
    """The table in a pandas, polars or Arrow frame."""
    source = source.collect() if isinstance(source, pl.LazyFrame) else source
    labels = source.columns if is_pandas(source) or isinstance(source, pl.DataFrame) else source.column_names
    names = [str(label).strip() for label in labels]
    check_names(names, name)
    if is_pandas(source):
        declared = [dtype.name == "category" for dtype in source.dtypes]
        columns = [_from_pandas(source.iloc[:, i]) for i in range(len(names))]
    else:
        columns = pl.DataFrame(source).get_columns()
        declared = [column.dtype in (pl.Categorical, pl.Enum) for column in columns]
    # Arrow and Parquet keep a pandas index under such a name.
    kept = (pair for pair in zip(names, columns, strict=True) if not pair[0].startswith("__index_level_"))
    frame = pl.DataFrame({label: _plain(column) for label, column in kept})
    return Table(frame, name, frozenset(label for label, flag in zip(names, declared, strict=True) if flag))


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.name == "category":
        levels = _from_pandas(column.cat.categories.to_series())
        return levels.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if column.dtype.name != "object" and not column.dtype.name.startswith(("interval", "period", "Sparse")):
        return pl.from_pandas(column)  # type: ignore[return-value]
    return series_of(column.astype(object).where(column.notna(), None).tolist())


def series_of(values: list[Any]) -> pl.Series:
    """A column from Python objects: of their type where they share one, else as they are written."""
    try:
        column = pl.Series(values)
        if column.dtype != pl.Object:
            return column
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if column.dtype == pl.Decimal:
        return column.cast(pl.String).cast(pl.Float64 if column.dtype.scale else pl.String)  # type: ignore[attr-defined]
    return column.fill_nan(None) if column.dtype.is_float() else column
