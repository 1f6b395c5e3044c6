"""Ids from the names of files, and the column of another table that holds those names."""

from dataclasses import replace

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.table import Table
from unfilled.data.formats.files import ENDINGS
from unfilled.errors import InputError, listed, quoted


def of_rows(table: Table) -> pl.Series:
    stems = [place.stem for place in table.sources]
    if None in stems:
        raise InputError(
            f"{table.name} is not from a file, so no name can give its id. Name a column with id=."
        )
    return pl.Series(stems).gather(
        np.searchsorted([place.before for place in table.sources], table.line_numbers) - 1
    )


def matched(table: Table, id: str, events: Table) -> Table:
    """With the column that holds most of the names of the events' files as the id."""
    names = ids.keys_of(events, id, "id")[0]
    options = {
        quoted(column.name): cells.as_names(column).str.replace(ENDINGS, "")
        for column in table.frame
        if column.dtype == pl.String or column.dtype.is_numeric()
    }
    if len(table.sources) > 1:
        options["the name of each file"] = of_rows(table).alias(id)
    found = {
        key: int(ids.respelled(each.drop_nulls().unique(), names).is_in(names.implode()).sum())
        for key, each in options.items()
    }
    if not any(found.values()):
        raise InputError(
            f"{table.name} has no column with the names of the events' files, such as {listed(names.head(2))}. Add one."
        )
    best, *rest = sorted(found, key=lambda key: -found[key])
    # A column that counts the rows holds all of 1, 2, 3, ..., and may beat the id where some have no row.
    if rivals := [
        key
        for key in rest
        if found[key] >= max(0.8 * found[best], 2) and not options[key].equals(options[best])
    ]:
        raise InputError(
            f"{table.name}: both {best} and {rivals[0]} hold names of the events' files. Name the right one "
            "with id=, beside the file names."
        )
    frame = table.frame.drop(options[best].name, strict=False).with_columns(options[best].alias(id))
    return replace(table, frame=frame).noting(f"{table.name}: the id is taken from {best}.")
