"""Survival outcomes: whether the event happened, and how long after the prediction time follow-up ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unfilled.data.cells import cells, times
from unfilled.data.cells.clock import DAY
from unfilled.data.cells.labels import class_numbers, yes_among
from unfilled.data.cohort.outcomes import numbers_in
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, counted, kw, listed, quoted, warn

_FIELDS = [("event", np.bool_), ("time", np.float64)]
COMPETING = "Other kinds of event count as censoring, which overstates the absolute risk."


def needs_end() -> InputError:
    """The error for events without a prediction time."""
    return InputError(f"Survival time counts from the prediction time. Read the events with {kw.end}.")


def has_competing_events(outcomes: np.ndarray) -> bool:
    return "competing" in (outcomes.dtype.metadata or ())


def _structured(event: np.ndarray, time: np.ndarray, competing: bool) -> np.ndarray:
    # The array stays what scikit-survival takes, and this mark stays with it through indexing.
    dtype = np.dtype(_FIELDS, metadata={"competing": True}) if competing else np.dtype(_FIELDS)
    outcomes = np.empty(len(event), dtype)
    outcomes["event"], outcomes["time"] = event, time
    return outcomes


def checked(y: Any) -> np.ndarray:
    """A user's structured array, with its fields named `event` and `time`."""
    fields = [y[name] for name in getattr(getattr(y, "dtype", None), "names", None) or ()]
    if len(fields) != 2 or y.ndim != 1 or any(field.dtype.kind not in "biuf" for field in fields):
        raise InputError(
            "y must be a structured array of (event, time), as cohort.survival(...) gives, or name the "
            'columns: {"time": "followed", "event": "died"}.'
        )
    swapped = y.dtype.names == ("time", "event") or (fields[1].dtype == bool and fields[0].dtype != bool)
    event, time = reversed(fields) if swapped else fields
    if not np.isin(event, (0, 1)).all():
        raise InputError("The first field of y says whether the event happened, so it must be true or false.")
    if len(wrong := np.flatnonzero(~(np.isfinite(time) & (time >= 0)))):
        raise InputError(
            f"y has the survival time {time[wrong[0]]:g} at position {wrong[0]} ({len(wrong):,} in all), but it "
            f"must be 0 or more. Read with {kw.at_risk} to keep only those still followed at the prediction time."
        )
    return _structured(event, time, has_competing_events(y))


def survival_of(
    cohort: CohortData, time: str | Sequence[str], event: str, event_value: Any, recurrent: bool
) -> np.ndarray:
    """The cohort's structured array of event and time. The arguments are those of `Cohort.survival`."""
    names = [time] if isinstance(time, str) else list(time)
    if cohort.store.clock is not None and cohort.end is None:
        raise needs_end()
    if changing := [name for name in (*names, event) if name in cohort.samples.changing]:
        raise InputError(
            f"Outcome {quoted(changing[0])} differs between the rows of one subject, but a subject has one end "
            f"of follow-up. Correct it, or give each sample its own in a {kw.labels} table."
        )
    duration = np.full(len(cohort), np.nan)
    for name in names:
        duration = np.where(np.isnan(duration), _durations(cohort, name), duration)
    if event_value is None and cohort.end is not None and event not in names[:1] and _is_dated(cohort, event):
        when = _durations(cohort, event)
        _refuse(
            cohort,
            when > duration,
            f"has {quoted(event)} after {listed(names)}",
            f"Correct it or, if such events count, give {quoted(event)} as the first of the times.",
        )
        duration, names = np.fmin(when, duration), [event, *names]
    _refuse(cohort, ~np.isfinite(duration), f"has no {listed(names)}", "Fill it in, or leave them out.")
    _refuse(
        cohort,
        duration < 0,
        f"has {listed(names)} before its prediction time",
        "Correct it." if cohort.end is None else f"Read with {kw.at_risk(names[0])} to leave them out.",
    )
    happened, competing = _events(cohort, event, event_value, event in names)
    if cohort.end is not None and not recurrent:
        _check_one_event(cohort, happened, cohort.end / _unit(cohort) + duration)
    return _structured(happened, duration, competing)


def _refuse(cohort: CohortData, wrong: np.ndarray, cause: str, way_out: str) -> None:
    if wrong.any():
        who = f"{'Subject' if cohort.samples.has_ids else 'Row'} {quoted(cohort.ids[wrong.argmax()])}"
        raise InputError(f"{who} {cause} ({counted(int(wrong.sum()), 'sample')} in all). {way_out}")


def _is_dated(cohort: CohortData, name: str) -> bool:
    return outcome_table(cohort.outcome(name), cohort).holds_dates(name)


def _unit(cohort: CohortData) -> float:
    return 1.0 if cohort.store.clock is None or cohort.store.clock.numeric else DAY


def _durations(cohort: CohortData, name: str) -> np.ndarray:
    column, clock, end = cohort.outcome(name), cohort.store.clock, cohort.end
    if clock is None or end is None:
        return numbers_in(
            column, cohort, "A table needs the length of follow-up; for dates, read it as events."
        )
    values, own = times.read_times(outcome_table(column, cohort), name)
    if own is None or own == clock:
        return (values - end) / _unit(cohort)
    if clock.numeric or own.has_dates:
        raise InputError(
            f"Outcome {quoted(name)} holds {own.kind}s, but the events' times are {clock.kind}s. "
            "Give both in the same form."
        )
    warn(
        f"{quoted(name)} holds {own.kind}s while the events' times are {clock.kind}s, so it is taken as the "
        f"{'days' if own.numeric else 'time'} from the prediction time. If it counts from elsewhere, give a date."
    )
    return values if own.numeric else values / DAY


def _events(cohort: CohortData, name: str, event_value: Any, is_time: bool) -> tuple[np.ndarray, bool]:
    """Whether each sample had the event, and whether some had another kind."""
    column = cohort.outcome(name)
    if event_value is None and (is_time or _is_dated(cohort, name)):
        return cells.is_filled(column).to_numpy(), False
    _refuse(cohort, column.is_null().to_numpy(), f"has no {quoted(name)}", "Fill it in, or leave them out.")
    # All that was read decides what the values mean, so that a part means the same as the whole.
    known = cohort.samples.outcomes[name].drop_nulls().unique().sort()
    if event_value is None and (event_value := yes_among(known)) is None:
        raise InputError(
            f"Outcome {quoted(name)} holds {listed(known)}. Say which is the event with {kw.event_value}."
        )
    wanted = [event_value] if np.isscalar(event_value) else list(event_value)
    is_event = np.zeros(len(known), dtype=bool)
    for value in wanted:
        if not (is_alike := class_numbers(known.to_numpy(), np.array([value]), None) == 0).any():
            raise InputError(
                f"{kw.event_value(str(value))} is not in outcome {quoted(name)}, which holds "
                f"{listed(known)}. Choose from these."
            )
        is_event |= is_alike
    others = known.filter(~is_event)
    if len(others) > 1:
        warn(f"{quoted(name)}: {listed(others)} are not the event. {COMPETING}")
    return ~column.is_in(others.implode()).to_numpy(), len(others) > 1


def _check_one_event(cohort: CohortData, happened: np.ndarray, when: np.ndarray) -> None:
    subject = cohort.subject
    first = np.full(subject.max(initial=0) + 1, np.inf)
    np.minimum.at(first, subject[happened], when[happened])
    _refuse(
        cohort,
        happened & ~np.isclose(when, first[subject], rtol=1e-9, atol=0),
        "has the event at two different times",
        f"Correct it or, if the event can happen again, pass {kw.recurrent(True)}.",
    )
