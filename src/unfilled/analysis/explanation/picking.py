"""The samples of one subject, and the one at a moment."""

from typing import Any

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.clock import plain_number
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, listed, quoted


def of_subject(cohort: CohortData, subject: Any) -> np.ndarray:
    ids = cohort.ids.astype(str)
    if not len(rows := np.flatnonzero(ids == str(subject))):
        raise InputError(
            f"The data has no subject {quoted(subject)}, or it was set aside on reading. "
            f"Choose from {listed(np.unique(cohort.ids))}."
        )
    return rows


def sample_at(cohort: CohortData, at: Any) -> int:
    """The position of the last prediction time by `at`, or without it of the very last."""
    clock, end = cohort.store.clock, cohort.end
    if clock is None or end is None:
        raise InputError(
            "at= is for data with prediction times. Leave it out, or read the events with every=."
        )
    moment = np.inf if at is None else None
    if moment is None and (clock.numeric or plain_number(at) is None):
        moment = times.moment(at, "at", clock, cohort.roles)
    if moment is None:
        example = clock.spell(end[-1]) if clock.kind == "duration" else str(clock.to_series(end[-1:])[0])
        raise InputError(
            f"at= takes a time on the events' clock, such as {quoted(example)}, not {quoted(at)}."
        )
    if not len(rows := np.flatnonzero(end <= moment + clock.tolerance * (cohort.every or 0))):
        raise InputError(f"There is no prediction time by {quoted(at)}. Choose a later at=.")
    return int(rows[np.argsort(end[rows], kind="stable")[-1]])
