"""Signed attribution of a whole model's output to observations, as Owen values over their removal.

Every model accepts gaps, so "without this observation" needs no background value. The values of a sample sum to
its output less that of a sample with nothing observed, however few orders are drawn.

Owen values are Shapley values among the variables, and then among the observations of each. A player's value is its
mean contribution when it joins those before it, over the orders that keep each variable's players together.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from unfilled.analysis.explanation.observed import Observed
from unfilled.data.cohort.samples import CohortData
from unfilled.estimators.trained import TrainedSupervised
from unfilled.fitting.progress import progress
from unfilled.threads import side_by_side, threads

_MOST_PLAYERS = 1_000
"""The cost grows with the square of their number. Past this, neighbouring observations of a variable play as one."""
_FEWEST_ORDERS = 2
_MOST_ORDERS = 200
_PREDICTIONS = 4_000
"""By default, as many orders are drawn as take about this many predictions."""
_OBSERVATIONS_AT_ONCE = 500_000
_SUBSETS_AT_ONCE = 1_024


def attribute(
    model: TrainedSupervised,
    cohort: CohortData,
    *,
    by_variable: bool,
    n_orders: int | None,
    rng: np.random.Generator,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of observations or variables with their `attribution`, and each sample's `output` and `baseline`."""
    seen = Observed.of(cohort, model.view)
    players = [_players(seen.variable[rows], by_variable) for rows in seen.by_sample()]
    n_players = sum(len(group) for _, group in players)
    n_orders = n_orders or int(
        np.clip(_PREDICTIONS // max(n_players, 1) // 2 * 2, _FEWEST_ORDERS, _MOST_ORDERS)
    )
    places = [owen_orders(group, n_orders, rng) for _, group in players]
    subsets = (
        rows[order[player] < size]
        for rows, (player, _), own in zip(seen.by_sample(), players, places, strict=True)
        for order in own
        for size in range(1, len(order))
    )
    whole = model.outputs(cohort)
    empty = model.outputs(seen.cohort_of([np.zeros(0, dtype=int)]))
    counts = [len(own) * max(own.shape[1] - 1, 0) for own in places]
    outputs = np.split(_outputs(model, seen, subsets, sum(counts)), np.cumsum(counts)[:-1])
    attribution = np.zeros(len(seen.sample))
    totals = []
    for at, rows in enumerate(seen.by_sample()):
        player = players[at][0]
        scale = partial(model.task.explained, own=whole[at])
        baseline, output = scale(np.stack([empty[0], whole[at]]))
        totals.append((output, baseline))
        if len(rows):
            between = scale(outputs[at])
            worth = np.pad(
                between.reshape(len(places[at]), -1), ((0, 0), (1, 1)), constant_values=(baseline, output)
            )
            attribution[rows] = (owen_values(places[at], worth) / np.bincount(player))[player]
    found = seen.frame().with_columns(attribution=attribution)
    samples = pl.DataFrame(totals, ["output", "baseline"], orient="row").with_columns(
        pl.Series(name, values) for name, values in model.task.explained_columns(whole).items()
    )
    return (_summed(found) if by_variable else found), samples


def _players(variable: np.ndarray, by_variable: bool) -> tuple[np.ndarray, np.ndarray]:
    """The player of each observation, and the variable of each player."""
    distinct, which, counts = np.unique(variable, return_inverse=True, return_counts=True)
    most = 1 if by_variable else int(counts.max(initial=1))
    while most > 1 and np.minimum(counts, most).sum() > _MOST_PLAYERS:
        most = min(most - 1, most * 9 // 10 + 1)
    rank = np.argsort(np.argsort(which, kind="stable")) - (counts.cumsum() - counts)[which]
    sizes = np.minimum(counts, most)
    return (sizes.cumsum() - sizes)[which] + rank * sizes[which] // counts[which], distinct.repeat(sizes)


def _outputs(
    model: TrainedSupervised, seen: Observed, subsets: Iterable[np.ndarray], total: int
) -> np.ndarray:
    """The calibrated outputs for the `total` subsets, whose observations are gathered only a batch at a time."""
    n_done = 0
    with progress("Explaining", model.usage.verbose) as report, threads(model.usage.n_jobs):

        def outputs(batch: list[np.ndarray]) -> np.ndarray:
            nonlocal n_done
            found = model.outputs(seen.cohort_of(batch))
            n_done += len(batch)
            report(n_done / total, f"{n_done:,} of {total:,} predictions")
            return found

        return np.concatenate([np.zeros((0, model.task.d_out)), *side_by_side(outputs, _batches(subsets))])


def _batches(subsets: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    batch = []
    size = 0
    for subset in subsets:
        batch.append(subset)
        size += len(subset)
        if size >= _OBSERVATIONS_AT_ONCE or len(batch) == _SUBSETS_AT_ONCE:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _summed(found: pl.DataFrame) -> pl.DataFrame:
    """A row for each variable of each sample, which shows its last observation."""
    return found.group_by("sample", "variable", maintain_order=True).agg(
        pl.col("time", "value", "level").last(), pl.col("attribution").sum()
    )


def owen_orders(group: np.ndarray, n_orders: int, rng: np.random.Generator) -> np.ndarray:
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


def owen_values(places: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """Each player's value, from the worth of the first 0, 1, ... players of each order, as (orders, players + 1)."""
    return np.take_along_axis(np.diff(worth, axis=1), places, axis=1).mean(axis=0)
