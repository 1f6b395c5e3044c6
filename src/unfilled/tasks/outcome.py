"""The `y` of a call, parsed once: the name of an outcome, the names of a time to an event, or values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unfilled.data.cells.clock import DAY, Clock, microseconds, plain_number
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, counted, kw, listed, quoted, warn


class Outcome(ABC):
    """Where the outcomes of some samples come from."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The outcomes or columns that it names, which are then no inputs."""
        return ()

    @property
    def title(self) -> str:
        """What a report calls it."""
        return "the outcome"

    @abstractmethod
    def select(self, cohort: CohortData, argument: str) -> tuple[np.ndarray, Any]:
        """Find the samples that have this outcome.

        Args:
            cohort: The samples.
            argument: The argument that it was given as, such as `"y_val"`, for messages.

        Returns:
            Their positions in `cohort`, and their outcomes as the user wrote them, for `Task.values`.
        """

    @abstractmethod
    def state(self) -> Any:
        """The `y` that names it, as JSON values, or `None` if it has no name."""


@dataclass(frozen=True)
class Column(Outcome):
    """One named outcome. Samples for which it is empty are left out, with a warning."""

    name: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def title(self) -> str:
        return quoted(self.name)

    def select(self, cohort: CohortData, argument: str) -> tuple[np.ndarray, Any]:
        values = cohort.outcome(self.name)
        kept = values.is_not_null().arg_true().to_numpy()
        if not len(kept):
            raise InputError(
                f"Outcome {self.title} is empty for every sample. Choose another, or fill it in."
            )
        if len(kept) < len(cohort) and cohort.rule_for(self.name) is None:
            warn(f"{self.title} is empty for {counted(len(cohort) - len(kept), 'sample')}, left out.")
        return kept, values.drop_nulls()

    def state(self) -> str:
        return self.name


@dataclass(frozen=True)
class TimeToEvent(Outcome):
    """A survival outcome, by the keywords of `Cohort.survival`."""

    keywords: dict[str, Any]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*names(self.keywords["time"]), *names(self.keywords["event"])]))

    @property
    def title(self) -> str:
        return f"the time to {quoted(self.keywords['event'])}"

    def select(self, cohort: CohortData, argument: str) -> tuple[np.ndarray, Any]:
        return np.arange(len(cohort)), Cohort(cohort).survival(**self.keywords)

    def state(self) -> dict[str, Any]:
        return self.keywords


@dataclass(frozen=True, eq=False)
class Given(Outcome):
    """A value for each sample, in their order; or `None`, which only a fit without an outcome takes."""

    values: Any

    def select(self, cohort: CohortData, argument: str) -> tuple[np.ndarray, Any]:
        if self.values is None:
            raise InputError(
                f"This requires {argument} to be passed, but the target {argument} is None. "
                "Pass an array, or the name of an outcome."
            )
        n_values = len(self.values) if hasattr(self.values, "__len__") else np.asarray(self.values).size
        if n_values != len(cohort):
            raise InputError(
                f"{argument} has {counted(n_values, 'value')} for {counted(len(cohort), 'sample')}. Pass one for "
                "each sample, in sample order, or the name of an outcome."
            )
        return np.arange(len(cohort)), self.values

    def state(self) -> None:
        return None


def parse_outcome(y: Any) -> Outcome:
    """The outcome that a user's `y` stands for. One that is parsed already stays as it is.

    >>> parse_outcome("died").columns, parse_outcome({"time": "days", "event": "died"}).columns
    (('died',), ('days', 'died'))
    """
    if isinstance(y, Outcome):
        return y
    if isinstance(y, str):
        return Column(y)
    if not isinstance(y, Mapping):
        return Given(y)
    if not {"time", "event"} <= set(y) <= {"time", "event", "event_value", "recurrent"}:
        raise InputError(
            f'A dict as y names a survival outcome by "time", "event" and, if needed, "event_value", not {listed(y)}.'
        )
    return TimeToEvent(dict(y))


def length_of(value: Any, clock: Clock | None, keyword: str = "horizon") -> float:
    """A length of follow-up that the user gave as `keyword`, in the unit of the survival times."""
    expected = (
        "a number in the unit of the times, which are plain numbers (five years are 1826 if they are days)"
    )
    length = plain_number(value)
    if clock is not None and not clock.numeric:
        expected = 'a number of days or a duration such as "6mo" or "5y"'
        length = length if microseconds(value) is None else clock.length(value, keyword) / DAY
    if length is None or length < 0:
        raise InputError(f"{kw(keyword)} must be {expected}, from 0, not {quoted(value)}.")
    return length
