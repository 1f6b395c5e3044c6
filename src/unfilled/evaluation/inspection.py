"""`inspect`: what was read, each variable's type, counts, range and gaps, and what deserves a look."""

import os
from typing import Any

import numpy as np
import polars as pl

from unfilled.data import leaks
from unfilled.data.cohort import Cohort
from unfilled.data.frames import is_frame, table_of
from unfilled.data.roles import Roles
from unfilled.data.tabular import table_cohort
from unfilled.data.vocabulary import Vocabulary
from unfilled.data.windows import Window
from unfilled.errors import counted, listed, quoted
from unfilled.estimators.inputs import Layout
from unfilled.evaluation import suggestion
from unfilled.evaluation.inspection_result import Inspection
from unfilled.evaluation.subgroups import subgroups, values_of
from unfilled.evaluation.variables import MOST_DESCRIBED, describe
from unfilled.io import keywords
from unfilled.io.table import read_rows


def inspect(X: Any, *, by: Any = None, like: Any = None) -> Inspection:
    """Summarise a cohort, a frame, an array or a table's file: all that each sample has from its start to its end.

    It points out values that may stand for "missing", columns that look like the target or give it away, and
    suggests a `fit` command.

    Args:
        X: The data.
        by: A column's name or an array, such as clusters, whose groups are shown side by side.
        like: A fitted model. What it would see is summarised, with the variables that are new, absent or shifted.
    """
    keywords.remembered(like)
    cohort = _cohort(X, by, like)
    differences, changes = ([], {}) if like is None else like._view.differences(cohort)
    window = Window.fit(cohort, "all") if like is None else like._view.window
    vocabulary, typing_notes = _vocabulary(cohort, window, like)
    variables, n_empty = describe(cohort, window, vocabulary)
    notes = [
        *cohort._samples.notes.lines,
        *typing_notes,
        *_general_notes(cohort, window, vocabulary, n_empty, like),
    ]
    notes, command = notes + _sentinel_notes(variables), None
    if like is None:
        guesses, command = _guesses(cohort, window, vocabulary, variables)
        notes += guesses
    else:
        notes += differences or ["No variable is new, absent or shifted."]
    if by is not None and len(vocabulary):
        variables = pl.concat(
            describe(cohort[members], window, vocabulary)[0].select(
                pl.lit(name).alias("group"), pl.lit(len(members), pl.Int64).alias("n_samples"), pl.all()
            )
            for name, members in subgroups(cohort, by)
        )
    if like is not None:
        variables = _with_changes(variables, cohort, like, changes)
    return Inspection(len(cohort), len(np.unique(cohort.groups)), tuple(notes), command, variables)


def _cohort(X: Any, by: Any, like: Any) -> Cohort:
    outcomes = (by,) if isinstance(by, str) else ()
    if isinstance(X, str | os.PathLike):
        return read_rows(X, like=like, outcomes=[*keywords.remembered(like)[0].outcomes, *outcomes] or None)
    if like is not None:
        return like._layout.cohort(X, type(like).__name__, outcomes)
    if not is_frame(X):
        return Layout.fit(X)[1]
    table = table_of(X, "X")
    return table_cohort(table, Roles(outcomes=tuple(table.column(name, "by").name for name in outcomes)))


def _vocabulary(cohort: Cohort, window: Window, like: Any) -> tuple[Vocabulary, list[str]]:
    """With `like`, its variables keep their types, even those that are absent."""
    own, notes = Vocabulary.fit(cohort, window)
    if like is None:
        return own, notes
    both = {each.name: each for each in (*own.variables, *like._view.vocabulary.variables)}
    return Vocabulary(tuple(both[name] for name in sorted(both))), []


def _general_notes(
    cohort: Cohort, window: Window, vocabulary: Vocabulary, n_empty: int, like: Any
) -> list[str]:
    notes = []
    if window.clock is not None:
        span = "the longest sample spans" if like is None else "the model's window is"
        notes.append(f"Times are {window.clock.kind}s; {span} {window.clock.spell(window.length)}.")
    if unused := sorted(set(cohort._store.variables) - set(vocabulary.names)):
        notes.append(f"Not observed, or not usable: {listed(unused)}.")
    if n_empty:
        notes.append(f"Nothing is observed for {counted(n_empty, 'sample')}.")
    if outcomes := [*cohort._samples.outcomes, *cohort._samples.unreadable]:
        notes.append(f"Outcomes and other columns that are never inputs: {listed(outcomes, 20)}.")
    return notes


def _sentinel_notes(variables: pl.DataFrame) -> list[str]:
    found = variables["variable", "likely_sentinels"].explode("likely_sentinels").drop_nulls()
    return [
        f'{value:g} may stand for "missing" in {listed(names)}. If so, say so with missing=.'
        for value, names in found.group_by("likely_sentinels", maintain_order=True).agg("variable").rows()
    ]


def _guesses(
    cohort: Cohort, window: Window, vocabulary: Vocabulary, variables: pl.DataFrame
) -> tuple[list[str], str]:
    """Notes on the likely target and what gives it away, and a command."""
    targets, roles = suggestion.likely_targets(cohort, variables), suggestion.likely_roles(cohort, variables)
    notes: list[str] = []
    more: dict[str, Any] = dict(roles)
    if "time" in roles:
        notes.append(
            f"{quoted(roles['id'])} repeats, so these look like events. Read them with id= and time=."
        )
    if targets:
        notes.append(f"Looks like the target: {listed(targets, 5)}.")
    if targets and "time" not in roles and (telling := _giving_away(cohort, window, vocabulary, targets[0])):
        notes.append(
            f"{quoted(targets[0])} follows almost exactly from {listed(telling)}, so that should be no input."
        )
        if telling := [name for name in telling if name not in roles.values()]:
            more["exclude"] = [*cohort._samples.roles.exclude, *telling]
    return notes, suggestion.fit_command(cohort, window, targets[0] if targets else None, more)


def _giving_away(cohort: Cohort, window: Window, vocabulary: Vocabulary, target: str) -> list[str]:
    if window.clock is not None and target in cohort._store.variables:
        return []
    values = values_of(cohort := cohort._spaced(MOST_DESCRIBED), target)
    known = values.is_not_null().to_numpy()
    if not len(vocabulary) or not 1 < values.drop_nulls().n_unique() <= 20:
        return []
    classes = values.drop_nulls().rank("dense").to_numpy()
    return [name for name in leaks.telling(cohort[known], window, vocabulary, [classes]) if name != target]


def _with_changes(
    variables: pl.DataFrame, cohort: Cohort, like: Any, changes: dict[str, str]
) -> pl.DataFrame:
    fitted, present = like._view.vocabulary, set(cohort._store.variables)
    changes = {v.name: "absent" for v in fitted.variables if v.column and v.name not in present} | changes
    medians, name = (
        dict(zip(fitted.names, like._view.profile.medians.tolist(), strict=True)),
        pl.col("variable"),
    )
    changes |= dict.fromkeys(set(variables["variable"]) - set(fitted.names), "new")
    return variables.with_columns(
        change=name.replace_strict(changes, default=None, return_dtype=pl.String),
        fitted_median=name.replace_strict(medians, default=None, return_dtype=pl.Float64).fill_nan(None),
    )
