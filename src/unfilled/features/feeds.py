"""The groups in which variables are measured, such as a blood gas, and how often each variable is."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import spaced
from unfilled.data.cohort.store import STATIC
from unfilled.features.view import View

_MOST_GROUPED = 300
_FITTED_ON = 2_000
_TOGETHER = 0.5
"""Variables are one feed if, on average, the correlation of their being observed at a moment is at least this."""


@dataclass(frozen=True, eq=False)
class Feeds:
    """Each array has an entry for each of `Vocabulary.sources`."""

    feed: np.ndarray
    """The number of its feed."""
    share: np.ndarray
    """The share of the samples that have it."""
    frequency: np.ndarray
    """How often it is measured, up to 1 for the commonest. For events: on a log scale, and 0 without times."""

    @classmethod
    def fit(cls, cohort: CohortData, view: View) -> "Feeds":
        cohort = cohort[spaced(len(cohort), _FITTED_ON)]
        source_of = {name: at for at, name in enumerate(view.vocabulary.sources)}
        sources = np.array([source_of[each.source] for each in view.vocabulary.variables])
        chunks = view.vocabulary.observations(cohort, view.window)
        sample, source, time = ragged.concatenated(
            (seen.cohort_sample, sources[seen.variable], seen.time) for seen in chunks
        )
        n_sources = len(source_of)
        pairs = np.unique(sample.astype(np.int64) * n_sources + source)
        share = np.bincount(pairs % n_sources, minlength=n_sources) / len(cohort)
        is_table = view.window.clock is None
        rate = share if is_table else np.bincount(source, ~np.isnan(time), n_sources) / len(cohort)
        feed = np.arange(n_sources)
        common = np.sort(np.argsort(-share, kind="stable")[:_MOST_GROUPED])
        if len(common) > 1 and len(sample):
            moment = moments(sample, np.nan_to_num(time, nan=STATIC))
            present = csr_array((np.ones(len(source)), (moment, source)), shape=(moment[-1] + 1, n_sources))
            feed[common] = n_sources + _clusters(present[:, common].sign())
        return cls(np.unique(feed, return_inverse=True)[1], share, _frequency(rate, is_table=is_table))

    def natural_cut(self) -> float:
        """The `frequency` that best parts the rarer variables from the commoner, as laboratory tests from vital signs.

        It leaves the least variance within the two groups.
        """
        levels = np.sort(self.frequency[self.frequency > 0])
        if len(levels) < 2 or levels[0] == levels[-1]:
            return 0.5
        n_below = np.arange(1, len(levels))
        between = np.cumsum(levels - levels.mean())[:-1] ** 2 / (n_below * (len(levels) - n_below))
        return float(levels[between.argmax() :][:2].mean())


def _frequency(rate: np.ndarray, *, is_table: bool) -> np.ndarray:
    top = rate.max() or 1.0
    if is_table:
        floor = 0.9 * rate.min()
        return (rate - floor) / (top - floor)
    unit = min(1.0, top / 4)
    return np.log1p(rate / unit) / np.log1p(top / unit)


def moments(record: np.ndarray, time: np.ndarray) -> np.ndarray:
    """A number for each of some sorted observations, which those of one record and time share."""
    starts = ragged.run_starts(record, time)
    return np.arange(len(starts)).repeat(np.diff(starts, append=len(record)))


def _clusters(present: csr_array) -> np.ndarray:
    """The cluster of each column of (moments, variables), by how its being filled correlates with the others'."""
    share = present.mean(axis=0)
    covariance = (present.T @ present).toarray() / present.shape[0] - np.outer(share, share)
    spread = np.sqrt(np.maximum(share * (1 - share), 1e-9))
    distance = (1 - covariance / np.outer(spread, spread)).clip(0)
    return fcluster(linkage(squareform(distance, checks=False), "average"), 1 - _TOGETHER, "distance")
