"""The table that `codes=` gives."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.codes import Code
from unfilled.data.cells.results import unit_key
from unfilled.data.cells.table import Table
from unfilled.data.formats import sources
from unfilled.data.formats.header import Spelling
from unfilled.errors import InputError, listed, quoted


def read_codes(source: Any, spelling: Spelling) -> tuple[tuple[Any, ...], ...]:
    """The fields of a `Code` for each row. A dict is from code to name."""
    if isinstance(source, Mapping):
        source = pl.DataFrame({"code": map(str, source), "name": map(str, source.values())}, strict=False)
    table = sources.load(
        source, "The codes table", spelling.for_side_tables(), Code._fields, verbatim=["code"]
    )
    if len(table.columns) == 2 and "code" not in table.columns:
        table = table.renamed(dict(zip(table.columns, Code._fields, strict=False)))
    if not {"code", "name"} <= set(table.columns) or not len(table):
        raise InputError(
            f'{table.name} needs rows under the columns "code" and "name", and may have "unit", "scale", "offset", '
            f'"low" and "high". It has {listed(table.columns)}.'
        )
    fields = {name: _field(table, name) for name in Code._fields if name in table.columns}
    rows: dict[tuple[str, str], Code] = {}
    for at, values in enumerate(pl.DataFrame(fields).iter_rows(named=True)):
        row = Code(**{name: value for name, value in values.items() if value is not None})
        if row.low is not None and row.high is not None and row.low > row.high:
            raise InputError(f"{table.where(at)}: low is above high. Correct them.")
        if rows.setdefault((row.code, unit_key(row.unit)), row) != row:
            raise InputError(
                f"{table.where(at)}: code {quoted(row.code)} already has a different row. Keep one."
            )
    return tuple(map(tuple, rows.values()))


def _field(table: Table, name: str) -> pl.Series:
    column = table.column(name)
    if name == "unit":
        return cells.stripped(column.cast(pl.String))
    if name in ("code", "name"):
        keys, which = ids.keys_of(table, name, "variable", needed=False)
        if (which < 0).any():
            raise InputError(f"{table.where(int(which.argmin()))}: the {name} is empty. Fill it in.")
        return keys.gather(which)
    parsed = table.parse(column)
    is_wrong = parsed["word"].str.contains(r"\D") | column.cast(pl.String).str.contains(cells.FAILED_FORMULA)
    if name in ("scale", "offset"):
        is_wrong |= parsed["number"].is_infinite()
    if len(wrong := is_wrong.arg_true()):
        raise InputError(
            f"{table.where(wrong[0])}: {name} is {quoted(column[wrong[0]])}. Write it as a number."
        )
    return parsed["number"].replace([float("inf"), -float("inf")], None)
