"""Arithmetic on many runs of different lengths that lie end to end in one array."""

from collections.abc import Iterator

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
    order, covered = np.argsort(begin, kind="stable"), np.zeros_like(begin)
    covered[order[1:]] = np.maximum.accumulate((begin + lengths)[order])[:-1]
    first = np.maximum(begin, covered)
    return first, np.maximum(begin + lengths - first, 0)


def gathered(offsets: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of the chosen `runs`: which of them it is in, and its position."""
    lengths = offsets[runs + 1] - offsets[runs]
    return np.repeat(np.arange(len(runs)), lengths), spans(offsets[runs], lengths)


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
    low, high = low.copy(), high.copy()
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
    """Of non-negative integers. NumPy sorts those of 16 bits by radix, in linear time."""
    return np.argsort(keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys, kind="stable")


def by_key(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct non-negative integer in `keys`, with the positions that hold it."""
    if len(keys):
        order = stable_order(keys)
        starts = run_starts(keys[order])
        yield from zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True)
