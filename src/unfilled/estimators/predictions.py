"""`predict`: a row for each sample, which can also be written in the schema of the MEDS evaluation tools."""

import os
from typing import Any, cast

import numpy as np
import polars as pl

from unfilled.checks.doubts import SKIPPED, Doubts
from unfilled.data.cells.labels import yes_among
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.formats.atomic import replacing
from unfilled.data.readers.meds import LABELS, PREDICTION_TIME, SUBJECT
from unfilled.errors import InputError, kw, quoted, warn
from unfilled.estimators.base import allowing, trained
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.clusterer import Clusterer
from unfilled.estimators.regressor import interval_of
from unfilled.estimators.supervised import Supervised
from unfilled.estimators.trained import TrainedClusters, TrainedSupervised


def per_sample(cohort: CohortData, results: dict[str, Any]) -> pl.DataFrame:
    """The id under its own name (or else `row`), the prediction time if there is one, and `results`."""
    name = cohort.id_name
    columns = cohort.prediction_column()
    if name in columns | results:
        raise InputError(f"The id column is named {quoted(name)}, as one of the results is. Rename it.")
    return pl.DataFrame({name: cohort.ids} | columns | results)


def predict(
    model: Any,
    X: Any,
    horizon: Any = None,
    now: Any = None,
    *,
    cause: Any = None,
    coverage: float | None = None,
    allow: Any = None,
) -> pl.DataFrame:
    """A row for each sample, with its prediction and what is doubtful about it. `unfilled predict` writes this.

    The columns are the id or `row`, any `prediction_time`, `prediction` or `cluster`, each `p_<class>` or the
    `risk` by the horizon, `n_observed` and `check`. `n_observed` counts the values that the model saw. `check` is
    null for a sound row, and otherwise names the variables in doubt. The prediction is withheld, as null, while a
    window is open, and where nothing is observed unless that was usual in training.

    Args:
        model: A fitted `Classifier`, `Regressor`, `Survival` or `Clusterer`.
        X: A cohort, a frame or an array.
        horizon: For survival, the time by which `risk` is; by default, the model's own.
        now: The present, on the events' clock. A window that holds it is open. Where the events have dates, it
            is by default the real time.
        cause: A competing event, to give the risk of that.
        coverage: For a regressor, adds `low` and `high`: an interval that holds this share of the outcomes.
        allow: Words that overrule a refusal, for this call. `"open"` takes every window as closed.

    >>> import unfilled as uf
    >>> _, table, labels = uf.datasets.simulate(200)
    >>> model = uf.Classifier("linear", random_state=0).fit(table, labels["died"])
    >>> predict(model, table[:2]).columns
    ['row', 'prediction', 'p_no', 'p_yes', 'n_observed', 'check']
    """
    if not isinstance(model, Supervised | Clusterer):
        raise InputError(
            f"predict takes an unfilled Classifier, Regressor, Survival or Clusterer, not {type(model).__name__}."
        )
    model = allowing(model, allow)
    moment = None if now is None else trained(cast(Any, model)).moment(now)
    return judged_predictions(model, X, moment, horizon, cause, coverage)[0]


def judged_predictions(
    model: Any,
    X: Any,
    now: float | None,
    horizon: Any = None,
    cause: Any = None,
    coverage: float | None = None,
) -> tuple[pl.DataFrame, Doubts]:
    """The rows of `predict`, and their doubts. `now` is on the events' clock."""
    own: TrainedSupervised | TrainedClusters = trained(model).focused(horizon, cause)
    cohort, doubts = own.judged(X, now=now)
    if summary := doubts.summary():
        warn(summary)
    if own.view.profile.norms is None:
        warn(SKIPPED)
    for caveat in own.caveats:
        warn(caveat)
    results = pl.DataFrame(own.columns(cohort))
    if coverage is not None:
        results = results.hstack(
            pl.DataFrame(interval_of(own, cohort, coverage), ["low", "high"], orient="row")
        )
    results = results.select(pl.when(pl.Series(~doubts.is_withheld)).then(pl.all()).name.keep())
    judgements = {"n_observed": doubts.n_observed, "check": doubts.checks()}
    return per_sample(cohort, results.to_dict() | judgements), doubts


def write_meds_predictions(model: Any, X: Any, path: str | os.PathLike[str]) -> None:
    """Write a Parquet file of what a classifier of two classes predicts for a cohort from `read_meds`.

    Its columns are `subject_id`, `prediction_time`, `boolean_value` where every sample has one,
    `predicted_boolean_value` and `predicted_boolean_probability`. True is the class 1, true or yes; of other
    classes, the positive one. The schema has no empty prediction, so a sample whose risk `predict` withholds
    has no row.
    """
    frame = meds_frame(model, X, predict(model, X))
    with replacing(path) as file:
        frame.write_parquet(file)


def meds_frame(model: Any, X: Any, rows: pl.DataFrame) -> pl.DataFrame:
    """The `rows` that `predict` gave for `X`, in the evaluation schema."""
    if not isinstance(model, Classifier) or len(model.classes_) != 2:
        raise InputError(
            "The MEDS evaluation schema is for a Classifier of two classes. Write plain predictions."
        )
    times = X.prediction_times if isinstance(X, Cohort) else None
    if times is None or times.dtype.kind != "M" or X.ids.dtype.kind not in "iu":
        raise InputError(
            "MEDS predictions need whole numbers as ids and dates as prediction times. "
            f"Read a MEDS folder, with a task's {kw.labels}."
        )
    classes = model.classes_.tolist()
    positive = (yes_among(classes) or [model.pos_label_])[0]
    truth = data_of(X).outcome(LABELS[0]) if LABELS[0] in data_of(X).samples.outcomes else None
    columns = {
        SUBJECT: X.ids.astype(np.int64),
        PREDICTION_TIME: times,
        **({} if truth is None or truth.has_nulls() else {LABELS[0]: truth.cast(pl.Boolean)}),
        "predicted_boolean_value": rows["prediction"] == positive,
        "predicted_boolean_probability": rows[f"p_{positive}"].cast(pl.Float32),
    }
    return pl.DataFrame(columns).filter(rows["prediction"].is_not_null())
