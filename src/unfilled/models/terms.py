"""The terms of an additive model: straight pieces for a number, and constants for levels and for "not measured".

A term's `basis` has a row for each knot or level, and a last one for "not measured". A sample's row of the design is
read off it, by interpolation between knots.
"""

import math
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

_BENDS_AT = [0.2, 0.5, 0.8]
_MOST_LEVELS = 20
"""Rarer levels share one constant."""
_FEWEST_FOR_A_BEND = 40

# All columns have one penalty, so these are the sizes that effects are expected to have, beside that of a line over
# one standard deviation.
_STEP = 2.0
_GAP = 1.5
_BEND = 0.35


def rows_at(knots: np.ndarray, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The `rows` of a term at the values `x`, which without knots are the positions of levels. NaN takes the last.

    >>> rows_at(np.array([0.0, 10]), np.array([[1.0], [3], [9]]), np.array([-5, 5, 99, np.nan])).ravel().tolist()
    [1.0, 2.0, 3.0, 9.0]
    """
    position = np.interp(x, knots, np.arange(len(knots))) if len(knots) else x
    position = np.where(np.isnan(x), len(rows) - 1, position)
    below = position.astype(np.int64)
    share = (position - below)[:, None]
    return (1 - share) * rows[below] + share * rows[np.minimum(below + 1, len(rows) - 1)]


@dataclass(frozen=True, eq=False)
class Term:
    """What one input adds to each of a model's scores."""

    knots: np.ndarray
    """Empty for a category."""
    basis: np.ndarray
    coefficients: np.ndarray
    """(columns of the basis, scores)."""
    unshrunk: np.ndarray
    """The same with hardly any penalty, and no calibration. An interval around shrunk ones would miss the truth."""
    covariance: np.ndarray
    """Of those, as (scores, columns, columns)."""
    typical: float
    """The median, or the position of the commonest level."""
    has_gaps: bool
    """Whether training had any. If not, "not measured" adds what the measured samples do on average."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """What each value adds to each score, as (samples, scores)."""
        return rows_at(self.knots, self.basis @ self.coefficients, x)

    def difference(self, x: float, reference: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `x` adds to each score beyond what `reference` does; the same unshrunk; and its standard errors."""
        gap = np.subtract(*rows_at(self.knots, self.basis, np.array([x, reference])))
        variance = np.einsum("i,kij,j->k", gap, self.covariance, gap)
        return gap @ self.coefficients, gap @ self.unshrunk, np.sqrt(variance.clip(0))

    def scaled(self, factor: float) -> "Term":
        return replace(self, coefficients=factor * self.coefficients)

    def with_levels(self, n_levels: int, like: float) -> "Term":
        """The term of a category that has gained levels. Those add what the level `like` does."""
        if len(self.knots):
            return self
        levels = np.append(np.arange(n_levels), np.nan)
        levels[len(self.basis) - 1 : -1] = like
        return replace(self, basis=rows_at(self.knots, self.basis, levels))

    def plus(self, other: "Term") -> "Term":
        """The sum of two terms of one input from different samples. The unshrunk ones are pooled by their precision."""
        variances = [
            np.einsum("ri,kij,rj->", each.basis, each.covariance, each.basis) / len(each.basis)
            for each in (self, other)
        ]
        share = variances[1] / sum(variances)
        pairs = zip(share**2 * self.covariance, (1 - share) ** 2 * other.covariance, strict=True)
        knots = np.union1d(self.knots, other.knots)
        points = np.append(knots if len(knots) else np.arange(len(self.basis) - 1), np.nan)
        return Term(
            knots,
            np.hstack([rows_at(each.knots, each.basis, points) for each in (self, other)]),
            np.vstack([self.coefficients, other.coefficients]),
            np.vstack([share * self.unshrunk, (1 - share) * other.unshrunk]),
            np.stack([block_diag(*pair) for pair in pairs]),
            self.typical,
            self.has_gaps or other.has_gaps,
        )

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any], n_levels: int, n_scores: int) -> "Term":
        knots = state["knots"].ravel()
        coefficients = state["coefficients"].reshape(-1, n_scores)
        if (np.diff(knots) <= 0).any() or bool(len(knots)) == bool(n_levels):
            raise ValueError("its knots are not in order")
        width = len(coefficients)
        basis = state["basis"].reshape((n_levels or len(knots)) + 1, width)
        unshrunk = state["unshrunk"].reshape(coefficients.shape)
        covariance = state["covariance"].reshape(n_scores, width, width)
        return cls(
            knots, basis, coefficients, unshrunk, covariance, float(state["typical"]), bool(state["has_gaps"])
        )


class Candidate(NamedTuple):
    """All the columns that an input's term may have. Each has a mean of 0, and the last ones are the bends."""

    knots: np.ndarray
    basis: np.ndarray
    n_bends: int
    typical: float
    has_gaps: bool

    def shapes(self) -> list[list[int]]:
        """The columns of each form that the term can take: with no bend, and with each choice of them."""
        always = list(range(self.basis.shape[1] - self.n_bends))
        bends = range(len(always), self.basis.shape[1])
        return [[*always, *some] for n in range(self.n_bends + 1) for some in combinations(bends, n)]

    def term(
        self, shape: list[int], coefficients: np.ndarray, unshrunk: np.ndarray, covariance: np.ndarray
    ) -> Term:
        """The fitted term of one of the `shapes`, without the knots at which it does not bend."""
        knots = self.knots
        basis = self.basis[:, shape]
        first_bend = self.basis.shape[1] - self.n_bends
        straight = [1 + bend for bend in range(self.n_bends) if first_bend + bend not in shape]
        knots = np.delete(knots, straight)
        basis = np.delete(basis, straight, axis=0)
        return Term(knots, basis, coefficients, unshrunk, covariance, self.typical, self.has_gaps)


def candidate(column: np.ndarray, n_levels: int) -> Candidate | None:
    """That of a column of training values, or `None` if it is the same for all."""
    is_gap = np.isnan(column)
    if is_gap.all():
        return None
    values = column[~is_gap]
    knots, basis, typical = _of_levels(values, n_levels) if n_levels else _of_numbers(values)
    basis = np.vstack([basis, np.zeros(basis.shape[1])])
    if is_gap.any():
        gap = _GAP * (np.append(np.zeros(len(basis) - 1), 1) - is_gap.mean())
        basis = np.column_stack([gap, basis])
    return (
        Candidate(knots, basis, max(len(knots) - 2, 0), typical, bool(is_gap.any())) if basis.size else None
    )


def _of_levels(values: np.ndarray, n_levels: int) -> tuple[np.ndarray, np.ndarray, float]:
    counts = np.bincount(values.astype(np.int64), minlength=n_levels)
    rank = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_LEVELS)
    basis = (rank[:, None] == np.unique(rank[counts > 0])) * (_STEP / math.sqrt(2))
    basis -= counts @ basis / counts.sum()
    return np.zeros(0), basis[:, : 0 if basis.shape[1] == 1 else None], float(counts.argmax())


def _of_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    knots, typical = _knots(values)
    if len(knots) == 1:
        return knots, np.zeros((1, 0)), typical
    # The line, and then how far the value is past each inner knot.
    basis = (knots[:, None] - knots[:-1]).clip(0) / (knots[-1] - knots[0])
    design = rows_at(knots, basis, values)
    basis = basis - design.mean(axis=0)
    design = design - design.mean(axis=0)
    if len(np.unique(values)) == 2:
        return knots, _STEP * basis, typical
    along = design[:, 0] @ design[:, 1:] / (design[:, 0] @ design[:, 0])
    for each in (basis, design):
        each[:, 1:] -= np.outer(each[:, 0], along)
    sizes = np.append(1, np.full(len(knots) - 2, _BEND))
    return knots, basis * sizes / design.std(axis=0).clip(1e-6), typical


def _knots(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Round numbers at the ends of the values and where they may bend, and a round median.

    The ends leave out far outliers, up to 1% on each side, which would otherwise set the slope.

    >>> _knots(np.append(np.linspace(18.3, 91.7, 500), 999))
    (array([19., 33., 55., 77., 91.]), 55.0)
    """
    least, lower, median, upper, most = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99], method="nearest")
    reach = 3 * (upper - lower)
    near = values[(values >= min(least, lower - reach)) & (values <= max(most, upper + reach))]
    near = near if np.ptp(near) else values
    inner: Any = np.quantile(values, _BENDS_AT, method="nearest") if len(values) >= _FEWEST_FOR_A_BEND else []
    exact = np.unique([near.min(), *inner, near.max()])
    if len(exact) == 1:
        return exact, float(exact[0])
    gaps = np.diff(exact)
    steps = 10.0 ** np.floor(np.log10(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) / 3))
    counts = (exact / steps).round(6)
    counts = np.concatenate([np.ceil(counts[:1]), counts[1:-1].round(), np.floor(counts[-1:])])
    step = steps[np.abs(exact - median).argmin()]
    *knots, typical = (float(f"{each:.15g}") for each in (*counts * steps, round(median / step) * step))
    return np.unique(knots), float(np.clip(typical, knots[0], knots[-1]))
