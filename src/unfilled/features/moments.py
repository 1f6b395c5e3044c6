"""The mean, range, spread and trend of many runs of observations, which may overlap.

A run's result depends on its window alone, to the last bit. Running sums would not give that: their rounding lets in
values from outside. A long run is instead put together from blocks, which are laid out from the start of its window.
Windows with one start then share them, so a sample at each hour of a whole stay does not take time in its square.
"""

from dataclasses import dataclass

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.features.windows import CHUNK

_LONG = 128
_SMALLEST_BLOCK = 64
COUNT, MEAN, MIN, MAX, LATEST, LAG, XX, XT, TT = range(9)
"""The rows of a result. `LATEST` is the last time, and `LAG` the mean time from that. The last three are the sums of
products of the values (x) and times (t), each less its mean."""


@dataclass(frozen=True, eq=False)
class Moments:
    value: np.ndarray
    time: np.ndarray
    unit: float
    """Of the times in a result, but for `LATEST`."""
    with_trend: bool
    """Whether a result has the rows after `MAX`."""

    def of(self, begin: np.ndarray, lengths: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """The result for runs of two parts, of which one may be empty.

        Args:
            begin: (2, runs): where each part begins.
            lengths: Likewise.
            origin: Where the window of each second part begins.
        """
        is_long = lengths[1] > _LONG
        if not is_long.any():
            return self._of_short(begin, lengths)
        own = lengths * np.stack([np.ones_like(is_long), ~is_long])
        has_short = own.any(axis=0)
        result = np.empty((TT + 1 if self.with_trend else MAX + 1, len(origin)))
        result[:, has_short] = self._of_short(begin[:, has_short], own[:, has_short])
        runs = np.stack([origin, begin[1], begin[1] + lengths[1]])[:, is_long]
        long = self._of_blocks(runs, 1 << int((runs[2] - runs[0]).max()).bit_length())
        both = has_short[is_long]
        long[:, both] = self._joined(result[:, is_long & has_short], long[:, both])
        result[:, is_long] = long
        return result

    def _of_blocks(self, runs: np.ndarray, size: int) -> np.ndarray:
        """The result for (origin, begin, end), each of which lies within one block of this size."""
        order = np.lexsort(runs)
        starts = ragged.run_starts(*runs[:, order])
        which = np.empty(len(order), dtype=np.int64)
        which[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(order)))
        origin, begin, end = runs[:, order[starts]]
        if size <= _SMALLEST_BLOCK:
            return self._of_short(begin[None], (end - begin)[None])[:, which]
        middle = begin - (begin - origin) % size + size // 2
        is_cut = (begin < middle) & (middle < end)
        firsts = [origin, begin, np.where(is_cut, middle, end)]
        seconds = np.stack([origin, middle, end])[:, is_cut]
        parts = self._of_blocks(np.hstack([firsts, seconds]), size // 2)
        result = parts[:, : len(origin)]
        result[:, is_cut] = self._joined(result[:, is_cut], parts[:, len(origin) :])
        return result[:, which]

    def _of_short(self, begin: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        counts = lengths.sum(axis=0)
        result = np.empty((TT + 1 if self.with_trend else MAX + 1, len(counts)))
        for part in ragged.chunks(counts, CHUNK):
            at = ragged.spans(begin[:, part].T.ravel(), lengths[:, part].T.ravel())
            count = counts[part]
            value = self.value[at]
            starts = ragged.offsets_of(count)[:-1]
            low = np.minimum.reduceat(value, starts)
            high = np.maximum.reduceat(value, starts)
            mean = (np.add.reduceat(value, starts) / count).clip(low, high)
            result[: MAX + 1, part] = count, mean, low, high
            if self.with_trend:
                time = self.time[at]
                latest = time[starts + count - 1]
                dx = value - mean.repeat(count)
                dt = (time - latest.repeat(count)) / self.unit
                lag = np.add.reduceat(dt, starts) / count
                dt -= lag.repeat(count)
                products = (np.add.reduceat(a * b, starts) for a, b in ((dx, dx), (dx, dt), (dt, dt)))
                result[LATEST:, part] = latest, lag, *products
        return result

    def _joined(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The result of two runs that follow each other (Chan et al. 1979)."""
        count = first[COUNT] + second[COUNT]
        dx = second[MEAN] - first[MEAN]
        low = np.minimum(first[MIN], second[MIN])
        high = np.maximum(first[MAX], second[MAX])
        share = first[COUNT] / count
        rows = [count, (second[MEAN] - share * dx).clip(low, high), low, high]
        if self.with_trend:
            dt = (second[LATEST] - first[LATEST]) / self.unit + second[LAG] - first[LAG]
            between = share * second[COUNT] * np.array([dx * dx, dx * dt, dt * dt])
            rows += [second[LATEST], second[LAG] - share * dt, *(first[XX:] + second[XX:] + between)]
        return np.array(rows)
