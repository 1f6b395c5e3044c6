"""Outcomes of the form "the event comes within this long of the prediction time"."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from unfilled.data.cells import times
from unfilled.data.cells.clock import DAY, Clock, storable
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.roles import Roles, Upcoming
from unfilled.data.cohort.targets import outcome_table
from unfilled.errors import InputError, counted, listed, quoted, warn

if TYPE_CHECKING:
    from unfilled.data.cohort.samples import CohortData


def roles_with(cohort: "CohortData", rule: Upcoming) -> Roles:
    """The cohort's roles, with `rule` as the last of their upcoming outcomes."""
    samples, roles = cohort.samples, cohort.roles
    if not all(isinstance(name, str) and name for name in (rule.name, rule.event, rule.until or rule.event)):
        raise InputError(
            "with_outcome takes a name for the outcome, and the names of outcomes as event= and until=."
        )
    if rule.name in (*samples.outcomes, *samples.unreadable, *samples.store.variables):
        raise InputError(f"The data has {quoted(rule.name)} already. Give the new outcome another name.")
    _clock(cohort).positive_length(rule.within, "within")
    others = (each for each in roles.upcoming if each.name != rule.name)
    return replace(roles, upcoming=(*others, rule._replace(within=storable(rule.within) or 0)))


def known(cohort: "CohortData", rule: Upcoming) -> np.ndarray:
    """Which samples have the outcome. Refuses a cohort in which none has."""
    if not (kept := outcome(cohort, rule).is_not_null().to_numpy()).any():
        raise InputError(
            f"No sample is before {quoted(rule.event)} and followed for long enough. Check that event= holds times "
            "on the events' clock, and within= and until=."
        )
    for doubt in _doubts(cohort, rule):
        warn(doubt)
    return kept


def _doubts(cohort: "CohortData", rule: Upcoming) -> Iterator[str]:
    """Signs that the columns do not mean what they are taken to."""
    event, name, clock = moments(cohort, rule.event, "event"), quoted(rule.event), _clock(cohort)
    stay, first = np.unique(cohort.stay_rows, return_index=True)
    filled = event[first][~np.isnan(event[first])]
    is_code = clock.numeric and len(filled) == len(stay) >= 20 and len(np.unique(filled)) <= 3
    if (n_early := len(np.unique(cohort.stay_rows[event <= cohort.start]))) or is_code:
        cause = (
            f"has only the values {listed(np.unique(filled))}"
            if is_code
            else f"is at or before the start of {counted(n_early, 'stay')}, left out"
        )
        yield f"{name} {cause}. It must be the event's time on the events' clock, and empty without one."
    if clock.kind == "date" and len(filled) and not (filled % DAY).any() and (cohort.anchor % DAY).any():
        yield (
            f"{name} has no time of day, so each event counts from the midnight before it, and that day's samples are "
            "left out. Give it the time, if that is known."
        )
    if rule.until is not None and (
        n_open := int((np.isnan(moments(cohort, rule.until, "until")) & np.isnan(event)).sum())
    ):
        yield (
            f"{counted(n_open, 'sample')} with neither {name} nor {quoted(rule.until)}, taken as followed for long "
            "enough. If they were not, fill in when follow-up ended."
        )


def outcome(cohort: "CohortData", rule: Upcoming) -> pl.Series:
    """1 or 0; null from the event on, and where follow-up ends too soon."""
    clock, ahead = _clock(cohort), moments(cohort, rule.event, "event") - cohort.anchor
    within = clock.length(rule.within, "within")
    slack = within * clock.tolerance
    unknown = (ahead <= slack) | np.isnan(cohort.anchor)
    positive = ahead <= within + slack
    if rule.until is not None:
        unknown |= ~positive & (moments(cohort, rule.until, "until") - cohort.anchor < within - slack)
    return pl.Series(rule.name, positive.astype(np.int64)).set(pl.Series(unknown), None)


def moments(cohort: "CohortData", name: str, role: str) -> np.ndarray:
    """For each sample, the time in an outcome or of its first yes; NaN where there is none."""
    samples, clock = cohort.samples, _clock(cohort)
    if name in samples.onsets:
        return samples.onsets[name][cohort.stay_rows]
    cohort[:0].outcome(name)  # Refuses what is no outcome.
    if name in samples.changing or (column := samples.outcomes.get(name)) is None:
        raise InputError(
            f"Outcome {quoted(name)} changes within a subject, so it is not one time. Give {role}= a column of "
            "times, or an outcome of the events that is yes or no."
        )
    if len(distinct := column.drop_nulls().unique().head(7)) and yes_among(distinct) is not None:
        raise InputError(
            f"Outcome {quoted(name)} says whether, but {role}= needs to know when. Give a column of times, "
            "empty where there is none."
        )
    values, own = times.read_times(outcome_table(column, cohort), name)
    clock.check(own, f"Outcome {quoted(name)}")
    return values[cohort.stay_rows]


def _clock(cohort: "CohortData") -> Clock:
    if cohort.store.clock is None or cohort.samples.end is None:
        raise InputError(
            "within= counts from the prediction time. Read the data as events, with every= or end=."
        )
    return cohort.store.clock
