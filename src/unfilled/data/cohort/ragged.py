"""Arithmetic on many runs of different lengths that lie end to end in one array."""

from collections.abc import Iterable, Iterator

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run begins, and after them where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(begin: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions of all the runs, one after another.

    >>> spans(np.array([5, 0]), np.array([2, 3]))
    array([5, 6, 0, 1, 2])
    """
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(begin - offsets[:-1], lengths)


def unshared(begin: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same runs, cut so that a position which several hold stays only in the one that begins first.

    >>> unshared(np.array([2, 0, 0]), np.array([3, 3, 1]))
    (array([3, 0, 3]), array([2, 3, 0]))
    """
    order = np.argsort(begin, axis=None, kind="stable")
    covered = np.zeros(begin.size, begin.dtype)
    covered[order[1:]] = np.maximum.accumulate((begin + lengths).ravel()[order])[:-1]
    first = np.maximum(begin, covered.reshape(begin.shape))
    return first, np.maximum(begin + lengths - first, 0)


def beyond_previous(begin: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """How many positions of each run the one before it does not hold. Their sum is at least that of `unshared`.

    >>> beyond_previous(np.array([0, 0, 2, 0]), np.array([3, 4, 4, 1]))
    array([3, 1, 2, 1])
    """
    end = begin + lengths
    shared = np.zeros_like(lengths)
    shared[1:] = (np.minimum(end[1:], end[:-1]) - np.maximum(begin[1:], begin[:-1])).clip(0)
    return lengths - shared


def concatenated(parts: Iterable[Iterable[np.ndarray]]) -> list[np.ndarray]:
    """The first arrays of all `parts` end to end, then their second arrays, and so on.

    >>> concatenated([(np.array([1]), np.array([0.5])), (np.array([2]), np.array([1.5]))])
    [array([1, 2]), array([0.5, 1.5])]
    """
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """The positions at which any of `keys` changes, with the first."""
    changed = np.zeros(len(keys[0]), dtype=bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)


def search(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, targets: np.ndarray, *, after: bool
) -> np.ndarray:
    """`np.searchsorted` of each target in its own sorted run `values[low:high]`."""
    if len(low) == 1 and not np.isnan(targets[0]):
        return low + values[low[0] : high[0]].searchsorted(targets, "right" if after else "left")
    low = low.copy()
    high = high.copy()
    while len(active := np.flatnonzero(low < high)):
        middle = (low[active] + high[active]) // 2
        right = values[middle] <= targets[active] if after else values[middle] < targets[active]
        low[active[right]] = middle[right] + 1
        high[active[~right]] = middle[~right]
    return low


def chunks(lengths: np.ndarray, budget: int) -> Iterator[slice]:
    """Consecutive runs whose lengths add up to at most `budget`, or one run that is longer by itself."""
    offsets = offsets_of(lengths)
    begin = 0
    while begin < len(lengths):
        end = max(int(np.searchsorted(offsets, offsets[begin] + budget, side="right")) - 1, begin + 1)
        yield slice(begin, end)
        begin = end


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The stable sorting order of non-negative integers. NumPy sorts those of 16 bits by radix, in linear time."""
    return np.argsort(keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys, kind="stable")


def by_key(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct non-negative integer in `keys`, with the positions that hold it."""
    if len(keys):
        order = stable_order(keys)
        starts = run_starts(keys[order])
        yield from zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True)


def reduced(function: np.ufunc, keys: np.ndarray, values: np.ndarray, n_keys: int) -> np.ndarray:
    """For each key, `np.fmin` or `np.fmax` of its values, or NaN if it has none. The key -1 is passed over.

    >>> reduced(np.fmin, np.array([0, 0, -1]), np.array([5.0, 3.0, 1.0]), 2)
    array([ 3., nan])
    """
    found = np.full(n_keys + 1, np.nan)
    function.at(found, keys, values)
    return found[:-1]
