"""The observations that all samples of a cohort point into."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unfilled.data import ragged
from unfilled.data.clock import Clock

STATIC = -np.inf
"""The time of an observation that has none. It sorts first within its subject."""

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
    variables: tuple[str, ...]
    """Sorted names, with those of columns that hold nothing."""
    columns: frozenset[str]
    """The variables that were columns, and not names in a `variable` column."""
    categorical: frozenset[str]
    """The variables that their source declared to be categories."""
    clock: Clock | None
    """`None` for a table."""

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
            counted = np.append(np.flatnonzero(~passed_over[self.code]), len(self.code))
            position = counted[np.searchsorted(counted, position)]
        times = np.full(len(subjects), np.nan)
        found = position < self.offsets[subjects + 1]
        times[found] = self.time[position[found]]
        return times


class StoreBuilder:
    """Collects observations in any order, and gives the same store for every order."""

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []
        self._codes: dict[tuple[str, str | None], int] = {}
        self.columns: set[str] = set()
        self.categorical: set[str] = set()

    def add(
        self, subject: np.ndarray, time: np.ndarray | None, variable: str | pl.Series, cells: pl.DataFrame
    ) -> None:
        """Add the `cells` (number, word) of one named column, or of rows that each name their variable.

        A cell with neither is missing, and a subject below 0 is not in the cohort: both are left out.
        """
        if isinstance(variable, str):
            self.columns.add(variable)
        part = cells.with_columns(
            subject=pl.Series(subject, dtype=pl.Int32),
            time=pl.lit(STATIC) if time is None else pl.Series(time),
            variable=pl.lit(variable),
        ).filter(pl.col("subject") >= 0, pl.col("number").is_not_null() | pl.col("word").is_not_null())
        pairs = part.select("variable", "word").unique()
        codes = [self._codes.setdefault(pair, len(self._codes)) for pair in pairs.iter_rows()]
        pairs = pairs.with_columns(code=pl.Series(codes, dtype=pl.Int32))
        part = part.join(pairs, on=["variable", "word"], nulls_equal=True)
        self._parts.append(part.select("subject", "time", "code", "number"))

    def build(self, n_subjects: int, clock: Clock | None) -> Store:
        pairs = sorted(self._codes, key=lambda pair: (pair[0], pair[1] is not None, pair[1]))
        rank = np.empty(len(pairs), dtype=np.int32)
        rank[[self._codes[pair] for pair in pairs]] = np.arange(len(pairs))
        schema = {"subject": pl.Int32, "time": pl.Float64, "code": pl.Int32, "number": pl.Float64}
        rows = pl.concat([pl.DataFrame(schema=schema), *self._parts])
        self._parts.clear()
        rows = rows.with_columns(code=rank[rows["code"].to_numpy()]).sort(list(schema))
        variables = sorted(self.columns | {name for name, _ in pairs})
        index = {name: position for position, name in enumerate(variables)}
        return Store(
            offsets=ragged.offsets_of(np.bincount(rows["subject"].to_numpy(), minlength=n_subjects)),
            time=rows["time"].to_numpy(),
            code=rows["code"].to_numpy(),
            number=rows["number"].to_numpy(),
            code_variable=np.array([index[name] for name, _ in pairs], dtype=np.int32),
            code_word=tuple(word for _, word in pairs),
            variables=tuple(variables),
            columns=frozenset(self.columns),
            categorical=frozenset(self.categorical),
            clock=clock,
        )
