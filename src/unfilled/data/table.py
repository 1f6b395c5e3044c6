"""One source's rows, with what an error needs in order to point at a cell."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from unfilled.data import cells, spelling
from unfilled.data.notes import Notes
from unfilled.errors import InputError, choices, counted, listed, quoted

_DATE = r"^(?:\d{4}[-/]\d{1,2}[-/]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4})(?:[T ].*)?$"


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
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str, role: str | None = None) -> pl.Series:
        if name not in self.frame.schema:
            wanted = f" for {role}=" if role else ""
            raise InputError(
                f"{self.name} has no column {quoted(name)}{wanted}. {choices(name, self.columns)}"
            )
        return self.frame[name]

    def take(self, rows: np.ndarray) -> "Table":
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
        return cells.parse(column, lambda example: self._decimal_mark(column.name, example))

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
            first = cells.stripped(column.drop_nulls().head(1000)).drop_nulls()
            return len(first) > 0 and first.str.contains(_DATE).sum() > len(first) / 2
        return column.dtype in (pl.Date, pl.Datetime, pl.Time)

    def _decimal_mark(self, column: str, example: str) -> str:
        if self.decimal is not None:
            return self.decimal
        if len(self._marks_shown) == 1:
            return next(iter(self._marks_shown))
        if self.separator == "," or ("," not in example and not self._marks_shown):
            return "."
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
    names = [str(label).strip() for label in getattr(source, "column_names", None) or source.columns]
    check_names(names, name)
    if is_pandas(source):
        declared = [dtype.name == "category" for dtype in source.dtypes]
        columns = [_from_pandas(source.iloc[:, i]) for i in range(len(names))]
    else:
        columns = pl.DataFrame(source).get_columns()
        declared = [column.dtype in (pl.Categorical, pl.Enum) for column in columns]
    frame = pl.DataFrame({label: _plain(column) for label, column in zip(names, columns, strict=True)})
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
