"""Alerts over time: how many events they catch, how early, and how often they ring for nothing."""

from dataclasses import dataclass, replace

import numpy as np

from unfilled.metrics.catalogue import title_of
from unfilled.metrics.classification import ratio


@dataclass(frozen=True, eq=False)
class Schedule:
    """When each of a series of predictions is made."""

    stay: np.ndarray
    time: np.ndarray
    event: np.ndarray
    """When the event comes that a positive sample is about; NaN where only the labels show that."""
    every: float
    day: float | None
    """In the unit of the times, where that is known."""
    is_by_labels: bool = False
    """Whether only the labels show the events."""

    def __getitem__(self, rows: np.ndarray) -> "Schedule":
        return replace(self, stay=self.stay[rows], time=self.time[rows], event=self.event[rows])

    @property
    def lead_title(self) -> str:
        return "Median lead on the label's change" if self.is_by_labels else title_of("lead_time")

    @property
    def rate_name(self) -> str:
        return "false_alerts_per_time" if self.day is None else "false_alerts_per_day"


def _start_of_own_run(*keys: np.ndarray) -> np.ndarray:
    """For each position, where its run of equal keys begins."""
    is_first = np.append(True, np.logical_or.reduce([key[1:] != key[:-1] for key in keys]))
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))


class AlertScores:
    """Scores alerts by the events that they catch, their lead time, and their rate of false ones.

    An event is a run of positive samples in a stay, and any alert among them catches it.

    The lead time runs from that first alert to the event. Where the event's time is not known, it runs from the
    beginning of that alert's unbroken run to the first positive sample, so a late alert has one below 0.
    """

    def __init__(self, schedule: Schedule, is_case: np.ndarray, alert: np.ndarray) -> None:
        self._schedule = schedule
        self._is_false = (alert & ~is_case).astype(np.float64)
        order = np.lexsort((schedule.time, schedule.stay))
        own = schedule[order]
        is_case = is_case[order]
        alert = alert[order]
        run = _start_of_own_run(own.stay, is_case)
        right = np.flatnonzero(alert & is_case)
        caught, first = np.unique(run[right], return_index=True)
        first = right[first]
        turned = np.where(caught > _start_of_own_run(own.stay)[caught], own.time[caught], np.nan)
        rung = own.time[_start_of_own_run(own.stay, alert)[first]]
        lead = np.where(np.isnan(own.event[first]), turned - rung, own.event[first] - own.time[first])
        by_lead = np.argsort(lead)[: np.count_nonzero(~np.isnan(lead))]
        self.events = order[np.unique(run[is_case])]
        """The first sample of each."""
        self._caught = order[caught]
        self._timed = order[caught][by_lead]
        self._lead = lead[by_lead]

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        """The scores under `weight`, in which an event has that of its first sample."""
        schedule = self._schedule
        return {
            "events_caught": ratio(weight[self._caught].sum(), weight[self.events].sum()),
            "lead_time": _median(self._lead, weight[self._timed]),
            schedule.rate_name: ratio(
                weight @ self._is_false, weight.sum() * schedule.every / (schedule.day or 1)
            ),
        }


def _median(ordered: np.ndarray, weight: np.ndarray) -> float:
    """The median of sorted values, each of which counts as often as its weight."""
    if not weight.any():
        return np.nan
    total = weight.cumsum()
    return float(
        ordered[[total.searchsorted(total[-1] / 2), total.searchsorted(total[-1] / 2, "right")]].mean()
    )


def utility(since_onset: np.ndarray, alert: np.ndarray) -> float:
    """The score of PhysioNet 2019 (Reyna et al. 2020), from the hours since onset; minus infinity without one."""
    counts = since_onset <= 3
    ringing = np.interp(since_onset, [-12.3, -6, 3], [-0.05, 1, 0]) * counts
    silent = np.interp(since_onset, [-6, 3], [0, -2]) * counts
    return ratio((ringing - silent)[alert].sum(), (ringing - silent).clip(0).sum())
