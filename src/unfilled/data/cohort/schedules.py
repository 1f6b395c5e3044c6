"""The samples of `every=`, as a schedule of predictions to score."""

from typing import Any

import numpy as np

from unfilled.data.cohort import upcoming
from unfilled.data.cohort.samples import CohortData
from unfilled.metrics.alerts import Schedule


def schedule_of(cohort: CohortData, target: Any) -> Schedule | None:
    """In hours, or in the unit of a numeric clock. `None` for a cohort without `every=`."""
    clock, stay, every = cohort.store.clock, cohort.stay, cohort.every
    if clock is None or stay is None or every is None:
        return None
    rule, unit = cohort.rule_for(target), clock.shown_unit
    event = np.full(len(cohort), np.nan) if rule is None else upcoming.moments(cohort, rule.event, "event")
    day = cohort.roles.day if clock.numeric else 24.0
    return Schedule(
        stay, (cohort.anchor - cohort.start) / unit, (event - cohort.start) / unit, every / unit, day
    )
