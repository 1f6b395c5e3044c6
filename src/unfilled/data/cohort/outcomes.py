"""Outcomes in the form that a task needs: as numbers, or as a schedule to score."""

from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, quoted
from unfilled.metrics.alerts import Schedule


def numbers_in(column: pl.Series, cohort: CohortData, way_out: str) -> np.ndarray:
    """An outcome as numbers, with NaN where it is empty. A duration is a number of days."""
    if column.dtype in (pl.Date, pl.Datetime, pl.Time) or column.dtype.is_nested():
        raise InputError(f"Outcome {quoted(column.name)} holds {column.dtype} values, not numbers. {way_out}")
    parsed = outcome_table(column, cohort).parse(column)
    if len(words := parsed["word"].filter(parsed["word"].str.contains(r"\D"))):
        raise InputError(
            f"Outcome {quoted(column.name)} holds {quoted(words[0])}, which is not a number. Correct it. {way_out}"
        )
    return parsed["number"].to_numpy()


def schedule_of(cohort: CohortData, target: Any) -> Schedule | None:
    """When the samples are predicted, or `None` without `every=`.

    Times are in hours, or in the unit of a numeric clock.
    """
    clock = cohort.store.clock
    stay = cohort.stay
    every = cohort.every
    if clock is None or stay is None or every is None:
        return None
    rule = cohort.rule_for(target)
    unit = clock.shown_unit
    ahead = np.nan if rule is None else cohort.ahead(rule.events, "event", recurrent=rule.recurrent)
    event = cohort.anchor + ahead
    day = cohort.roles.day if clock.numeric else 24.0
    return Schedule(
        stay,
        (cohort.anchor - cohort.start) / unit,
        (event - cohort.start) / unit,
        every / unit,
        day,
        rule is None,
    )
