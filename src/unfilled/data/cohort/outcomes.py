"""Outcomes in the form that a task needs: as numbers, as an event within a time, or as a schedule to score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.clock import DAY, storable
from unfilled.data.cells.roles import Roles, Upcoming
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, counted, kw, listed, quoted, warn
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


def roles_with(cohort: CohortData, rule: Upcoming) -> Roles:
    """The cohort's roles, with `rule` as the last of their upcoming outcomes."""
    samples, roles = cohort.samples, cohort.roles
    if not all(isinstance(name, str) and name for name in (rule.name, rule.event, rule.until or rule.event)):
        raise InputError(
            f"with_outcome takes a name for the outcome, and the names of outcomes as {kw.event} and {kw.until}."
        )
    if rule.name in (*samples.outcomes, *samples.unreadable, *samples.store.variables):
        raise InputError(f"The data has {quoted(rule.name)} already. Give the new outcome another name.")
    cohort.prediction_clock().positive_length(rule.within, "within")
    others = (each for each in roles.upcoming if each.name != rule.name)
    return replace(roles, upcoming=(*others, rule._replace(within=storable(rule.within) or 0)))


def known(cohort: CohortData, rule: Upcoming) -> np.ndarray:
    """Which samples have the outcome. Refuses a cohort in which none has."""
    if not (kept := cohort.outcome(rule.name).is_not_null().to_numpy()).any():
        raise InputError(
            f"No sample is before {quoted(rule.event)} and followed for long enough. Check that {kw.event} holds times "
            f"on the events' clock, and {kw.within} and {kw.until}."
        )
    for doubt in _doubts(cohort, rule):
        warn(doubt)
    return kept


def _doubts(cohort: CohortData, rule: Upcoming) -> Iterator[str]:
    """Signs that the columns do not mean what they are taken to."""
    event, name, clock = cohort.moments(rule.event, "event"), quoted(rule.event), cohort.prediction_clock()
    stay, first = np.unique(cohort.stay_rows, return_index=True)
    filled = event[first][~np.isnan(event[first])]
    is_code = clock.numeric and len(filled) == len(stay) >= 20 and len(np.unique(filled)) <= 3
    advice = "It must be the event's time on the events' clock, and empty without one."
    if is_code:
        yield f"{name} has only the values {listed(np.unique(filled))}. {advice}"
    elif n_early := len(np.unique(cohort.stay_rows[event <= cohort.start])):
        yield f"{name} is at or before the start of {counted(n_early, 'stay')}, left out. {advice}"
    if clock.kind == "date" and len(filled) and not (filled % DAY).any() and (cohort.anchor % DAY).any():
        yield (
            f"{name} has no time of day, so each event counts from the midnight before it, and that day's samples are "
            "left out. Give it the time, if that is known."
        )
    if rule.until is None:
        return
    if n_open := int((np.isnan(cohort.moments(rule.until, "until")) & np.isnan(event)).sum()):
        yield (
            f"{counted(n_open, 'sample')} with neither {name} nor {quoted(rule.until)}, taken as followed for long "
            "enough. If they were not, fill in when follow-up ended."
        )


def schedule_of(cohort: CohortData, target: Any) -> Schedule | None:
    """When the samples are predicted, or `None` without `every=`.

    Times are in hours, or in the unit of a numeric clock.
    """
    clock, stay, every = cohort.store.clock, cohort.stay, cohort.every
    if clock is None or stay is None or every is None:
        return None
    rule, unit = cohort.rule_for(target), clock.shown_unit
    event = np.full(len(cohort), np.nan) if rule is None else cohort.moments(rule.event, "event")
    day = cohort.roles.day if clock.numeric else 24.0
    return Schedule(
        stay, (cohort.anchor - cohort.start) / unit, (event - cohort.start) / unit, every / unit, day
    )
