"""Scores of predicted risks against censored times, under weights so that a bootstrap need not sort again.

Where an event and a censoring share a time, the event comes first. So its weight is that of being followed just
before then, where scikit-survival takes that of just after.
"""

import numpy as np

from unfilled.metrics.classification import decision_scores, ratio


class Concordance:
    """Of the pairs in which one is known to have had the event first, the share that `risk` ranks so.

    With samples in order of falling time, those that outlast an event are a prefix. A prefix is a few blocks
    whose sizes are powers of two, and each block is sorted by risk once, so a count takes n log n.
    """

    def __init__(self, event: np.ndarray, time: np.ndarray, risk: np.ndarray) -> None:
        self._order = np.lexsort((event, -time))
        place = 2 * np.unique(-time, return_inverse=True)[1] + event
        rank, n = np.unique(risk, return_inverse=True)[1], len(time)
        self._events = np.flatnonzero(event)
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

    def __call__(self, weight: np.ndarray, *emphases: np.ndarray) -> list[float]:
        """Harrell's index, then the index with each sample's event weighted further by each of `emphases`."""
        right = np.zeros(len(self._events))
        for order, using, begin, below, through in self._levels:
            total = np.append(0, weight[order].cumsum())
            right[using] += (total[below] + total[through]) / 2 - total[begin]
        pairs = np.append(0, weight[self._order].cumsum())[self._prefix]
        weights = [(weight * emphasis)[self._events] for emphasis in (1.0, *emphases)]
        return [ratio((each * right).sum(), (each * pairs).sum()) for each in weights]


class SurvivalScores:
    """Scores predicted survival under any weights.

    `score` ranks samples overall, and `risk` is the probability of the event by `horizon`.

    Censoring is corrected for by inverse weights from its Kaplan-Meier curve in these samples.
    """

    def __init__(
        self,
        event: np.ndarray,
        time: np.ndarray,
        score: np.ndarray,
        risk: np.ndarray,
        horizon: float,
        threshold: float | None = None,
    ) -> None:
        if time.max() <= horizon:
            # Follow-up that ends for everyone at the horizon leaves their outcomes known.
            time = np.where(~event & (time == horizon), np.inf, time)
        self._concordance, self._threshold = Concordance(event, time, score), threshold
        distinct, self._at = np.unique(time, return_inverse=True)
        self._n_passed = int(np.searchsorted(distinct, horizon, side="right"))
        self._event, self._risk, self._rank = event, risk, np.unique(risk, return_inverse=True)[1]
        self._case, self._control, self._early = event & (time <= horizon), time > horizon, time < horizon

    def _curves(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share without the event, and the inverse of the share still followed."""
        leaving, events = (np.bincount(self._at, w) for w in (weight, weight * self._event))
        at_risk = leaving[::-1].cumsum()[::-1]
        followed = _product_limit(leaving - events, at_risk - events)
        inverse = np.divide(1, followed, out=np.zeros(len(followed)), where=followed > 0)
        return _product_limit(events, at_risk), inverse

    def cases_and_controls(
        self, weight: np.ndarray, inverse: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's weight as one with the event by the horizon, and as one without."""
        inverse = self._curves(weight)[1] if inverse is None else inverse
        return weight * self._case * inverse[self._at], weight * self._control * inverse[self._n_passed]

    def __call__(self, weight: np.ndarray) -> dict[str, float]:
        event_free, inverse = self._curves(weight)
        harrell, uno = self._concordance(weight, inverse[self._at] ** 2 * self._early)
        case, control = self.cases_and_controls(weight, inverse)
        cases, controls = np.bincount(self._rank, case), np.bincount(self._rank, control)
        squared = (case * (1 - self._risk) ** 2 + control * self._risk**2).sum()
        observed = (1 - event_free[self._n_passed]) * weight.sum()
        known = control.any() or not event_free[self._n_passed]
        scores = {
            "c_index": harrell,
            "uno_c_index": uno,
            "auroc": ratio((cases * (controls.cumsum() - controls / 2)).sum(), case.sum() * control.sum()),
            "brier": squared / weight.sum() if known else np.nan,
            "observed_over_expected": ratio(observed, (weight * self._risk).sum()) if known else np.nan,
        }
        if self._threshold is None:
            return scores
        decided = decision_scores(self._risk >= self._threshold, case, control, weight.sum(), self._threshold)
        return scores | (decided if known else dict.fromkeys(decided, np.nan))


def kaplan_meier(event: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and the share without the event: 1, and then at each of them."""
    times, at = np.unique(time, return_inverse=True)
    return times, _product_limit(np.bincount(at, event), np.bincount(at)[::-1].cumsum()[::-1])


def _product_limit(leaving: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """The Kaplan-Meier curve: 1, and then its value at each distinct time."""
    share = np.divide(leaving, at_risk, out=np.zeros(len(leaving)), where=at_risk > 0)
    return np.append(1.0, (1 - share).cumprod())
