"""Who is due for a score at some moment: those whose window has closed, and whose stay is not over."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.clock import DAY, Clock, microseconds
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.data.readers.keywords import names as listed_names
from unfilled.errors import InputError, kw
from unfilled.estimators.trained import Trained
from unfilled.features import silence
from unfilled.features.vocabulary import Vocabulary

PRESENT = "now"


def moment_of(when: Any, clock: Clock | None, roles: Roles, keyword: str = "now") -> float:
    """A user's moment, or `PRESENT`, on the events' clock. Without events it is a date."""
    clock = clock or Clock("date")
    if isinstance(when, str) and when == PRESENT:
        if not clock.has_dates:
            raise InputError(
                f"The events' times are {clock.kind}s, so give {kw(keyword)} the present as one."
            )
        return clock.present()
    return times.checked_moment(when, keyword, clock, roles)


@dataclass(frozen=True)
class Live:
    """Stands for a model as `like=`. A column that ends a series may be empty, for a stay that still goes on."""

    model: Trained

    def __unfilled_reading__(self) -> tuple[Roles, Vocabulary, Clock | None]:
        roles = self.model.layout.roles
        view = self.model.view
        if roles.every is not None and isinstance(roles.end, str) and microseconds(roles.end) is None:
            ends = roles.columns_of(roles.end)
            roles = replace(
                roles, end=None, at_risk=(*roles.at_risk, *ends), outcomes=(*roles.outcomes, *ends)
            )
        return roles, view.vocabulary, view.window.clock


def due(model: Trained, cohort: CohortData, now: float) -> tuple[CohortData, np.ndarray]:
    """The samples to score, and which of them are survivors.

    Of a series, the latest prediction time of each stay is due. In a table all are. A survivor's window closed over a
    day ago, as did that of stays which have ended since and get no score. So survivors are chosen by their outcome.
    """
    window = model.view.window
    window.check(cohort)
    if window.clock is None:
        return cohort, np.zeros(len(cohort), dtype=bool)
    if cohort.every is not None:
        cohort = _latest(cohort, now, cohort.every)
    closes = silence.edges(cohort, window)
    has_closed = closes <= now
    cohort = cohort[has_closed]
    is_over = np.zeros(len(cohort), dtype=bool)
    if endings := _endings(model, cohort):
        is_over = np.any([each <= now for each in endings], axis=0)
    elif cohort.every is not None:
        # Where nothing says when a series' stay ended, a whole window of silence does.
        is_over = np.isnan(silence.lengths(cohort, window))
    is_late = np.zeros(len(cohort), dtype=bool)
    if cohort.every is None and window.clock.has_dates:
        is_late = closes[has_closed] < now - DAY
    is_survivor = is_late & (is_late & is_over).any()
    return cohort[~is_over], is_survivor[~is_over]


def _latest(cohort: CohortData, now: float, every: float) -> CohortData:
    """Each stay's sample in the last `every` before `now`. A series without an end goes on past its last event."""
    cohort = cohort[cohort.anchor <= now]
    cohort = cohort[np.flatnonzero(np.diff(cohort.stay_rows, append=-1))]
    n_missed = np.floor((now - cohort.anchor) / every + 1e-9)
    if cohort.roles.end is not None or cohort.samples.end is None:
        return cohort[n_missed == 0]
    end = cohort.samples.end.copy()
    end[cohort.rows] += n_missed * every
    return CohortData(replace(cohort.samples, end=end), cohort.rows)


def _endings(model: Trained, cohort: CohortData) -> list[np.ndarray]:
    """For each column of the data that ends follow-up, or holds an event that comes once: each sample's time."""
    samples = cohort.samples
    names = list(cohort.roles.at_risk)
    for rule in cohort.roles.upcoming:
        names += [*rule.untils, *rule.competing, *(() if rule.recurrent else rule.events)]
    target = getattr(model.record, "target", None)
    for name in (
        listed_names(target["event"]) if isinstance(target, dict) and not target.get("recurrent") else ()
    ):
        column = samples.outcomes.get(name)  # That of a time to an event may be a date, or a status.
        names += [name] if column is None or outcome_table(column, cohort).holds_dates(name) else []
    present = (name for name in names if name in samples.outcomes or samples.onsets_of(name) is not None)
    return [cohort.moments(name, "at_risk") for name in present]
