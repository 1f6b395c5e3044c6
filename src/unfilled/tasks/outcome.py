"""The `y` of a call, parsed once: the name of an outcome, the names of a time to an event, or values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.clock import DAY, Clock, microseconds, plain_number
from unfilled.data.cells.roles import Upcoming
from unfilled.data.cohort.cohort import outcome_names
from unfilled.data.cohort.follow_up import checked, with_a_time
from unfilled.data.cohort.samples import CohortData, outcome_table
from unfilled.data.cohort.survival import SurvivalReader
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, counted, in_python, kw, listed, quoted, warn

_SURVIVAL_KEYWORDS = ("time", "event", "event_value", "censored", "entry", "origin", "recurrent")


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

    def rule_in(self, cohort: CohortData) -> Upcoming | None:
        """The rule of `with_outcome` that made it, if one did."""
        return None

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
        if values.dtype in (pl.Date, pl.Datetime) or (
            values.dtype == pl.String
            and values.n_unique() > 20
            and outcome_table(values, cohort).holds_dates(self.name)
        ):
            raise InputError(
                f"Outcome {self.title} holds dates. To predict whether that comes soon, make an outcome of it with "
                f"{kw.event(self.name)} and {kw.within}, which in Python are arguments of cohort.with_outcome. To "
                "predict when, fit a survival model."
            )
        if len(kept) < len(cohort) and cohort.rule_for(self.name) is None:
            warn(f"{self.title} is empty for {counted(len(cohort) - len(kept), 'sample')}, left out.")
        return kept, values.drop_nulls()

    def rule_in(self, cohort: CohortData) -> Upcoming | None:
        return cohort.rule_for(self.name)

    def state(self) -> str:
        return self.name


@dataclass(frozen=True)
class TimeToEvent(Outcome):
    """A survival outcome, by the keywords of `Cohort.survival`."""

    keywords: dict[str, Any]
    competing: tuple[str, ...] = ()
    """See `SurvivalReader`."""

    @property
    def columns(self) -> tuple[str, ...]:
        given = self.keywords
        origin = None if given.get("origin") in ("start", "end") else given.get("origin")
        named = (given["time"], given["event"], given.get("entry"), origin)
        return tuple(dict.fromkeys(name for each in named if each is not None for name in names(each)))

    @property
    def title(self) -> str:
        title = f"the time to {listed(names(self.keywords['event']))}"
        value = self.keywords.get("event_value")
        return title if value is None else f"{title} being {listed(np.ravel(value))}"

    def select(self, cohort: CohortData, argument: str) -> tuple[np.ndarray, Any]:
        given: dict[str, Any] = self.keywords | {
            key: outcome_names(self.keywords[key]) for key in ("time", "event")
        }
        return _those_with_a_time(SurvivalReader(cohort, **given, competing=self.competing).read())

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
            is_names = (
                isinstance(self.values, list | tuple)
                and 0 < n_values <= 3
                and isinstance(self.values[0], str)
            )
            example = f", not in a list: {in_python(argument, self.values[0])}" if is_names else ""
            raise InputError(
                f"{argument} has {counted(n_values, 'value')} for {counted(len(cohort), 'sample')}. Pass one for "
                f"each sample, in sample order, or the name of an outcome{example}."
            )
        if getattr(getattr(self.values, "dtype", None), "names", None):
            return _those_with_a_time(checked(self.values))
        return np.arange(len(cohort)), self.values

    def rule_in(self, cohort: CohortData) -> Upcoming | None:
        """That whose labels these are, as from `cohort.labels(name)`."""
        rules = (cohort.rule_for(name) for name in reversed(cohort.samples.applied))
        values = np.ravel(self.values).tolist() if cohort.samples.applied else None
        return next((rule for rule in rules if rule and cohort.outcome(rule.name).to_list() == values), None)

    def state(self) -> None:
        return None


def _those_with_a_time(outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if n_left := len(outcomes) - len(kept := with_a_time(outcomes)):
        warn(
            f"{counted(n_left, 'sample')} without a time at risk or a status, or with the event before, left out."
        )
    return kept, outcomes[kept]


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
    if not {"time", "event"} <= set(y) <= set(_SURVIVAL_KEYWORDS):
        raise InputError(
            f'A dict as y names a survival outcome by "time", "event" and any of {listed(_SURVIVAL_KEYWORDS[2:])}; '
            f"not by {listed(y)}."
        )
    if not all(isinstance(name, str) for key in ("time", "event") for name in np.ravel(y[key])[:1]):
        raise InputError(
            'A dict as y names columns, as {"time": "days", "event": "died"} does. Put its values in columns of X.'
        )
    return TimeToEvent(dict(y))


def check_kind(outcome: Outcome, wanted: type[Outcome], argument: str) -> None:
    """Refuse a time to an event for a task whose outcome is named by one column, and the reverse."""
    values = outcome.values if isinstance(outcome, Given) else outcome.state()
    if wanted is not TimeToEvent and is_survival(values):
        raise InputError(
            f"{argument} is a time to an event, so use Survival. For a class or a quantity, name one column."
        )
    if wanted is TimeToEvent and values is not None and not is_survival(values):
        raise InputError(
            f'Survival needs a time and an event. Name their columns, as in {argument}={{"time": "days", "event": '
            '"died"}, or pass a structured array of (event, time). For one column, use a Classifier or a Regressor.'
        )


def is_survival(y: Any) -> bool:
    """Whether a user's `y` is a time to an event."""
    return isinstance(y, Mapping) or bool(getattr(getattr(y, "dtype", None), "names", None))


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
