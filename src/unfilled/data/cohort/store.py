"""The observations that all samples of a cohort point into."""

from dataclasses import dataclass

import numpy as np

from unfilled.data.cells.clock import Clock
from unfilled.data.cohort import ragged
from unfilled.errors import InputError

STATIC = -np.inf
"""The time of an observation that has none. It sorts first within its subject."""

MAX_VARIABLES = 200_000


AGE, ELAPSED = "age", "time since start"

HAPPENED = ""
"""The word of an event that carries no value."""


@dataclass(frozen=True, eq=False)
class Store:
    """Observations, sorted by subject, time, code and number.

    A code stands for a variable and, unless the value is a plain number, the word that was written. The
    store does not decide whether a variable is a number or a category: a model does, from its own
    training windows, so nothing held out has a say.
    """

    offsets: np.ndarray
    """Where each subject's observations begin."""
    time: np.ndarray
    code: np.ndarray
    number: np.ndarray
    """NaN where the value is only a word. A bound such as `<0.01` has a word and a number."""
    code_variable: np.ndarray
    code_word: tuple[str | None, ...]
    code_form: tuple[str, ...]
    """See `results.forms`."""
    variables: tuple[str, ...]
    """Sorted names, with those of columns that hold nothing."""
    columns: frozenset[str]
    """The variables that were columns, and not names in a `variable` column."""
    categorical: frozenset[str]
    """The variables that their source declared to be categories."""
    clock: Clock | None
    """`None` for a table."""
    birth_code: int | None = None
    """The code whose number is a time of birth, which each sample sees as its age."""
    elapsed_code: int | None = None
    """The code that each sample sees as the time from its start to its end."""

    def locate(self, subjects: np.ndarray, times: np.ndarray, *, after: bool) -> np.ndarray:
        """For each subject, the position of its first observation at, or `after`, its time."""
        return ragged.search(
            self.time, self.offsets[subjects], self.offsets[subjects + 1], times, after=after
        )

    def first_timed(self, subjects: np.ndarray) -> np.ndarray:
        """For each subject, the position that follows its static observations."""
        return self.locate(subjects, np.full(len(subjects), STATIC), after=True)

    def first_times(self, subjects: np.ndarray, passed_over: np.ndarray) -> np.ndarray:
        """The time of each subject's first timed observation whose code is not `passed_over`, or NaN."""
        position = self.first_timed(subjects)
        if passed_over.any():
            is_counted = np.append(~passed_over[self.code], True)
            resumptions = np.append(np.flatnonzero(is_counted[1:] > is_counted[:-1]) + 1, len(self.code))
            late = ~is_counted[position]
            position[late] = resumptions[np.searchsorted(resumptions, position[late])]
        times = np.full(len(subjects), np.nan)
        found = position < self.offsets[subjects + 1]
        times[found] = self.time[position[found]]
        return times


def check_variable_count(count: int, source: str) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"{source} names {count:,} different variables, and the limit is {MAX_VARIABLES:,}. Check that "
            "variable= is the right column, or choose among them with codes= or include=."
        )
