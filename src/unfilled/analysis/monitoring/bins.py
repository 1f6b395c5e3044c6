"""Inputs as counts in the model's training bins, and how far such counts lie from the training data.

A variable has two kinds of bin. In `"value"`, each observation counts under its level or, of a number, under
`2 k + 1` if it equals the training quantile `k` and under `2 k` if it lies between that and the one before. In
`"count"`, each sample that has the variable counts under how many observations it has.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtr
from scipy.stats import fisher_exact

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.drift import LEVELS
from unfilled.features.view import View

COLUMNS = {"variable": pl.Int64, "kind": pl.String, "bin": pl.Int64, "n": pl.Int64}

# Smaller changes than these raise no alarm, however sure they are.
_DISTANCE = 0.15
_SHARE = 0.1
_RATIO = 1.5


def counts_of(cohort: CohortData, view: View) -> pl.DataFrame:
    """The `COLUMNS` of these samples, in which a `variable` is its position in the vocabulary."""
    parts = [pl.DataFrame(schema=COLUMNS)]
    for seen in view.vocabulary.observations(cohort, view.window):
        bins = np.full(len(seen.value), -1)
        for index, where in ragged.by_key(seen.variable):
            values = seen.value[where]
            quantiles = view.profile.quantiles[index]
            if view.vocabulary.n_levels[index]:
                bins[where] = values
            elif view.profile.described[index]:
                bins[where] = 2 * np.searchsorted(quantiles, values) + np.isin(values, quantiles)
        rows = pl.DataFrame({"variable": seen.variable, "sample": seen.sample, "bin": bins})
        kinds = {"value": rows.filter(bins >= 0), "count": rows.group_by("variable", "sample").len("bin")}
        for kind, own in kinds.items():
            counted = own.group_by("variable", "bin").len("n").with_columns(kind=pl.lit(kind))
            parts.append(counted.select(pl.col(name).cast(dtype) for name, dtype in COLUMNS.items()))
    return pl.concat(parts).group_by("variable", "kind", "bin").sum()


class Change(NamedTuple):
    """One way in which a variable differs from the training data."""

    kind: str
    """`"value"` or `"frequency"`."""
    chance: float
    """At most that of so large a difference, had nothing changed."""
    text: str


class Drift(NamedTuple):
    """One variable in one period."""

    distance: float | None
    """The largest difference from training in the share of its values below a quantile, or at a level."""
    share: float
    """Of the samples that have it."""
    fitted_share: float
    count_ratio: float | None
    """How many observations those have, over how many they had in training, as geometric means."""
    changes: list[Change]
    """Those that are large enough to matter."""


def drifts(
    counts: pl.DataFrame, view: View, n_samples: int, n_patients: int, n_fitted: int
) -> Iterator[Drift]:
    """That of each variable, from the `counts` of so many samples. Only patients count as independent evidence.

    `n_fitted` is the number of patients that the training profile rests on.
    """
    parts = counts.partition_by("variable", "kind", as_dict=True)
    profile = view.profile
    for index, was in enumerate(profile.share.tolist()):
        bins, n = parts.get((index, "count"), counts[:0])["bin", "n"].to_numpy().T
        share = float(n.sum() / n_samples)
        ratio = None
        distance = None
        changes = []
        having = round(share * n_patients)
        had = round(was * n_fitted)
        if abs(share - was) > _SHARE or max(share, was) > _RATIO * min(share, was):
            chance = fisher_exact([[having, n_patients - having], [had, n_fitted - had]]).pvalue
            changes.append(
                Change("frequency", chance, f"is in {share:.0%} of the samples, and was in {was:.0%}")
            )
        if having and had:
            evidence = 1 / (1 / having + 1 / had)
            if profile.norms is not None:
                mean = np.average(logs := np.log(bins), weights=n)
                spread = max(
                    np.average((logs - mean) ** 2, weights=n) ** 0.5, profile.norms.log_count_spread[index]
                )
                ratio = math.exp(rise := mean - profile.norms.log_count[index])
                if abs(rise) > math.log(_RATIO):
                    chance = 2 * ndtr(-abs(rise) * evidence**0.5 / max(spread, math.log(2)))
                    changes.append(
                        Change("frequency", chance, f"is measured {ratio:.2g} times as often as it was")
                    )
            distance, text = _distance(parts.get((index, "value")), view, index)
            if distance is not None and distance > _DISTANCE:
                # The bound of Dvoretzky, Kiefer and Wolfowitz. For levels it is Hoeffding's, for each.
                n_looks = max(view.vocabulary.n_levels[index], 1)
                changes.append(Change("value", 2 * n_looks * math.exp(-2 * evidence * distance**2), text))
        yield Drift(distance, share, was, ratio, changes)


def _distance(counts: pl.DataFrame | None, view: View, index: int) -> tuple[float | None, str]:
    """`Drift.distance`, and words on where it is largest."""
    variable = view.vocabulary.variables[index]
    profile = view.profile
    if counts is None or (variable.levels and not profile.levels[index]):
        return None, ""
    size = len(variable.levels) or 2 * len(LEVELS) + 1
    shares = np.bincount(counts["bin"], counts["n"], size) / float(counts["n"].sum())
    if variable.levels:
        fitted = np.pad(profile.levels[index], (0, size - len(profile.levels[index])))
        at = np.abs(shares - fitted).argmax()
        text = f'is "{variable.levels[at]}" in {shares[at]:.0%} of its values, and was in {fitted[at]:.0%}'
        return float(abs(shares[at] - fitted[at])), text
    quantiles = profile.quantiles[index]
    first = 2 * np.searchsorted(quantiles, quantiles)  # Equal quantiles share their bins.
    below = shares.cumsum()[first]
    above = 1 - shares.cumsum()[first + 1]
    found = [
        (now - was, f"is {word} {edge:.4g} in {now:.0%} of its values, and was in at most {was:.0%}")
        for word, own, fitted in (("below", below, LEVELS), ("above", above, 1 - LEVELS))
        for edge, now, was in zip(quantiles, own.tolist(), fitted.tolist(), strict=True)
    ]
    distance, text = max(found)
    return max(distance, 0.0), text
