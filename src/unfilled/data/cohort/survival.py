"""Reading survival outcomes from a cohort's columns and events, into the array that `follow_up.py` describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cells import cells, times
from unfilled.data.cells.clock import DAY
from unfilled.data.cells.column_names import names_censoring
from unfilled.data.cells.labels import spelled, yes_among
from unfilled.data.cells.patterns import is_event as names_event
from unfilled.data.cohort import timing
from unfilled.data.cohort.causes import Causes, as_labelled, causes_among, causes_in
from unfilled.data.cohort.follow_up import FEW, field_of, structured
from unfilled.data.cohort.outcomes import numbers_in
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.errors import InputError, counted, kw, listed, quoted

_MOST_LACKING = 0.2
"""The share of the samples with an event, or without, that may lack a time. More would bias the rest."""


def needs_end() -> InputError:
    """The error for events without a prediction time."""
    return InputError(f"Survival time counts from the prediction time. Read the events with {kw.end}.")


def occasions(cohort: CohortData, outcomes: np.ndarray) -> np.ndarray:
    """(samples, 2): numbers for whose follow-up each sample is, and for the end of it, which landmarks share."""
    subject = np.unique(cohort.groups if cohort.samples.links else cohort.ids, return_inverse=True)[1]
    when = _on_the_clock(cohort, outcomes["time"])
    if cohort.end is None and field_of(outcomes, "entry") is None:
        when = np.zeros(len(subject))  # Of a table's rows, it is not known from when each counts.
    return np.column_stack(
        [subject, np.unique(np.column_stack([subject, when]), axis=0, return_inverse=True)[1]]
    )


class _Endings(NamedTuple):
    """The events that can end follow-up."""

    causes: Causes
    times: dict[Any, np.ndarray]
    """For each of the causes, when each sample had it: NaN for never, and infinite at an unknown time."""
    is_unknown: np.ndarray
    """Where the data does not say whether there was an event."""


@dataclass(frozen=True, eq=False)
class SurvivalReader:
    """Makes a cohort's outcomes. The other fields are the arguments of `Cohort.survival`, with names as tuples."""

    cohort: CohortData
    time: tuple[str, ...]
    event: tuple[str, ...]
    event_value: Any = None
    censored: Any = None
    entry: str | None = None
    origin: str | None = None
    recurrent: bool = False
    competing: tuple[str, ...] = ()
    """The values that a model knows to compete, which later data alone may not show."""

    def read(self) -> np.ndarray:
        cohort = self.cohort
        self._check_columns()
        lengths = [self._lengths(name) for name in self.time]
        is_paired = len(self.time) == len(self.event) > 1 and not any(map(self._is_timed, self.event))
        followed = np.fmin.reduce(lengths) if is_paired else _first_filled(lengths)
        endings = self._endings(lengths if is_paired else [followed] * len(self.event))
        # In a tie, the event comes before those that compete with it.
        kinds = [*endings.causes.event, *endings.causes.competing]
        each = np.array([endings.times[kind] for kind in kinds]).reshape(len(kinds), len(cohort))
        when = np.fmin.reduce(each, initial=np.nan)
        first = np.vstack([each == when, np.isnan(when)]).argmax(axis=0)
        is_event = first < len(endings.causes.event)
        has_ended = first < len(kinds)
        if not is_paired:
            self._check_followed_until(when, followed)
        time = np.where(has_ended, when if is_paired else np.fmin(when, followed), followed)
        time[np.isinf(when)] = np.nan
        self._check_few_lack(time, has_ended, endings.is_unknown)
        time[endings.is_unknown | self._had_it_before()] = np.nan
        self._check_not_before(time, when)
        entry = None if self.entry is None else self._entries(self.entry, time)
        if entry is not None:
            time[np.isnan(entry) | ((entry == time) & (entry > 0))] = np.nan
        is_event = is_event & ~np.isnan(time)
        first = np.where(np.isnan(time), len(kinds), first)
        if cohort.end is not None and not self.recurrent:
            _check_one_event(cohort, is_event, _on_the_clock(cohort, time))
        labels = [" or ".join(map(spelled, endings.causes.event))] * len(endings.causes.event)
        labels += [*map(spelled, endings.causes.competing), ""]
        cause = np.array(labels)[first] if endings.causes.competing else None
        return structured(is_event, time, cause=cause, entry=entry)

    def _check_columns(self) -> None:
        cohort = self.cohort
        if not (self.time and self.event):
            raise InputError("A survival outcome needs the names of a time and of an event.")
        if cohort.store.clock is not None and cohort.end is None:
            raise needs_end()
        for name in filter(names_event, self.event[:1]):
            cohort.samples.history.check(name, cohort.store)
        named = (*self.time, *self.event, self.entry)
        if changing := [
            name for name in named if name in cohort.samples.changing and not self._has_onsets(name)
        ]:
            raise InputError(
                f"Outcome {quoted(changing[0])} differs between the rows of one subject, but a subject has one end "
                f"of follow-up. Correct it, or give each sample its own in a {kw.labels} table."
            )

    # When things happened.

    def _has_onsets(self, name: str | None) -> bool:
        """Whether the outcome stands among the events, whose times say when it came."""
        samples = self.cohort.samples
        if names_event(name):
            return name in self.event
        if name not in samples.onsets or name not in self.event or names_censoring(name):
            return False
        if (
            len(self.event) == 1
            and self.event_value is not None
            and not yes_among(np.ravel(self.event_value))
        ):
            return False
        # A column that has both a yes and a no, each for a whole subject, says only whether.
        column = samples.outcomes[name]
        return name in samples.changing or (column.has_nulls() and column.drop_nulls().n_unique() < 2)

    def _is_timed(self, name: str) -> bool:
        """Whether a column of events says when, and is empty without one."""
        if self.event_value is not None and len(self.event) == 1:
            return self._has_onsets(name)
        column = self.cohort.outcome(name)
        return (
            self._has_onsets(name)
            or name in self.time
            or outcome_table(column, self.cohort).holds_dates(name)
        )

    def _lengths(self, name: str) -> np.ndarray:
        """From the prediction time to the times in an outcome, in the unit of survival times."""
        cohort = self.cohort
        clock = self.cohort.store.clock
        if self._has_onsets(name):
            return cohort.ahead([name], "event", recurrent=self.recurrent) / _unit(cohort)
        column = cohort.outcome(name)
        if clock is None:
            if self.origin is not None:
                dates = self._dates(name)
                days = (dates - self._dates(self.origin)) / DAY
                return np.where(timing.at_midnight(dates) & (days > -1), days.clip(0), days)
            way_out = (
                f"If it holds dates, name the column of those that follow-up counts from with {kw.origin}."
            )
            return numbers_in(column, cohort, way_out).copy()
        values, own = times.read_times(outcome_table(column, cohort), name)
        if own is None or (own == clock and (clock.has_dates or self.origin is None)):
            return cohort.until(values) / _unit(cohort)
        if own.has_dates or (clock.numeric and not own.numeric):
            raise InputError(
                f"Outcome {quoted(name)} holds {own.kind}s, but the events' times are {clock.kind}s. "
                "Give both in the same form."
            )
        return (values if own.numeric else values / DAY) + (self._origin(name) - cohort.anchor) / _unit(
            cohort
        )

    def _dates(self, name: str) -> np.ndarray:
        """The dates in a column of a table."""
        values, clock = times.read_times(outcome_table(self.cohort.outcome(name), self.cohort), name)
        if clock is not None and not clock.has_dates:
            raise InputError(
                f"In a table, {kw.origin} is the date from which other dates count, but {quoted(name)} holds "
                f"{clock.kind}s. For lengths of follow-up, leave it out."
            )
        return values

    def _origin(self, name: str) -> np.ndarray:
        """The moment from which the lengths in the outcome `name` count."""
        cohort = self.cohort
        start = cohort.anchor if cohort.start is None else cohort.start
        if self.origin is None and not np.array_equal(start, cohort.anchor, equal_nan=True):
            raise InputError(
                f"{quoted(name)} holds lengths of time, and it is not known from when they count. Pass "
                f"{kw.origin('start')}, {kw.origin('end')} for the prediction time, or a column of such moments."
            )
        if self.origin in (None, "start", "end"):
            return start if self.origin == "start" else cohort.anchor
        return cohort.moments(str(self.origin), "origin")

    def _entries(self, name: str, time: np.ndarray) -> np.ndarray:
        entry = self._lengths(name).clip(0)
        _refuse(
            self.cohort, entry > time, f"has {quoted(name)} after the end of its follow-up", "Correct it."
        )
        _refuse_many(self.cohort, np.isnan(entry), np.ones(len(entry), dtype=bool), quoted(name))
        return entry

    # How follow-up ended.

    def _endings(self, lengths: list[np.ndarray]) -> _Endings:
        """`lengths` has, for each column of events, the time that goes with it unless it has its own."""
        name = self.event[0]
        unknown = np.zeros(len(self.cohort), dtype=bool)
        if len(self.event) == 1 and not self._is_timed(name):
            column = self.cohort.outcome(name)
            known = self._known(name)
            labels = self.cohort.store.glossary.value_labels.get(name, {})
            event_value, censored = (
                as_labelled(each, known, labels) for each in (self.event_value, self.censored)
            )
            causes = causes_in(name, known, event_value, censored, self.competing)
            kinds = (*causes.event, *causes.competing)
            found = {kind: _at(lengths[0], cells.is_in(column, [kind])) for kind in kinds}
            return _Endings(causes, found, self._lacks_status(name))
        causes = Causes([name], [])
        found = {}
        if len(self.event) > 1:
            causes = causes_among(self.event, self.event_value, self.censored)
        for name, length in zip(self.event, lengths, strict=True):
            column = self.cohort.outcome(name)
            if not self._is_timed(name):
                if (yes := yes_among(self._known(name))) is None:
                    raise InputError(
                        f"Outcome {quoted(name)} holds {listed(self._known(name))}. Of several columns of events, "
                        "each must be yes or no, or hold the event's time and be listed among the times too."
                    )
                found[name], unknown = (
                    _at(length, cells.is_in(column, yes)),
                    unknown | self._lacks_status(name),
                )
            elif self.cohort.end is None and self.origin is None and name not in self.time:
                found[name] = _at(length, cells.is_filled(column).to_numpy())
            else:
                found[name] = self._lengths(name)
                self._check_onsets(name, found[name], length)
        return _Endings(causes, found, unknown)

    def _known(self, name: str) -> list[Any]:
        """All that was read decides what the values mean, so that a part means the same as the whole."""
        return (
            self.cohort.samples.outcomes.get(name, self.cohort.outcome(name))
            .drop_nulls()
            .unique()
            .sort()
            .to_list()
        )

    def _lacks_status(self, name: str) -> np.ndarray:
        is_empty = self.cohort.outcome(name).is_null().to_numpy()
        if len(self._known(name)) < 2:
            _refuse(self.cohort, is_empty, f"has no {quoted(name)}", "If that means no event, fill in 0.")
        _refuse_many(self.cohort, is_empty, np.ones(len(is_empty), dtype=bool), quoted(name))
        return is_empty

    def _had_it_before(self) -> np.ndarray:
        """Which samples have one of the events, in the events table, by their prediction time."""
        before = [self._lengths(name) <= 0 for name in self.event if self._has_onsets(name)]
        return np.logical_or.reduce([np.zeros(len(self.cohort), dtype=bool), *before])

    # What cannot be right.

    def _check_onsets(self, name: str, when: np.ndarray, followed: np.ndarray) -> None:
        """Refuse a yes among the events that only flags a subject's last row, and so does not say when."""
        cohort = self.cohort
        has_it = ~np.isnan(when)
        if names_event(name) and has_it.any() and (when[has_it] <= 0).all():
            raise InputError(
                f"Every sample has had {quoted(name)} by its prediction time, or never has. If the next one counts, "
                f"pass {kw.recurrent(True)}."
            )
        if names_event(name) or not (self._has_onsets(name) and has_it.any()):
            return
        store = cohort.store
        last_row = store.time[np.maximum(store.offsets[cohort.subject[has_it] + 1] - 1, 0)]
        is_flag = (cohort.moments(name, "event")[has_it] == last_row).all() and (followed > when)[
            has_it
        ].all()
        if (is_flag and has_it.sum() > FEW) or (when[has_it] <= 0).all():
            raise InputError(
                f"{quoted(name)} is yes only on each subject's last row, or before the prediction time, so that is "
                "not when the event came. Give each subject one yes or no, which is for the end of its follow-up."
            )

    def _check_followed_until(self, when: np.ndarray, followed: np.ndarray) -> None:
        # A date without an hour lasts for its whole day.
        clock = self.cohort.store.clock
        is_later = when >= followed + 1 if clock is not None and clock.has_dates else when > followed
        _refuse(
            self.cohort,
            is_later & np.isfinite(when),
            f"has {listed(self.event)} after {listed(self.time)}",
            f"Correct it or, if such events count, give {listed(self.event)} as the first of the times.",
        )

    def _check_few_lack(self, time: np.ndarray, has_ended: np.ndarray, is_unknown: np.ndarray) -> None:
        for kind in (has_ended, ~has_ended):
            _refuse_many(self.cohort, ~np.isfinite(time), kind & ~is_unknown, listed(self.time))

    def _check_not_before(self, time: np.ndarray, when: np.ndarray) -> None:
        timed = [name for name in self.event if self._is_timed(name) and (when < 0).any()]
        names = list(dict.fromkeys([*timed, *self.time]))
        way_out = f"Read with {kw.at_risk(names[0])} to leave them out."
        _refuse(
            self.cohort,
            time < 0,
            f"has {listed(names)} before its prediction time",
            "Correct it." if self.cohort.end is None else "Leave them out." if self.origin else way_out,
        )


def _first_filled(columns: Sequence[np.ndarray]) -> np.ndarray:
    first = np.full(len(columns[0]), np.nan)
    for column in columns:
        first = np.where(np.isnan(first), column, first)
    return first


def _at(length: np.ndarray, has_happened: np.ndarray) -> np.ndarray:
    """The time of an event where it has happened, which is infinite if it is not given; elsewhere NaN."""
    return np.where(has_happened, np.where(np.isnan(length), np.inf, length), np.nan)


def _refuse(cohort: CohortData, wrong: np.ndarray, cause: str, way_out: str) -> None:
    if wrong.any():
        who = f"{'Subject' if cohort.samples.has_ids else 'Row'} {quoted(cohort.ids[wrong.argmax()])}"
        raise InputError(f"{who} {cause} ({counted(int(wrong.sum()), 'sample')} in all). {way_out}")


def _refuse_many(cohort: CohortData, lacking: np.ndarray, among: np.ndarray, what: str) -> None:
    """Refuse a gap in so many of some samples that leaving them out would change the risk."""
    if (lacking & among).sum() > max(_MOST_LACKING * among.sum(), FEW):
        way_out = "Without so many, the risks could be far off. Fill it in, or leave them out yourself."
        _refuse(cohort, lacking & among, f"has no {what}", way_out)


def _unit(cohort: CohortData) -> float:
    return 1.0 if cohort.store.clock is None or cohort.store.clock.numeric else DAY


def _on_the_clock(cohort: CohortData, time: np.ndarray) -> np.ndarray:
    """When follow-up ended, rounded so that a subject's samples agree: to the day, if there are dates."""
    moment = (cohort.anchor / _unit(cohort) + time).round(6)
    clock = cohort.store.clock
    return np.floor(moment) if clock is not None and clock.has_dates else moment


def _check_one_event(cohort: CohortData, happened: np.ndarray, when: np.ndarray) -> None:
    subject = cohort.subject
    first = np.full(subject.max(initial=0) + 1, np.inf)
    np.minimum.at(first, subject[happened], when[happened])
    _refuse(
        cohort,
        happened & ~np.isclose(when, first[subject], rtol=1e-9, atol=2e-6),
        "has the event at two different times",
        f"Correct it or, if the event can happen again, pass {kw.recurrent(True)}.",
    )
