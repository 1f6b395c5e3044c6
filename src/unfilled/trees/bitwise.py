"""Small trees on many rows at once. A set of rows is a row of bits, so one operation takes 64 of them down a branch.

Each different test is made once, for all the trees that have it. The rows that reach a node are those that reach its
parent and go its way. From the sets at a tree's leaves come the bits of each row's leaf number.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from unfilled.trees.nodes import Trees

MOST_LEAVES = 256
"""A leaf's number is a byte. A larger tree is quicker to walk, since every one of its nodes would be visited here."""

_ROWS_AT_ONCE = 1024
_NODES_AT_ONCE = 6_000
_TESTS_AT_ONCE = 128
"""With these, the sets in use stay in the processor's cache."""
_RIGHT, _RIGHT_OR_GAP, _LEFT_OR_GAP, _LEFT, _GAP = range(5)


@dataclass(frozen=True, eq=False)
class _Grove:
    """Some trees of one output. Their nodes are numbered by depth from 1, and 0 is one that no row reaches."""

    output: int
    n_trees: int
    levels: list[tuple[np.ndarray, np.ndarray]]
    """For each depth below the roots, each node's parent and its row among the ways."""
    leaves: np.ndarray
    """(a power of 2, trees): the nodes that are leaves."""
    values: np.ndarray
    """(trees, that power)."""

    def sums(self, ways: np.ndarray) -> np.ndarray:
        """The summed values of the rows, which are padded to whole words."""
        n_nodes = 1 + self.n_trees + sum(len(parents) for parents, _ in self.levels)
        reach = np.empty((n_nodes, ways.shape[1]), np.uint64)
        done = 1 + self.n_trees
        reach[0] = 0
        reach[1:done] = np.iinfo(np.uint64).max
        for parents, way in self.levels:
            own = reach[done : (done := done + len(parents))]
            np.bitwise_and(reach.take(parents, axis=0), ways.take(way, axis=0), out=own)
        sets = reach.take(self.leaves, axis=0)
        # Eight rows' leaf numbers lie in each word, and get one more bit from each halving of the leaves.
        numbers = np.zeros((self.n_trees, 8 * ways.shape[1]), np.uint64)
        while half := len(sets) // 2:
            upper = np.bitwise_or.reduce(sets[half:], axis=0)
            numbers <<= np.uint64(1)
            numbers |= np.unpackbits(upper.view(np.uint8), axis=1).view(np.uint64)
            sets = sets[:half] | sets[half:]
        firsts = np.arange(self.n_trees)[:, None] * self.values.shape[1]
        return self.values.take(numbers.view(np.uint8) + firsts).sum(axis=0)


@dataclass(frozen=True, eq=False)
class BitwiseTrees:
    column: np.ndarray
    """That of each different test: first those of numbers, and then those of categories."""
    threshold: np.ndarray
    """For each test of a number."""
    goes_left: list[np.ndarray]
    """For each test of a category, those levels."""
    groves: list[_Grove]

    @classmethod
    def of(cls, trees: "Trees") -> "BitwiseTrees | None":
        """The same trees in this form, or `None` if any is too large for it."""
        sizes = np.zeros(len(trees.roots), dtype=np.int64)
        levels = _by_depth(trees)
        for nodes, tree, _ in levels:
            sizes += np.bincount(tree[trees.column[nodes] < 0], minlength=len(sizes))
        if not len(sizes) or sizes.max() > MOST_LEAVES:
            return None
        column, threshold, goes_left, test = _tests(trees)
        way = np.zeros(len(trees.column), dtype=np.int64)
        inner = np.flatnonzero(trees.column >= 0)
        (left, right, gap) = trees.children[inner].T
        own = test[inner]
        way[gap] = _GAP * len(column) + own
        way[left] = np.where(left == gap, _LEFT_OR_GAP, _LEFT) * len(column) + own
        way[right] = np.where(right == gap, _RIGHT_OR_GAP, _RIGHT) * len(column) + own
        # Trees of like size go together, since each is padded to the largest.
        order = np.lexsort((sizes, trees.output))
        batch = np.cumsum(2 * sizes[order]) // _NODES_AT_ONCE
        is_first = np.diff(batch, prepend=-1).astype(bool) | np.diff(trees.output[order], prepend=-1).astype(
            bool
        )
        parts = np.split(order, np.flatnonzero(is_first)[1:])
        return cls(column, threshold, goes_left, [_grove(trees, part, way) for part in parts])

    def __call__(self, table: np.ndarray, d_out: int) -> np.ndarray:
        result = np.zeros((len(table), d_out))
        # A number in the table's type is above a threshold just when it is above that rounded down to the type.
        with np.errstate(over="ignore"):
            threshold = self.threshold.astype(table.dtype)
        threshold = np.where(threshold > self.threshold, np.nextafter(threshold, -np.inf), threshold)
        for at in range(0, len(table), _ROWS_AT_ONCE):
            rows = table[at : at + _ROWS_AT_ONCE]
            ways = self._ways(rows, threshold)
            for grove in self.groves:
                result[at : at + len(rows), grove.output] += grove.sums(ways)[: len(rows)]
        return result

    def _ways(self, rows: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        """For each of the five ways from each test, the set of the rows that take it."""
        columns = np.zeros((rows.shape[1], -(-len(rows) // 64) * 64), rows.dtype)
        columns[:, : len(rows)] = rows.T
        right = np.empty((len(self.column), columns.shape[1] // 8), np.uint8)
        for at in range(0, len(threshold), _TESTS_AT_ONCE):
            part = slice(at, min(at + _TESTS_AT_ONCE, len(threshold)))
            right[part] = np.packbits(columns[self.column[part]] > threshold[part, None], axis=1)
        for at, levels in enumerate(self.goes_left, len(threshold)):
            cells = columns[self.column[at]]
            right[at] = np.packbits((cells != levels[:, None]).all(axis=0) & ~np.isnan(cells))
        gap = np.packbits(np.isnan(columns), axis=1)[self.column]
        either = right | gap
        return np.concatenate([right, either, ~right, ~either, gap]).view(np.uint64)


def _by_depth(trees: "Trees", chosen: np.ndarray | None = None) -> list[tuple[np.ndarray, ...]]:
    """For each depth of the `chosen` trees: its nodes, their trees among those, and their parents one depth up."""
    nodes = trees.roots if chosen is None else trees.roots[chosen]
    levels: list[tuple[np.ndarray, ...]] = [(nodes, np.arange(len(nodes)), nodes[:0])]
    while len(inner := np.flatnonzero(trees.column[nodes] >= 0)):
        left, right, gap = trees.children[nodes[inner]].T
        has_own = (gap != left) & (gap != right)
        nodes = np.concatenate([left, right, gap[has_own]])
        parent = np.concatenate([inner, inner, inner[has_own]])
        levels.append((nodes, levels[-1][1][parent], parent))
    return levels


def _tests(trees: "Trees") -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """The first three fields of `BitwiseTrees`, and the test of each node."""
    test = np.zeros(len(trees.column), dtype=np.int64)
    numeric = np.flatnonzero((trees.column >= 0) & ~trees.by_level)
    pairs, test[numeric] = np.unique(trees.column[numeric] + 1j * trees.value[numeric], return_inverse=True)
    levels_of: dict[int, list[int]] = {}
    for node, level in trees.levels.tolist():
        levels_of.setdefault(node, []).append(level)
    known: dict[tuple[int, ...], int] = {}
    for node, levels in levels_of.items():
        test[node] = known.setdefault((trees.column[node], *sorted(levels)), len(pairs) + len(known))
    column = np.concatenate([pairs.real, [key[0] for key in known]]).astype(np.int64)
    return column, pairs.imag, [np.array(key[1:]) for key in known], test


def _grove(trees: "Trees", chosen: np.ndarray, way: np.ndarray) -> _Grove:
    by_depth = _by_depth(trees, chosen)
    firsts = np.cumsum([1, *(len(nodes) for nodes, _, _ in by_depth)])
    levels = [
        (first + parent, way[nodes]) for first, (nodes, _, parent) in zip(firsts, by_depth[1:], strict=False)
    ]
    nodes, tree = (np.concatenate([each[at] for each in by_depth]) for at in (0, 1))
    leaf = np.flatnonzero(trees.column[nodes] < 0)
    leaf = leaf[np.argsort(tree[leaf], kind="stable")]
    tree = tree[leaf]
    number = np.arange(len(leaf)) - np.searchsorted(tree, tree)
    width = 1 << int(number.max()).bit_length()
    leaves = np.zeros((width, len(chosen)), dtype=np.int64)
    values = np.zeros((len(chosen), width))
    leaves[number, tree] = 1 + leaf
    values[tree, number] = trees.value[nodes[leaf]]
    return _Grove(int(trees.output[chosen[0]]), len(chosen), levels, leaves, values)
