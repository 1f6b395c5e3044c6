"""The observations that all samples of a cohort point into, and how they are collected and sorted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import results
from unfilled.data.cells.cells import distinct, distinct_pairs
from unfilled.data.cells.clock import Clock
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cohort import mapped, ragged
from unfilled.errors import InputError, kw

STATIC = -np.inf
"""The time of an observation that has none. It sorts first within its subject."""

MAX_VARIABLES = 200_000


AGE = "age"
ELAPSED = "time since start"

HAPPENED = ""
"""The word of an event that carries no value."""
_SORTED_PLAINLY = 100_000
_AT_ONCE = 2_000_000
_SORTED_AT_ONCE, _MOST_RANGES = 1_000_000, 64
"""Subjects are sorted a range at a time. Each range takes a pass over all rows, so there are only so many."""
_STORED = {"time": np.float64, "code": np.int32, "number": np.float64}


@dataclass(frozen=True, eq=False)
class Store(mapped.HoldsMapped):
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
    glossary: Glossary = field(default_factory=Glossary)
    folder: Path | None = None
    """That of its files, if its arrays are mapped. Large arrays that are made from it go there too."""

    def chunks(self) -> Iterator[slice]:
        """All the positions, so many at a time that work on them takes little memory."""
        return (slice(at, at + _AT_ONCE) for at in range(0, max(len(self.code), 1), _AT_ONCE))

    def positions_of(self, is_wanted: np.ndarray) -> np.ndarray:
        """Those of the observations whose codes are under this mask."""
        return np.concatenate(
            [np.flatnonzero(is_wanted[self.code[part]]) + part.start for part in self.chunks()]
        )

    def latest_by(self, moment: float) -> float:
        """The time of the last observation up to a moment."""
        return max(
            self.time[part].max(where=self.time[part] <= moment, initial=STATIC) for part in self.chunks()
        )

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
        if passed_over.any() and len(passed := self.positions_of(passed_over)):
            lasts = passed[np.diff(passed, append=-1) != 1]
            late = passed.take(np.searchsorted(passed, position), mode="clip") == position
            position[late] = lasts[np.searchsorted(lasts, position[late])] + 1
        times = np.full(len(subjects), np.nan)
        found = position < self.offsets[subjects + 1]
        times[found] = self.time[position[found]]
        return times


def check_variable_count(count: int, source: str) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"{source} names {count:,} different variables, and the limit is {MAX_VARIABLES:,}. Check that "
            f"{kw.variable} is the right column, or choose among them with {kw.codes} or {kw.include}."
        )


class _Part(NamedTuple):
    """Observations that were added together.

    It points to the reader's own arrays, where few of their rows are left out.
    """

    subject: np.ndarray
    time: np.ndarray | None
    code: np.ndarray
    """-1 for a row that is left out."""
    number: pl.Series

    def at(self, rows: np.ndarray) -> "_Part":
        if len(rows) == len(self.code):
            return self
        time = None if self.time is None else self.time[rows]
        return _Part(self.subject[rows], time, self.code[rows], self.number.gather(rows))

    def columns(self, rank: np.ndarray) -> tuple[np.ndarray, ...]:
        time = np.full(len(self.code), STATIC) if self.time is None else self.time
        return self.subject, time, rank[self.code], self.number.to_numpy()


class StoreBuilder:
    """Collects observations in any order, and gives the same store for every order."""

    def __init__(self, folder: Path | None = None) -> None:
        """With a `folder`, the store's arrays are files in it."""
        self.folder = folder
        self._parts: list[_Part] = []
        self._aside = mapped.Shelf(folder)
        """Each has a subject, a time, a code and a number for some observations, in order of subject."""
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
        chosen: np.ndarray | None = None,
    ) -> None:
        """Add `cells` (number, word), each of the variable `names[which]`.

        Left out are a cell with neither, one whose number is NaN, a subject below 0, and a row not `chosen`.
        """
        number = cells["number"]
        kept = np.concatenate([~np.isnan(part.to_numpy()) for part in number.get_chunks()])
        worded = np.zeros(len(cells), dtype=bool)
        if cells["word"].null_count() < len(cells):
            worded = cells["word"].is_not_null().to_numpy()
            kept |= worded & number.is_null().to_numpy()
        kept &= (subject >= 0) & (True if chosen is None else chosen)
        worded = worded & kept
        is_plain = np.zeros(len(names), dtype=bool)
        is_plain[which[kept & ~worded]] = True
        plain = [self._code(name, None) if flag else -1 for name, flag in zip(names, is_plain, strict=True)]
        of_words = []
        if worded.any():
            of_words = self._word_codes(names, which[worded], cells["word"].filter(worded))
        code = np.array(plain, dtype=np.min_scalar_type(-1 - len(self._codes)))[which]
        code[worded] = of_words
        code[~kept] = -1
        part = _Part(subject, time, code, number)
        self._parts.append(part if kept.sum() > 0.8 * len(kept) else part.at(np.flatnonzero(kept)))
        if worded.any() and len(rows := np.flatnonzero(worded & number.is_not_null().to_numpy())):
            self._add_second_numbers(names, which[rows], part.at(rows), cells["word"].gather(rows))

    def _add_second_numbers(
        self, names: Sequence[str], which: np.ndarray, part: _Part, words: pl.Series
    ) -> None:
        """Add the 80 of each `120/80` among `words`, which are those of `part`."""
        texts, text = distinct(words)
        second = results.second_numbers(texts).gather(text)
        if len(rows := second.is_not_null().arg_true().to_numpy()):
            marker = pl.repeat(results.SECOND_WORD, len(rows), eager=True)
            code = self._word_codes(names, which[rows], marker)
            self._parts.append(part.at(rows)._replace(code=code, number=second.drop_nulls()))

    def _word_codes(self, names: Sequence[str], which: np.ndarray, words: pl.Series) -> Any:
        texts, text = distinct(words)
        pairs, pair = distinct_pairs(which, text)
        known = texts.to_list()
        return np.array([self._code(names[name_at], known[word_at]) for name_at, word_at in pairs])[pair]

    def _code(self, name: str, word: str | None) -> int:
        return self._codes.setdefault((name, word), len(self._codes))

    def set_aside(self) -> None:
        """Move what has been added so far out of memory, and into the folder."""
        if parts := [part.at(np.flatnonzero(part.code >= 0)) for part in self._parts]:
            same = np.arange(len(self._codes), dtype=np.int32)
            arrays = ragged.concatenated(part.columns(same) for part in parts)
            order = np.argsort(arrays[0], kind="stable")
            self._aside.put(*(array[order] for array in arrays))
        self._parts.clear()

    @property
    def variables(self) -> set[str]:
        return self.columns | {name for name, _ in self._codes}

    def build(self, n_subjects: int, clock: Clock | None, glossary: Glossary | None = None) -> Store:
        pairs = sorted(self._codes, key=lambda pair: (pair[0], pair[1] is not None, pair[1]))
        rank = np.empty(len(pairs), dtype=np.int32)
        rank[[self._codes[pair] for pair in pairs]] = np.arange(len(pairs))
        counts = np.zeros(n_subjects, dtype=np.int64)
        for part in self._parts:
            np.add.at(counts, part.subject[part.code >= 0], 1)
        for subject, *_ in self._aside:
            counts += np.bincount(subject, minlength=n_subjects)
        offsets = ragged.offsets_of(counts)
        columns = {
            name: mapped.empty(self.folder, offsets[-1], dtype, name) for name, dtype in _STORED.items()
        }
        for subjects, joined in self._ranges(offsets, rank) if offsets[-1] else ():
            rows = pl.DataFrame(dict(zip(("subject", *_STORED), joined, strict=True)), nan_to_null=True)
            rows = _sorted(rows, n_subjects, len(pairs))
            for name, column in columns.items():
                column[offsets[subjects.start] : offsets[subjects.stop]] = rows[name].to_numpy()
        self._parts.clear()
        self._aside = mapped.Shelf(self.folder)
        variables = sorted(self.variables)
        index = {name: position for position, name in enumerate(variables)}
        computed = {name: pairs.index((name, None)) for name in self._computed if (name, None) in self._codes}
        return Store(
            offsets=offsets,
            **columns,
            code_variable=np.array([index[name] for name, _ in pairs], dtype=np.int32),
            code_word=tuple(word for _, word in pairs),
            code_form=tuple(results.forms([word for _, word in pairs])),
            variables=tuple(variables),
            columns=frozenset(self.columns),
            categorical=frozenset(self.categorical),
            clock=clock,
            birth_code=computed.get(AGE),
            elapsed_code=computed.get(ELAPSED),
            glossary=glossary or Glossary(),
            folder=self.folder,
        )

    def _ranges(self, offsets: np.ndarray, rank: np.ndarray) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Consecutive subjects, with the subject, time, ranked code and number of their observations in any order."""
        size = _SORTED_AT_ONCE if self._aside else max(_SORTED_AT_ONCE, offsets[-1] // _MOST_RANGES)
        ranges = list(ragged.chunks(np.diff(offsets), size))
        none = np.min_scalar_type(len(ranges)).type(len(ranges))
        of_subject = np.arange(none, dtype=none.dtype).repeat([each.stop - each.start for each in ranges])
        labels = [np.where(part.code >= 0, of_subject[part.subject], none) for part in self._parts]
        aside = list(self._aside)
        for at, subjects in enumerate(ranges):
            pairs = zip(self._parts, labels, strict=True)
            found = [part.at(np.flatnonzero(label == at)).columns(rank) for part, label in pairs]
            for subject, time, code, number in aside:
                own = slice(*subject.searchsorted(np.array([subjects.start, subjects.stop], subject.dtype)))
                found.append((subject[own], time[own], rank[code[own]], number[own]))
            yield subjects, ragged.concatenated(found)


def _sorted(rows: pl.DataFrame, n_subjects: int, n_codes: int) -> pl.DataFrame:
    """The rows sorted by subject, time, code and number.

    One integer with the time rounded sorts three times as fast. The few runs that it leaves wrong are sorted again.
    """
    if len(rows) < _SORTED_PLAINLY:
        return rows.sort(rows.columns)
    subject, time, code, number = map(pl.col, rows.columns)
    n_ticks = min(2**62 // (n_subjects * n_codes), 2**50)
    timed = time.filter(time.is_finite())
    share = (time - timed.min()) / (timed.max() - timed.min())
    tick = (share * (n_ticks - 2) + 1).clip(0).fill_nan(1).fill_null(0)
    run = subject.cast(pl.Int64) * n_ticks + tick.cast(pl.Int64)
    keyed = rows.with_columns(key=run * n_codes + code).sort("key")
    run = pl.col("key") // n_codes
    same = (time == time.shift()) & (code == code.shift())
    is_wrong = (run == run.shift()) & ((time < time.shift()) | (same & (number < number.shift())))
    again = keyed.select(run.is_in(run.filter(is_wrong).implode()).arg_true()).to_series()
    rows = keyed.drop("key")
    return pl.DataFrame([rows[each.name].scatter(again, each) for each in rows[again].sort(rows.columns)])
