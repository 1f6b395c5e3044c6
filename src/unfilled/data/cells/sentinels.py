"""Values such as -1 or 999 that stand for "missing": removing those that the user names, and spotting others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.clock import plain_number
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.errors import counted, kw, listed

_USUAL = {0.0, -1.0, -2.0, -8.0, 99.9, 999.9} | {
    sign * float(digit * n) for sign in (1, -1) for digit in "789" for n in range(1 + (digit != "9"), 8)
}
_MOST_CODES = 6
_FEWEST_OF_A_USUAL_CODE = 3
_FEWEST_OF_ANY_CODE = 5


def marked(table: Table, column: pl.Series, values: Sequence[str]) -> pl.Series:
    """Which cells hold any of `values`, as that text or as that number in any spelling."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return column.is_null() & False
    distinct, which = cells.distinct(column)
    text = cells.tidied(distinct.cast(pl.String)).str.to_lowercase()
    found = text.is_in([value.lower() for value in values]).fill_null(False)
    if column.dtype.is_temporal():
        found |= text.str.replace(r" 00:00:00(?:\.0+)?$", "").is_in(values).fill_null(False)
    elif numbers := [number for value in values if (number := plain_number(value)) is not None]:
        parsed = table.parse(distinct)
        is_bound = parsed["word"].str.contains(r"\D").fill_null(False)
        if column.dtype == pl.Float32:
            numbers = np.array(numbers, dtype=np.float32).tolist()
        found |= parsed["number"].is_in(numbers).fill_null(False) & ~is_bound
    return found.gather(which)


def for_name(roles: Roles, name: str, *, general: bool = True) -> list[str]:
    """The values that mean "missing" for a column or code, also under the name that `codes=` gives it."""
    names = {name, *(row.name for row in roles.codes if row.code == name)}
    return [value for owner, value in roles.missing if owner in names or (general and owner is None)]


def blanked(table: Table, roles: Roles, notes: Notes) -> Table:
    """`table` without the values of `missing=`.

    Those for all columns spare the columns with a role, such as ids and times.
    """
    if not roles.missing:
        return table
    columns = []
    reserved = roles.reserved
    counts = {}
    for column in table.frame:
        values = for_name(roles, column.name, general=column.name not in reserved)
        if values and column.name not in roles.exclude and (found := marked(table, column, values)).any():
            counts[column.name] = int(found.sum())
            column = cells.emptied(column, found)
        columns.append(column)
    note(counts, notes)
    return replace(table, frame=pl.DataFrame(columns))


def note(counts: dict[str, int], notes: Notes) -> None:
    if counts:
        notes.append(
            f"By {kw.missing}, {counted(sum(counts.values()), 'cell')} of {listed(counts)} set aside."
        )


def likely(values: np.ndarray) -> list[float]:
    """The usual codes that lie at either end of `values`, well apart from the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    return [
        float(distinct[at])
        for at in (0, -1)
        if len(distinct) > 2 and distinct[at] in _USUAL and _is_apart(distinct[at], counts[at], values)
    ]


def _is_apart(code: float, count: int, values: np.ndarray) -> bool:
    rest = values[values != code]
    nearest, low, high, farthest = np.quantile(rest, [0.002, 0.05, 0.95, 0.998])
    if code < 0 <= nearest:
        # Beside 0 and 1 alone, a common -1 is as likely to be a third level.
        return code < -2 or (count > 1 and (high > 2 or count < len(values) / 10))
    gap = max(nearest - code, code - farthest)
    span = max(high - low, 1e-9)
    least_gap = span / 2 if code == 0 and len(np.unique(rest)) > 10 else max(span, 2)
    return bool(gap > least_gap and (code != 0 or count > 1))


def spikes(values: np.ndarray, is_column: bool = True) -> list[float]:
    """The values at either end that repeat, and lie too far from all others to be measurements.

    Zero is never among them, since a dose or a count is often 0 and otherwise large. A single digit can be
    only in a column: among thousands of coded variables, some scale always skips to 9.

    >>> ages = np.arange(20.0, 90)
    >>> spikes(np.append(ages, [-9, -8, 999] * 3)), spikes(np.append(ages, [0, 99] * 3))
    ([-9.0, -8.0, 999.0], [])
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_usual = np.isin(distinct, list(_USUAL)) | _is_nearly_nines(distinct)
    is_candidate = (distinct != 0) & (is_usual | (counts >= _FEWEST_OF_ANY_CODE))
    is_candidate &= is_column | (distinct < 0) | (distinct > 9)
    most = min(_MOST_CODES, len(distinct) - 2)
    # Codes come in families, such as 888 and 999, so the most that are apart together are taken.
    ends = [(low, high) for low in range(most + 1) for high in range(most + 1 - low) if low + high]
    for n_low, n_high in sorted(ends, key=sum, reverse=True):
        codes = [*range(n_low), *range(len(distinct) - n_high, len(distinct))]
        rest = distinct[n_low : len(distinct) - n_high]
        if is_candidate[codes].all() and counts[codes].max() >= _FEWEST_OF_A_USUAL_CODE:
            share = counts[codes].sum() / len(values)
            if all(_is_far(distinct[at], rest, share, is_usual=is_usual[at]) for at in codes):
                return distinct[codes].tolist()
    return []


def _is_nearly_nines(values: np.ndarray) -> np.ndarray:
    """Which values are such as 98, 997 and -9996. Surveys use one for each reason of a gap."""
    size = np.abs(values).clip(1, 1e15)
    below = 10 ** np.ceil(np.log10(size)) - size
    return (size > 90) & np.isin(below, (1, 2, 3, 4))


def _is_far(code: float, rest: np.ndarray, share: float, *, is_usual: bool) -> bool:
    """Whether a code is out of place beside the sorted, distinct values of the `rest`."""
    gap = max(rest[0] - code, code - rest[-1])
    span = rest[-1] - rest[0]
    if not is_usual:
        return len(rest) > 10 and gap > 10 * span
    if code < 0 <= rest[0]:
        # One step below a scale of whole numbers may be its lowest step.
        is_scale = (rest % 1 == 0).all() and gap <= 2
        return bool((len(rest) > 10 and not is_scale) or gap > max(span / 2, 2))
    return bool(gap > max(span * (0.75 if share >= 0.02 else 2), 2))
