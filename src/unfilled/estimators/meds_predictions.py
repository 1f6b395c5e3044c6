"""Predictions in the schema that the MEDS evaluation tools read."""

import os
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.labels import yes_among
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.formats.atomic import replacing
from unfilled.data.readers.meds import LABELS, PREDICTION_TIME, SUBJECT
from unfilled.errors import InputError
from unfilled.estimators.classifier import Classifier
from unfilled.estimators.predictions import predict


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
            "Read a MEDS folder, with a task's labels=."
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
