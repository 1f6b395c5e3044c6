"""The rows of a table that must stay on one side of a split, although nobody named their groups."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unfilled.checks import leaks
from unfilled.data.cells import ids
from unfilled.data.cells.identifiers import is_id
from unfilled.data.cells.table import ONE_FILE_EACH, Table
from unfilled.data.cohort.store import Store
from unfilled.errors import counted, quoted

_MANY_FILES = 10

_SURPRISE = np.log(100)
"""Equal rows are copies if a table of their size would hold such a pair by chance less than once in 100."""


def found_groups(
    table: Table, store: Store, index: Mapping[str, np.ndarray], *, has_ids: bool
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """For each row, the first that shares its id or file or is its copy, and notes; `None` if no two are linked.

    `index` has the keys of each named level of a pandas index.
    """
    inputs = [name for name in table.columns if name in store.columns]
    if len(table) < 2 or not inputs:
        return None, ()
    links, notes, measured = [], [], []
    keys = {name: own for name, own in index.items() if is_id(name, own.max() + 1, len(own))}
    for name in inputs:
        column = table.column(name)
        if is_id(name, n_distinct := column.n_unique(), column.count()):
            keys[name] = ids.keys_of(table, name, "id", needed=False)[1]
        elif n_distinct < len(table) or not _numbers_the_rows(table.typed(column)):
            measured.append(name)
    for name, own in keys.items():
        if (first := _first_alike(own)) is not None:
            links.append(first)
            notes.append(f"{quoted(name)} repeats, so the rows of each of its values are one group.")
    if _MANY_FILES <= len(table.sources) < len(table) and not has_ids:
        source = np.searchsorted([place.before for place in table.sources], table.line_numbers)
        links.append(np.searchsorted(source, source))
        notes.append(
            f"Each of the {len(table.sources):,} files may be one patient's, so its rows are one group.{ONE_FILE_EACH}"
        )
    if measured and (first := _first_copies(table.frame[measured])) is not None:
        links.append(first)
        n_copies = int((first != np.arange(len(table))).sum())
        notes.append(f"An earlier row is copied in {counted(n_copies, 'row')}. Copies are one group.")
    return _joined(links) if links else None, tuple(notes)


def _numbers_the_rows(column: pl.Series) -> bool:
    """Whether a column without repeats is a row number or a label, which a model does not use and copies differ in."""
    return not column.dtype.is_numeric() or leaks.is_serial(column.drop_nulls().cast(pl.Float64).to_numpy())


def _first_alike(keys: np.ndarray) -> np.ndarray | None:
    """The first row with each row's key, where -1 is like no other; `None` if no key repeats."""
    rows = np.arange(len(keys))
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    first = np.where(keys < 0, rows, first[which])
    return None if (first == rows).all() else first


def _first_copies(frame: pl.DataFrame) -> np.ndarray | None:
    """`_first_alike` for equal rows whose values are too rare to be equal by chance."""
    _, first, which = np.unique(frame.hash_rows().to_numpy(), return_index=True, return_inverse=True)
    if len(first) == len(frame):
        return None
    # The chance that another row has the same value is that value's share among the different rows. Gaps
    # come together, so they prove nothing.
    different = frame[first]
    shares = different.select(
        pl.when(pl.col(name).is_not_null()).then(pl.len().over(name) / len(first)).log().alias(name)
        for name in frame.columns
    )
    log_chance = shares.sum_horizontal().to_numpy() + 2 * np.log(len(first)) - np.log(2)
    return _first_alike(np.where(log_chance[which] < -_SURPRISE, which, -1))


def _joined(links: list[np.ndarray]) -> np.ndarray:
    """The first row that each row reaches by any chain of `links`."""
    n_rows, targets = len(links[0]), np.concatenate(links)
    sources = np.tile(np.arange(n_rows), len(links))
    graph = coo_array((np.ones(len(targets)), (sources, targets)), shape=(n_rows, n_rows))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]
