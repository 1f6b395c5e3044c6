"""Signed attribution of a whole model's output to observations, as Owen values over their removal.

Every model accepts gaps, so "without this observation" needs no background value. The values of a sample sum to
its output less that of a sample with nothing observed, however few orders are drawn.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logsumexp

from unfilled.analysis.explanation import owen
from unfilled.analysis.explanation.observed import Observed
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import printable, quoted
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.survival import Survival
from unfilled.fitting.progress import progress

_MOST_PLAYERS = 1_000
"""The cost grows with the square of their number. Past this, neighbouring observations of a variable play as one."""
_PREDICTIONS, _FEWEST_ORDERS, _MOST_ORDERS = 4_000, 2, 200
"""By default, as many orders are drawn as take about this many predictions."""
_OBSERVATIONS_AT_ONCE, _SUBSETS_AT_ONCE = 500_000, 4_096


def attribute(
    model: Supervised,
    cohort: CohortData,
    *,
    by_variable: bool,
    n_orders: int | None,
    rng: np.random.Generator,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of observations or variables with their `attribution`, and each sample's `output` and `baseline`."""
    seen = Observed.of(cohort, model._view)
    players = [_players(seen.variable[rows], by_variable) for rows in seen.by_sample()]
    n_players = sum(len(group) for _, group in players)
    n_orders = n_orders or int(
        np.clip(_PREDICTIONS // max(n_players, 1) // 2 * 2, _FEWEST_ORDERS, _MOST_ORDERS)
    )
    places = [owen.orders(group, n_orders, rng) for _, group in players]
    subsets = (
        rows[order[player] < size]
        for rows, (player, _), own in zip(seen.by_sample(), players, places, strict=True)
        for order in own
        for size in range(1, len(order))
    )
    whole, empty = model._calibrated(cohort), model._calibrated(seen.cohort_of([np.zeros(0, dtype=int)]))
    counts = [len(own) * max(own.shape[1] - 1, 0) for own in places]
    outputs = _outputs(model, seen, subsets, sum(counts))
    attribution, totals = np.zeros(len(seen.sample)), []
    for at, rows in enumerate(seen.by_sample()):
        (player, _), scale = players[at], _scale(model, whole[at])
        baseline, output = scale(np.stack([empty[0], whole[at]]))
        totals.append((output, baseline))
        if len(rows):
            between = scale(np.array([next(outputs) for _ in range(counts[at])]).reshape(-1, whole.shape[1]))
            worth = np.pad(
                between.reshape(len(places[at]), -1), ((0, 0), (1, 1)), constant_values=(baseline, output)
            )
            attribution[rows] = (owen.values(places[at], worth) / np.bincount(player))[player]
    outputs.close()  # type: ignore[attr-defined]
    found = seen.frame().with_columns(attribution=attribution)
    samples = pl.DataFrame(totals, ["output", "baseline"], orient="row").with_columns(
        _predicted(model, whole)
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
    model: Supervised, seen: Observed, subsets: Iterable[np.ndarray], total: int
) -> Iterator[np.ndarray]:
    """The calibrated outputs for each subset, computed many at a time in bounded memory."""
    batch, size, done = [], 0, 0
    with progress("Explaining", model.verbose) as report:
        for subset in subsets:
            batch.append(subset)
            size, done = size + len(subset), done + 1
            if size >= _OBSERVATIONS_AT_ONCE or len(batch) == _SUBSETS_AT_ONCE or done == total:
                yield from model._calibrated(seen.cohort_of(batch))
                report(done / total, f"{done:,} of {total:,} predictions")
                batch, size = [], 0


def _class_of(model: Classifier, outputs: np.ndarray) -> int:
    return int(outputs.argmax()) if model._task.positive is None else model._task.positive


def _scale(model: Any, own: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From calibrated outputs to the one number that is explained, for the sample whose outputs are `own`."""
    if isinstance(model, Classifier):
        number = _class_of(model, own)
        return lambda outputs: outputs[:, number] - logsumexp(np.delete(outputs, number, axis=1), axis=1)
    return model._task.risk_scores if isinstance(model, Survival) else model._task.values


def _predicted(model: Any, whole: np.ndarray) -> list[pl.Series]:
    if not isinstance(model, Classifier):
        return []
    return [pl.Series("class", model.classes_[[_class_of(model, own) for own in whole]].tolist())]


def scale_name(model: Any) -> str:
    if isinstance(model, Classifier):
        return (
            f"log odds of {'the predicted class' if model.pos_label_ is None else quoted(model.pos_label_)}"
        )
    if isinstance(model, Survival):
        return "log cumulative hazard"
    return f"predicted {printable(model._training['target'] or 'value', 40)}"


def _summed(found: pl.DataFrame) -> pl.DataFrame:
    """A row for each variable of each sample, which shows its last observation."""
    return found.group_by("sample", "variable", maintain_order=True).agg(
        pl.col("time", "value", "level").last(), pl.col("attribution").sum()
    )
