"""Which rows of the events hold which input, in long or in wide form."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.codes import Codes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.data.cohort import selection
from unfilled.data.readers.long_form import LongForm


@dataclass(eq=False)
class EventInputs:
    """The inputs in each row of the events. Nothing is computed until it is asked for, which is seldom."""

    table: Table
    roles: Roles
    long: LongForm | None

    @cached_property
    def columns(self) -> dict[str, str]:
        """In wide form, each column that is an input, with the name of its variable."""
        table = self.table
        chosen, _ = selection.input_columns(table, self.roles, Codes(self.roles.codes, self.roles.literal))
        usable = (name for name in chosen if table.frame[name].dtype != pl.Object)
        return {name: chosen[name].name for name in usable if not table.holds_dates(name)}

    @cached_property
    def names(self) -> list[str]:
        return sorted(set(self.columns.values() if self.long is None else self.long.names))

    def parts(self) -> Iterator[tuple[str | None, np.ndarray, np.ndarray]]:
        """Each column of values, with the position in `names` of each row's variable, and which rows hold an input."""
        position = {name: at for at, name in enumerate(self.names)}
        if (long := self.long) is not None:
            of_kind = np.array([position[name] for name in long.names], dtype=long.which.dtype)
            yield None, of_kind[long.which], long.is_input[long.which]
            return
        for column, name in self.columns.items():
            yield column, np.broadcast_to(position[name], len(self.table)), filled(self.table.frame[column])

    def count(self, rows: np.ndarray) -> np.ndarray:
        """For each of `names`, how many values it has in the rows under this mask."""
        counts = np.zeros(len(self.names), dtype=np.int64)
        for _, variable, own in self.parts() if rows.any() else ():
            counts += np.bincount(variable[own & rows], minlength=len(counts))
        return counts

    def names_in(self, rows: np.ndarray) -> set[str]:
        return {self.names[at] for at in np.flatnonzero(self.count(rows))}

    def rows_of(self, names: set[str] | None = None) -> np.ndarray:
        """Which rows hold one of these inputs, or any."""
        is_wanted = np.array([names is None or name in names for name in self.names], dtype=bool)
        found = np.zeros(len(self.table), dtype=bool)
        for _, variable, own in self.parts():
            found |= own & is_wanted[variable]
        return found


def filled(column: pl.Series) -> np.ndarray:
    """Which cells hold something."""
    if column.dtype != pl.String:
        return cells.is_filled(column).to_numpy()
    return (~column.str.strip_chars().is_in(cells.MISSING)).fill_null(False).to_numpy()
