"""Dividing samples by a column or an array."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, results
from unfilled.data.cells.frames import series_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import ELAPSED
from unfilled.errors import InputError, counted, kw, quoted
from unfilled.estimators.labelled import Labelled
from unfilled.features.windows import Window

MAX_SUBGROUPS = 50
_MOST_COLUMNS = 10


def names_by(by: Any) -> list[str]:
    """The columns that `by` names. A longer list of texts than a report could show is an array of subgroups."""
    is_short = isinstance(by, list | tuple) and len(by) <= _MOST_COLUMNS
    is_list = is_short and all(isinstance(each, str) for each in by)
    return [by] if isinstance(by, str) else list(by) if is_list else []


class Subgroup(NamedTuple):
    rows: np.ndarray
    reference: str
    """The name of the largest subgroup of its column."""


def subgroups_of(data: Labelled, by: Any, keyword: str = "by") -> dict[str, Subgroup]:
    """Each subgroup that has a weight among the samples with an outcome."""
    if by is None:
        return {}
    if (names := names_by(by)) and not (len(names) == data.n_given and len(set(names)) < len(names)):
        columns: dict[str, Any] = {"" if isinstance(by, str) else f"{name}: ": name for name in names}
    elif np.size(by) == data.n_given:
        columns = {"": data.select(by)}
    else:
        raise InputError(
            f"{keyword} has {counted(np.size(by), 'value')} for {counted(data.n_given, 'sample')}. Pass one each."
        )
    found: dict[str, Subgroup] = {}
    for prefix, column in columns.items():
        own = {
            prefix + name: rows
            for name, rows in subgroups(data.cohort, column, keyword)
            if data.weights[rows].any()
        }
        largest = max(own, key=lambda name: len(own[name]))
        found |= {name: Subgroup(rows, largest) for name, rows in own.items()}
    return found


def subgroups(cohort: CohortData, by: Any, keyword: str = "by") -> list[tuple[str, np.ndarray]]:
    """The name and the positions of each subgroup, in order, with the samples that have no value last."""
    values = values_of(cohort, by) if isinstance(by, str) else series_of(np.asarray(by).ravel().tolist())
    if len(values) != len(cohort):
        raise InputError(
            f"by has {counted(len(values), 'value')} for {counted(len(cohort), 'sample')}. Pass one each."
        )
    values = cells.typed_losslessly(values.fill_nan(None) if values.dtype.is_float() else values)
    distinct = values.unique().sort(nulls_last=True)
    if len(distinct) > MAX_SUBGROUPS:
        raise InputError(
            f"{kw(keyword)} makes {len(distinct):,} subgroups, and the limit is {MAX_SUBGROUPS}. Cut it into bands, or "
            "join the small ones."
        )
    names = cells.as_names(distinct)
    names = names.fill_null("(no value)" if "missing" in names else "missing")
    return [
        (name, values.eq_missing(value).arg_true().to_numpy())
        for name, value in zip(names, distinct, strict=True)
    ]


def values_of(cohort: CohortData, name: str) -> pl.Series:
    """An outcome, or a variable that has one value in each sample, as sex has though every visit notes it."""
    store = cohort.store
    if name == cohort.roles.group and name not in cohort.samples.outcomes:
        return series_of(cohort.groups.tolist())
    if name not in store.variables:
        return cohort.outcome(name)
    if (stay := cohort.stay) is not None and len(stays := np.unique(stay)) < len(stay) and name != ELAPSED:
        order = np.lexsort((cohort.anchor, stay))
        last = order[np.searchsorted(stay[order], stays, side="right") - 1]
        return values_of(cohort[last], name).gather(np.searchsorted(stays, stay))
    is_own = store.code_variable == store.variables.index(name)
    words = [word for word, own in zip(store.code_word, is_own, strict=True) if own and word]
    passed_over = {results.SECOND_WORD} if results.has_plus(words) else {results.SECOND_WORD, results.DASH}
    is_own &= np.array([word not in passed_over for word in store.code_word], dtype=bool)
    values: list[str | None] = []
    for seen in Window.fit(cohort, "all").visible(cohort):
        done = len(values)
        own = is_own[seen.code]
        values += [None] * seen.n_samples
        for sample, code, number in zip(
            seen.sample[own], seen.code[own], seen.number[own].tolist(), strict=True
        ):
            word = store.code_word[code]
            value = cells.number_text(number) if word is None else word or "yes"
            if values[done + sample] not in (None, value):
                raise InputError(
                    f"{quoted(name)} has times and changes within subject {quoted(cohort.ids[done + sample])}, so it "
                    "has no one value for a sample. Give that in a column of the static or labels table."
                )
            values[done + sample] = value
    return pl.Series(values, dtype=pl.String)
