"""Making observations of events on disk, a piece at a time. See `spill`."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.notes import Notes, summed_notes
from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table, notes_on
from unfilled.data.cohort import mapped, ragged, timing
from unfilled.data.cohort.history import EventHistory
from unfilled.data.cohort.store import StoreBuilder
from unfilled.data.readers.event_inputs import EventInputs
from unfilled.data.readers.hours import Calendar, Hours
from unfilled.data.readers.keywords import Remembered
from unfilled.data.readers.large.spill import Spill
from unfilled.data.readers.side_tables import WITNESS
from unfilled.data.readers.subjects import Subjects
from unfilled.data.readers.timed import TimedEvents
from unfilled.errors import Suspicion


class _Piece(NamedTuple):
    events: TimedEvents
    subject: np.ndarray
    """That of each row. A witness has none."""
    is_own: np.ndarray
    """Which rows are no witnesses."""
    dated: Hours | None
    calendar: Calendar


class Pieces:
    """All the events, where the table in memory is only their outline. `add_to` finds what the other methods give."""

    def __init__(
        self, spill: Spill, load: Callable[[list[Table]], Table], roles: Roles, fitted: Remembered
    ) -> None:
        """`load` makes one table of the parts of a source."""
        self._spill = spill
        self._load = load
        self._roles = roles
        self._fitted = fitted

    def add_to(
        self, builder: StoreBuilder, subjects: Subjects, roles: Roles, calendar: Calendar, *, by_hour: bool
    ) -> Notes:
        """Add the inputs, and set each subject's zone in the `calendar`. Gives what there is to say of the events.

        `by_hour` is whether a date beside times of day is known only from its end.
        """
        n_subjects = len(subjects.keys)
        said = []
        histories = mapped.Shelf(builder.folder)
        kinds = []
        self._doubtful = {0}
        self.watched = np.full((2, n_subjects), np.nan)
        midnights = self._midnights(subjects, roles, builder.folder) if by_hour else None

        def add(parts: list[Table]) -> None:
            events, subject, _, dated, zones = self._timed(parts, subjects)
            calendar.east[subject[subject >= 0]] = zones.east[subject[subject >= 0]]
            if dated is not None:
                dated.midnights = midnights
            events.add_to(builder, subject, roles, dated if by_hour else None)
            builder.set_aside()
            said.append(events.notes)
            if roles.every is not None:
                self.watched = np.fmin(self.watched, events.watched(subject, n_subjects))
            own = events.history(subject)
            histories.put(own.subject, own.time, own.kind)
            kinds.append(own.names)
            if events.may_be_dated_otherwise(subject, roles, n_subjects):
                self._doubtful.add(len(said) - 1)

        for parts in chain(self._spill.pieces(), [self._spill.witnesses()]):
            add(parts)
        self.history = _joined(histories, kinds, builder.folder)
        return _summed(said[:-1], said[-1])

    def suspicions(self, subjects: Subjects, roles: Roles, begun: np.ndarray) -> list[Suspicion]:
        """`TimedEvents.suspicions`, judged on the first piece, which is a random draw, and on any doubtful one."""
        found: dict[str, Suspicion] = {}
        for parts in self._spill.pieces(self._doubtful):
            events, subject, *_ = self._timed(parts, subjects)
            found |= {each.word: each for each in events.suspicions(subject, roles, begun)}
        return list(found.values())

    def _midnights(self, subjects: Subjects, roles: Roles, folder: Path | None) -> timing.Midnights:
        """Which variables have dates without an hour. That goes by shares, which witnesses cannot show."""
        tallied = mapped.Shelf(folder)
        n_variables = 0
        for parts in self._spill.pieces():
            events, _, is_own, dated, _ = self._timed(parts, subjects)
            inputs = EventInputs(events.table, roles, events.long)
            n_variables = len(inputs.names)
            if dated is not None and n_variables:
                own = (
                    (variable[rows & is_own], time[rows & is_own])
                    for variable, time, rows in dated.tallied(events.table, inputs)
                )
                tallied.put(*ragged.concatenated(own))
        return timing.midnights_in(
            lambda: ((*each, np.ones(len(each[0]), bool)) for each in tallied), n_variables
        )

    def _timed(self, parts: list[Table], subjects: Subjects) -> _Piece:
        table = self._load(parts)
        events = TimedEvents(table, self._roles, self._fitted, notes_on([table], is_silent=True))
        keys, which = ids.keys_of(events.table, str(self._roles.id), "id")
        subject = cells.positions(keys, subjects.keys)[which]
        is_own = events.marks[WITNESS].is_null().to_numpy()
        return _Piece(
            events, np.where(is_own, subject, -1), is_own, *events.hours(subject, len(subjects.keys))
        )


def _joined(histories: mapped.Shelf, kinds: list[Any], folder: Path | None) -> EventHistory:
    """Those of all the pieces, each of which numbers its own `kinds`."""
    kind_of = {names: at for at, names in enumerate(dict.fromkeys(chain.from_iterable(kinds)))}
    size = sum(len(time) for _, time, _ in histories)
    done = 0
    subject, time, kind = (
        mapped.empty(folder, size, dtype, f"history-{name}")
        for name, dtype in (("subject", np.int32), ("time", np.float64), ("kind", np.int32))
    )
    for (whose, when, which), names in zip(histories, kinds, strict=True):
        own = slice(done, done := done + len(when))
        subject[own] = whose
        time[own] = when
        kind[own] = np.array([kind_of[each] for each in names], np.int32)[which]
    return EventHistory(subject, time, kind, list(kind_of))


def kept_marks(
    load: Callable[[list[Table]], Table], roles: Roles, fitted: Remembered, parts: list[Table]
) -> pl.Series:
    """What the column `WITNESS` holds in the rows that `on_error="drop"` leaves in."""
    table = load(parts)
    return TimedEvents(table, roles, fitted, notes_on([table], is_silent=True)).marks[WITNESS]


def _summed(pieces: list[Notes], witnesses: Notes) -> Notes:
    """The notes on the whole. Every piece has counted the witnesses."""
    notes = Notes(is_silent=True)
    notes.lines, notes.quiet = (
        summed_notes([getattr(each, name) for each in pieces], getattr(witnesses, name))
        for name in ("lines", "quiet")
    )
    notes.suspicions = list({each.word: each for own in pieces for each in own.suspicions}.values())
    return notes
