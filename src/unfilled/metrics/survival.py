"""Scores of predicted risks against censored times, under weights so that a bootstrap need not sort again.

They follow McLernon et al. (2023) for one kind of event, and van Geloven et al. (2022) where others compete.
"""

from dataclasses import replace

import numpy as np

from unfilled.metrics.calibration_fits import CalibrationRegression, CoxRegression, MeanRegression
from unfilled.metrics.classification import benefit, decision_scores, ratio
from unfilled.metrics.incidence import FollowUp, KnownOutcomes


class Concordance:
    """Of the pairs in which one is known to have had the event first, the share that `risk` ranks so.

    One who has had a competing event can never have it, and so is in a pair with every event (Wolbers et al. 2014).

    With samples in order of falling time, those that outlast an event are a prefix. A prefix is a few blocks
    whose sizes are powers of two, and each block is sorted by risk once, so a count takes n log n. One who enters
    late has a second row, which ends at the entry and has a negative weight.
    """

    def __init__(self, follow_up: FollowUp, risk: np.ndarray) -> None:
        self._late = follow_up.late
        self._competing = follow_up.competing
        self._events = np.flatnonzero(follow_up.event)
        self._rank = np.unique(risk, return_inverse=True)[1]
        time = np.append(follow_up.time, follow_up.entry[self._late])
        event = np.append(follow_up.event, np.zeros(len(self._late), dtype=bool))
        rank = np.append(self._rank, self._rank[self._late])
        n = len(time)
        self._order = np.lexsort((event, -time))
        place = 2 * np.unique(-time, return_inverse=True)[1] + event
        self._prefix = np.searchsorted(place[self._order], place[self._events])
        self._levels = []
        for level in range(n.bit_length()):
            key = (np.arange(n) >> level) * n + rank[self._order]
            order = np.argsort(key)
            using = np.flatnonzero((self._prefix >> level) & 1)
            block = (self._prefix[using] >> level) - 1
            own = block * n + rank[self._events[using]]
            below, through = (np.searchsorted(key[order], own, side) for side in ("left", "right"))
            self._levels.append((self._order[order], using, block << level, below, through))

    def _outlasting(self, weight: np.ndarray, at_entry: np.ndarray) -> np.ndarray:
        """(2, events): the weight of those who outlast each event with a lower risk, and with any."""
        weight = np.append(weight, at_entry)
        right = np.zeros(len(self._events))
        for order, using, begin, below, through in self._levels:
            total = np.append(0, weight[order].cumsum())
            right[using] += (total[below] + total[through]) / 2 - total[begin]
        return np.stack([right, np.append(0, weight[self._order].cumsum())[self._prefix]])

    def _competed(self, weight: np.ndarray) -> np.ndarray | float:
        """The same of those who had a competing event before it."""
        if not self._competing.any():
            return 0.0
        weight = weight * self._competing
        alike = np.bincount(self._rank, weight)
        lower = (alike.cumsum() - alike / 2)[self._rank[self._events]]
        every = np.stack([lower, np.full(len(lower), weight.sum())])
        return every - self._outlasting(weight, np.zeros(len(self._late)))

    def harrell(self, weight: np.ndarray) -> float:
        return self.indices(weight)[0]

    def indices(
        self, weight: np.ndarray, inverse: np.ndarray | None = None, counts: np.ndarray | None = None
    ) -> list[float]:
        """Harrell's index and, given the `inverse` chances of being followed, Uno's of the events that it `counts`."""
        outlasting = self._outlasting(weight, -weight[self._late])
        own = weight[self._events]
        sums = [(outlasting + self._competed(weight)) @ own]
        if inverse is not None:
            pairs = outlasting * inverse[self._events] + self._competed(weight * inverse)
            sums.append(pairs @ (weight * inverse * counts)[self._events])
        return [ratio(right, pairs * (pairs > 1e-9 * own.sum() * weight.mean())) for right, pairs in sums]


class SurvivalScores:
    """Scores predicted survival under any weights. Censoring is corrected for by its curve in these samples.

    Args:
        follow_up: The outcomes.
        score: What the c-indices rank by.
        risk: The probability of the event by `horizon`.
        horizon: The time by which all but Harrell's index are judged.
        weights: The samples' own, about which a bootstrap varies.
        threshold: The risk from which to act, if any.
        is_cut: Whether Harrell's index too counts only the events by the horizon.
    """

    def __init__(
        self,
        follow_up: FollowUp,
        score: np.ndarray,
        risk: np.ndarray,
        horizon: float,
        weights: np.ndarray,
        threshold: float | None = None,
        *,
        is_cut: bool = False,
    ) -> None:
        time = follow_up.time
        has_ended = follow_up.event | follow_up.competing
        if time.max() <= horizon:
            # Follow-up that ends for everyone at the horizon leaves their outcomes known.
            follow_up = replace(follow_up, time=np.where(~has_ended & (time == horizon), np.inf, time))
        is_case = follow_up.event & (time <= horizon)
        self.follow_up = follow_up
        self.horizon = horizon
        self.risk = risk
        self._threshold = threshold
        self._concordance = Concordance(replace(follow_up, event=is_case) if is_cut else follow_up, score)
        self._rank = np.unique(risk, return_inverse=True)[1]
        # Pseudo-values do not hold under delayed entry. There, the known outcomes stand in, with their weights.
        outcome = is_case if len(follow_up.late) else follow_up.pseudo_values(horizon, weights)
        self._means = MeanRegression(risk, outcome, weights, "cloglog")
        self._regression: CalibrationRegression = self._means
        if not (follow_up.competing & (time <= horizon)).any():
            self._regression = CoxRegression(risk, follow_up, horizon, weights)

    def population(self, weight: np.ndarray, known: KnownOutcomes | None = None) -> np.ndarray:
        """The weights under which the samples stand for those at time 0. Late entries have survived until then."""
        if not len(self.follow_up.late):
            return weight
        known = known or self.follow_up.known_by(self.horizon, weight)
        return known.case + known.control

    def smooth(self, weight: np.ndarray, risks: np.ndarray) -> np.ndarray:
        """The smooth calibration curve at these risks."""
        return self._regression.smooth(self._fitted_under(weight, self.population(weight)), risks)

    def _fitted_under(self, weight: np.ndarray, population: np.ndarray) -> np.ndarray:
        return population if self._regression is self._means else weight

    def net_benefit(self, weight: np.ndarray, population: np.ndarray, threshold: float) -> float:
        """From the observed risk among those at or above the threshold."""
        alert = self.risk >= threshold
        observed = self.follow_up.risk_by(self.horizon, weight * alert)
        return ratio(population @ alert, population.sum()) * benefit(observed, threshold)

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        known = self.follow_up.known_by(self.horizon, weight)
        case = known.case
        control = known.control
        observed = known.risk
        population = self.population(weight, known)
        harrell, uno = self._concordance.indices(weight, known.inverse, self.follow_up.time < self.horizon)
        cases = np.bincount(self._rank, case)
        controls = np.bincount(self._rank, control)
        ranking = {
            "c_index": harrell,
            "uno_c_index": uno,
            "auroc": ratio((cases * (controls.cumsum() - controls / 2)).sum(), case.sum() * control.sum()),
        }
        brier = ratio(case @ (1 - self.risk) ** 2 + control @ self.risk**2, weight.sum())
        has_both = case.any() and control.any() and not np.isnan(observed)
        fitted_under = self._fitted_under(weight, population)
        scores = {
            "brier": brier,
            "scaled_brier": 1 - ratio(brier, observed * (1 - observed)),
            "observed_over_expected": ratio(observed * population.sum(), population @ self.risk),
            "calibration_slope": self._regression.slope(fitted_under) if has_both else np.nan,
            "calibration_intercept": self._means.intercept(population) if has_both else np.nan,
            "ici": self._regression.ici(fitted_under, population) if has_both else np.nan,
        }
        if (threshold := self._threshold) is not None:
            scores |= decision_scores(self.risk >= threshold, case, control, threshold)
            scores["net_benefit"] = self.net_benefit(weight, population, threshold)
        return ranking | (dict.fromkeys(scores, np.nan) if np.isnan(observed) else scores)
