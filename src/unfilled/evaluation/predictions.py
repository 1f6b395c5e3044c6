"""Tables of results with one row for each sample."""

from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cohort import Cohort
from unfilled.errors import InputError, quoted


def per_sample(cohort: Cohort, results: dict[str, Any]) -> pl.DataFrame:
    """The id under its own name (or else `row`), the prediction time if there is one, and `results`."""
    name = cohort._samples.roles.id if cohort._samples.has_ids else "row"
    columns = cohort._prediction_column()
    if name is None or name in columns | results:
        raise InputError(f"The id column is named {quoted(name)}, as one of the results is. Rename it.")
    return pl.DataFrame({name: cohort.ids} | columns | results)


def probability_columns(classes: Any, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{label}": column for label, column in zip(classes, probabilities.T, strict=True)}
