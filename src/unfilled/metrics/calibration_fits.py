"""Regressions of outcomes on their predicted risks: the calibration slope and intercept, and the smooth curve.

Each is prepared once and fitted under many weights, starting from its first fit, so that a bootstrap is quick.
Only that first fit is exact; the others are good to about 0.003.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from unfilled.metrics.incidence import FollowUp, shares

Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From coefficients to the loss, its gradient and its curvature."""
Link = Literal["logit", "cloglog"]

_FLOOR = 1e-12
_KNOTS = {3: [0.1, 0.5, 0.9], 5: [0.05, 0.275, 0.5, 0.725, 0.95]}
"""Harrell's quantiles."""
_MOST_DISTINCT = 2_000
"""Past so many, a regression of means pools the risks whose links round to the same two decimals."""
_RIDGE = 1e-4
"""Keeps a spline finite where the risks separate the outcomes."""
_STEEPEST = 20.0
_LAST_STEP_OF_A_RESAMPLE = 0.05


def cloglog(risk: np.ndarray) -> np.ndarray:
    """The complementary log-log, which is the log of the cumulative hazard where no event competes."""
    return np.log(-np.log1p(-np.clip(risk, _FLOOR, 1 - _FLOOR)))


def from_cloglog(x: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(x.clip(max=30)))


def spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The columns of a restricted cubic spline, which is straight beyond its outer knots; with under 3, just `x`."""
    if len(knots) < 3:
        return x[:, None]
    cubes = (x[:, None] - knots).clip(0) ** 3
    beyond = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, (beyond[:, :-1] - beyond[:, -1:]) / (knots[-1] - knots[0])])


def newton(objective: Objective, theta: np.ndarray, last_step: float = 1e-4) -> np.ndarray:
    """The minimum by Newton's method, or NaN if it has none. Its error is about the square of the `last_step`."""
    loss, gradient, curvature = objective(theta)
    for _ in range(60):
        step = -np.linalg.lstsq(curvature, gradient)[0]
        if np.abs(step).max() < last_step:
            return theta + step
        while not (trial := objective(theta + step))[0] <= loss and np.abs(step).max() > 1e-10:
            step /= 2
        theta = theta + step
        (loss, gradient, curvature) = trial
    return np.full(len(theta), np.nan)


class CalibrationRegression(ABC):
    """A model of the outcomes given `x`, which is the link of each predicted risk."""

    def __init__(self, risk: np.ndarray, weight: np.ndarray, link: Link, n_knots: int) -> None:
        self._link = cloglog if link == "cloglog" else lambda p: logit(np.clip(p, _FLOOR, 1 - _FLOOR))
        self._inverse = from_cloglog if link == "cloglog" else expit
        x = self._link(risk)
        self._knots = np.unique(np.quantile(x, _KNOTS[n_knots], weights=weight, method="inverted_cdf"))
        self._centre = float(np.median(self._knots))
        self._x = x
        self._starts: dict[str, np.ndarray] = {}

    @abstractmethod
    def _objective(self, design: np.ndarray, weight: np.ndarray) -> Objective:
        """The loss when each row's link is `x` plus its row of `design` times the coefficients."""

    @abstractmethod
    def _design(self, columns: np.ndarray) -> np.ndarray:
        """These columns, after any that the model needs for its own level."""

    @abstractmethod
    def _observed(self, links: np.ndarray, fitted: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The risk at each of `links`, after a fit in which the rows got the links `fitted`."""

    def _of_rows(self, weight: np.ndarray) -> np.ndarray:
        """From the samples' weights to those of the rows of `x`."""
        return weight

    def _fit(self, name: str, design: np.ndarray, weight: np.ndarray, ridge: float = 0.0) -> np.ndarray:
        plain = self._objective(design, weight)

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            loss, gradient, curvature = plain(theta)
            return (
                loss + ridge * theta @ theta / 2,
                gradient + ridge * theta,
                curvature + ridge * np.eye(len(theta)),
            )

        if name in self._starts:
            return newton(objective, self._starts[name], _LAST_STEP_OF_A_RESAMPLE)
        theta = newton(objective, np.zeros(design.shape[1]))
        if (np.abs(theta) < _STEEPEST).all():
            self._starts[name] = theta
        return theta

    def slope(self, weight: np.ndarray) -> float:
        """The coefficient of the link; NaN if the risks do not vary, or separate the outcomes."""
        if not np.ptp(self._x[self._of_rows(weight) > 0]):
            return np.nan
        slope = 1 + self._fit("slope", self._design((self._x - self._centre)[:, None]), weight)[-1]
        return float(slope) if abs(slope) < _STEEPEST else np.nan

    def smooth(self, weight: np.ndarray, risk: np.ndarray | None = None) -> np.ndarray:
        """The observed risk by a spline of the link, at each of `risk` or else at each row's own."""

        def design(x: np.ndarray) -> np.ndarray:
            return self._design(spline(x - self._centre, self._knots - self._centre))

        own = design(self._x)
        theta = self._fit("smooth", own, weight, _RIDGE * weight.mean())
        links = fitted = self._x + own @ theta
        if risk is not None:
            links = self._link(risk) + design(self._link(risk)) @ theta
        return self._observed(links, fitted, weight)

    def ici(self, weight: np.ndarray, among: np.ndarray | None = None) -> float:
        """The mean distance of the risks from the smooth curve, over samples with the weights `among` if given."""
        distance = np.abs(self.smooth(weight) - self._inverse(self._x))
        return float(np.average(distance, weights=self._of_rows(weight if among is None else among)))


class MeanRegression(CalibrationRegression):
    """Of outcomes that are 0 or 1, logistic regression. Of pseudo-values, least squares with the cloglog link."""

    def __init__(
        self, risk: np.ndarray, outcome: np.ndarray, weight: np.ndarray, link: Link, n_knots: int = 3
    ) -> None:
        super().__init__(risk, weight, link, n_knots)
        self._outcome = outcome
        self._is_logistic = link == "logit"
        pooled = self._x.round(2) if len(np.unique(self._x)) > _MOST_DISTINCT else self._x
        self._row = np.unique(pooled, return_inverse=True)[1]
        self._x = np.bincount(self._row, self._x) / np.bincount(self._row)

    def intercept(self, weight: np.ndarray) -> float:
        """What must be added to the links."""
        intercept = self._fit("intercept", np.ones((len(self._x), 1)), weight)[0]
        return float(intercept) if abs(intercept) < _STEEPEST else np.nan

    def _of_rows(self, weight: np.ndarray) -> np.ndarray:
        return np.bincount(self._row, weight)

    def _design(self, columns: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(columns)), columns])

    def _observed(self, links: np.ndarray, fitted: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self._inverse(links)

    def _objective(self, design: np.ndarray, weight: np.ndarray) -> Objective:
        total, hits = self._of_rows(weight), self._of_rows(weight * self._outcome)

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            links = self._x + design @ theta
            risk = self._inverse(links)
            if self._is_logistic:
                loss = total @ np.logaddexp(0, links) - hits @ links
                residual = total * risk - hits
                spread = total * risk * (1 - risk)
            else:
                rise = np.exp(links.clip(max=30)) * (1 - risk)
                loss = total @ risk**2 / 2 - hits @ risk
                residual = (total * risk - hits) * rise
                spread = total * rise**2
            return float(loss), residual @ design, (design.T * spread) @ design

        return objective


class CoxRegression(CalibrationRegression):
    """Cox's model of one kind of event, with follow-up cut at the horizon, and Efron's treatment of ties."""

    def __init__(self, risk: np.ndarray, follow_up: FollowUp, horizon: float, weight: np.ndarray) -> None:
        super().__init__(risk, weight, "cloglog", 3)
        self._follow_up = follow_up
        self._is_event = follow_up.event & (follow_up.time <= horizon)
        self._at = np.sort(follow_up.position[self._is_event])
        """For each event in the order of their times, the position of its time."""
        self._n_tied = np.bincount(self._at)[self._at]
        self._gone = (np.arange(len(self._at)) - np.searchsorted(self._at, self._at)) / self._n_tied
        """The share of the events at its time that have left the risk set before it."""

    def _design(self, columns: np.ndarray) -> np.ndarray:
        return columns

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum of `values` over its risk set."""
        tied = self._follow_up.sum_at(values * self._is_event)[self._at]
        return self._follow_up.sum_at_risk(values)[self._at] - self._gone * tied

    def _mass(self, weight: np.ndarray) -> np.ndarray:
        """Each event's even share of the weight of those at its time."""
        return self._follow_up.sum_at(weight * self._is_event)[self._at] / self._n_tied

    def _observed(self, links: np.ndarray, fitted: np.ndarray, weight: np.ndarray) -> np.ndarray:
        top = fitted.max()
        baseline = shares(self._mass(weight), self._sums(weight * np.exp(fitted - top))).sum()
        return from_cloglog(links - top + np.log(max(baseline, 1e-300)))

    def _objective(self, design: np.ndarray, weight: np.ndarray) -> Objective:
        follow_up, mass, events = self._follow_up, self._mass(weight), weight * self._is_event

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            links = self._x + design @ theta
            links = (links - links.max()).clip(-200)
            ratios = weight * np.exp(links)
            sums = np.maximum(self._sums(ratios), 1e-100)
            means = np.array([self._sums(ratios * column) for column in design.T]) / sums
            steps, unshared = (
                np.bincount(self._at, each, minlength=len(follow_up.times))
                for each in (mass / sums, self._gone * mass / sums)
            )
            hazard = steps.cumsum()
            exposure = hazard[follow_up.position] - self._is_event * unshared[follow_up.position]
            exposure[follow_up.late] -= np.append(0, hazard)[follow_up.n_missed]
            curvature = (design.T * (ratios * exposure)) @ design - (means * mass) @ means.T
            return float(mass @ np.log(sums) - events @ links), means @ mass - events @ design, curvature

        return objective
