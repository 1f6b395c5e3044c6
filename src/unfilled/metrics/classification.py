"""Scores of predicted probabilities and of decisions, under weights so that a bootstrap need not sort again."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from unfilled.metrics.bootstrap import Z_95
from unfilled.metrics.calibration_fits import MeanRegression, newton

_FLOOR = 1e-15
_MOST_DISTINCT, _POOLED_WITHIN = 20_000, 0.002
"""Past so many, calibration pools log odds that are this close, which moves its results by about 1e-5."""
_FEWEST_FOR_FIVE_KNOTS = 200
_MOST_PLAIN_STEPS = 8
_SETTLED = 1e-3
"""A Newton step this small leaves an error of about its square."""


def ratio(a: float, b: float) -> float:
    return float(a / b) if b > 0 else np.nan


def benefit(risk: float, threshold: float) -> float:
    """The net benefit (Vickers and Elkin 2006) of acting on everyone in a group with this risk.

    That is the true alerts less the false ones, which are weighted by the threshold's odds.
    """
    return risk - (1 - risk) * threshold / (1 - threshold) if threshold < 1 else np.nan


def decision_scores(
    alert: np.ndarray, case: np.ndarray, control: np.ndarray, threshold: float
) -> dict[str, float]:
    """Scores of the decision to act on each `alert`. `case` and `control` are each sample's weight as one."""
    caught = case[alert].sum()
    false = control[alert].sum()
    missed = case[~alert].sum()
    spared = control[~alert].sum()
    size = caught + false + missed + spared
    return {
        "sensitivity": ratio(caught, caught + missed),
        "specificity": ratio(spared, spared + false),
        "ppv": ratio(caught, caught + false),
        "npv": ratio(spared, spared + missed),
        "net_benefit": ratio(caught * (1 - threshold) - false * threshold, size * (1 - threshold)),
        "net_benefit_all": benefit(ratio(caught + missed, size), threshold),
    }


def wilson(share: float, size: float) -> tuple[float, float]:
    """The 95% interval of a share of this many."""
    pull = Z_95**2 / size
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return max(min(low, share), 0.0), min(max(high, share), 1.0)


class _OneClass:
    """Scores one class against the rest."""

    def __init__(
        self, is_class: np.ndarray, probability: np.ndarray, *, with_intercept: bool = False
    ) -> None:
        distinct, self._rank = np.unique(-probability, return_inverse=True)
        self._cases = np.flatnonzero(is_class)
        self._log_odds = logit(np.clip(-distinct, _FLOOR, 1 - _FLOOR))
        self._with_intercept = with_intercept
        self._line: tuple[float, float] | None = None
        """The first calibration line, near which those of resamples lie."""

    def __call__(self, weight: np.ndarray) -> tuple[float, float, float, float]:
        """AUPRC (as average precision), AUROC, and the calibration slope and, if it is wanted, intercept."""
        total = np.bincount(self._rank, weight)
        drawn = (total > 0).nonzero()[0]
        hits = np.bincount(self._rank[self._cases], weight[self._cases], len(total))[drawn]
        x = self._log_odds[drawn]
        total = total[drawn]
        misses = total - hits
        with_hits = (hits > 0).nonzero()[0]
        with_misses = (misses > 0).nonzero()[0]
        if not len(with_hits) or not len(with_misses):
            return np.nan, np.nan, np.nan, np.nan
        above = hits.cumsum()
        n_above = total.cumsum()
        auprc = hits @ (above / n_above) / above[-1]
        auroc = misses @ (above - hits / 2) / (above[-1] * (n_above[-1] - above[-1]))
        # The log odds fall. There is no slope if they separate the classes.
        has_slope = x[with_hits[-1]] < x[with_misses[0]] and x[with_hits[0]] > x[with_misses[-1]]
        if len(x) > _MOST_DISTINCT:
            starts = np.flatnonzero(np.diff(np.floor(x / _POOLED_WITHIN), prepend=np.inf))
            sums = np.add.reduceat(x * total, starts)
            total, hits = (np.add.reduceat(each, starts) for each in (total, hits))
            x = sums / total
        slope = self._slope(x, hits, total) if has_slope and len(x) > 1 else np.nan
        return auprc, auroc, slope, _intercept(x, total, above[-1]) if self._with_intercept else np.nan

    def _slope(self, x: np.ndarray, hits: np.ndarray, total: np.ndarray) -> float:
        """That of a logistic regression on the log odds `x`."""
        line = (self._line and _line_near(self._line, x, hits, total)) or _line(x, hits, total)
        self._line = self._line or line
        return line[1]


def _intercept(x: np.ndarray, total: np.ndarray, n_hits: float) -> float:
    """What must be added to the log odds `x` for as many hits to be expected as there were."""
    return float(brentq(lambda shift: total @ expit(x + shift) - n_hits, -80, 80, xtol=1e-8))


def _line(x: np.ndarray, hits: np.ndarray, total: np.ndarray) -> tuple[float, float]:
    """The intercept and the slope of a logistic regression on `x`."""
    centre = np.average(x, weights=total)
    design = np.stack([np.ones_like(x), x - centre])

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        z = theta @ design
        p = expit(z)
        loss = float((total * np.logaddexp(0, z) - hits * z).sum())
        return loss, design @ (total * p - hits), (design * (total * p * (1 - p))) @ design.T

    level, slope = newton(objective, np.array([logit(hits.sum() / total.sum()), 0.0])).tolist()
    return level - slope * centre, slope


def _line_near(
    start: tuple[float, float], x: np.ndarray, hits: np.ndarray, total: np.ndarray
) -> tuple[float, float] | None:
    """`_line` by a few plain Newton steps, in a tenth of its time; `None` if they do not settle."""
    (level, slope) = start
    powers = np.array([total, total * x, total * x * x])
    n_hits = hits.sum()
    of_hits = hits @ x
    for _ in range(_MOST_PLAIN_STEPS):
        # With t the tanh of half the log odds, the risk is (1 + t) / 2.
        t = np.tanh(x * (slope / 2) + level / 2)
        n_expected, expected, _ = (powers @ (1 + t) / 2).tolist()
        a, b, c = (powers @ (1 - t * t) / 4).tolist()
        if not (determinant := a * c - b * b) > 1e-9 * a * c:
            return None
        by_level = n_hits - n_expected
        by_slope = of_hits - expected
        step = (c * by_level - b * by_slope) / determinant, (a * by_slope - b * by_level) / determinant
        level = level + step[0]
        slope = slope + step[1]
        if max(map(abs, step)) < _SETTLED:
            return level, slope
    return None


def logistic_spline(risk: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> MeanRegression:
    """What gives a classifier's smooth calibration curve. It has 3 knots, or 5 with many of both outcomes."""
    n_rarer = min(is_case.sum(), (~is_case).sum())
    return MeanRegression(risk, is_case, weights, "logit", 5 if n_rarer >= _FEWEST_FOR_FIVE_KNOTS else 3)


class ClassScores:
    """Scores predicted classes under any weights.

    With more than two classes, AUPRC, AUROC and slope are means over each class against the rest.
    """

    def __init__(
        self,
        classes: np.ndarray,
        probabilities: np.ndarray,
        decisions: np.ndarray,
        positive: int | None,
        weights: np.ndarray,
        threshold: float = 0.5,
    ) -> None:
        truth = classes[:, None] == np.arange(probabilities.shape[1])
        scored = np.unique(classes) if positive is None else [positive]
        self._each = [
            _OneClass(truth[:, number], probabilities[:, number], with_intercept=positive is not None)
            for number in scored
        ]
        self._threshold = threshold
        self._alert = decisions == positive
        self._binary = None
        if positive is not None:
            is_case = truth[:, positive]
            risk = probabilities[:, positive]
            self._binary = is_case, risk, logistic_spline(risk, is_case, weights)
        squared = ((probabilities - truth) ** 2).sum(axis=1)
        self._per_sample = np.stack(
            [
                decisions == classes,
                -np.log(np.maximum(probabilities[truth], _FLOOR)),
                squared if positive is None else squared / 2,
            ]
        )

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        auprc, auroc, slope, intercept = _means(self._each, weight)
        accuracy, log_loss, brier = self._per_sample @ weight / weight.sum()
        scores = {
            "auprc": auprc,
            "auroc": auroc,
            "accuracy": accuracy,
            "log_loss": log_loss,
            "brier": brier,
            "calibration_slope": slope,
        }
        if self._binary is None:
            return scores
        is_case, risk, smooth = self._binary
        case = weight * is_case
        share = case.sum() / weight.sum()
        scores |= {
            "calibration_intercept": intercept,
            "observed_over_expected": ratio(case.sum(), weight @ risk),
            "ici": np.nan if np.isnan(auroc) else smooth.ici(weight),
            "scaled_brier": np.nan if np.isnan(auroc) else 1 - ratio(brier, share * (1 - share)),
        }
        return scores | decision_scores(self._alert, case, weight - case, self._threshold)


class OrderedScores:
    """Scores the probabilities of ordered classes, whose columns are in that order, under any weights.

    The ranked probability score, AUROC and slope are means over the cuts between the classes.
    """

    def __init__(self, levels: np.ndarray, probabilities: np.ndarray) -> None:
        is_above = levels[:, None] > np.arange(probabilities.shape[1] - 1)
        above = above_each_cut(probabilities)
        self._each = [_OneClass(*pair) for pair in zip(is_above.T, above.T, strict=True)]
        own = probabilities[np.arange(len(levels)), levels]
        self._per_sample = np.stack(
            [
                ((above - is_above) ** 2).mean(axis=1),
                -np.log(np.maximum(own, _FLOOR)),
                (probabilities**2).sum(axis=1) - 2 * own + 1,
                probabilities.argmax(axis=1) == levels,
            ]
        )

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        _, auroc, slope, _ = _means(self._each, weight)
        means = self._per_sample @ weight / weight.sum()
        scores = dict(zip(("rps", "log_loss", "brier", "accuracy"), means, strict=True))
        return scores | {"auroc": auroc, "calibration_slope": slope}


def above_each_cut(probabilities: np.ndarray) -> np.ndarray:
    """Of ordered classes, the probability of each but the first, or of a later one."""
    return probabilities[:, :0:-1].cumsum(axis=1)[:, ::-1].clip(max=1)


def _means(each: list[_OneClass], weight: np.ndarray) -> list[float]:
    """Each score's mean over the classes for which it is defined."""
    defined = (row[~np.isnan(row)] for row in np.array([one(weight) for one in each]).T)
    return [row.mean() if len(row) else np.nan for row in defined]
