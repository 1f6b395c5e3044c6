"""How long records are silent before their windows end: stays that ended early, and windows that are still open."""

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

_FEWEST_SUBJECTS = 20
"""An export of fewer cannot show that it stops short."""

_WELL_SHORT = 0.15
"""Of a window's length."""


def edges(cohort: CohortData, window: Window) -> np.ndarray:
    """When each sample's window ends, on the events' clock."""
    return cohort.anchor + (0.0 if window.backward else window.length)


def lengths(cohort: CohortData, window: Window) -> np.ndarray:
    """The time from each window's last observation to its end; NaN for a window without a timed one."""
    begin, counts = window.runs(cohort)
    silent = np.full(len(cohort), np.nan)
    filled = np.flatnonzero(counts[:, 1])
    last = begin[filled, 1] + counts[filled, 1] - 1
    silent[filled] = edges(cohort, window)[filled] - cohort.store.time[last]
    return silent


def _goes_on(cohort: CohortData, window: Window) -> np.ndarray:
    """Whether each subject is observed again within one more window after the sample's."""
    store = cohort.store
    edge = edges(cohort, window)
    first, following = (store.locate(cohort.subject, edge + x, after=True) for x in (0, window.length))
    return following > first


def has_ended(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> np.ndarray:
    """Which records stop within their window: they are silent far longer than their own gaps, and stay so."""
    longest = np.zeros(len(cohort))
    for seen in vocabulary.observations(cohort, window):
        gaps = np.nan_to_num(np.diff(seen.time)) * (np.diff(seen.sample) == 0)
        np.maximum.at(longest, seen.cohort_sample[1:], gaps)
    if not longest.any():
        return np.zeros(len(cohort), dtype=bool)
    # A short record shows few gaps, so those of a typical one count too.
    own_gap = np.maximum(longest, np.median(longest[longest > 0]))
    return (lengths(cohort, window) > 3 * own_gap) & ~_goes_on(cohort, window)


def holding(cohort: CohortData, window: Window, now: float | None) -> np.ndarray:
    """Which windows hold `now`, by default the present on a clock of dates. Later ones have shifted dates."""
    clock = cohort.store.clock
    if now is None and clock is not None and clock.has_dates:
        now = clock.present()
    if now is None or clock is None:
        return np.zeros(len(cohort), dtype=bool)
    edge = edges(cohort, window)
    return (edge - window.length <= now) & (now < edge)


def cut_short(cohort: CohortData, window: Window, usual: np.ndarray) -> np.ndarray:
    """Which windows reach well past where the export stops, given the sorted silences of the training data."""
    store = cohort.store
    is_open = np.zeros(len(cohort), dtype=bool)
    if not len(usual) or cohort.stay is not None or len(store.offsets) <= _FEWEST_SUBJECTS:
        return is_open
    silent = np.where(_goes_on(cohort, window), 0.0, lengths(cohort, window))
    known = silent[~np.isnan(silent)]
    slack = _WELL_SHORT * window.length
    # Each record was cut at the same time after its own start.
    limit = max(np.quantile(usual, 0.75), np.median(usual) + slack)
    if len(np.unique(cohort.subject[silent >= 0])) >= _FEWEST_SUBJECTS and np.quantile(known, 0.05) > limit:
        return silent > limit
    # All records were cut at one moment, which the latest windows reach past.
    ends = store.offsets[1:][np.diff(store.offsets) > 0] - 1
    shortfall = edges(cohort, window) - store.time[ends].max(initial=-np.inf)
    late = np.flatnonzero((shortfall > max(np.median(usual), slack)) & ~np.isnan(silent))
    each = shortfall[late[ragged.run_starts(cohort.subject[late])]]
    chance = (len(usual) - np.searchsorted(usual, each) + 0.5) / (len(usual) + 1)
    is_open[late] = np.log(chance).sum() < np.log(1e-4) or (each > 2 * usual[-1]).any()
    return is_open
