"""A profile of the training data, and how later data drifts from it: in its values, and in how often it has them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features import silence
from unfilled.features.bounds import fit_bounds
from unfilled.features.vocabulary import Observations, Translation, Vocabulary
from unfilled.features.windows import Window

MOST_SAMPLES = 2_000
"""A profile is of a seeded draw of at most this many samples, so its cost does not grow with the cohort."""

NEARLY_ALL = 0.9

LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
_FEWEST_GROUPS = 20
_MOST_SILENCES = 200
_USUAL_DISTANCE = 0.35
"""Between two distribution functions. Sites and wards differ by less, and most changes of unit by more."""

_USUAL_RATIO = 1.8
"""Between how often two cohorts measure a variable."""

_SURE = 4.5
"""Standard errors. Among hundreds of variables, none differs by so many by chance."""


class _Measured(NamedTuple):
    """One variable's observations, in order of sample."""

    values: np.ndarray
    samples: np.ndarray
    """Those that have it."""
    counts: np.ndarray
    """For each of those."""
    groups: np.ndarray
    """For each observation. Only groups are independent evidence, and few of them would show single patients."""

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))


def _drawn(cohort: CohortData, window: Window) -> CohortData:
    rows = np.random.default_rng(0).permutation(len(cohort))[:MOST_SAMPLES]
    return cohort[np.sort(rows[: window.n_within(cohort[rows])])]


def _measured(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> dict[int, _Measured]:
    chunks = vocabulary.observations(cohort, window)
    variable, value, sample = ragged.concatenated((x.variable, x.value, x.cohort_sample) for x in chunks)
    group = np.unique(cohort.groups, return_inverse=True)[1]
    return {
        index: _Measured(value[where], *np.unique(sample[where], return_counts=True), group[sample[where]])
        for index, where in ragged.by_key(variable)
    }


def groups_having(parts: Iterable[Observations], groups: np.ndarray, size: int) -> np.ndarray:
    """How many groups have each of `size` variables."""
    group = np.unique(groups, return_inverse=True)[1]
    pairs = [np.unique(group[seen.cohort_sample] * np.int64(size) + seen.variable) for seen in parts]
    return np.bincount(np.unique(np.concatenate(pairs)) % max(size, 1), minlength=size)


@dataclass(frozen=True, eq=False)
class Norms:
    """What was usual for one sample. Arrays have an entry for each variable, unless they say otherwise."""

    low: np.ndarray
    high: np.ndarray
    """A value beyond these is far outside the training values."""
    log_count: np.ndarray
    log_count_spread: np.ndarray
    """The mean and standard deviation of the log of how often a sample has it, among those that do."""
    unknown: np.ndarray
    """The share of the samples with a level that is not stored, or a cell that could not be read."""
    is_timed: np.ndarray
    """Whether it always had a time."""
    surprise: float
    """The most that the gaps of nearly any sample added up to; see `Profile.surprises`."""
    empty: float
    """The share of the samples with nothing observed: nothing timed, if any variable has times."""
    silences: np.ndarray
    """Sorted quantiles of the time from a window's last observation to its end."""

    @classmethod
    def fit(
        cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, measured: dict[int, _Measured]
    ) -> "Norms":
        size = len(vocabulary)
        bounded = {
            index: (each.values, each.groups)
            for index, each in measured.items()
            if vocabulary.variables[index].kind == "number" and each.n_groups >= _FEWEST_GROUPS
        }
        low, high = fit_bounds(bounded, size, len(np.unique(cohort.groups)))
        log_count = np.zeros(size)
        spread = np.zeros(size)
        for index, each in measured.items():
            log_count[index] = np.log(each.counts).mean()
            spread[index] = np.log(each.counts).std()
        surprise = float(np.quantile(_surprises(measured, len(cohort)), 0.998, method="higher"))
        unknown, is_timed, empty = _gaps(cohort, window, vocabulary)
        silent = np.zeros(0) if window.clock is None else silence.lengths(cohort, window)
        silent = np.sort(silent[~np.isnan(silent)])
        kept = np.linspace(0, len(silent) - 1, min(len(silent), _MOST_SILENCES)).astype(int)
        return cls(low, high, log_count, spread, unknown, is_timed, surprise, empty, silent[kept])


def _surprises(measured: dict[int, _Measured], n_samples: int) -> np.ndarray:
    """For each sample, how surprising its gaps would be to the others; see `Profile.surprises`."""
    total = np.zeros(n_samples)
    for each in measured.values():
        if n_samples > len(each.samples) >= NEARLY_ALL * n_samples:
            surprise = np.log(n_samples / (n_samples - len(each.samples) - 0.5))
            total += surprise
            total[each.samples] -= surprise
    return total


def _gaps(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray, float]:
    """`Norms.unknown`, `Norms.is_timed` and `Norms.empty`."""
    translate = Translation(vocabulary, cohort.store)
    size = len(vocabulary)
    n_unknown, n_timed, n_static = np.zeros((3, size))
    n_with_timed = n_with_any = 0
    for seen in window.visible(cohort):
        variable, value = translate(seen)
        is_known = ~np.isnan(value)
        is_timed = ~np.isnan(seen.time)
        is_unknown = (variable >= 0) & (~is_known | (value == vocabulary.rare_level[variable]))
        pairs = np.unique(seen.sample[is_unknown] * np.int64(size) + variable[is_unknown])
        n_unknown += np.bincount(pairs % size, minlength=size)
        n_timed += np.bincount(variable[is_known & is_timed], minlength=size)
        n_static += np.bincount(variable[is_known & ~is_timed], minlength=size)
        n_with_timed += len(ragged.run_starts(seen.sample[is_known & is_timed]))
        n_with_any += len(ragged.run_starts(seen.sample[is_known]))
    empty = 1 - (n_with_timed or n_with_any) / len(cohort)
    return n_unknown / len(cohort), (n_timed > 0) & (n_static == 0), empty


class Shift(NamedTuple):
    """How one variable differs from the training data in a cohort as a whole."""

    kind: str
    """`"absent"`, `"rarer"`, `"commoner"`, `"less often"`, `"more often"` or `"values"`."""
    text: str
    usual: tuple[float, float] = (-np.inf, np.inf)
    """The values that take no part in it."""


@dataclass(frozen=True, eq=False)
class Profile:
    n_samples: int
    """How many it was made from."""
    share: np.ndarray
    """Of the samples that have each variable."""
    quantiles: np.ndarray
    """(variables, levels), for those that are `described`."""
    described: np.ndarray
    norms: Norms | None
    """`None` in a model of format 1."""
    levels: list[list[float]]
    """For each category, the share of its values at each level. Empty before format 6."""

    @classmethod
    def fit(cls, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> "Profile":
        cohort = _drawn(cohort, window)
        size = len(vocabulary)
        measured = _measured(cohort, window, vocabulary)
        share = np.zeros(size)
        quantiles = np.zeros((size, len(LEVELS)))
        described = np.zeros(size, bool)
        for index, each in measured.items():
            share[index] = len(each.counts) / len(cohort)
            if vocabulary.variables[index].kind == "number" and each.n_groups >= _FEWEST_GROUPS:
                quantiles[index] = np.sort(each.values)[(LEVELS * len(each.values)).astype(int)]
                described[index] = True
        levels: list[list[float]] = [
            (np.bincount(measured[index].values.astype(int)) / len(measured[index].values)).round(4).tolist()
            if each.levels and index in measured
            else []
            for index, each in enumerate(vocabulary.variables)
        ]
        norms = Norms.fit(cohort, window, vocabulary, measured)
        return cls(len(cohort), share, quantiles, described, norms, levels)

    def extended_by(self, other: "Profile") -> "Profile":
        """This profile, followed by the entries of the further variables that `other` has."""

        def joined(own: Any, theirs: Any, *names: str) -> Any:
            size = len(self.share)
            return replace(
                own, **{x: np.concatenate([getattr(own, x), getattr(theirs, x)[size:]]) for x in names}
            )

        by_variable = ("low", "high", "log_count", "log_count_spread", "unknown", "is_timed")
        norms = self.norms and joined(self.norms, other.norms, *by_variable)
        levels = self.levels + other.levels[len(self.levels) :]
        return replace(joined(self, other, "share", "quantiles", "described"), norms=norms, levels=levels)

    @property
    def medians(self) -> np.ndarray:
        return np.where(self.described, self.quantiles[:, len(LEVELS) // 2], np.nan)

    @property
    def surprises(self) -> np.ndarray:
        """For each variable that nearly all samples had, minus the log of the chance that one lacks it; else 0."""
        n_gaps = np.round((1 - self.share) * self.n_samples)
        return np.where(self.share >= NEARLY_ALL, np.log((self.n_samples + 1) / (n_gaps + 0.5)), 0.0)

    @property
    def most_surprise(self) -> float:
        """The sum of `surprises` beyond which a sample's gaps are unusual.

        One gap never is, since any variable may have one. And under 100 samples cannot show what is unusual.
        """
        if self.norms is None or self.n_samples < 100:
            return np.inf
        return 1.5 * max(self.norms.surprise, self.surprises.max())

    def shifts(self, cohort: CohortData, window: Window, vocabulary: Vocabulary) -> dict[int, Shift]:
        """The variables in which `cohort` differs beyond doubt, by their positions."""
        cohort = _drawn(cohort, window)
        measured = _measured(cohort, window, vocabulary)
        n_groups = len(np.unique(cohort.groups))
        is_unlikely = (1 - self.share.clip(max=0.9)) ** n_groups < 1e-4 / len(vocabulary)
        has_no_column = [
            each.column and each.source not in cohort.store.columns for each in vocabulary.variables
        ]
        # One gap is ordinary, but not beside a code that is new, which may be the same under another name.
        store = cohort.store
        sources = vocabulary.sources_in(store)
        has_new_code = any(
            not own and name not in store.columns for name, own in zip(store.variables, sources, strict=True)
        )
        is_replaced = has_new_code & ~np.isin(
            [each.source for each in vocabulary.variables], list(filter(None, sources))
        )
        is_unlikely |= (np.array(has_no_column) | is_replaced) & (self.share > 0.99)
        lacking = np.flatnonzero(is_unlikely & (self.share > 0.05)).tolist()
        found = {
            index: Shift("absent", f"was in {self.share[index]:.0%} of the samples")
            for index in lacking
            if index not in measured
        }
        for index, each in measured.items():
            shift = self._shift_in_values(index, each)
            if shift is None and n_groups >= _FEWEST_GROUPS:
                share = len(each.counts) / len(cohort)
                shift = self._shift_in_share(index, share, n_groups) or self._shift_in_count(index, each)
            found |= {index: shift} if shift else {}
        return found

    def _shift_in_values(self, index: int, measured: _Measured) -> Shift | None:
        """If the values as a whole have moved, or a part lies far outside. Few groups need more proof."""
        if not self.described[index]:
            return None
        values = np.sort(measured.values)
        quantiles = self.quantiles[index]
        below, up_to = (np.searchsorted(values, quantiles, side) / len(values) for side in ("left", "right"))
        distance = max((below - LEVELS).max(), (LEVELS - up_to).max())
        chance = measured.n_groups**-0.5
        low = quantiles[0]
        high = quantiles[-1]
        floor = max(2 * low - high, low / 3) if low > 0 else 2 * low - high
        far = np.mean((values < floor) | (values > 2 * high - low)) if high > low else 0.0
        if distance > _USUAL_DISTANCE + 1.4 * chance:
            return Shift(
                "values", f"median {np.median(values):.4g}, was {self.medians[index]:.4g}", (low, high)
            )
        if far > 0.05 + 0.9 * chance:
            return Shift("values", f"{far:.0%} of its values lie far outside", (floor, 2 * high - low))
        return None

    def _shift_in_share(self, index: int, share: float, n_groups: int) -> Shift | None:
        was = self.share[index]
        mean = np.clip(was, 0.03, 0.97)
        error = np.sqrt(mean * (1 - mean) * (1 / n_groups + 1 / self.n_samples))
        is_large = abs(share - was) > 0.3 or (was > 0.1 and share < was / _USUAL_RATIO)
        is_large |= was > 0.99 and share < NEARLY_ALL
        if not is_large or abs(share - was) < _SURE * error:
            return None
        return Shift("rarer" if share < was else "commoner", f"in {share:.0%} of the samples, was {was:.0%}")

    def _shift_in_count(self, index: int, measured: _Measured) -> Shift | None:
        n_fitted = self.share[index] * self.n_samples
        if self.norms is None or min(n_fitted, measured.n_groups) < _FEWEST_GROUPS / 2:
            return None
        logs = np.log(measured.counts)
        was = self.norms.log_count[index]
        error = np.sqrt(logs.var() / measured.n_groups + self.norms.log_count_spread[index] ** 2 / n_fitted)
        if abs(logs.mean() - was) < max(np.log(_USUAL_RATIO), _SURE * error):
            return None
        text = f"{np.exp(logs.mean()):.3g} values a sample, was {np.exp(was):.3g}"
        return Shift("less often" if logs.mean() < was else "more often", text)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any], size: int) -> "Profile":
        share = state["share"].reshape(size)
        described = state["described"].reshape(size)
        quantiles = state["quantiles"].reshape(size, len(LEVELS))
        levels = [list(map(float, state["levels"][index])) for index in range(size)]
        if (norms := state["norms"]) is not None:
            by_variable = ("low", "high", "log_count", "log_count_spread", "unknown", "is_timed")
            arrays = {name: norms[name].reshape(size) for name in by_variable}
            norms = Norms(**norms | arrays | {"silences": norms["silences"].ravel()})
        return cls(int(state["n_samples"]), share, quantiles, described, norms, levels)
