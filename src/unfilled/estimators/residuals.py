"""Prediction intervals for a quantity, by conformal prediction from held-out residuals (Vovk et al. 2005).

A residual is divided by the spread that is expected of its sample's gaps. Samples with few, more and many gaps then
each have quantiles of their own. Those with more gaps than nearly any in training have them from damaged copies.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import nnls

from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import spaced
from unfilled.errors import InputError, counted, kw
from unfilled.features.damage import with_copies
from unfilled.features.feeds import Feeds
from unfilled.features.view import View
from unfilled.models.base import Part

_MOST_STRATA = 3
_FEWEST_IN_EACH = 150
_FEWEST_DAMAGED = 40
_MOST_QUANTILES = 1_000
_MOST_VARIABLES = 100
"""Only the commonest have a variance of their own."""
_MOST_SAMPLES = 30_000
_MOST_COPIES = 2_000
_N_FOLDS = 5
_LEAST_VARIANCE = 0.1
"""As a share of that of the real samples."""


@dataclass(frozen=True, eq=False)
class HeldOutErrors:
    """Samples that a model did not learn from, real ones and damaged copies of them."""

    cohort: CohortData
    errors: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    is_copy: np.ndarray

    @classmethod
    def of(
        cls, part: Part, outputs: np.ndarray, view: View, predict: Callable[[CohortData], np.ndarray]
    ) -> "HeldOutErrors":
        """Those of the samples of `part` whose `outputs` are not NaN, which are calibrated and held out.

        Where it has no copies, they are made here, and each is off by as much more as `predict` moves for it.
        """
        known = np.flatnonzero(~np.isnan(outputs[:, 0]))
        known = known[spaced(len(known), _MOST_SAMPLES)]
        own = part[known]
        errors = part.targets.values[known] - outputs[known, 0]
        if part.n_copies:
            return cls(own.cohort, errors, own.targets.weights, own.groups, part.is_copy[known])
        n = len(own)
        copied = spaced(len(own), _MOST_COPIES)
        feeds = Feeds.fit(own.cohort, view)
        rng = np.random.default_rng(0)
        both = with_copies(own.cohort, view, feeds, copied, 0 * copied, rng)
        moved = (predict(both[n:]) - predict(both[copied]))[:, 0]
        origin = np.append(np.arange(n), copied)
        errors = np.append(errors, errors[copied] - moved)
        return cls(both, errors, own.targets.weights[origin], own.groups[origin], np.arange(len(origin)) >= n)


@dataclass(frozen=True, eq=False)
class Residuals:
    variables: np.ndarray
    variances: np.ndarray
    """That of a sample with everything, and what the lack of each of the `variables` adds."""
    cuts: np.ndarray
    """The summed lack of variables up to which a sample is in each stratum but the last."""
    quantiles: list[np.ndarray]
    """For each stratum, evenly spaced ones of the residuals over their spread, up to the largest."""
    sizes: list[int]
    """The number of groups that those rest on."""

    @classmethod
    def fit(cls, held: HeldOutErrors, view: View) -> "Residuals":
        variables = np.argsort(-view.profile.share, kind="stable")[:_MOST_VARIABLES]
        design = _design(held.cohort, view, variables)
        is_real = ~held.is_copy
        least = _LEAST_VARIANCE * np.average(held.errors[is_real] ** 2, weights=held.weights[is_real]) + 1e-24

        def variances(rows: np.ndarray) -> np.ndarray:
            root = np.sqrt(held.weights[rows])
            found = nnls(
                design[rows] * root[:, None], (held.errors[rows] ** 2 - least) * root, maxiter=10_000
            )[0]
            return found + least * (np.arange(len(found)) == 0)

        # A sample's own residual must have no part in its spread.
        fold = np.unique(held.groups, return_inverse=True)[1] % _N_FOLDS
        scores = np.abs(held.errors)
        for own in (fold == each for each in np.unique(fold)):
            scores[own] /= np.sqrt(design[own] @ variances(~own if fold.any() else own))
        lack = design[:, 1:].sum(axis=1)
        cuts, members = _strata(lack, held)
        sizes = [len(np.unique(held.groups[rows])) for rows in members]
        quantiles = []
        for rows, size in zip(members, sizes, strict=True):
            shares = np.linspace(0, 1, min(size, _MOST_QUANTILES) + 1)[1:] - 1e-9
            quantiles.append(
                np.quantile(scores[rows], shares, weights=held.weights[rows], method="inverted_cdf")
            )
        return cls(variables, variances(np.ones(len(fold), dtype=bool)), cuts, quantiles, sizes)

    def half_widths(self, cohort: CohortData, view: View, coverage: float) -> np.ndarray:
        """How far each sample's interval reaches to either side, in the unit of the errors."""
        design = _design(cohort, view, self.variables)
        stratum = np.searchsorted(self.cuts, design[:, 1:].sum(axis=1))
        bounds = np.zeros(len(self.sizes))
        for at in np.unique(stratum):
            size = self.sizes[at]
            quantiles = self.quantiles[at]
            if (rank := math.ceil(coverage * (size + 1) - 1e-9)) > size:
                raise InputError(
                    f"The model has the residuals of {counted(size, 'held-out patient')} with such gaps, which give a "
                    f"{kw.coverage} of at most {math.floor(1000 * size / (size + 1)) / 1000:g}. Ask for less."
                )
            bounds[at] = quantiles[math.ceil(rank / size * len(quantiles) - 1e-9) - 1]
        return bounds[stratum] * np.sqrt(design @ self.variances)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any], n_variables: int) -> "Residuals":
        sizes = [int(each) for each in state["sizes"]]
        variables = state["variables"].reshape(min(n_variables, _MOST_VARIABLES))
        quantiles = [
            each.reshape(min(n, _MOST_QUANTILES)) for each, n in zip(state["quantiles"], sizes, strict=True)
        ]
        variances = state["variances"].reshape(len(variables) + 1)
        cuts = state["cuts"].reshape(len(sizes) - 1)
        return cls(variables, variances, cuts, quantiles, sizes)


def _design(cohort: CohortData, view: View, variables: np.ndarray) -> np.ndarray:
    """A column of ones, and the lack of each variable: 1 without an observation and, over time, less with each."""
    column = np.full(len(view.vocabulary), len(variables))
    column[variables] = np.arange(len(variables))
    counts = np.zeros((len(cohort), len(variables) + 1))
    for seen in view.vocabulary.observations(cohort, view.window):
        np.add.at(
            counts, (seen.cohort_sample, column[seen.variable]), np.where(np.isnan(seen.time), np.inf, 1)
        )
    return np.column_stack([np.ones(len(cohort)), 1 / (1 + counts[:, :-1])])


def _strata(lack: np.ndarray, held: HeldOutErrors) -> tuple[np.ndarray, list[np.ndarray]]:
    """The cuts between strata that each have enough groups, and a mask of the samples that each rests on."""
    is_real = ~held.is_copy
    most = np.quantile(lack[is_real], 0.98, method="higher")
    cuts = [-1.0]

    def between(low: float, high: float) -> np.ndarray:
        return is_real & (lack > low) & (lack <= high)

    def size(rows: np.ndarray) -> int:
        return len(np.unique(held.groups[rows]))

    for cut in np.quantile(lack[is_real], np.arange(1, _MOST_STRATA) / _MOST_STRATA, method="lower"):
        if min(size(between(cuts[-1], cut)), size(between(cut, most))) >= _FEWEST_IN_EACH:
            cuts.append(cut)
    if size(lack > most) < _FEWEST_DAMAGED:
        return np.array(cuts[1:]), [between(*pair) for pair in pairwise([*cuts, np.inf])]
    return np.array([*cuts[1:], most]), [*(between(*pair) for pair in pairwise([*cuts, most])), lack > most]
