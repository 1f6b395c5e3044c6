"""A sum of trees as node arrays. Predicting from them needs no native library, and a file's can be checked."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from unfilled.trees.bitwise import BitwiseTrees

_PATHS_AT_ONCE = 1 << 16
_ROWS_AT_ONCE = 64
"""With these, the rows and trees in use stay in the processor's cache."""
_FEWEST_FOR_BITS = 16


class Nodes(NamedTuple):
    """One tree that tests numbers and meets no gaps. A leaf's children are -1."""

    output: int
    column: np.ndarray
    value: np.ndarray
    left: np.ndarray
    right: np.ndarray


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees as flat arrays of nodes. Children come after their parents, so every path ends."""

    roots: np.ndarray
    output: np.ndarray
    """The output that each tree adds to."""
    column: np.ndarray
    """What each node tests; -1 at a leaf."""
    value: np.ndarray
    """A leaf's value, or the number up to which a row goes left."""
    children: np.ndarray
    """(nodes, 3): where a row goes next: left, right, and with a gap."""
    by_level: np.ndarray
    """Whether a node tests a category, and not a number."""
    levels: np.ndarray
    """(pairs, 2): each such node, with each level that goes left."""

    @classmethod
    def of(cls, trees: list[Nodes]) -> "Trees":
        sizes = np.array([len(tree.left) for tree in trees], dtype=np.int32)
        roots = np.cumsum(sizes, dtype=np.int32) - sizes
        column, value, left, right = (
            np.concatenate([[], *(tree[at] for tree in trees)]) for at in range(1, 5)
        )
        return cls(
            roots=roots,
            output=np.array([tree.output for tree in trees], dtype=np.int32),
            column=np.where(left < 0, -1, column).astype(np.int32),
            value=value,
            children=(np.column_stack([left, right, left]) + roots.repeat(sizes)[:, None]).astype(np.int32),
            by_level=np.zeros(len(left), dtype=bool),
            levels=np.zeros((0, 2), dtype=np.int32),
        )

    @classmethod
    def joined(cls, parts: list["Trees"]) -> "Trees":
        """All their trees, whose sum is that of their sums."""
        firsts = np.cumsum([0, *(len(part.column) for part in parts)]).tolist()
        moved = [
            replace(
                part,
                roots=part.roots + first,
                children=part.children + first,
                levels=part.levels + np.array([first, 0], np.int32),
            )
            for part, first in zip(parts, firsts, strict=False)
        ]
        return cls(*(np.concatenate([getattr(part, each.name) for part in moved]) for each in fields(cls)))

    def __call__(self, table: np.ndarray, d_out: int) -> np.ndarray:
        """The sums as (rows, d_out), from a table with a level as its position and NaN for a gap."""
        if len(table) >= _FEWEST_FOR_BITS and self._bitwise is not None:
            return self._bitwise(table, d_out)
        return self.walked(table, d_out)

    @cached_property
    def _bitwise(self) -> BitwiseTrees | None:
        return BitwiseTrees.of(self)

    def walked(self, table: np.ndarray, d_out: int) -> np.ndarray:
        """The same by following each row down each tree, which is quicker for few rows or large trees."""
        result = np.zeros((len(table), d_out))
        to_outputs = np.eye(d_out)[self.output]
        n_trees = _PATHS_AT_ONCE // max(min(len(table), _ROWS_AT_ONCE), 1)
        for rows in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(table), _ROWS_AT_ONCE)):
            for trees in (slice(at, at + n_trees) for at in range(0, len(self.roots), n_trees)):
                leaves = self._leaves(table[rows], self.roots[trees])
                result[rows] += np.einsum("tr,td->rd", self.value[leaves], to_outputs[trees])
        return result

    def _leaves(self, table: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The leaf at which each row ends, as (trees, rows)."""
        cells = table.ravel()
        children = self.children.ravel()
        reached = np.repeat(roots, len(table))
        first_cell = np.tile(np.arange(len(table)) * table.shape[1], len(roots))
        moving = np.flatnonzero(self.column.take(reached) >= 0)
        while len(moving):
            node = reached.take(moving)
            x = cells.take(first_cell.take(moving) + self.column.take(node))
            way = (x > self.value.take(node)).view(np.int8)
            if len(self.levels) and len(at := np.flatnonzero(self.by_level.take(node))):
                key = (node[at].astype(np.int64) << 32) + np.nan_to_num(x[at]).astype(np.int64)
                way[at] = self._keys.take(np.searchsorted(self._keys, key), mode="clip") != key
            way[np.isnan(x)] = 2
            reached[moving] = node = children.take(3 * node + way)
            moving = moving[self.column.take(node) >= 0]
        return reached.reshape(len(roots), len(table))

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.sort((self.levels[:, 0].astype(np.int64) << 32) + self.levels[:, 1])

    def _have_one_parent_each(self, inner: np.ndarray) -> bool:
        left, right, gap = self.children[inner].T
        reached = np.concatenate([self.roots, left, right, gap[(gap != left) & (gap != right)]])
        return bool(np.bincount(reached).max(initial=0) <= 1)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int, d_out: int) -> "Trees":
        trees = cls(**state)
        n_nodes = len(state["column"])
        inner = np.flatnonzero(trees.column >= 0)
        shapes = [trees.column.shape, trees.value.shape, trees.by_level.shape, trees.children.shape]
        whole = (trees.roots, trees.output, trees.column, trees.children, trees.levels)
        if not (
            shapes == [(n_nodes,)] * 3 + [(n_nodes, 3)]
            and trees.roots.shape == trees.output.shape == (trees.roots.size,)
            and trees.levels.shape[1:] == (2,)
            and np.array_equal(np.unique(trees.levels[:, 0]), np.flatnonzero(trees.by_level))
            and all(array.dtype == np.int32 for array in whole)
            and ((trees.roots >= 0) & (trees.roots < n_nodes)).all()
            and ((trees.output >= 0) & (trees.output < d_out)).all()
            and (trees.column < n_columns).all()
            and ((trees.children[inner] > inner[:, None]) & (trees.children[inner] < n_nodes)).all()
            and trees._have_one_parent_each(inner)
        ):
            raise ValueError("its trees are malformed")
        return trees


class TreeBuilder:
    """Collects the trees of LightGBM's `dump_model`."""

    def __init__(self) -> None:
        self._trees: list[tuple[int, int]] = []
        self._tests: list[tuple[int, float, bool]] = []
        self._children: list[tuple[int, int, int]] = []
        self._levels: list[tuple[int, int]] = []

    def add(self, tree: dict[str, Any], output: int, scale: float) -> None:
        self._trees.append((self._add(tree, scale)[0], output))

    def _node(self, column: int, value: float, by_level: bool = False) -> int:
        self._tests.append((column, value, by_level))
        self._children.append((0, 0, 0))
        return len(self._tests) - 1

    def _add(self, node: dict[str, Any], scale: float) -> tuple[int, float, int]:
        """The node's position, the sum of the values that its training rows ended at, and their count."""
        if "leaf_value" in node:
            value = scale * node["leaf_value"]
            count = node.get("leaf_count", 0)
            return self._node(-1, value), value * count, count
        by_level = node["decision_type"] == "=="
        at = self._node(node["split_feature"], 0.0 if by_level else node["threshold"], by_level)
        if by_level:
            self._levels += [(at, int(level)) for level in str(node["threshold"]).split("||")]
        left = self._add(node["left_child"], scale)
        right = self._add(node["right_child"], scale)
        total = left[1] + right[1]
        count = left[2] + right[2]
        if node["missing_type"] == "NaN":
            gap = left[0] if node["default_left"] and not by_level else right[0]
        else:
            # LightGBM would read a gap as 0 where it learnt of none. Here it gets the mean of what lies below.
            gap = self._node(-1, total / max(count, 1))
        self._children[at] = (left[0], right[0], gap)
        return at, total, count

    def build(self) -> Trees:
        trees = np.array(self._trees, np.int32).reshape(-1, 2)
        tests = np.array(self._tests).reshape(-1, 3)
        return Trees(
            roots=trees[:, 0].copy(),
            output=trees[:, 1].copy(),
            column=tests[:, 0].astype(np.int32),
            value=tests[:, 1].copy(),
            children=np.array(self._children, np.int32).reshape(-1, 3),
            by_level=tests[:, 2] > 0,
            levels=np.array(self._levels, np.int32).reshape(-1, 2),
        )
