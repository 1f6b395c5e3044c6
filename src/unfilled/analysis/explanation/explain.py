"""`explain`: the one way in to every explanation."""

from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.explanation import attribution, clusters
from unfilled.analysis.explanation.results import ClusterExplanation, EmbeddingMap, Explanation
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator
from unfilled.errors import InputError, choices, kw, quoted
from unfilled.estimators.base import Estimator, trained
from unfilled.estimators.clusterer import Clusterer
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.trained import TrainedSupervised
from unfilled.models.base import imputes
from unfilled.models.registry import name_of

_MODEL_FOR = {
    "attribution": None,
    "rollout": "summit",
    "plain-rollout": "summit",
    "embeddings": "summit",
    "influence": "anynet",
}
MOST_FOR_IMPORTANCE = 100
_RESULT_COLUMNS = "prediction_time time variable value attribution level sample bin without".split()
"""An id column that has one of these names is called `id` in an explanation."""


def explain(
    model: Any,
    X: Any = None,
    *,
    method: str = "attribution",
    per: str = "observation",
    horizon: Any = None,
    n_permutations: int | None = None,
    n_layers: int | None = None,
    random_state: Any = 0,
) -> Any:
    """Say which of each sample's observations matter to a fitted model. The result has `to_frame()` and `plot()`.

    Args:
        model: A fitted estimator. For a `Clusterer`, the default gives a map and what sets each cluster apart.
        X: One sample or several.
        method: `"attribution"` gives signed shares of the log odds, the predicted number or the log cumulative
            hazard. SUMMIT also has `"rollout"`, `"plain-rollout"`, and `"embeddings"`, which needs no `X`.
            AnyNet has `"influence"`.
        per: `"observation"`, or `"variable"`, which on events is about ten times as quick.
        horizon: For survival, the time by which the risk is explained; by default, the model's own.
        n_permutations: How many orders of removal are averaged. By default, 2 to 200: more for fewer observations.
        n_layers: Rollout covers the first this many layers; by default all.
        random_state: The seed of the orders, or of the map.
    """
    _check(model, X, method, per, n_permutations, n_layers)
    own = trained(model).focused(horizon)
    rng = generator(random_state)
    if method != "attribution":
        from unfilled.analysis.explanation import networks

        if method == "embeddings":
            return EmbeddingMap(networks.embedding_map(own, rng))
        cohort = own.cohort(X)
        if method == "influence":
            rows, sums = networks.influences(own, cohort)
            return Explanation(
                method, "distance that the sum moves", _identified(cohort, sums), rows, notes=own.caveats
            )
        rows = networks.rolled_out(own, cohort, n_layers=n_layers, revised=method == "rollout")
        return Explanation(
            method, "share of attention", _identified(cohort, pl.DataFrame()), rows, notes=own.caveats
        )
    cohort = own.cohort(X)
    if isinstance(model, Clusterer):
        points = clusters.cluster_map(model.embed(cohort), own.outputs(cohort).argmax(axis=1))
        return ClusterExplanation(
            _identified(cohort, points), clusters.contrasts(own.view, cohort, points["cluster"])
        )
    return attributed(own, cohort, per == "variable", n_permutations, rng)


def attributed(
    model: TrainedSupervised,
    cohort: CohortData,
    by_variable: bool,
    n_permutations: int | None,
    rng: np.random.Generator,
) -> Explanation:
    """The attribution of samples that have been judged already."""
    rows, totals = attribution.attribute(
        model, cohort, by_variable=by_variable, n_orders=n_permutations, rng=rng
    )
    scale = model.task.explained_name(model.record.outcome)
    return Explanation("attribution", scale, _identified(cohort, totals), rows, by_variable, model.caveats)


def _identified(cohort: CohortData, results: pl.DataFrame) -> pl.DataFrame:
    name = "id" if cohort.id_name in (*_RESULT_COLUMNS, *results.columns) else cohort.id_name
    return pl.DataFrame({name: cohort.ids} | cohort.prediction_column()).hstack(results.get_columns())


def _check(model: Any, X: Any, method: str, per: str, n_permutations: Any, n_layers: Any) -> None:
    if not isinstance(model, Estimator) or not model.__sklearn_is_fitted__():
        raise InputError("explain takes a fitted unfilled estimator. Fit one first, or load it.")
    if method not in _MODEL_FOR:
        raise InputError(f"There is no method {quoted(method)}. {choices(method, _MODEL_FOR)}")
    needed = _MODEL_FOR[method]
    own = name_of(model.model_)
    if needed not in (None, own):
        way_out = (
            "Take that member with .member(name), fit such a model," if own == "auto" else "Fit such a model,"
        )
        raise InputError(
            f"{kw.method(method)} is a view of the model {quoted(needed)}, not of {quoted(own)}. "
            f"{way_out} or use {kw.method('attribution')}."
        )
    if needed == "summit" and (imputes(model.model_) or model.model_.embedding != "scane"):
        raise InputError(
            f"{kw.method(method)} is not made for an ablation of SUMMIT. Use {kw.method('attribution')}."
        )
    if needed is None and not isinstance(model, Supervised | Clusterer):
        raise InputError(f"An Autoencoder predicts nothing to attribute. Use {kw.method('influence')}.")
    if X is None and method != "embeddings":
        raise InputError("explain needs X, the samples to explain.")
    if per not in ("observation", "variable"):
        raise InputError(f'per must be "observation" or "variable", not {quoted(per)}.')
    if n_permutations is not None and not (
        isinstance(n_permutations, int | np.integer) and 1 <= n_permutations <= 10**5
    ):
        raise InputError(f"n_permutations must be a whole number from 1 to 100,000, not {n_permutations!r}.")
    if n_layers is not None and "rollout" not in method:
        raise InputError(f"{kw.n_layers} applies to {kw.method('rollout')}. Leave it out.")
