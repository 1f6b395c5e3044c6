"""Splits that keep each group on one side."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.errors import InputError, counted, kw


class Split(NamedTuple):
    """Positions of samples."""

    train: np.ndarray
    held: np.ndarray


def generator(random_state: Any) -> np.random.Generator:
    """A private generator: with `None`, NumPy's global state is neither read nor moved."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}.") from None


def spaced(n_items: int, most: int) -> np.ndarray:
    """At most this many positions, one from each of as many equal parts.

    Where in its part each lies varies, or a regular step could fall on the same hour of every stay.
    """
    if n_items <= most:
        return np.arange(n_items)
    edges = np.arange(most + 1) * n_items // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _strata(group: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """One stratum for each group: the rarest class among its samples."""
    strata = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    if classes is not None:
        _, index, counts = np.unique(classes, return_inverse=True, return_counts=True)
        rarity = np.argsort(np.argsort(-counts, kind="stable"))
        np.maximum.at(strata, group, rarity[index])
    return strata


def hold_out(groups: np.ndarray, share: float, classes: np.ndarray | None, rng: np.random.Generator) -> Split:
    """The positions to keep and about `share` of them to hold out, which may be none.

    Every class keeps at least one group.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    held = np.zeros(len(sizes), dtype=bool)
    owed = 0.0
    for _, members in reversed(list(ragged.by_key(_strata(group, classes)))):
        members = rng.permutation(members)
        totals = ragged.offsets_of(sizes[members])
        owed += share * totals[-1]
        n_held = int(np.abs(totals[:-1] - owed).argmin())
        held[members[:n_held]] = True
        owed -= totals[n_held]
    return Split(np.flatnonzero(~held[group]), np.flatnonzero(held[group]))


def folds(
    groups: np.ndarray, n_folds: int, classes: np.ndarray | None, rng: np.random.Generator
) -> list[Split]:
    """Each fold held out in turn. Folds are alike in size and, given `classes`, in their mix."""
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    if not isinstance(n_folds, int | np.integer) or not 2 <= n_folds <= len(sizes):
        raise InputError(
            f"{counted(len(sizes), 'group')} cannot make {n_folds!r} folds. "
            "Ask for at least 2, and no more than there are groups."
        )
    order = np.lexsort((rng.random(len(sizes)), -sizes, _strata(group, classes)))
    fold = np.empty(len(sizes), dtype=np.int64)
    fold[order] = np.arange(len(sizes)) % n_folds
    return [Split(np.flatnonzero(fold[group] != k), np.flatnonzero(fold[group] == k)) for k in range(n_folds)]


class GroupFolds:
    """A scikit-learn splitter that reads the groups of the cohort it is handed, so it nests."""

    def __init__(self, n_splits: Any, random_state: Any) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The training and test positions of each fold, stratified when `y` holds classes."""
        groups = getattr(X, "groups", None) if groups is None else groups
        if groups is None:
            raise InputError(f"These folds need to know the groups. Pass a Cohort as X, or pass {kw.groups}.")
        classes = None if y is None else np.asarray(y)
        if classes is not None:
            classes = classes.astype(str) if classes.dtype == object else classes
            if classes.dtype.names or len(np.unique(classes)) > max(len(classes) / 2, 2):
                classes = None
        yield from folds(np.asarray(groups), self.n_splits, classes, generator(self.random_state))

    def __repr__(self) -> str:
        return f"GroupFolds(n_splits={self.n_splits}, random_state={self.random_state})"
