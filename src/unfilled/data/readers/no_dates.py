"""Emptying the cells that stand for "no date", in each column of times that a reader uses."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from unfilled.data.cells import placeholders, sentinels, times
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, name_key
from unfilled.errors import InputError, Suspicion, counted, listed, quoted

BIRTH = re.compile(r"birth|born|\bdob\b|brth")
_LAST_DAY = (99991231, "99991231")


@dataclass(frozen=True)
class NoDates:
    roles: Roles
    notes: Notes
    span: tuple[float, float] | None = None
    """The first and last of the events, once those are known."""

    def among(self, held: np.ndarray, name: str, source: str, *, births: bool = False) -> np.ndarray:
        """Which held dates of the column or variable `name` stand for none. They are counted in the notes."""
        names = dict.fromkeys([*self.roles.columns_of(name), name])
        stated = [value for each in names for value in sentinels.for_name(self.roles, each)]
        absent, doubtful = placeholders.find(held, self.span, stated, births=births)
        if absent.any():
            days = dict.fromkeys(map(placeholders.shown, np.unique(held[absent])))
            self.notes.append(
                f"{source}: in {quoted(name)}, {listed(days, 3)} stands for no date, so counts as missing "
                f"({counted(int(absent.sum()), 'cell')})."
            )
        for day in doubtful:
            column = next(iter(names))
            message = (
                f"{source}: {quoted(column)} is {day} far more often than any other date. If that stands for "
                f"no date, pass missing={{{quoted(column)}: {quoted(day)}}}."
            )
            self.notes.suspicions.append(Suspicion(column, message))
        return absent

    def emptied(self, table: Table, names: set[str]) -> Table:
        """`table` without the placeholders in those of these columns that hold dates."""
        for name in table.columns:
            if name not in names or (held := dates_in(table, name)) is None:
                continue
            births = name == self.roles.birth or BIRTH.search(name_key(name)) is not None
            if (absent := self.among(held, name, table.name, births=births)).any():
                column = pl.when(~pl.Series(absent)).then(table.frame[name]).alias(name)
                table = replace(table, frame=table.frame.with_columns(column))
        return table


def dates_in(table: Table, name: str) -> np.ndarray | None:
    """A column as held dates; `None` if it holds other things. What cannot be read is refused where it is used."""
    column = table.column(name)
    is_digits = (column.dtype.is_numeric() or column.dtype == pl.String) and column.max() in _LAST_DAY
    if not (is_digits or table.holds_dates(name)):
        return None
    try:
        held, clock = times.read_times(table, name, lenient=True)
    except InputError:
        return None
    return np.where(np.isinf(held), np.nan, held) if clock is not None and "date" in clock.kind else None
