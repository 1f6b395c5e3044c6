"""From the rows of the events to observations: which of them count, and from when each is known."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from unfilled.data.cells.notes import Notes
from unfilled.data.cohort import selection
from unfilled.data.cohort.store import StoreBuilder
from unfilled.data.cohort.timing import Timing
from unfilled.data.readers.event_inputs import EventInputs
from unfilled.data.readers.hours import Hours, at_end_of_day
from unfilled.data.readers.subjects import SubjectRows
from unfilled.errors import counted, kw, listed

_AT_ONCE = 250_000


@dataclass(frozen=True, eq=False)
class ObservationRules:
    """Makes observations of the rows of the events.

    Copies count once, a row that has lost its time does not count, and a date is known from its end.
    """

    inputs: EventInputs
    subject: np.ndarray
    time: np.ndarray
    """These two are those of each row."""
    fitted: Mapping[str, Timing | None]
    """How a model's variables were timed."""
    notes: Notes
    is_undated: np.ndarray | None = None
    """The rows that the user gave as static, if any."""

    @property
    def _untimed(self) -> np.ndarray:
        """The rows that may have lost their time."""
        return np.isinf(self.time) if self.is_undated is None else np.isinf(self.time) & ~self.is_undated

    def add_to(self, builder: StoreBuilder, hours: Hours | None) -> None:
        """Add the inputs. `hours` is given where dates stand among times of day."""
        inputs = self.inputs
        table = self.inputs.table
        time = self.time
        subject = self.subject if inputs.roles.copies == "keep" else _without(self.subject, self._copies())
        timed = self._lacking_their_time(subject)
        dates, midnights, by_day = self._dates(hours, subject)
        if inputs.long is not None:
            subject = _without(subject, self._untimed & inputs.rows_of(timed)) if timed else subject
            dates = dates | (midnights & inputs.rows_of(by_day)) if by_day else dates
            time = at_end_of_day(time, dates)
            del dates, midnights  # Adding the values is the peak of memory.
            inputs.long.add(builder, SubjectRows(table, subject), time)
            return
        alike = defaultdict(list)
        for column in table.columns:
            name = inputs.columns.get(column) if timed or by_day else None
            alike[name in timed, name in by_day].append(column)
        for (is_timed, is_by_day), columns in alike.items():
            part = table if len(alike) == 1 else replace(table, frame=table.frame[columns], whole=table)
            own = _without(subject, np.isinf(time)) if is_timed else subject
            known = at_end_of_day(time, midnights if is_by_day else dates)
            selection.add_columns(builder, part, own, known, inputs.roles, self.notes)

    def _copies(self) -> np.ndarray:
        """The rows that equal an earlier one in subject, time and inputs, whatever else a join has added."""
        table = self.inputs.table
        long = self.inputs.long
        keys = {"subject": self.subject, "time": self.time} | ({"kind": long.which} if long else {})
        frame = pl.DataFrame(keys)
        shared = _are_repeated(_hashes(frame)) & (self.subject >= 0)
        if not shared.any():
            return shared
        shared &= self.inputs.rows_of()
        values = self.inputs.columns if long is None else {str(long.roles.value)}.intersection(table.columns)
        frame = pl.DataFrame([*frame, *(table.frame[name].alias(str(at)) for at, name in enumerate(values))])
        shared[shared] = ~pl.Series(_hashes(frame, shared)).is_first_distinct().to_numpy()
        if shared.any():
            self.notes.append(
                f"{table.name}: an earlier event is repeated exactly in {counted(int(shared.sum()), 'row')}, as "
                f"after a join, set aside. If each is an event of its own, pass {kw.copies('keep')}."
            )
        return shared

    def _lacking_their_time(self, subject: np.ndarray) -> set[str]:
        """The variables that have times, but not in all their rows. Every window would see those."""
        inputs = self.inputs
        if not (untimed := self._untimed).any():
            return set()
        counts = dict(zip(inputs.names, inputs.count(untimed & (subject >= 0)).tolist(), strict=True))
        shown = inputs.names_in(np.isfinite(self.time))
        timed = {
            name
            for name, count in counts.items()
            if count and (name in shown if (known := self.fitted.get(name)) is None else known != "none")
        }
        if timed:
            self.notes.append(
                f"{inputs.table.name}: {counted(sum(counts[name] for name in timed), 'value')} without a time, set "
                f"aside, since {listed(sorted(timed))} otherwise has times. What is known from the start belongs "
                f"in {kw.static}."
            )
        return timed

    def _dates(self, hours: Hours | None, subject: np.ndarray) -> tuple[np.ndarray, np.ndarray, set[str]]:
        """`Hours.without_hour`, counted in the notes."""
        inputs = self.inputs
        if hours is None:
            none = np.zeros(len(subject), dtype=bool)
            return none, none, set()
        dates, midnights, by_day = hours.without_hour(inputs.table, inputs, self.fitted)
        if dates.any() or by_day:
            is_by_day = np.array([name in by_day for name in inputs.names], dtype=bool)
            is_used = subject >= 0
            counts = np.where(is_by_day, inputs.count(midnights & is_used), inputs.count(dates & is_used))
            if names := [inputs.names[at] for at in np.flatnonzero(counts)]:
                self.notes.append(
                    f"{inputs.table.name}: {counted(int(counts.sum()), 'value')} with a date but no hour, known "
                    f"from the end of that day: {listed(names)}."
                )
        return dates, midnights, by_day


def _without(subject: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows, -1, subject) if rows.any() else subject


def _hashes(frame: pl.DataFrame, rows: np.ndarray | None = None) -> np.ndarray:
    """A 64-bit hash of each row, or of those under a mask, made a part at a time to save memory."""
    hashes = np.empty(len(frame) if rows is None else rows.sum(), dtype=np.uint64)
    n_done = 0
    for at in range(0, len(frame), _AT_ONCE):
        part = frame.slice(at, _AT_ONCE)
        if rows is not None:
            part = part.filter(rows[at : at + _AT_ONCE])
        hashes[n_done : n_done + len(part)] = part.hash_rows().to_numpy()
        n_done += len(part)
    return hashes


def _are_repeated(hashes: np.ndarray) -> np.ndarray:
    """Which occur more than once. Sorting takes far less memory than a hash table of them all."""
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.zeros(len(hashes), dtype=bool)
    return np.array(pl.Series(hashes).is_in(pl.Series(repeated).implode()))
