"""From a source's codes and units to variables: selected, merged, converted, bounded, and kept apart by unit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product

import numpy as np
import polars as pl

from unfilled.data.cells.cells import distinct, distinct_pairs
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import matches
from unfilled.data.cells.results import unit_key, units
from unfilled.data.cells.roles import Code, Roles
from unfilled.errors import counted, listed


class Codes:
    """The rows of `codes=`, to be looked up by code and unit."""

    def __init__(self, rows: Iterable[Code], literal: Collection[str] = ()) -> None:
        self._rows = {(row.code, unit_key(row.unit)): row for row in rows}
        wild = {code for code, _ in self._rows if "*" in code and code not in literal}
        self._patterns = sorted(wild, key=lambda code: (-len(code.replace("*", "")), code))

    def find(self, code: str, unit: str = "") -> Code | None:
        """The row for a code in a unit. Without `codes=`, every code stands for itself.

        Its own row wins over a pattern's, and a longer pattern over a shorter.
        """
        if not self._rows:
            return Code(code, code)
        units = (unit_key(unit), "")
        for key in product((code, code.removesuffix(".0")), units):
            if key in self._rows:
                return self._rows[key]
        keys = product((each for each in self._patterns if matches(each, code)), units)
        return next((self._rows[key]._replace(code=code) for key in keys if key in self._rows), None)


def _by_stated_units(
    cells: pl.DataFrame, rows: Sequence[Code], which: np.ndarray | int, roles: Roles
) -> tuple[pl.DataFrame, Sequence[Code], np.ndarray | int]:
    """The arguments of `converted`, with each cell that states a unit under the row of `codes=` for it.

    A cell that is so converted loses its word.
    """
    if not roles.codes or not cells["word"].count():
        return cells, rows, which
    words, word = distinct(cells["word"])
    stated, unit = distinct(units(words))
    if not stated.count():
        return cells, rows, which
    pairs, which = distinct_pairs(which, unit[word])
    lookup = Codes(roles.codes, roles.literal)
    with_units = {row.code for row in roles.codes if row.unit}
    found = []
    is_settled = []
    for row, text in ((rows[at], stated[unit_at]) for at, unit_at in pairs):
        found.append(row if text is None or row.unit else lookup.find(row.code, text) or row)
        is_converted = row.code in with_units or (row.scale, row.offset) != (1, 0)
        is_settled.append(text is not None and is_converted)
    return cells.with_columns(cells["word"].set(pl.Series(np.array(is_settled)[which]), None)), found, which


def converted(
    cells: pl.DataFrame, rows: Sequence[Code], which: np.ndarray | int, roles: Roles, notes: Notes
) -> pl.DataFrame:
    """Convert `cells` (number, word), each by `rows[which]`. One out of bounds gets the number NaN."""
    cells, rows, which = _by_stated_units(cells, rows, which, roles)
    if not any(row.converts for row in rows):
        return cells
    scale, offset, low, high = np.array([row[3:] for row in rows], dtype=np.float64).T
    number = cells["number"].to_numpy(writable=True)
    number *= scale[which]
    number += offset[which]
    # With some slack, so that a converted bound is still within the range.
    low = low - 1e-9 * np.abs(low)
    high = high + 1e-9 * np.abs(high)
    if (outside := (number < low[which]) | (number > high[which])).any():
        names = sorted({rows[at].name for at in np.unique(np.broadcast_to(which, len(number))[outside])})
        notes.append(
            f"Outside low and high, {counted(int(outside.sum()), 'value')} of {listed(names)} set aside."
        )
    return cells.with_columns(number=pl.Series(number).fill_nan(None).set(pl.Series(outside), np.nan))


def by_unit(
    pairs: Iterable[tuple[str, str]], fitted: Iterable[tuple[str, str]]
) -> tuple[dict[tuple[str, str], str], tuple[tuple[str, str], ...]]:
    """The unit to add to the name of each (code, unit) that is kept apart, and the units for a model to keep.

    A code with one unit has its plain name in that unit, and so has a row without a unit. A model's units
    decide for the codes that it knows, so that a file wholly in another unit is not taken for the same.
    """
    pairs = sorted(pair for pair in pairs if pair[1])
    known = defaultdict[str, dict[str, str]](dict)
    for code, unit in fitted:
        known[code][unit_key(unit)] = unit
    for code, unit in [pair for pair in pairs if pair[0] not in known]:
        known[code].setdefault(unit_key(unit), unit)
    apart = {
        (code, unit): known[code].get(unit_key(unit), unit)
        for code, unit in pairs
        if list(known[code]) != [unit_key(unit)]
    }
    return apart, tuple((code, unit) for code, units in known.items() for unit in units.values())
