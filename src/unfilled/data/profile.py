"""A few quantiles of each variable in training, by which later data is seen to differ, as by a change of unit."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from unfilled.data import ragged
from unfilled.data.cohort import Cohort
from unfilled.data.vocabulary import Observations, Vocabulary
from unfilled.data.windows import Window
from unfilled.errors import listed, quoted

_LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
_MOST_SAMPLES, _FEWEST_SAMPLES = 2_000, 20
_USUAL_DISTANCE = 0.35
"""Between two distribution functions. Sites and wards differ by less, and most changes of unit by more."""


class _Values(NamedTuple):
    n_samples: int
    n_having: np.ndarray
    n_groups: np.ndarray
    """That have each variable. Only they are independent evidence, and few of them would show single patients."""
    by_variable: dict[int, np.ndarray]


def _values(cohort: Cohort, window: Window, vocabulary: Vocabulary) -> _Values:
    """Of a seeded draw of the samples, so that the cost does not grow with the cohort."""
    cohort = cohort[np.sort(np.random.default_rng(0).permutation(len(cohort))[:_MOST_SAMPLES])]
    parts = list(vocabulary.observations(cohort, window))
    value, variable = np.concatenate([p.value for p in parts]), np.concatenate([p.variable for p in parts])
    numbers = (pair for pair in ragged.by_key(variable) if vocabulary.variables[pair[0]].kind == "number")
    by_variable = {index: np.sort(value[where]) for index, where in numbers}
    return _Values(len(cohort), *counts_having(parts, cohort.groups, len(vocabulary)), by_variable)


def counts_having(
    parts: Iterable[Observations], groups: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """How many samples, and how many groups, have each of `size` variables."""
    group, pairs, done = np.unique(groups, return_inverse=True)[1], [], 0
    for seen in parts:
        pairs.append(np.unique((seen.sample.astype(np.int64) + done) * size + seen.variable))
        done += seen.n_samples
    sample, variable = np.divmod(np.concatenate(pairs), max(size, 1))
    of_groups = np.unique(group[sample] * size + variable) % max(size, 1)
    return np.bincount(variable, minlength=size), np.bincount(of_groups, minlength=size)


@dataclass(frozen=True, eq=False)
class Profile:
    share: np.ndarray
    """Of the samples that have each variable."""
    quantiles: np.ndarray
    """(variables, levels), for those that are `described`."""
    described: np.ndarray

    @classmethod
    def fit(cls, cohort: Cohort, window: Window, vocabulary: Vocabulary) -> "Profile":
        found = _values(cohort, window, vocabulary)
        quantiles, described = (
            np.zeros((len(vocabulary), len(_LEVELS))),
            np.zeros(len(vocabulary), dtype=bool),
        )
        for index, values in found.by_variable.items():
            if found.n_groups[index] >= _FEWEST_SAMPLES:
                quantiles[index], described[index] = values[(_LEVELS * len(values)).astype(int)], True
        return cls(found.n_having / found.n_samples, quantiles, described)

    def compare(
        self, cohort: Cohort, window: Window, vocabulary: Vocabulary
    ) -> tuple[list[str], dict[str, str]]:
        """Notes on the variables that are absent or shifted, and that word for each of them."""
        found, notes = _values(cohort, window, vocabulary), []
        unlikely = (found.n_having == 0) & (
            (1 - self.share.clip(max=0.9)) ** len(np.unique(cohort.groups)) < 1e-4 / len(vocabulary)
        )
        absent = [vocabulary.variables[index] for index in np.flatnonzero(unlikely & (self.share > 0.05))]
        # An absent column has a warning of its own.
        if names := [v.name for v in absent if not v.column or v.name in cohort._store.variables]:
            notes.append(f"Usual in training, but never observed here: {listed(names)}.")
        shifted = {
            vocabulary.names[index]: f"median {np.median(values):.4g}, was {self.medians[index]:.4g}"
            for index, values in found.by_variable.items()
            if self.described[index] and _is_shifted(values, found.n_groups[index], self.quantiles[index])
        }
        if shifted:
            examples = ", ".join(f"{quoted(name)} ({shifted[name]})" for name in list(shifted)[:8])
            more = f" and {len(shifted) - 8:,} more" if len(shifted) > 8 else ""
            notes.append(
                f"Far from the training data: {examples}{more}. Check for another unit or a code for missing; "
                "codes= converts, and missing= removes."
            )
        return notes, dict.fromkeys((v.name for v in absent), "absent") | dict.fromkeys(shifted, "shifted")

    @property
    def medians(self) -> np.ndarray:
        return np.where(self.described, self.quantiles[:, len(_LEVELS) // 2], np.nan)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any], size: int) -> "Profile":
        quantiles = state["quantiles"].reshape(size, len(_LEVELS))
        return cls(state["share"].reshape(size), quantiles, state["described"].reshape(size))


def _is_shifted(values: np.ndarray, n_samples: int, quantiles: np.ndarray) -> bool:
    """Whether sorted `values` as a whole have moved, or a part lies far outside. Few samples need more proof."""
    below, up_to = (np.searchsorted(values, quantiles, side) / len(values) for side in ("left", "right"))
    distance, chance = max((below - _LEVELS).max(), (_LEVELS - up_to).max()), n_samples**-0.5
    low, high = quantiles[0], quantiles[-1]
    floor = max(2 * low - high, low / 3) if low > 0 else 2 * low - high
    far = np.mean((values < floor) | (values > 2 * high - low)) if high > low else 0.0
    return bool(distance > _USUAL_DISTANCE + 1.4 * chance or far > 0.05 + 0.9 * chance)
