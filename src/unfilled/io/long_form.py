"""Events in long form: each row names its variable."""

from collections.abc import Collection

import numpy as np
import polars as pl

from unfilled.data import ids, selection
from unfilled.data.notes import Notes
from unfilled.data.roles import Roles
from unfilled.data.store import HAPPENED, Store, StoreBuilder
from unfilled.data.table import Table
from unfilled.data.vocabulary import Vocabulary
from unfilled.errors import listed
from unfilled.io.subjects import Joined


def variable_of_rows(table: Table, column: str, notes: Notes) -> pl.Series:
    keys, rows = ids.keys_of(table, column, "variable")
    alike = keys.filter(keys.str.to_lowercase().str.strip_chars_end(".").is_duplicated())
    if len(alike):
        notes.warn(
            f"Kept apart although nearly alike: {listed(alike)}. If they are one variable, spell it one way."
        )
    return keys.gather(rows)


def add_rows(
    builder: StoreBuilder,
    events: Joined,
    time: np.ndarray,
    variable: pl.Series,
    *,
    roles: Roles,
    reserved: Collection[str | None],
    notes: Notes,
) -> None:
    """A row without a value is kept as "happened". A model finds whether that is an event or a gap."""
    table = events.table
    if unused := [name for name in table.columns if name not in reserved and name not in roles.outcomes]:
        notes.append(f"{table.name}: columns without a role, set aside: {listed(unused)}.")
    if roles.value is not None:
        cells = table.values(table.column(roles.value, "value").name, notes)
    else:
        cells = pl.DataFrame(schema={"number": pl.Float64, "word": pl.String}).clear(len(table))
        if left := [name for name in unused if name not in roles.exclude]:
            notes.warn(
                f"Without value=, every event only means that it happened. Is the value in {listed(left)}?"
            )
    cells = cells.with_columns(
        word=cells["word"].set(cells["word"].is_null() & cells["number"].is_null(), HAPPENED)
    )
    chosen = variable.is_in(
        [name for name in variable.unique() if selection.is_input(name, roles)]
    ).to_numpy()
    builder.add(np.where(chosen, events.subject, -1), time, variable, cells)


def gap_codes(store: Store, fitted: Vocabulary) -> np.ndarray:
    """Which codes are an empty result of a variable that has values. Those start no window."""
    empty = np.array([word == HAPPENED for word in store.code_word], dtype=bool)
    valued = np.isin(np.arange(len(store.variables)), store.code_variable[~empty])
    known = {variable.name: variable.kind != "event" for variable in fitted.variables}
    valued = np.array(
        [known.get(name, flag) for name, flag in zip(store.variables, valued, strict=True)], dtype=bool
    )
    return empty & valued[store.code_variable]
