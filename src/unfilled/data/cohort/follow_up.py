"""Survival outcomes: how and when follow-up ended, counted from the prediction time.

They are a structured array of `event` and `time`, as scikit-survival takes it. Only where they are needed, it also has

    cause  the name of the kind of event that ended follow-up; empty for censoring
    entry  the time after which the sample is at risk

A sample without an outcome has NaN as its time.
"""

from typing import Any

import numpy as np

from unfilled.data.cells.labels import spelled
from unfilled.errors import InputError, kw
from unfilled.metrics.incidence import FollowUp

FEW = 2
"""So many samples may lack a time, whatever their share."""


def structured(event: np.ndarray, time: np.ndarray, **more: np.ndarray | None) -> np.ndarray:
    """The array of these fields, with those of `cause` and `entry` that are given."""
    fields = {"event": event.astype(bool), "time": time.astype(np.float64)}
    fields |= {name: each for name, each in more.items() if each is not None}
    outcomes = np.empty(len(event), [(name, each.dtype) for name, each in fields.items()])
    for name, each in fields.items():
        outcomes[name] = each
    return outcomes


def field_of(outcomes: np.ndarray, name: str) -> np.ndarray | None:
    return outcomes[name] if name in (outcomes.dtype.names or ()) else None


def competing_causes(outcomes: np.ndarray) -> np.ndarray:
    """The name of each sample's competing event, and an empty one where it had none."""
    cause = field_of(outcomes, "cause")
    return np.full(len(outcomes), "") if cause is None else np.where(outcomes["event"], "", cause)


def follow_up_of(outcomes: np.ndarray) -> FollowUp:
    competing = competing_causes(outcomes) != ""
    return FollowUp.of(outcomes["time"], outcomes["event"], competing, field_of(outcomes, "entry"))


def checked(y: Any) -> np.ndarray:
    """A user's structured array, in the form that this module describes."""
    names = getattr(getattr(y, "dtype", None), "names", None) or ()
    own = [name for name in names if name not in ("cause", "entry")]
    fields = [y[name] for name in own]
    if len(fields) != 2 or y.ndim != 1 or any(field.dtype.kind not in "biuf" for field in fields):
        raise InputError(
            "y must be a structured array of (event, time), as cohort.survival(...) gives, or name the "
            'columns: {"time": "followed", "event": "died"}.'
        )
    swapped = own == ["time", "event"] or (fields[1].dtype == bool and fields[0].dtype != bool)
    event, time = reversed(fields) if swapped else fields
    if not np.isin(event, (0, 1)).all():
        raise InputError(
            "The first field of y says whether the event happened, so it must be true or false. For several kinds of "
            'event, name the columns: {"time": "followed", "event": "status", "event_value": 1}.'
        )
    if len(wrong := np.flatnonzero(np.isinf(time) | (time < 0))):
        raise InputError(
            f"y has the survival time {time[wrong[0]]:g} at position {wrong[0]} ({len(wrong):,} in all), but it "
            f"must be 0 or more. Read with {kw.at_risk} to keep only those still followed at the prediction time."
        )
    cause = field_of(y, "cause")
    entry = field_of(y, "entry")
    if cause is not None:
        empty = ("None", "nan", "0") if cause.dtype.kind in "biuf" else ("None", "nan")
        labels, which = np.unique(cause.astype(str), return_inverse=True)
        cause = np.array(["" if spelled(each) in empty else spelled(each) for each in labels])[which]
    if entry is not None:
        entry = entry.astype(np.float64).clip(0)
        if len(wrong := np.flatnonzero(~((entry < time) | (entry == 0) | np.isnan(time)))):
            raise InputError(
                f"y has an entry that is not before its time at position {wrong[0]}. Correct it."
            )
    return structured(event, time, cause=cause, entry=entry)


def with_a_time(outcomes: np.ndarray) -> np.ndarray:
    """The positions of the samples that have an outcome. Refuses times that only one outcome has."""
    has_time = ~np.isnan(outcomes["time"])
    event = outcomes["event"]
    for word, kind in (("with", event), ("without", ~event)):
        if (kind & ~has_time).sum() > FEW and not (kind & has_time).any():
            raise InputError(
                f"No sample {word} the event has a survival time. Give each the time at which its follow-up ended."
            )
    if not has_time.any():
        raise InputError("No sample has a survival time. Give each the time at which its follow-up ended.")
    return np.flatnonzero(has_time)
