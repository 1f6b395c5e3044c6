"""Owen values: Shapley values among groups of players, and then within each group.

A player's value is its mean contribution when it joins those before it, over the orders that keep each group together.
"""

import itertools
import math

import numpy as np


def orders(group: np.ndarray, n_orders: int, rng: np.random.Generator) -> np.ndarray:
    """Each player's place in each order, as (orders, players).

    They are all the orders, where there are no more than `n_orders`. Else they are drawn in pairs of an order and
    its reverse, in which most of the chance cancels.
    """
    group = np.unique(group, return_inverse=True)[1]
    sizes = np.bincount(group)
    if sum(math.lgamma(n + 1) for n in (len(sizes), *sizes.tolist())) <= math.log(n_orders) + 1e-9:
        members = [np.flatnonzero(group == each).tolist() for each in range(len(sizes))]
        every = [
            list(itertools.chain(*inner))
            for outer in itertools.permutations(members)
            for inner in itertools.product(*map(itertools.permutations, outer))
        ]
        return np.argsort(np.array(every, dtype=int).reshape(len(every), -1))
    drawn = [
        np.lexsort((rng.random(len(group)), rng.random(len(sizes))[group])) for _ in range(-(-n_orders // 2))
    ]
    return np.argsort([each for order in drawn for each in (order, order[::-1])][:n_orders])


def values(places: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """From the worth of the first 0, 1, ... players of each order, as (orders, players + 1)."""
    return np.take_along_axis(np.diff(worth, axis=1), places, axis=1).mean(axis=0)
