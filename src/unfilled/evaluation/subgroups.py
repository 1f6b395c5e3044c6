"""Dividing samples by a column or an array."""

from typing import Any

import numpy as np
import polars as pl

from unfilled.data import cells
from unfilled.data.cohort import Cohort
from unfilled.data.store import STATIC
from unfilled.data.table import series_of
from unfilled.errors import InputError, counted, quoted

MAX_SUBGROUPS = 50


def subgroups(cohort: Cohort, by: Any) -> list[tuple[str, np.ndarray]]:
    """The name and the positions of each subgroup, in order, with the samples that have no value last."""
    if not isinstance(by, str):
        values = series_of(np.asarray(by).ravel().tolist())
    elif by in cohort._store.variables:
        values = _static_values(cohort, by)
    else:
        values = cohort._outcome(by)
    if len(values) != len(cohort):
        raise InputError(
            f"by has {counted(len(values), 'value')} for {counted(len(cohort), 'sample')}. Pass one each."
        )
    values = cells.typed_losslessly(values.fill_nan(None) if values.dtype.is_float() else values)
    distinct = values.unique().sort(nulls_last=True)
    if len(distinct) > MAX_SUBGROUPS:
        raise InputError(
            f"by= makes {len(distinct):,} subgroups, and the limit is {MAX_SUBGROUPS}. Cut it into bands first."
        )
    names = cells.as_names(distinct).fill_null("missing")
    return [
        (name, values.eq_missing(value).arg_true().to_numpy())
        for name, value in zip(names, distinct, strict=True)
    ]


def _static_values(cohort: Cohort, name: str) -> pl.Series:
    store = cohort._store
    position = np.flatnonzero(store.code_variable[store.code] == store.variables.index(name))
    if (store.time[position] != STATIC).any():
        raise InputError(
            f"{quoted(name)} has times, so it cannot divide the samples. Read it with outcomes=[{quoted(name)}]."
        )
    values: list[str | None] = [None] * (len(store.offsets) - 1)
    for at, subject in zip(position, np.searchsorted(store.offsets, position, side="right") - 1, strict=True):
        word = store.code_word[store.code[at]]
        values[subject] = cells.number_text(float(store.number[at])) if word is None else word or "yes"
    return pl.Series(values, dtype=pl.String).gather(cohort._subject)
