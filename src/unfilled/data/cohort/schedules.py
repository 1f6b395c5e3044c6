"""The samples of `every=`, as a schedule of predictions to score."""

from typing import Any

import numpy as np

from unfilled.data.cohort import upcoming
from unfilled.data.cohort.cohort import Cohort
from unfilled.metrics.alerts import Schedule


def schedule_of(cohort: Cohort, target: Any) -> Schedule | None:
    """In hours, or in the unit of a numeric clock. `None` for a cohort without `every=`."""
    clock, stay, every = cohort._store.clock, cohort._stay, cohort._every
    if clock is None or stay is None or every is None:
        return None
    rule, unit = cohort._upcoming(target), clock.shown_unit
    event = np.full(len(cohort), np.nan) if rule is None else upcoming.moments(cohort, rule.event, "event")
    day = cohort._samples.roles.day if clock.numeric else 24.0
    return Schedule(
        stay, (cohort._anchor - cohort._start) / unit, (event - cohort._start) / unit, every / unit, day
    )
