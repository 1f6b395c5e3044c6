"""The observations that all samples of a cohort point into."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from unfilled.data import ragged
from unfilled.data.clock import Clock
from unfilled.errors import InputError

STATIC = -np.inf
"""The time of an observation that has none. It sorts first within its subject."""

MAX_VARIABLES = 200_000

_SORTED_PLAINLY = 100_000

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
        self._computed: set[str] = set()

    def add_column(
        self, name: str, subject: np.ndarray, time: np.ndarray | None, cells: pl.DataFrame
    ) -> None:
        self.columns.add(name)
        self.add([name], np.zeros(len(subject), dtype=np.int32), subject, time, cells)

    def add_computed(self, name: str, numbers: np.ndarray) -> None:
        """`AGE` or `ELAPSED`, which differs between the samples of a subject, from a number for each subject."""
        cells = pl.DataFrame({"number": numbers}).with_columns(word=pl.lit(None, dtype=pl.String))
        self.add_column(name, np.arange(len(numbers)), None, cells)
        self._computed.add(name)

    def add(
        self,
        names: Sequence[str],
        which: np.ndarray,
        subject: np.ndarray,
        time: np.ndarray | None,
        cells: pl.DataFrame,
    ) -> None:
        """Add `cells` (number, word), each of the variable `names[which]`.

        Left out are a cell with neither, one whose number is NaN, and a subject below 0.
        """
        number, word = pl.col("number"), pl.col("word")
        part = cells.with_columns(
            subject=pl.Series(subject, dtype=pl.Int32),
            time=pl.lit(STATIC) if time is None else pl.Series(time),
            code=pl.Series(which, dtype=pl.Int32),
        ).filter(pl.col("subject") >= 0, number.is_not_nan().fill_null(word.is_not_null()))
        which, worded = part["code"].to_numpy(), part["word"].is_not_null().to_numpy()
        plain = np.zeros(len(names), dtype=np.int32)
        for at in np.flatnonzero(np.bincount(which[~worded], minlength=len(names))).tolist():
            plain[at] = self._code(names[at], None)
        code = plain[which]
        if worded.any():
            rows = part.select("code", "word").filter(worded)
            pairs = rows.unique()
            known = pl.Series("new", [self._code(names[at], text) for at, text in pairs.iter_rows()])
            code[worded] = rows.join(pairs.with_columns(known), on=pairs.columns, maintain_order="left")[
                "new"
            ]
        self._parts.append(part.select("subject", "time", pl.Series("code", code), "number"))

    def _code(self, name: str, word: str | None) -> int:
        return self._codes.setdefault((name, word), len(self._codes))

    @property
    def variables(self) -> set[str]:
        return self.columns | {name for name, _ in self._codes}

    def build(self, n_subjects: int, clock: Clock | None) -> Store:
        pairs = sorted(self._codes, key=lambda pair: (pair[0], pair[1] is not None, pair[1]))
        rank = np.empty(len(pairs), dtype=np.int32)
        rank[[self._codes[pair] for pair in pairs]] = np.arange(len(pairs))
        schema = {"subject": pl.Int32, "time": pl.Float64, "code": pl.Int32, "number": pl.Float64}
        rows = pl.concat([pl.DataFrame(schema=schema), *self._parts])
        self._parts.clear()
        rows = _sorted(rows.with_columns(code=rank[rows["code"].to_numpy()]), n_subjects, len(pairs))
        variables = sorted(self.variables)
        index = {name: position for position, name in enumerate(variables)}
        computed = {name: pairs.index((name, None)) for name in self._computed if (name, None) in self._codes}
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
            birth_code=computed.get(AGE),
            elapsed_code=computed.get(ELAPSED),
        )


def _sorted(rows: pl.DataFrame, n_subjects: int, n_codes: int) -> pl.DataFrame:
    """By subject, time, code and number.

    One integer with the time rounded sorts three times as fast. The few runs that it leaves wrong are sorted again.
    """
    if len(rows) < _SORTED_PLAINLY:
        return rows.sort(rows.columns)
    subject, time, code, number = map(pl.col, rows.columns)
    n_ticks, timed = min(2**62 // (n_subjects * n_codes), 2**50), time.filter(time.is_finite())
    tick = (
        ((time - timed.min()) / (timed.max() - timed.min()) * (n_ticks - 2) + 1)
        .clip(0)
        .fill_nan(1)
        .fill_null(0)
    )
    run = subject.cast(pl.Int64) * n_ticks + tick.cast(pl.Int64)
    keyed = rows.with_columns(key=run * n_codes + code).sort("key")
    run, same = pl.col("key") // n_codes, (time == time.shift()) & (code == code.shift())
    is_wrong = (run == run.shift()) & ((time < time.shift()) | (same & (number < number.shift())))
    again = keyed.select(run.is_in(run.filter(is_wrong).implode()).arg_true()).to_series()
    rows = keyed.drop("key")
    return pl.DataFrame([rows[each.name].scatter(again, each) for each in rows[again].sort(rows.columns)])


def check_variable_count(count: int, source: str) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"{source} names {count:,} different variables, and the limit is {MAX_VARIABLES:,}. Check that "
            "variable= is the right column, or choose among them with codes= or include=."
        )
