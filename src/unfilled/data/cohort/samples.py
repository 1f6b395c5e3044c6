"""The samples of a cohort as the package sees them: where each points in the store, and its outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import times
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import is_event
from unfilled.data.cells.roles import Roles, Upcoming
from unfilled.data.cells.table import Table
from unfilled.data.cohort import ragged, splits, timing
from unfilled.data.cohort.history import EventHistory, Onsets
from unfilled.data.cohort.store import Store
from unfilled.errors import InputError, choices, kw, quoted
from unfilled.metrics.incidence import FollowUp


class UsualEndings(NamedTuple):
    """What a data model says of every outcome over time, each as an `Event`."""

    until: str | None = None
    competing: str | None = None


class Applied(NamedTuple):
    """What `with_outcome` knew beside its rule."""

    rows: np.ndarray
    """The samples that it was given, with those that it left out."""
    closing: float | None
    """When everyone's follow-up ended, if the user said so."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Every sample that a reader made. Cohorts are selections of these."""

    store: Store
    subject: np.ndarray
    ids: np.ndarray
    groups: np.ndarray
    start: np.ndarray | None = None
    """`None` for a table; NaN for a subject with no timed event to start from."""
    end: np.ndarray | None = None
    outcomes: dict[str, pl.Series] = field(default_factory=dict)
    """A value for each stay or, of those that are `changing`, for each sample."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Outcomes with no single value per sample, and why. Refused only when asked for."""
    roles: Roles = field(default_factory=Roles)
    notes: Notes = field(default_factory=Notes)
    """What the reader read and set aside."""
    has_ids: bool = True
    """False where `ids` are only row numbers."""
    has_names: bool = True
    """False for an array, whose columns are known by position."""
    links: tuple[str, ...] = ()
    """Where nobody named the `groups` of a table, a note on each way in which its rows were found to be linked."""
    changing: frozenset[str] = frozenset()
    """Outcomes that change over time, and were read at each prediction time."""
    given: dict[str, Any] = field(default_factory=dict)
    """The reader's keywords, with sources as their paths, from which a command can be suggested."""
    stay: np.ndarray | None = None
    """Under `every=`, the series of prediction times that each sample is in. Otherwise each is its own stay."""
    onsets: dict[str, Onsets] = field(default_factory=dict)
    """Of each timed outcome that is yes or no."""
    applied: dict[str, Applied] = field(default_factory=dict)
    """By the names of the outcomes that `with_outcome` made."""
    history: EventHistory = field(default_factory=EventHistory.empty)
    endings: UsualEndings = field(default_factory=UsualEndings)

    def onsets_of(self, name: str) -> Onsets | None:
        """Those of a timed outcome that is yes or no, or of an `Event`."""
        if is_event(name) and name not in self.onsets:
            self.onsets[name] = self.history.onsets(name, self.store)
        return self.onsets.get(name)


class CohortData:
    """Some of a reader's samples, in some order. It is what a `Cohort` holds, and what the package works on.

    Each array has an entry for each of these samples.
    """

    def __init__(self, samples: Samples, rows: np.ndarray | None = None) -> None:
        self.samples = samples
        self.rows = np.arange(len(samples.subject)) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> "CohortData":
        """The samples at a position, a slice, a list of positions or a mask."""
        if not isinstance(key, slice):
            key = np.asarray(key) if np.size(key) else np.zeros(0, dtype=int)
        return CohortData(self.samples, np.atleast_1d(self.rows[key]))

    @property
    def store(self) -> Store:
        return self.samples.store

    @property
    def roles(self) -> Roles:
        return self.samples.roles

    @property
    def notes(self) -> Notes:
        return self.samples.notes

    @property
    def ids(self) -> np.ndarray:
        return self.samples.ids[self.rows]

    @property
    def groups(self) -> np.ndarray:
        return self.samples.groups[self.rows]

    @property
    def subject(self) -> np.ndarray:
        return self.samples.subject[self.rows]

    @property
    def start(self) -> np.ndarray | None:
        return None if self.samples.start is None else self.samples.start[self.rows]

    @property
    def end(self) -> np.ndarray | None:
        return None if self.samples.end is None else self.samples.end[self.rows]

    @property
    def anchor(self) -> np.ndarray:
        """What a sample's times count from: its end, else its start; 0 in a table."""
        times = self.start if self.samples.end is None else self.end
        return np.zeros(len(self)) if times is None else times

    @property
    def stay(self) -> np.ndarray | None:
        return None if self.samples.stay is None else self.samples.stay[self.rows]

    @property
    def every(self) -> float | None:
        clock = self.store.clock
        every = self.roles.every
        return None if clock is None or every is None else clock.length(every, "every")

    @property
    def stay_rows(self) -> np.ndarray:
        """Positions in what `Samples` holds for each stay."""
        return self.rows if (stay := self.stay) is None else stay

    def spaced(self, most: int) -> "CohortData":
        """Under `every=`, at most this many samples, which stand for their neighbours."""
        return self if self.samples.stay is None else self[splits.spaced(len(self), most)]

    def rule_for(self, column: Any) -> Upcoming | None:
        """How `with_outcome` makes this outcome, unless the data has it."""
        made = (each for each in self.roles.upcoming if each.name not in self.samples.outcomes)
        return next((each for each in made if each.name == column), None)

    def with_rules(self, rules: Sequence[Upcoming]) -> "CohortData":
        """These samples with those of a model's rules of `with_outcome` whose names they have no rule for."""
        own = {each.name for each in self.roles.upcoming}
        new = [each for each in rules if each.name not in own]
        roles = replace(self.roles, upcoming=(*self.roles.upcoming, *new))
        return CohortData(replace(self.samples, roles=roles), self.rows) if new else self

    @property
    def id_name(self) -> str:
        """What a table of results calls the ids: the name of their column, or `row` if they are row numbers."""
        return str(self.roles.id) if self.samples.has_ids else "row"

    def prediction_column(self) -> dict[str, pl.Series]:
        """The `prediction_time` column of a table of results, if there is an `end`."""
        clock = self.store.clock
        end = self.end
        return {} if clock is None or end is None else {"prediction_time": clock.to_series(end)}

    def outcome(self, column: str) -> pl.Series:
        """An outcome's values as they were written, or as its rule makes them."""
        samples = self.samples
        if not isinstance(column, str):
            raise InputError(f"Name one outcome, not {column!r}.")
        if column in samples.unreadable:
            raise InputError(samples.unreadable[column])
        if column in samples.outcomes:
            rows = self.rows if column in samples.changing else self.stay_rows
            return samples.outcomes[column].gather(rows)
        if rule := self.rule_for(column):
            return self._outcome_by(rule)
        if is_event(column):
            return self.prediction_clock().to_series(self.moments(column, "until")).alias(column)
        if column in samples.store.variables:
            raise InputError(
                f"{quoted(column)} is an input variable, so it cannot be the outcome too. "
                f"Read the data with {kw.outcomes([column])}."
            )
        known = [*samples.outcomes, *samples.unreadable, *(each.name for each in samples.roles.upcoming)]
        way_out = choices(column, known) if known else f"Read the data with {kw.labels} or {kw.outcomes}."
        raise InputError(f"The data has no outcome {quoted(column)}. {way_out}")

    def _outcome_by(self, rule: Upcoming) -> pl.Series:
        """The outcome that a rule makes: 1 or 0, and null from the event on and where follow-up ends too soon."""
        is_at_risk, ended = self.follow_up(rule)
        is_known = is_at_risk & (ended.event | ended.competing | np.isinf(ended.time))
        return pl.Series(rule.name, ended.event.astype(np.int64)).set(pl.Series(~is_known), None)

    def follow_up(self, rule: Upcoming) -> tuple[np.ndarray, FollowUp]:
        """Which samples a rule applies to, and how each one's period ends. One that is seen out ends at infinity."""
        clock = self.prediction_clock()
        closing = self.closing(rule) - self.anchor
        within = clock.length(rule.within, "within")
        slack = within * clock.tolerance
        event = self.ahead(rule.events, "event", recurrent=rule.recurrent)
        first = np.fmin(event, self.ahead(rule.competing, "competing"))
        has_ended = first <= within + slack
        is_at_risk = ~(first <= slack) & ~np.isnan(self.anchor)
        if not rule.untils:
            # Leaving out all that are too recent, with the event or without, takes no weights.
            is_at_risk &= closing >= within - slack
            followed = closing
        else:
            followed = closing
            for name in reversed(rule.untils):
                followed = np.where(np.isnan(until := self.ahead([name], "until")), followed, until)
            is_at_risk &= has_ended | (followed > 0)
        time = np.where(has_ended, first, np.where(followed < within - slack, followed, np.inf))
        return is_at_risk, FollowUp.of(time, has_ended & (event == first), has_ended & (event != first))

    def closing(self, rule: Upcoming) -> float:
        """The moment after which nobody is followed: the user's, or the end of an export; else infinity."""
        samples = self.samples
        if (applied := samples.applied.get(rule.name)) is not None and applied.closing is not None:
            return applied.closing
        if not self.prediction_clock().has_dates:
            return np.inf
        stays = CohortData(samples)
        stays = stays[np.unique(stays.stay_rows, return_index=True)[1]]
        named = (*rule.events, *rule.competing, *rule.untils)
        dates = [stays.moments(name, "event") for name in named]
        onsets = (each.time for each in samples.onsets.values())
        return timing.export_end(stays.anchor, self.store, *dates, *onsets)

    def ahead(self, names: Sequence[str], role: str, *, recurrent: bool | None = False) -> np.ndarray:
        """From each prediction time to the first of the `moments` of these outcomes; NaN where there is none."""
        moments = {name: self.moments(name, role, recurrent=recurrent) for name in names}
        each = (
            x - self.anchor if self.roles.is_by_events(name) else self.until(x) for name, x in moments.items()
        )
        return np.fmin.reduce([np.full(len(self), np.nan), *each])

    def until(self, moments: np.ndarray) -> np.ndarray:
        """From each prediction time to a moment. A date without an hour is not before a prediction on that day."""
        if self.prediction_clock().has_dates:
            of_stays = moments[np.unique(self.stay_rows, return_index=True)[1]]
            moments = timing.not_before(moments, self.anchor) if timing.lacks_hours(of_stays) else moments
        return moments - self.anchor

    def moments(self, name: str, role: str, *, recurrent: bool | None = False) -> np.ndarray:
        """For each sample, the time in an outcome or of its first yes; NaN where there is none.

        With `recurrent`, that is the first yes after the prediction time. An `Event` that only ends follow-up, or
        competes, is the first from the prediction time on or, without one, the last before.
        """
        samples = self.samples
        clock = self.prediction_clock()
        if (onsets := samples.onsets_of(name)) is not None:
            offsets, time = onsets
            first = offsets[self.subject]
            following = offsets[self.subject + 1]
            if is_event(name) and role != "event":
                first = ragged.search(time, first, following, self.anchor, after=False).clip(
                    max=np.maximum(following - 1, first)
                )
            elif recurrent:
                first = ragged.search(time, first, following, self.anchor, after=True)
            return np.where(first < following, np.append(time, np.nan)[first], np.nan)
        self[:0].outcome(name)  # Refuses what is no outcome.
        if name in samples.changing or (column := samples.outcomes.get(name)) is None:
            raise InputError(
                f"Outcome {quoted(name)} changes within a subject, so it is not one time. Give {kw(role)} a column of "
                "times, or an outcome of the events that is yes or no."
            )
        if len(distinct := column.drop_nulls().unique().head(7)) and yes_among(distinct) is not None:
            raise InputError(
                f"Outcome {quoted(name)} says whether, but {kw(role)} needs to know when. Give a column of times, "
                "empty where there is none."
            )
        values, own = times.read_times(outcome_table(column, self), name)
        clock.check(own, f"Outcome {quoted(name)}")
        return values[self.stay_rows]

    def prediction_clock(self) -> Clock:
        if self.store.clock is None or self.samples.end is None:
            raise InputError(
                f"{kw.within} counts from the prediction time. Read the data as events, with {kw.every} or {kw.end}."
            )
        return self.store.clock


def outcome_table(column: pl.Series, cohort: "CohortData") -> Table:
    """A table of one outcome, which reads its numbers and dates as the cohort's source wrote them."""
    fitted = Roles(time_format=cohort.roles.time_format)
    return Table(column.to_frame(), "The outcomes", decimal=cohort.roles.decimal, fitted=fitted)
