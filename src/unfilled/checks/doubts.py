"""The one place that judges samples before a prediction: which are doubtful, and which can have no risk at all."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from unfilled.data.cells.cells import number_text
from unfilled.data.cells.labels import Known
from unfilled.data.cells.table import name_key
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import ELAPSED, Store
from unfilled.errors import InputError, Suspicion, counted, in_python, kw, listed, printable, quoted
from unfilled.features import silence
from unfilled.features.drift import NEARLY_ALL, Profile, Shift
from unfilled.features.variable_types import Variable
from unfilled.features.vocabulary import Translation, Vocabulary
from unfilled.features.windows import CHUNK, Window

OPEN_WORD = "open"
"""The word with which `allow=` has an open window predicted all the same."""

_OPEN = "the window is still open; for a risk before it ends, fit a model with {every}"
_EMPTY = "nothing observed in the window"
_FAR = "far outside the training values"
_UNREAD = "unreadable, or in another unit"
_NEW_LEVEL = "level not seen in training"
_UNTIMED = "without its time"
_LACKING = "missing, though usual in training"
_OTHER_UNIT = "in another unit"
_OF_SHIFTS = {
    "absent": _LACKING,
    "rarer": _LACKING,
    "commoner": "measured more often than in training",
    "more often": "measured more often than in training",
    "less often": "measured less often than in training",
    "values": "shifted from the training values",
}
_USUAL = 0.01
"""What this share of the training samples had is usual, and marks no row."""

_MOST_NAMED = 6

SKIPPED = (
    "This model is of format 1, which does not store what these checks need, so they are skipped: values far "
    "outside the training range, how often variables are measured, an export that stops short of the window, and "
    "data that the model has partly seen. Fit it again to have them."
)


@dataclass(eq=False)
class Doubts:
    """What is doubtful about each sample of a cohort, and about the cohort as a whole."""

    n_observed: np.ndarray
    is_empty: np.ndarray
    """Nothing is observed, which was not usual in training."""
    is_open: np.ndarray
    marks: dict[tuple[str, str], list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    """The positions of the samples that each cause marks in each variable."""
    unknown: dict[str, str] = field(default_factory=dict)
    """For each variable that is marked for it, one cell that the model does not know."""
    shifts: dict[str, Shift] = field(default_factory=dict)
    suspicions: list[Suspicion] = field(default_factory=list)

    @property
    def is_withheld(self) -> np.ndarray:
        return self.is_empty | self.is_open

    def checks(self) -> pl.Series:
        """For each sample, its causes of doubt with their variables, or null if it is sound."""
        text = pl.repeat(None, len(self.n_observed), dtype=pl.String, eager=True)
        marks = self._marks()
        if frames := [pl.DataFrame({"row": rows, "cause": c, "name": printable(n)}) for c, n, rows in marks]:
            names = pl.col("name").head(_MOST_NAMED).str.join(", ")
            n_more = pl.len().cast(int) - _MOST_NAMED
            more = pl.when(n_more > 0).then(pl.format(" and {} more", n_more)).otherwise(pl.lit(""))
            causes = pl.concat(frames).group_by("row", "cause", maintain_order=True).agg(names=names + more)
            said = pl.format("{}: {}", "names", "cause").str.join("; ")
            by_row = causes.group_by("row").agg(said=said)
            text = text.scatter(by_row["row"], by_row["said"])
        # The column is data, so it reads the same from Python and from the command line.
        on_open = _OPEN.format(every=in_python("every"))
        return text.set(pl.Series(self.is_empty), _EMPTY).set(pl.Series(self.is_open), on_open).alias("check")

    def summary(self) -> str | None:
        """One message on all that is doubtful, or `None` if nothing is."""
        is_doubtful = self.is_withheld
        names = defaultdict(list)
        marked = defaultdict(list)
        for cause, name, rows in self._marks():
            is_doubtful[rows] = True
            names[cause].append(name)
            marked[cause].append(rows)
        withheld = ((_OPEN.format(every=kw.every), self.is_open), (_EMPTY, self.is_empty & ~self.is_open))
        parts = [f"{cause} ({rows.sum():,})" for cause, rows in withheld if rows.any()]
        for cause, lists in marked.items():
            n_marked = len(np.unique(np.concatenate(lists)))
            parts.append(f"{listed(names[cause], _MOST_NAMED)} {cause} ({n_marked:,})")
        counts = f"{is_doubtful.sum():,} of {counted(len(is_doubtful), 'sample')}"
        said = [f"Doubtful, {counts}: {'; '.join(parts)}."] if parts else []
        if examples := [f"{quoted(name)}: {quoted(cell)}" for name, cell in self.unknown.items()]:
            said.append(f"Check the spelling of cells such as {'; '.join(examples[:_MOST_NAMED])}.")
        return " ".join([*said, *self._on_shifts()]) or None

    def _marks(self) -> Iterator[tuple[str, str, np.ndarray]]:
        """Each cause and variable, with the samples that it marks and that are not withheld."""
        is_withheld = self.is_withheld
        for (cause, name), parts in sorted(self.marks.items()):
            rows = np.unique(np.concatenate(parts))
            if len(rows := rows[~is_withheld[rows]]):
                yield cause, name, rows

    def _on_shifts(self) -> list[str]:
        shifted = [
            f"{quoted(name)} ({each.text})" for name, each in self.shifts.items() if each.kind != "absent"
        ]
        if not shifted:
            return []
        more = f" and {len(shifted) - _MOST_NAMED:,} more" if len(shifted) > _MOST_NAMED else ""
        return [
            f"Shifted from the training data: {', '.join(shifted[:_MOST_NAMED])}{more}. Check for a lost feed, "
            f"another unit or a code for missing; {kw.codes} converts, and {kw.missing} removes."
        ]

    def refusal_of_open_windows(self) -> list[Suspicion]:
        """A suspicion if any window is open, for a method that must give a number for every sample."""
        message = (
            f"The window of {counted(int(self.is_open.sum()), 'sample')} is still open, so its risk would be wrong. "
            "Wait until it ends, or leave those samples out, or use uf.predict, which withholds their risks. For "
            f"a risk before the window ends, fit a model with {kw.every}."
        )
        return [Suspicion(OPEN_WORD, message)] if self.is_open.any() else []


def judge(
    cohort: CohortData,
    window: Window,
    vocabulary: Vocabulary,
    profile: Profile,
    *,
    now: float | None = None,
    may_be_open: bool = True,
) -> Doubts:
    """Compare each sample, and the cohort as a whole, with the training data.

    Args:
        cohort: The samples to predict for.
        window: The model's.
        vocabulary: The model's.
        profile: The model's.
        now: The present on the events' clock; by default the real one, if they have dates.
        may_be_open: False to take every window as closed.
    """
    store = cohort.store
    norms = profile.norms
    window.check(cohort)
    # One patient may well have only tests that the model does not know.
    is_telling = len(store.columns) > 0 or (len(store.variables) > 0 and len(store.offsets) > 2)
    if is_telling and not any(vocabulary.sources_in(store)):
        raise InputError(
            f"The data has none of the model's variables ({listed(vocabulary.sources)}); it has "
            f"{listed(store.variables)}. Use the names that the model was fitted with."
        )
    is_open = np.zeros(len(cohort), dtype=bool)
    if may_be_open and window.clock is not None:
        is_open = silence.holding(cohort, window, now)
        is_open |= norms is not None and silence.cut_short(cohort, window, norms.silences)
    doubts = Doubts(np.zeros(len(cohort), dtype=np.int64), np.zeros(len(cohort), dtype=bool), is_open)
    doubts.suspicions += [*cohort.notes.suspicions, *_renamings(store, vocabulary, profile)]
    shifts = {} if is_open.all() else profile.shifts(cohort[~is_open], window, vocabulary)
    doubts.shifts = {vocabulary.names[index]: shift for index, shift in shifts.items()}
    judging = _Judging(cohort, window, vocabulary, profile, shifts, doubts)
    begin, lengths = window.runs(cohort)
    for part in ragged.chunks(ragged.beyond_previous(begin, lengths).sum(axis=1) + 1, CHUNK):
        judging.add(part, begin[part], lengths[part])
    judging.find_empty()
    return doubts


@dataclass(eq=False)
class _Judging:
    """Fills in `doubts`, a run of samples at a time. An observation that windows share is looked at once."""

    cohort: CohortData
    window: Window
    vocabulary: Vocabulary
    profile: Profile
    shifts: dict[int, Shift]
    doubts: Doubts

    def __post_init__(self) -> None:
        self.translate = Translation(self.vocabulary, self.cohort.store)
        self.is_elapsed = np.array([name == ELAPSED for name in self.vocabulary.names])
        self.n_timed = np.zeros(len(self.cohort), dtype=np.int64)
        self.has_times = np.zeros(len(self.vocabulary), dtype=bool)
        self.stand_ins = _in_other_units(self.cohort.store, self.vocabulary)
        self.surprises = self.profile.surprises
        self.watched = sorted({*np.flatnonzero(self.surprises).tolist(), *self.shifts})

    def add(self, part: slice, begin: np.ndarray, lengths: np.ndarray) -> None:
        seen = self.window.gather(self.cohort[part], *ragged.unshared(begin, lengths))
        order = np.argsort(seen.position, kind="stable")
        variable, value = (each[order] for each in self.translate(seen))
        position, code, is_timed = seen.position[order], seen.code[order], ~np.isnan(seen.time[order])

        def count(chosen: np.ndarray) -> np.ndarray:
            """How many of the `chosen` observations each sample sees."""
            own = position[chosen]
            return (np.searchsorted(own, begin + lengths) - np.searchsorted(own, begin)).sum(axis=1)

        def mark(cause: str, index: int, flags: np.ndarray) -> None:
            if flags.any():
                name = self.vocabulary.variables[index].source
                self.doubts.marks[cause, name].append(np.flatnonzero(flags) + part.start)

        is_known = ~np.isnan(value)
        self.doubts.n_observed[part] = count(is_known & ~self.is_elapsed[variable])
        self.n_timed[part] = count(is_known & is_timed)
        self.has_times[variable[is_known & is_timed]] = True
        for cause, chosen in self._doubtful(variable, value, is_timed):
            for index, where in ragged.by_key(variable[rows := np.flatnonzero(chosen)]):
                mark(cause, index, count(rows[where]) > 0)
                if cause in (_UNREAD, _NEW_LEVEL):
                    self._add_example(index, position[rows[where[0]]])
        # A cell that cannot be read has its own mark, and is not missing as well.
        of_variable = dict(ragged.by_key(np.where(variable < 0, len(self.vocabulary), variable)))
        counts = {index: count(of_variable.get(index, order[:0])) for index in self.watched}
        for stand_in, index in self.stand_ins.items():
            mark(_OTHER_UNIT, index, count(self.cohort.store.code_variable[code] == stand_in) > 0)
        surprise = sum((own == 0) * self.surprises[index] for index, own in counts.items())
        is_surprising = surprise > self.profile.most_surprise
        for index, own in counts.items():
            mark(_LACKING, index, (own == 0) & is_surprising & (self.surprises[index] > 0))
            if index in self.shifts:
                mark(_OF_SHIFTS[self.shifts[index].kind], index, self._shows_shift(index, own))

    def _add_example(self, index: int, position: int) -> None:
        cell = _cell_at(self.cohort.store, position)
        self.doubts.unknown.setdefault(self.vocabulary.variables[index].source, cell)

    def _doubtful(
        self, variable: np.ndarray, value: np.ndarray, is_timed: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each cause, with the observations that have it."""
        vocabulary = self.vocabulary
        norms = self.profile.norms
        is_unknown = (np.isnan(value) | (value == vocabulary.rare_level[variable])) & (variable >= 0)
        is_unknown &= self._is_always_known()[variable]
        yield _UNREAD, is_unknown & (vocabulary.n_levels[variable] == 0)
        yield _NEW_LEVEL, is_unknown & (vocabulary.n_levels[variable] > 0)
        is_far = np.zeros(len(value), dtype=bool)
        if norms is not None:
            is_far = (value < norms.low[variable]) | (value > norms.high[variable])
            is_far &= ~self.is_elapsed[variable]
            yield _FAR, is_far
            yield _UNTIMED, ~np.isnan(value) & ~is_timed & norms.is_timed[variable]
        for index, shift in self.shifts.items():
            if shift.kind == "values":
                is_outside = (value < shift.usual[0]) | (value > shift.usual[1])
                yield _OF_SHIFTS["values"], is_outside & (variable == index) & ~is_far

    def _shows_shift(self, index: int, counts: np.ndarray) -> np.ndarray:
        """Which samples take part in a variable's shift in frequency, by how often each has it."""
        kind = self.shifts[index].kind
        norms = self.profile.norms
        usual = 1.0 if norms is None else np.exp(norms.log_count[index])
        return {
            "absent": counts == 0,
            "rarer": counts == 0,
            "commoner": counts > 0,
            "more often": counts > 1.5 * usual,
            "less often": counts < usual / 1.5,
            "values": np.zeros(len(counts), dtype=bool),
        }[kind]

    def _is_always_known(self) -> np.ndarray:
        """In which variables a cell that the model does not know is unusual."""
        profile = self.profile
        if profile.norms is None:
            return np.ones(len(profile.share), dtype=bool)
        is_known = ~self._is_usual(profile.norms.unknown)
        # Where many variables each had an odd cell, those that had none were lucky, unless they are common.
        if profile.norms.unknown[is_known].sum() > 2 * max(_USUAL, 1 / profile.n_samples):
            return (profile.norms.unknown == 0) & (profile.share >= NEARLY_ALL)
        return is_known

    def _is_usual(self, share: np.ndarray | float) -> np.ndarray:
        """Whether what this share of the training samples had is usual. One sample alone is not."""
        return np.asarray(share) >= max(_USUAL, 1.5 / self.profile.n_samples)

    def find_empty(self) -> None:
        doubts = self.doubts
        profile = self.profile
        if profile.norms is not None:
            share_empty = profile.norms.empty
            needs_times = len(profile.norms.silences) > 0
        else:
            # No more samples were empty than lacked the commonest variable.
            needs_times = self.window.clock is not None
            is_coded = np.array([not each.column for each in self.vocabulary.variables])
            share_empty = 1 - profile.share[self.has_times | is_coded | (not needs_times)].max(initial=0)
        if not self._is_usual(share_empty):
            doubts.is_empty = (self.n_timed if needs_times else doubts.n_observed) == 0


def _in_other_units(store: Store, vocabulary: Vocabulary) -> dict[int, int]:
    """The store's variables that `unit=` has kept apart from one of the model's, with that one's position."""
    position = {each.source: index for index, each in enumerate(vocabulary.variables)}
    bases = {at: name.rpartition(" [")[0] for at, name in enumerate(store.variables) if name not in position}
    return {at: position[base] for at, base in bases.items() if base in position}


def _renamings(store: Store, vocabulary: Vocabulary, profile: Profile) -> Iterator[Suspicion]:
    """One for each variable that nearly all training samples had, and that a new one seems to replace."""
    observed = {store.variables[at] for at in store.code_variable.tolist()}
    new = sorted(
        name
        for name, own in zip(store.variables, vocabulary.sources_in(store), strict=True)
        if name in observed and not own
    )
    for index in np.flatnonzero(profile.share >= NEARLY_ALL) if new else ():
        variable = vocabulary.variables[index]
        old = variable.source
        for name in () if old in observed or variable.is_family else new:
            if _is_like_name(old, name) and _has_like_values(store, name, variable, profile.quantiles[index]):
                message = (
                    f"{quoted(old)}, which nearly all training samples had, is absent, and {quoted(name)} has a "
                    f"like name and like values. If they are the same, rename it to {quoted(old)}."
                )
                yield Suspicion(name, message)
                break


def _is_like_name(old: str, new: str) -> bool:
    """Whether one name is close to the other, a part of it, or short for it.

    >>> [_is_like_name(*pair) for pair in (("weight", "wt"), ("creatinine", "serum_creat"), ("urea", "age"))]
    [True, True, False]
    """
    short, long = sorted((name_key(old), name_key(new)), key=len)
    is_part = (len(short) >= 3 and short in long) or any(word.startswith(short) for word in long.split())
    is_initials = short == "".join(word[0] for word in long.split())
    is_stem = any(
        len(word) >= 4 and one.startswith(word)
        for one, other in ((short, long), (long, short))
        if " " not in one
        for word in other.split()
    )
    letters = iter(long)
    is_contracted = " " not in long and short[:1] == long[:1] and all(letter in letters for letter in short)
    is_close = difflib.SequenceMatcher(None, short, long).ratio() >= 0.7
    return is_part or is_initials or is_stem or is_contracted or is_close


def _has_like_values(store: Store, name: str, variable: Variable, quantiles: np.ndarray) -> bool:
    rows = store.positions_of(store.code_variable == store.variables.index(name))[:10_000]
    numbers = store.number[rows]
    if variable.kind == "number":
        numbers = numbers[~np.isnan(numbers)]
        return len(numbers) > 0 and bool(quantiles[0] <= np.median(numbers) <= quantiles[-1])
    if variable.kind == "event":
        return bool(np.isnan(numbers).all())
    levels = Known(variable.levels)
    return sum(levels.position(_cell_at(store, row)) >= 0 for row in rows) > len(rows) / 2


def _cell_at(store: Store, position: int) -> str:
    """An observation's word, or else its number as text."""
    return store.code_word[store.code[position]] or number_text(float(store.number[position]))
