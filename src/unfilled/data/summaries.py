"""Events as a table: summaries of each variable over the window, from the observations themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from unfilled.data import ragged
from unfilled.data.cohort import Cohort
from unfilled.data.vocabulary import Observations, Variable, Vocabulary
from unfilled.data.windows import Window
from unfilled.errors import counted, warn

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
    def fit(cls, cohort: Cohort, window: Window, vocabulary: Vocabulary) -> "Summaries":
        if window.clock is None:
            return cls(window, vocabulary, tuple(Feature(index, "value") for index in range(len(vocabulary))))
        n_having, timed = np.zeros(len(vocabulary), dtype=int), np.zeros(len(vocabulary), dtype=bool)
        for seen in vocabulary.observations(cohort, window):
            pairs = np.unique(seen.sample.astype(np.int64) * len(vocabulary) + seen.variable)
            n_having += np.bincount(pairs % len(vocabulary), minlength=len(vocabulary))
            timed[seen.variable[~np.isnan(seen.time)]] = True
        commonest = np.argsort(-n_having, kind="stable").tolist()
        wanted = [list(_features(i, vocabulary.variables[i], timed[i])) for i in commonest]
        return cls(window, vocabulary, tuple(sorted(_capped(wanted))))

    @cached_property
    def columns(self) -> list[Variable]:
        """The name and type of each column."""
        return [_column(feature, self.vocabulary.variables[feature.variable]) for feature in self.features]

    @cached_property
    def n_levels(self) -> np.ndarray:
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    def transform(self, cohort: Cohort) -> np.ndarray:
        """(samples, columns), with a level as its position and NaN for what was not observed."""
        table, done = np.full((len(cohort), len(self.features)), np.nan), 0
        counts = [i for i, f in enumerate(self.features) if f.statistic.startswith(("count", "level"))]
        table[:, counts] = 0
        for seen in self.vocabulary.observations(cohort, self.window):
            block = table[done : (done := done + seen.n_samples)]
            for statistic, sample, key, value in self._statistics(seen):
                column = self._column_of[statistic][key]
                block[sample[column >= 0], column[column >= 0]] = value[column >= 0]
        return table

    @cached_property
    def _first_levels(self) -> np.ndarray:
        return ragged.offsets_of(self.vocabulary.n_levels)

    @cached_property
    def _column_of(self) -> dict[str, np.ndarray]:
        """For each statistic in use, the column of each variable (for `"level"`, of each level), or -1."""
        size = max(len(self.vocabulary), self._first_levels[-1])
        found = {statistic: np.full(size, -1) for statistic in {f.statistic for f in self.features}}
        for column, (variable, statistic, level) in enumerate(self.features):
            key = self._first_levels[variable] + level if statistic == "level" else variable
            found[statistic][key] = column
        return found

    def _statistics(self, seen: Observations) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """Each statistic in use, with its samples, its keys in `_column_of`, and its values."""
        order = np.argsort(seen.sample.astype(np.int64) * len(self.vocabulary) + seen.variable, kind="stable")
        sample, variable, value = seen.sample[order], seen.variable[order], seen.value[order]
        # How long before the window's end. A static value counts as from its beginning.
        age = (0 if self.window.backward else self.window.length) - seen.time[order]
        age = np.nan_to_num(age, nan=self.window.length)
        slack = 1 + (self.window.clock.tolerance if self.window.clock else 0)
        for part, share in ({"": np.inf} | (_RECENT if self.window.clock else {})).items():
            kept = slice(None) if not part else age <= share * self.window.length * slack
            starts = ragged.run_starts(sample[kept], variable[kept])
            for name, result in self._of_runs(value[kept], age[kept], starts, whole=not part).items():
                name = f"{name}, latest {part}" if part else name
                if name in self._column_of:
                    yield name, sample[kept][starts], variable[kept][starts], result
        if "level" in self._column_of:
            category, n_keys = self.vocabulary.n_levels[variable] > 0, self._first_levels[-1]
            level = self._first_levels[variable[category]] + value[category].astype(np.int64)
            keys, counts = np.unique(sample[category] * n_keys + level, return_counts=True)
            yield "level", keys // n_keys, keys % n_keys, counts

    def _of_runs(
        self, value: np.ndarray, age: np.ndarray, starts: np.ndarray, *, whole: bool
    ) -> dict[str, Any]:
        count = np.diff(starts, append=len(value))
        last = starts + count - 1
        if self.window.clock is None:
            return {"value": value[last]}
        mean = np.add.reduceat(value, starts) / count
        low, high = np.minimum.reduceat(value, starts), np.maximum.reduceat(value, starts)
        found = {"count": count, "mean": mean.clip(low, high), "min": low, "max": high}
        if not whole:
            return found
        age = age if self.window.clock.numeric else age / 3600e6
        dx, dt = (
            value - found["mean"].repeat(count),
            (np.add.reduceat(age, starts) / count).repeat(count) - age,
        )
        xx, xt, tt = (np.add.reduceat(a * b, starts) for a, b in ((dx, dx), (dx, dt), (dt, dt)))
        return found | {
            "value": value[last],
            "last": value[last],
            "first": value[starts],
            "std": np.sqrt(xx / np.where(count > 1, count - 1, np.nan)),
            "slope": xt / np.where(age[starts] > age[last], tt, np.nan),
            "time since last": age[last],
        }

    def state(self) -> list[list[Any]]:
        return [list(feature) for feature in self.features]

    @classmethod
    def from_state(cls, state: list[list[Any]], window: Window, vocabulary: Vocabulary) -> "Summaries":
        return cls(window, vocabulary, tuple(Feature(*feature) for feature in state))


def _features(index: int, variable: Variable, timed: bool) -> Iterator[Feature]:
    if not timed:
        yield Feature(index, "value")
        return
    yield from (Feature(index, statistic) for statistic in _STATISTICS[variable.kind])
    yield from (Feature(index, "level", level) for level in range(len(variable.levels)))


def _capped(wanted: list[list[Feature]]) -> list[Feature]:
    """All of them if they fit. Else the commonest variables get all theirs, and the next ones one each."""
    n_variables = min(len(wanted), MAX_SUMMARIES // 2)
    if sum(map(len, wanted)) <= MAX_SUMMARIES:
        return [feature for features in wanted for feature in features]
    chosen = [features[0] for features in wanted[:n_variables]]
    for features in wanted[:n_variables]:
        if len(chosen) + len(features) - 1 <= MAX_SUMMARIES:
            chosen += features[1:]
    warn(
        f"Summaries are capped at {MAX_SUMMARIES:,} columns, so rarer variables get only one, and "
        f"{counted(len(wanted) - n_variables, 'variable')} none. To choose for yourself, read with include=."
    )
    return chosen


def _column(feature: Feature, variable: Variable) -> Variable:
    if feature.statistic == "value":
        return variable
    if feature.statistic == "level":
        return Variable(f"{variable.name}: count of {variable.levels[feature.level]}", "number")
    name = f"{variable.name}: {feature.statistic}"
    return Variable(name, "category", variable.levels) if variable.levels else Variable(name, "number")
