"""Each variable's observations in each window, as stretches of arrays that overlapping windows share.

An observation is gathered, translated and sorted once, however many windows hold it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.features.vocabulary import Translation, Vocabulary
from unfilled.features.windows import CHUNK, Window


class Distinct(NamedTuple):
    """The different stretches that are not empty, end to end."""

    value: np.ndarray
    time: np.ndarray
    starts: np.ndarray
    which: np.ndarray
    """(variables, samples): the stretch of each, or -1."""


@dataclass(frozen=True, eq=False)
class Stretches:
    """Of consecutive samples. Static observations come first, by variable and sample; then the timed ones."""

    cohort: CohortData
    value: np.ndarray
    time: np.ndarray
    """On the store's clock. A static value counts as from the beginning of its window."""
    key: np.ndarray
    """Increasing, so that a search finds where a stretch begins."""
    edge: np.ndarray
    """When each sample's window ends."""
    bounds: np.ndarray
    """(2, samples): each window's first position in the store, and that after its last."""
    n_variables: int

    @classmethod
    def of(
        cls, cohort: CohortData, window: Window, vocabulary: Vocabulary, width: int
    ) -> Iterator["Stretches"]:
        """A chunk at a time. `width` is how many results the caller keeps for each sample."""
        store, translate = cohort.store, Translation(vocabulary, cohort.store)
        begin, lengths = window.runs(cohort)
        for part in ragged.chunks(lengths.sum(axis=1) + width, CHUNK):
            own, (low, count) = cohort[part], (begin[part, 1], lengths[part, 1])
            edge = np.nan_to_num(own.anchor) + (0 if window.backward else window.length)
            static = window.gather(own, begin[part, :1], lengths[part, :1])
            order = np.argsort(low, kind="stable")
            timed = window.gather(
                own[order], *(x[:, None] for x in ragged.unshared(low[order], count[order]))
            )
            (variable, value), (timed_variable, timed_value) = translate(static), translate(timed)
            row = np.concatenate([variable, timed_variable + len(vocabulary)])
            value = np.concatenate([value, timed_value])
            kept = np.flatnonzero(~np.isnan(value))
            kept = kept[ragged.stable_order(row[kept])]
            time = np.concatenate([edge[static.sample] - window.length, store.time[timed.position]])
            key = (row[kept].astype(np.int64) << 40) + np.concatenate([static.sample, timed.position])[kept]
            yield cls(own, value[kept], time[kept], key, edge, np.stack([low, low + count]), len(vocabulary))

    def ranges(self, variables: np.ndarray, latest: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Where the static and the timed stretch begin and end, as (2, variables, samples) each.

        With `latest`, only what is timed and at most that long before the window's end.
        """
        rows, cohort, (low, high) = variables.astype(np.int64)[:, None], self.cohort, self.bounds
        if latest is None:
            static = np.searchsorted(self.key, (rows << 40) + np.arange(len(cohort) + 1))
        else:
            static = np.zeros((len(variables), len(cohort) + 1), dtype=np.int64)
            low = cohort.store.locate(cohort.subject, self.edge - latest, after=False).clip(low, high)
        first, last = (np.searchsorted(self.key, ((rows + self.n_variables) << 40) + x) for x in (low, high))
        return np.stack([static[:, :-1], first]), np.stack([static[:, 1:], last])

    def distinct(self, variables: np.ndarray, latest: float | None = None) -> Distinct:
        """Neighbouring samples that hold the same observations of a variable have one stretch."""
        begin, end = (x.reshape(2, -1) for x in self.ranges(variables, latest))
        filled = np.flatnonzero((end > begin).any(axis=0))
        new = ragged.run_starts(*begin[:, filled], *end[:, filled])
        which = np.full(begin.shape[1], -1)
        which[filled] = np.arange(len(new)).repeat(np.diff(new, append=len(filled)))
        begin, lengths = begin[:, filled[new]], (end - begin)[:, filled[new]]
        at, starts = (
            ragged.spans(begin.T.ravel(), lengths.T.ravel()),
            ragged.offsets_of(lengths.sum(axis=0))[:-1],
        )
        return Distinct(
            self.value[at], self.time[at], starts, which.reshape(len(variables), len(self.cohort))
        )

    def counts(self, variables: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(levels, samples): how often each of `variables` has the level beside it."""
        categories, which = np.unique(variables, return_inverse=True)
        own = np.flatnonzero(np.isin((self.key >> 40) % self.n_variables, categories))
        keys, wanted = np.sort((self.value[own].astype(np.int64) << 40) + own), levels[:, None] << 40
        begin, end = (np.searchsorted(keys, wanted + x[:, which]) for x in self.ranges(categories))
        return (end - begin).sum(axis=0)
