"""Outcomes that must be numbers or times. A cohort keeps them as they were written, until one is asked for."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.errors import InputError, quoted

if TYPE_CHECKING:
    from unfilled.data.cohort.samples import CohortData


def outcome_table(column: pl.Series, cohort: "CohortData") -> Table:
    roles = cohort.roles
    return Table(
        column.to_frame(), "The outcomes", decimal=roles.decimal, fitted=Roles(time_format=roles.time_format)
    )


def numbers_in(column: pl.Series, cohort: "CohortData", way_out: str) -> np.ndarray:
    """NaN where the outcome is empty. A duration is a number of days."""
    if column.dtype in (pl.Date, pl.Datetime, pl.Time) or column.dtype.is_nested():
        raise InputError(f"Outcome {quoted(column.name)} holds {column.dtype} values, not numbers. {way_out}")
    parsed = outcome_table(column, cohort).parse(column)
    if len(words := parsed["word"].filter(parsed["word"].str.contains(r"\D"))):
        raise InputError(
            f"Outcome {quoted(column.name)} holds {quoted(words[0])}, which is not a number. Correct it. {way_out}"
        )
    return parsed["number"].to_numpy()
