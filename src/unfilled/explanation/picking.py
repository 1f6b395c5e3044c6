"""The samples of one subject, and the one at a moment."""

from typing import Any

import numpy as np

from unfilled.data import times
from unfilled.data.cohort import Cohort
from unfilled.errors import InputError, choices, quoted


def of_subject(cohort: Cohort, subject: Any) -> np.ndarray:
    ids = cohort.ids.astype(str)
    if not len(rows := np.flatnonzero(ids == str(subject))):
        known = np.unique(ids)[:10_000].tolist()
        raise InputError(f"The data has no subject {quoted(str(subject))}. {choices(str(subject), known)}")
    return rows


def sample_at(cohort: Cohort, at: Any) -> int:
    """The position of the last prediction time by `at`, or without it of the very last."""
    clock, end, moment = cohort._store.clock, cohort._end, None
    if clock is not None and end is not None:
        moment = np.inf if at is None else times.moment(at, "at", clock, cohort._samples.roles)
    if clock is None or end is None or moment is None:
        raise InputError("at= takes a time on the events' clock, for data with prediction times.")
    if not len(rows := np.flatnonzero(end <= moment + clock.tolerance * (cohort._every or 0))):
        raise InputError(f"There is no prediction time by {quoted(at)}. Choose a later at=.")
    return int(rows[np.argsort(end[rows], kind="stable")[-1]])
