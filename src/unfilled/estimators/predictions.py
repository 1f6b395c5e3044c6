"""`predict`, and other tables of results with one row for each sample."""

from typing import Any

import polars as pl

from unfilled.checks.doubts import SKIPPED
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted, warn
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.clusterer import Clusterer
from unfilled.estimators.regressor import Regressor
from unfilled.estimators.survival import Survival
from unfilled.tasks.classes import probability_columns


def per_sample(cohort: CohortData, results: dict[str, Any]) -> pl.DataFrame:
    """The id under its own name (or else `row`), the prediction time if there is one, and `results`."""
    name = cohort.roles.id if cohort.samples.has_ids else "row"
    columns = cohort.prediction_column()
    if name is None or name in columns | results:
        raise InputError(f"The id column is named {quoted(name)}, as one of the results is. Rename it.")
    return pl.DataFrame({name: cohort.ids} | columns | results)


def predict(model: Any, X: Any, horizon: Any = None, now: Any = None, *, allow: Any = None) -> pl.DataFrame:
    """A row for each sample, with its prediction and what is doubtful about it. `unfilled predict` writes this.

    The columns are the id or `row`, any `prediction_time`, `prediction` or `cluster`, each `p_<class>` or the
    `risk` by the horizon, `n_observed` and `check`. `n_observed` counts the values that the model saw. `check` is
    null for a sound row, and otherwise names the variables in doubt. The prediction is withheld, as null, while a
    window is open, and where nothing is observed unless that was usual in training.

    Args:
        model: A fitted `Classifier`, `Regressor`, `Survival` or `Clusterer`.
        X: A cohort, a frame or an array.
        horizon: For survival, the time by which `risk` is.
        now: The present, on the events' clock. A window that holds it is open. Where the events have dates, it
            is by default the real time.
        allow: Words that overrule a refusal, for this call. `"open"` takes every window as closed.

    >>> import unfilled as uf
    >>> _, table, labels = uf.datasets.simulate(200)
    >>> model = uf.Classifier("linear", random_state=0).fit(table, labels["died"])
    >>> predict(model, table[:2]).columns
    ['row', 'prediction', 'p_no', 'p_yes', 'n_observed', 'check']
    """
    if not isinstance(model, Classifier | Regressor | Survival | Clusterer):
        raise InputError(
            f"predict takes an unfilled Classifier, Regressor, Survival or Clusterer, not {type(model).__name__}."
        )
    if horizon is not None and not isinstance(model, Survival):
        raise InputError(f"horizon= applies to a survival model, but this is a {type(model).__name__}.")
    cohort, doubts = model._allowing(allow)._judged(X, now=now)
    if summary := doubts.summary():
        warn(summary)
    if model._view.profile.norms is None:
        warn(SKIPPED)
    results = pl.DataFrame(_results(model, cohort, horizon))
    results = results.select(pl.when(pl.Series(~doubts.is_withheld)).then(pl.all()).name.keep())
    return per_sample(cohort, results.to_dict() | {"n_observed": doubts.n_observed, "check": doubts.checks()})


def _results(
    model: Classifier | Regressor | Survival | Clusterer, cohort: CohortData, horizon: Any
) -> dict[str, Any]:
    """The columns of the prediction itself."""
    if isinstance(model, Regressor):
        return {"prediction": model._numbers(cohort)}
    if isinstance(model, Survival):
        risk = {} if horizon is None else {"risk": model._risk(cohort, horizon)}
        return {"prediction": model._task.risk_scores(model._calibrated(cohort))} | risk
    if isinstance(model, Clusterer):
        memberships = model._memberships(cohort)
        return {"cluster": memberships.argmax(axis=1)} | probability_columns(
            range(model.n_clusters_), memberships
        )
    probabilities = model._probabilities(cohort)
    decisions = model.classes_[model._decide(probabilities)]
    return {"prediction": decisions} | probability_columns(model.classes_, probabilities)
