"""Events as a table: summaries of each variable over the window, from the observations themselves.

Overlapping windows share `Stretches` of arrays, so an observation is gathered, translated and sorted once, however
many windows hold it.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from unfilled.data.cohort import mapped, ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import counted, kw, warn
from unfilled.features.moments import COUNT, TT, XT, XX, Moments
from unfilled.features.variable_types import Variable
from unfilled.features.vocabulary import Translation, Vocabulary
from unfilled.features.windows import CHUNK, Window
from unfilled.threads import Once

MAX_SUMMARIES = 2_000
_RECENT = {"half": 1 / 2, "sixth": 1 / 6}
_BASIC = ("count", "mean", "min", "max")
_STATISTICS = {
    "number": [
        *("last", *_BASIC, "first", "std", "slope", "time since last"),
        *(f"{statistic}, latest {part}" for part in _RECENT for statistic in _BASIC),
    ],
    "event": ["count", "time since last", *(f"count, latest {part}" for part in _RECENT)],
    "category": ["last"],
}
"""The summaries of each kind of variable. The first is the one to keep when there is room for no more."""

_MOST_KEPT_EXACTLY = 2**22
_KEPT: "WeakKeyDictionary[CohortData, list[tuple[Summaries, Once[np.ndarray]]]]" = WeakKeyDictionary()
_KEEPING = threading.Lock()


class Distinct(NamedTuple):
    """The different stretches that are not empty. Each has a static and a timed part."""

    begin: np.ndarray
    lengths: np.ndarray
    """(2, stretches), like `begin`."""
    origin: np.ndarray
    """Where the timed part of the whole window begins."""
    which: np.ndarray
    """(variables, samples): the stretch of each, or -1."""


@dataclass(frozen=True, eq=False)
class Stretches:
    """The observations of consecutive samples: the static ones by variable and sample, and then the timed ones."""

    cohort: CohortData
    value: np.ndarray
    time: np.ndarray
    """On the store's clock. A static value counts as from the beginning of its window."""
    key: np.ndarray
    """Increasing, so that a search finds where a stretch begins."""
    edge: np.ndarray
    """When each sample's window ends."""
    bounds: np.ndarray
    """(2, samples): each window's first position in the store, and that after its last."""
    n_variables: int

    @classmethod
    def of(
        cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, width: int
    ) -> Iterator["Stretches"]:
        """Those of a cohort, a chunk at a time. `width` is how many results the caller keeps for each sample."""
        store = cohort.store
        translate = Translation(vocabulary, cohort.store)
        begin, lengths = window.runs(cohort)
        n_gathered = lengths[:, 0] + ragged.beyond_previous(begin[:, 1], lengths[:, 1])
        for part in ragged.chunks(n_gathered + width, CHUNK):
            own = cohort[part]
            (low, count) = (begin[part, 1], lengths[part, 1])
            edge = np.nan_to_num(own.anchor) + (0 if window.backward else window.length)
            static = window.gather(own, begin[part, :1], lengths[part, :1])
            order = np.argsort(low, kind="stable")
            timed = window.gather(own[order], *ragged.unshared(low[order, None], count[order, None]))
            (variable, value) = translate(static)
            (timed_variable, timed_value) = translate(timed)
            row = np.concatenate([variable, timed_variable + len(vocabulary)])
            value = np.concatenate([value, timed_value])
            kept = np.flatnonzero(~np.isnan(value))
            kept = kept[ragged.stable_order(row[kept])]
            time = np.concatenate([edge[static.sample] - window.length, store.time[timed.position]])
            key = (row[kept].astype(np.int64) << 40) + np.concatenate([static.sample, timed.position])[kept]
            yield cls(own, value[kept], time[kept], key, edge, np.stack([low, low + count]), len(vocabulary))

    def ranges(self, variables: np.ndarray, latest: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Where the static and the timed stretch begin and end, as (2, variables, samples) each.

        With `latest`, only what is timed and at most that long before the window's end.
        """
        rows = variables.astype(np.int64)[:, None]
        cohort = self.cohort
        (low, high) = self.bounds
        if latest is None:
            static = np.searchsorted(self.key, (rows << 40) + np.arange(len(cohort) + 1))
        else:
            static = np.zeros((len(variables), len(cohort) + 1), dtype=np.int64)
            low = cohort.store.locate(cohort.subject, self.edge - latest, after=False).clip(low, high)
        first, last = (np.searchsorted(self.key, ((rows + self.n_variables) << 40) + x) for x in (low, high))
        return np.stack([static[:, :-1], first]), np.stack([static[:, 1:], last])

    def distinct(self, variables: np.ndarray, latest: float | None = None) -> Distinct:
        """The stretches of these variables. Neighbouring samples that hold the same observations share one."""
        begin, end = (x.reshape(2, -1) for x in self.ranges(variables, latest))
        filled = np.flatnonzero((end > begin).any(axis=0))
        origin = (begin[1] if latest is None else self.ranges(variables)[0][1].ravel())[filled]
        new = ragged.run_starts(*begin[:, filled], *end[:, filled], origin)
        which = np.full(begin.shape[1], -1)
        which[filled] = np.arange(len(new)).repeat(np.diff(new, append=len(filled)))
        begin = begin[:, filled[new]]
        end = end[:, filled[new]]
        return Distinct(begin, end - begin, origin[new], which.reshape(len(variables), len(self.cohort)))

    def counts(self, variables: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(levels, samples): how often each of `variables` has the level beside it."""
        categories, which = np.unique(variables, return_inverse=True)
        own = np.flatnonzero(np.isin((self.key >> 40) % self.n_variables, categories))
        keys = np.sort((self.value[own].astype(np.int64) << 40) + own)
        wanted = levels[:, None] << 40
        begin, end = (np.searchsorted(keys, wanted + x[:, which]) for x in self.ranges(categories))
        return (end - begin).sum(axis=0)


class Feature(NamedTuple):
    variable: int
    statistic: str
    """`"value"` for a variable without times, and `"level"` for the count of one level of a category."""
    level: int = -1


@dataclass(frozen=True, eq=False)
class Summaries:
    """The fitted columns. For a table, they are its variables."""

    window: Window
    vocabulary: Vocabulary
    features: tuple[Feature, ...]

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> "Summaries":
        if window.clock is None:
            return cls(window, vocabulary, tuple(Feature(index, "value") for index in range(len(vocabulary))))
        n_having = np.zeros(len(vocabulary), dtype=int)
        timed = np.zeros(len(vocabulary), dtype=bool)
        for seen in vocabulary.observations(cohort, window, once=cohort.stay is not None):
            pairs = np.unique(seen.sample.astype(np.int64) * len(vocabulary) + seen.variable)
            n_having += np.bincount(pairs % len(vocabulary), minlength=len(vocabulary))
            timed[seen.variable[~np.isnan(seen.time)]] = True
        commonest = np.argsort(-n_having, kind="stable").tolist()
        wanted = [list(_features(i, vocabulary.variables[i], timed[i])) for i in commonest]
        return cls(window, vocabulary, tuple(sorted(_capped(wanted))))

    @cached_property
    def columns(self) -> list[Variable]:
        """The name and type of each column."""
        variables = self.vocabulary.variables
        names = self.vocabulary.names
        return [
            _column(each, replace(variables[each.variable], name=names[each.variable]))
            for each in self.features
        ]

    @cached_property
    def n_levels(self) -> np.ndarray:
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    def transform(self, cohort: CohortData, dtype: type = np.float64) -> np.ndarray:
        """(samples, columns), with a level as its position and NaN for what was not observed."""
        table = table_for(cohort, len(self.features), dtype)
        done = 0
        largest = np.finfo(dtype).max / 4
        for seen in Stretches.of(cohort, self.window, self.vocabulary, len(self.features)):
            block = np.empty((len(self.features), len(seen.cohort)))
            for statistic, values in self._statistics(seen):
                block[self._columns_of[statistic][0]] = values
            table[done : (done := done + len(seen.cohort))] = block.clip(-largest, largest, out=block).T
        return table

    def shared(self, cohort: CohortData, dtype: type) -> np.ndarray:
        """`transform`, only to be read. Its table is kept with the cohort, for the other members of an ensemble."""
        # On few samples all take theirs from one exact table. On many, that would be too large to keep.
        is_small = len(cohort) * len(self.features) <= _MOST_KEPT_EXACTLY
        if not is_small and dtype is np.float64:
            return self.transform(cohort)
        with _KEEPING:
            kept = _KEPT.setdefault(cohort, [])
            known = next((each for each in kept if each[0]._covers(self)), None)
            if known is None:
                kept.append(known := (self, Once()))
        maker, once = known
        table = once.get(lambda: maker.transform(cohort, np.float64 if is_small else dtype))
        if table.dtype.itemsize < np.dtype(dtype).itemsize:
            return self.transform(cohort, dtype)
        if maker.features != self.features:
            table = table[:, [maker._position[feature] for feature in self.features]]
        largest = np.finfo(dtype).max / 4
        return table if table.dtype == dtype else table.clip(-largest, largest).astype(dtype)

    @cached_property
    def _position(self) -> dict[Feature, int]:
        return {feature: at for at, feature in enumerate(self.features)}

    def _covers(self, other: "Summaries") -> bool:
        is_alike = (self.window, self.vocabulary) == (other.window, other.vocabulary)
        return is_alike and other._position.keys() <= self._position.keys()

    @cached_property
    def _columns_of(self) -> dict[str, np.ndarray]:
        """For each statistic in use, three rows: its columns, and their variables and levels."""
        found = defaultdict(list)
        for column, (variable, statistic, level) in enumerate(self.features):
            found[statistic].append((column, variable, level))
        return {statistic: np.array(rows).T for statistic, rows in found.items()}

    def _statistics(self, seen: Stretches) -> Iterator[tuple[str, np.ndarray]]:
        """Each statistic in use, as (its columns, samples)."""
        used = self._columns_of
        clock = self.window.clock
        if "level" in used:
            yield "level", seen.counts(*used["level"][1:])
        for part, share in {"": None, **_RECENT}.items():
            names = [name for name in used if name != "level" and name.partition(", latest ")[2] == part]
            if not names:
                continue
            variables = np.unique(np.concatenate([used[name][1] for name in names]))
            latest = share and clock and share * self.window.length * (1 + clock.tolerance)
            runs = seen.distinct(variables, latest or None)
            results = self._of_runs(seen, runs, whole=not part)
            for name in names:
                statistic = name.partition(",")[0]
                padded = np.append(results[statistic], 0 if statistic == "count" else np.nan)
                values = padded[runs.which[np.searchsorted(variables, used[name][1])]]
                yield name, (seen.edge - values) / self._unit if statistic == "time since last" else values

    @property
    def _unit(self) -> float:
        return self.window.clock.shown_unit if self.window.clock else 1.0

    def _of_runs(self, seen: Stretches, runs: Distinct, *, whole: bool) -> dict[str, Any]:
        """Each statistic of each run."""
        begin, lengths, origin, _ = runs
        first = np.where(lengths[0] > 0, begin[0], begin[1])
        last = np.where(lengths[1] > 0, begin[1] + lengths[1], begin[0] + lengths[0]) - 1
        if self.window.clock is None:
            return {"value": seen.value[last]}
        found = Moments(seen.value, seen.time, self._unit, with_trend=whole).of(begin, lengths, origin)
        basic = dict(zip(_BASIC, found, strict=False))
        if not whole:
            return basic
        return basic | {
            "value": seen.value[last],
            "last": seen.value[last],
            "first": seen.value[first],
            "std": np.sqrt(found[XX] / np.where(found[COUNT] > 1, found[COUNT] - 1, np.nan)),
            "slope": found[XT] / np.where(seen.time[first] < seen.time[last], found[TT], np.nan),
            "time since last": seen.time[last],
        }

    def state(self) -> list[list[Any]]:
        return [list(feature) for feature in self.features]

    @classmethod
    def from_state(cls, state: list[list[Any]], window: Window, vocabulary: Vocabulary) -> "Summaries":
        return cls(window, vocabulary, tuple(Feature(*feature) for feature in state))


def table_for(cohort: CohortData, width: int, dtype: DTypeLike) -> np.ndarray:
    """An empty table with a row for each sample. A large one lies beside the store, if that is on disk."""
    folder = cohort.store.folder if len(cohort) * width > _MOST_KEPT_EXACTLY else None
    return mapped.empty(folder, (len(cohort), width), dtype)


def _features(index: int, variable: Variable, timed: bool) -> Iterator[Feature]:
    if not timed:
        yield Feature(index, "value")
        return
    yield from (Feature(index, statistic) for statistic in _STATISTICS[variable.kind])
    yield from (Feature(index, "level", level) for level in range(len(variable.levels)))


def _capped(wanted: list[list[Feature]]) -> list[Feature]:
    """The features to keep: all if they fit. Else the commonest variables get all theirs, and the next one each."""
    n_variables = min(len(wanted), MAX_SUMMARIES // 2)
    if sum(map(len, wanted)) <= MAX_SUMMARIES:
        return [feature for features in wanted for feature in features]
    chosen = [features[0] for features in wanted[:n_variables]]
    for features in wanted[:n_variables]:
        if len(chosen) + len(features) - 1 <= MAX_SUMMARIES:
            chosen += features[1:]
    rest = f", and {counted(len(wanted) - n_variables, 'variable')} none" if wanted[n_variables:] else ""
    warn(
        f"Summaries are capped at {MAX_SUMMARIES:,} columns, so rarer variables get only one{rest}. "
        f"To choose for yourself, read with {kw.include}."
    )
    return chosen


def _column(feature: Feature, variable: Variable) -> Variable:
    if feature.statistic == "value":
        return variable
    if feature.statistic == "level":
        return Variable(f"{variable.name}: count of {variable.levels[feature.level]}", "number")
    name = f"{variable.name}: {feature.statistic}"
    return Variable(name, "category", variable.levels) if variable.levels else Variable(name, "number")
