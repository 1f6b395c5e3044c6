"""Several tables as one, matched by column name. Each keeps its own way of writing numbers and dates."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids, times
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.results import unit_key
from unfilled.data.cells.table import Table, check_width
from unfilled.errors import InputError, counted, listed, quoted

_MOST_APART = 100
"""More parts than this come from one export, so what any of them shows of its spelling holds for all."""
_MOST_NOTES = 12


def stack(parts: list[Table], id: str | None) -> Table:
    if len(parts) == 1:
        return parts[0]
    name = f"{parts[0].name} and {counted(len(parts) - 1, 'more source')}"
    _check_units(parts)
    apart = len(parts) <= _MOST_APART
    frames = [_respelled(part) if apart else part.frame for part in parts]
    found = defaultdict(list)
    for column in (column for frame in frames for column in frame):
        found[column.name].append(column)
    check_width(len(found), name)
    if id is not None and id in found and apart:
        found[id] = _padded_alike(found[id])
    alike = {label: iter(of_one_type(columns, name)) for label, columns in found.items()}
    frames = [pl.DataFrame([next(alike[label]) for label in frame.columns]) for frame in frames]
    befores = np.cumsum([0, *(max(p.line_numbers.max(initial=0), p.sources[-1].before) + 1 for p in parts)])
    orders = {times.day_first_in(part) for part in parts if apart} - {None}
    placed = list(zip(parts, befores.tolist(), strict=False))
    return replace(
        parts[0],
        frame=pl.concat(frames, how="diagonal"),
        name=name,
        categorical=frozenset().union(*(part.categorical for part in parts)),
        glossary=Glossary.merged(part.glossary for part in parts),
        repeated=frozenset().union(*(part.repeated for part in parts)),
        lines=np.concatenate([part.line_numbers + before for part, before in placed]),
        origins=tuple(
            at._replace(before=at.before + before) for part, before in placed for at in part.sources
        ),
        decimal="." if apart else parts[0].decimal,
        separator=parts[0].separator if len({part.separator for part in parts}) == 1 else None,
        empty_lines=None,
        has_typed_numbers=False,
        day_first=orders.pop() if len(orders) == 1 else None,
        read=tuple(_first_few([line for part in parts for line in part.read], "sources")),
        notes=_first_few([note for part in parts for note in part.notes], "notes like these"),
        warnings=tuple(_first_few([note for part in parts for note in part.warnings], "warnings like these")),
        set_aside=tuple({name: None for part in parts for name in part.set_aside}),
    )


def _padded_alike(columns: list[pl.Series]) -> list[pl.Series]:
    texts = [
        column.unique().drop_nulls().str.strip_chars() for column in columns if column.dtype == pl.String
    ]
    if not (padded := [text for text in texts if text.str.contains(r"^0\d").any()]):
        return columns
    like = pl.concat(padded).unique()
    found = []
    for column in columns:
        values, which = cells.distinct(column)
        found.append(ids.respelled(cells.as_names(values), like).gather(which).alias(column.name))
    return found


def _check_units(parts: list[Table]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for part, (name, unit) in ((each, pair) for each in parts for pair in each.units):
        known, source = first.setdefault(name, (unit, part.name))
        if unit_key(known) != unit_key(unit):
            raise InputError(
                f"Column {quoted(name)} is in {quoted(known)} in {source}, but in {quoted(unit)} in {part.name}. "
                "Convert one, or give it another name."
            )


def _first_few(notes: list[str], what: str) -> list[str]:
    rest = len(notes) - _MOST_NOTES
    return notes if rest <= 1 else [*notes[:_MOST_NOTES], f"There are {rest:,} more {what}."]


def plain(table: Table) -> Table:
    """The table in a form whose columns can go into another."""
    return replace(table, frame=_respelled(table), decimal=".", has_typed_numbers=False)


def _respelled(table: Table) -> pl.DataFrame:
    """The table's frame with dates as their type, and numbers with a decimal point and no other mark."""

    def respelled(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String or column.name in table.verbatim:
            return column
        if (typed := times.typed_if_dates(table, column.name)).dtype != pl.String:
            return typed
        return table.with_points(column)

    return pl.DataFrame([respelled(column) for column in table.frame])


def end_to_end(frames: list[pl.DataFrame], source: str) -> pl.DataFrame:
    """Frames with the same columns as one. A database may have given a column another type in each."""
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    return pl.DataFrame([pl.concat(of_one_type(list(own), source)) for own in zip(*frames, strict=True)])


def of_one_type(columns: list[pl.Series], source: str) -> list[pl.Series]:
    """The columns in a type that holds them all: as text, unless they are all numbers or alike dates."""
    dtypes = {column.dtype for column in columns if column.dtype != pl.Null}
    zones = {getattr(dtype, "time_zone", None) is None for dtype in dtypes}
    if len(dtypes) <= 1:
        return [column.cast(next(iter(dtypes), pl.Null())) for column in columns]
    if all(dtype.is_integer() for dtype in dtypes) and pl.UInt64 not in dtypes:
        return [column.cast(pl.Int64) for column in columns]
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) and len(zones) == 1:
        return [column.cast(pl.Datetime("us", None if True in zones else "UTC")) for column in columns]
    if all(dtype == pl.Duration for dtype in dtypes):
        return [column.cast(pl.Duration("us")) for column in columns]
    if any(dtype.is_nested() or dtype in (pl.Binary, pl.Object) for dtype in dtypes):
        raise InputError(
            f"{source}: column {quoted(columns[0].name)} comes in types that do not go together "
            f"({listed(sorted(map(str, dtypes)))}). Give it one type, or remove it."
        )
    return [cells.as_text(column) for column in columns]
