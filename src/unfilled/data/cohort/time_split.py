"""A split into the samples before a moment and those from then on."""

from typing import TYPE_CHECKING, Any

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cohort.splits import Split
from unfilled.errors import InputError, counted, quoted, warn

if TYPE_CHECKING:
    from unfilled.data.cohort.samples import CohortData


def split_in_time(cohort: "CohortData", after: Any, gap: Any, overlap: str) -> Split:
    """See `Cohort.split`."""
    time, clock, groups = (
        cohort.start if cohort.end is None else cohort.end,
        cohort.store.clock,
        cohort.groups,
    )
    if time is None or clock is None:
        raise InputError(
            "after= needs times, but this is a table. Read it as events with time=, or use test_size=."
        )
    if overlap not in ("drop", "allow"):
        raise InputError(f'overlap must be "drop" or "allow", not {quoted(overlap)}.')
    if (moment := times.moment(after, "after", clock, cohort.roles)) is None:
        raise InputError(f"after must be a {clock.kind}, as the events' times are, not {quoted(after)}.")
    if (length := 0.0 if gap is None else clock.length(gap, "gap")) < 0:
        raise InputError(f"gap must be from zero, not {quoted(gap)}.")
    earlier, later = time < moment - length, time >= moment
    left_out = {
        "in the gap": ~earlier & (time < moment),
        "without a time": np.isnan(time),
        "of a group that is also on the earlier side": later
        & np.isin(groups, groups[earlier])
        & (overlap == "drop"),
    }
    counts = " ".join(
        f"{counted(int(r.sum()), 'sample')} {why}, left out." for why, r in left_out.items() if r.any()
    )
    later &= ~np.logical_or.reduce(list(left_out.values()))
    if not (earlier.any() and later.any()):
        known = time[~np.isnan(time)]
        span = (
            " to ".join(map(str, clock.to_array(np.array([known.min(), known.max()]))))
            if len(known)
            else "nowhere"
        )
        raise InputError(
            f"after={quoted(after)} leaves no {'test' if earlier.any() else 'training'} sample. The samples' times "
            f"run from {span}; choose one between. {counts}".strip()
        )
    if counts:
        warn(counts)
    return Split(np.flatnonzero(earlier), np.flatnonzero(later))
