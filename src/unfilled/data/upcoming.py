"""Outcomes of the form "the event comes within this long of the prediction time"."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from unfilled.data import times
from unfilled.data.clock import Clock, storable
from unfilled.data.labels import yes_among
from unfilled.data.roles import Roles, Upcoming
from unfilled.data.targets import outcome_table
from unfilled.errors import InputError, counted, quoted, warn

if TYPE_CHECKING:
    from unfilled.data.cohort import Cohort


def roles_with(cohort: "Cohort", rule: Upcoming) -> Roles:
    """The cohort's roles, with `rule` as the last of their upcoming outcomes."""
    samples, roles = cohort._samples, cohort._samples.roles
    if not all(isinstance(name, str) and name for name in (rule.name, rule.event, rule.until or rule.event)):
        raise InputError(
            "with_outcome takes a name for the outcome, and the names of outcomes as event= and until=."
        )
    if rule.name in (*samples.outcomes, *samples.unreadable, *samples.store.variables):
        raise InputError(f"The data has {quoted(rule.name)} already. Give the new outcome another name.")
    _clock(cohort).positive_length(rule.within, "within")
    others = (each for each in roles.upcoming if each.name != rule.name)
    return replace(roles, upcoming=(*others, rule._replace(within=storable(rule.within) or 0)))


def known(cohort: "Cohort", rule: Upcoming) -> np.ndarray:
    """Which samples have the outcome. Refuses a cohort in which none has."""
    if not (kept := outcome(cohort, rule).is_not_null().to_numpy()).any():
        raise InputError(
            f"No sample is before {quoted(rule.event)} and followed for long enough. Check event=, within= and until=."
        )
    if rule.until is not None:
        is_open = np.isnan(moments(cohort, rule.until, "until")) & np.isnan(
            moments(cohort, rule.event, "event")
        )
        if n_open := int(is_open.sum()):
            warn(
                f"{counted(n_open, 'sample')} with neither {quoted(rule.event)} nor {quoted(rule.until)}, taken as "
                "followed for long enough. If they were not, fill in when follow-up ended."
            )
    return kept


def outcome(cohort: "Cohort", rule: Upcoming) -> pl.Series:
    """1 or 0; null from the event on, and where follow-up ends too soon."""
    clock, ahead = _clock(cohort), moments(cohort, rule.event, "event") - cohort._anchor
    within = clock.length(rule.within, "within")
    slack = within * clock.tolerance
    unknown, positive = ahead <= slack, ahead <= within + slack
    if rule.until is not None:
        unknown |= ~positive & (moments(cohort, rule.until, "until") - cohort._anchor < within - slack)
    return pl.Series(rule.name, positive.astype(np.int64)).set(pl.Series(unknown), None)


def moments(cohort: "Cohort", name: str, role: str) -> np.ndarray:
    """For each sample, the time in an outcome or of its first yes; NaN where there is none."""
    samples, clock = cohort._samples, _clock(cohort)
    if name in samples.onsets:
        return samples.onsets[name][cohort._stay_rows]
    cohort[:0]._outcome(name)  # Refuses what is no outcome.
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
    return values[cohort._stay_rows]


def _clock(cohort: "Cohort") -> Clock:
    if cohort._store.clock is None or cohort._samples.end is None:
        raise InputError(
            "within= counts from the prediction time. Read the data as events, with every= or end=."
        )
    return cohort._store.clock
