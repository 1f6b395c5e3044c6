"""When each code without a value occurred, input or not, so that an `Event` can be looked up after reading."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.patterns import pattern_of
from unfilled.data.cohort import ragged
from unfilled.data.cohort.mapped import HoldsMapped
from unfilled.data.cohort.store import Store
from unfilled.errors import InputError, choices, quoted


class Onsets(NamedTuple):
    """When something happened, sorted by subject and time."""

    offsets: np.ndarray
    time: np.ndarray

    @property
    def recurs(self) -> bool:
        return bool((np.diff(self.offsets) > 1).any())


@dataclass(frozen=True, eq=False)
class EventHistory(HoldsMapped):
    """Rows of events, at the times that were written. Variables with values are left to the store."""

    subject: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    names: Sequence[tuple[str, ...]]
    """For each kind, its code and any other name."""

    @classmethod
    def empty(cls) -> "EventHistory":
        return cls(np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros(0, dtype=np.int64), [])

    def known(self, store: Store) -> set[str]:
        return {*store.variables, *(name for each in self.names for name in each)}

    def check(self, event: str, store: Store) -> None:
        """Refuse an `Event` that stands for no code."""
        if not store.glossary.codes_of(pattern_of(event), known := self.known(store)):
            raise no_such_event(event, known)

    def onsets(self, event: str, store: Store) -> Onsets:
        """Each subject's distinct times of an `Event`. Of a variable that is yes or no, only a yes counts."""
        codes = set(store.glossary.codes_of(pattern_of(event), self.known(store)))
        is_own = np.array([not codes.isdisjoint(each) for each in self.names], dtype=bool)[self.kind]
        subject = self.subject[is_own]
        time = self.time[is_own]
        valued = codes.difference(name for each in self.names for name in each)
        for variable in (at for at, name in enumerate(store.variables) if name in valued):
            position = store.positions_of(store.code_variable == variable)
            position = position[np.isfinite(store.time[position])]
            words = np.array([word or "" for word in store.code_word])[store.code[position]]
            values = np.where(words == "", store.number[position].astype(str), words)
            if (yes := yes_among(np.unique(values)[:7])) is not None:
                position = position[np.isin(values, yes)]
            subject = np.append(subject, np.searchsorted(store.offsets, position, side="right") - 1)
            time = np.append(time, store.time[position])
        order = np.lexsort((time, subject))
        order = order[ragged.run_starts(subject[order], time[order])] if len(order) else order
        return Onsets(
            ragged.offsets_of(np.bincount(subject[order], minlength=len(store.offsets) - 1)), time[order]
        )


def no_such_event(event: str, known: Collection[str]) -> InputError:
    pattern = pattern_of(event)
    begun = sorted(name for name in known if name.startswith(pattern))
    way_out = (
        f"To take all that begin so, such as {quoted(begun[0])}, end it with *."
        if begun
        else choices(pattern, known)
    )
    return InputError(f"No code of the events matches {quoted(pattern)}. {way_out}")
