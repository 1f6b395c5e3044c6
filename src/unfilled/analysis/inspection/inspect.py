"""`inspect`: what was read, each variable's type, counts, range and gaps, and what deserves a look."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.inspection import suggestion
from unfilled.analysis.inspection.result import Inspection
from unfilled.analysis.inspection.subgroups import subgroups, values_of
from unfilled.analysis.inspection.variables import MOST_DESCRIBED, describe
from unfilled.checks.doubts import SKIPPED
from unfilled.checks.screening import GuardedOutcome, screen
from unfilled.data.cells import cells
from unfilled.data.cells.frames import is_frame, table_of
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort.cohort import data_of
from unfilled.data.cohort.from_table import table_cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.data.readers import keywords
from unfilled.data.readers.table import read_rows
from unfilled.errors import InputError, counted, kw, listed, quoted
from unfilled.estimators.base import trained
from unfilled.estimators.inputs import Layout
from unfilled.estimators.trained import Trained
from unfilled.features.variable_types import TypingRules
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.metrics.sample_size import Sufficiency


def inspect(X: Any, *, by: Any = None, like: Any = None) -> Inspection:
    """Summarise a cohort, a frame, an array or a table's file: all that each sample has from its start to its end.

    It shows what a fit would refuse or set aside, points out columns that look like the target, and suggests a
    `fit` command.

    Args:
        X: The data.
        by: A column's name or an array, such as clusters, whose groups are shown side by side.
        like: A fitted model. What it would see is summarised, with the variables that are new, absent or shifted.
    """
    keywords.remembered(like)
    model = None if like is None else trained(like)
    cohort = _cohort(X, by, like)
    window = Window.fit(cohort, "all") if model is None else model.view.window
    window.check(cohort)
    vocabulary, typing_notes = _vocabulary(cohort, window, model)
    variables, n_empty = describe(cohort, window, vocabulary)
    notes = [*cohort.notes.lines, *typing_notes]
    notes += _general_notes(cohort, window, vocabulary, n_empty, like)
    command = None
    changes = dict[str, str]()
    if model is None:
        by_code = variables.with_columns(variable=variables.get_column("code", default=variables["variable"]))
        verdict, command = _as_fit_sees(cohort, window, vocabulary, by_code)
    else:
        verdict, changes = _as_predict_sees(cohort, model)
        verdict += _sentinel_notes(variables)
    notes += verdict
    if by is not None and len(vocabulary):
        variables = pl.concat(
            describe(cohort[members], window, vocabulary)[0].select(
                pl.lit(name).alias("group"), pl.lit(len(members), pl.Int64).alias("n_samples"), pl.all()
            )
            for name, members in subgroups(cohort, by)
        )
    if model is not None:
        variables = _with_changes(variables, model, changes)
    return Inspection(len(cohort), len(np.unique(cohort.groups)), tuple(notes), command, variables)


def _cohort(X: Any, by: Any, like: Any) -> CohortData:
    outcomes = (by,) if isinstance(by, str) else ()
    if isinstance(X, str | os.PathLike):
        named = [*keywords.remembered(like)[0].outcomes, *outcomes]
        return data_of(read_rows(X, like=like, outcomes=named or None))
    if like is not None:
        return trained(like).layout.cohort(X, type(like).__name__, outcomes)
    if not is_frame(X):
        return Layout.fit(X)[1]
    table = table_of(X, "X")
    return table_cohort(table, Roles(outcomes=tuple(table.column(name, "by").name for name in outcomes)))


def _vocabulary(cohort: CohortData, window: Window, like: Trained | None) -> tuple[Vocabulary, list[str]]:
    """The variables to describe, and notes on their typing. Those of `like` keep their types, even if absent."""
    own = Vocabulary.fit(cohort, window)[0]
    if like is None:
        remarks = Vocabulary.fit(cohort, window, TypingRules(is_private=True))[1]
        return own, [*remarks.warnings, *remarks.notes]
    fitted = like.view.vocabulary
    known = {
        name
        for name, source in zip(cohort.store.variables, fitted.sources_in(cohort.store), strict=True)
        if source
    }
    new = (each for each in own.variables if each.source not in known)
    both = {each.name: each for each in (*new, *fitted.variables)}
    return Vocabulary(tuple(both[name] for name in sorted(both))), []


def _general_notes(
    cohort: CohortData, window: Window, vocabulary: Vocabulary, n_empty: int, like: Any
) -> list[str]:
    notes = []
    if window.clock is not None:
        span = "the longest sample spans" if like is None else "the model's window is"
        notes.append(
            f"Times are {window.clock.kind}s; {span} {window.clock.spell(window.length, roughly=like is None)}."
        )
    if unused := [
        name
        for name, own in zip(cohort.store.variables, vocabulary.sources_in(cohort.store), strict=True)
        if not own
    ]:
        notes.append(f"Not observed, or not usable: {listed(unused)}.")
    if n_empty:
        notes.append(f"Nothing is observed for {counted(n_empty, 'sample')}.")
    if outcomes := [*cohort.samples.outcomes, *cohort.samples.unreadable]:
        notes.append(f"Outcomes and other columns that are never inputs: {listed(outcomes, 20)}.")
    return notes


def _sentinel_notes(variables: pl.DataFrame, refused: Sequence[str] = ()) -> list[str]:
    """Notes on the values that may stand for "missing", but for the variables in which a fit has `refused` them."""
    found = variables["variable", "likely_sentinels"].explode("likely_sentinels").drop_nulls()
    found = found.filter(~pl.col("variable").is_in(refused))
    return [
        f'{value:g} may stand for "missing" in {listed(names)}. If so, say so with {kw.missing}.'
        for value, names in found.group_by("likely_sentinels", maintain_order=True).agg("variable").rows()
    ]


def _as_fit_sees(
    cohort: CohortData, window: Window, vocabulary: Vocabulary, variables: pl.DataFrame
) -> tuple[list[str], str]:
    """What a fit on the likely outcome would say, and a command."""
    roles = suggestion.likely_roles(cohort, variables)
    targets = suggestion.likely_targets(cohort, variables, is_table="time" not in roles)
    notes: list[str] = []
    more: dict[str, Any] = dict(roles)
    follow_up = None if "time" in roles else suggestion.likely_follow_up(cohort, variables)
    if "time" in roles:
        notes.append(
            f"{quoted(roles['id'])} repeats, so these look like events. Read them with {kw.id} and {kw.time}."
        )
        if not targets:
            notes[-1] += f" Give the table that has the outcome as {kw.labels}."
            more["labels"] = None
    if follow_up is not None:
        targets = [follow_up.status]
        notes.append(f"{quoted(follow_up.time)} and {quoted(follow_up.status)} look like a time to an event.")
        if suggestion.event_values(cohort, follow_up.status) is None:
            statuses = listed(values_of(cohort, follow_up.status).drop_nulls().unique().sort())
            notes[-1] += f" Say which of {statuses} is the event with {kw.event_value}."
        more |= {"outcomes": follow_up.others} if follow_up.others else {}
    elif targets:
        notes.append(f"Looks like the target: {listed(targets, 5)}.")
    target = targets[0] if targets and "time" not in roles else None
    aside = [*targets[:1], *([follow_up.time, *follow_up.others] if follow_up else [])]
    known, outcome = _with_target(cohort.spaced(MOST_DESCRIBED), window, target)
    findings = screen(known, window, outcome, allowed=aside, is_whole_record=not window.backward)
    refusals = [f"A fit would refuse: {each}" for each in findings.suspicions]
    notes += [*findings.notes, *findings.warnings, *refusals, *_sentinel_notes(variables, findings.coded)]
    if leaking := [name for name in findings.leaking if name not in roles.values()]:
        more["exclude"] = [*cohort.roles.exclude, *leaking]
    inputs = (each for each in vocabulary.variables if each.source not in (*aside, *leaking, *roles.values()))
    if target is not None:
        notes += _size_notes(
            cohort, window, target, Vocabulary(tuple(inputs)).n_parameters, follow_up is not None
        )
    time = follow_up and follow_up.time
    return notes, suggestion.fit_command(cohort, window, targets[0] if targets else None, more, time)


def _with_target(cohort: CohortData, window: Window, target: str | None) -> tuple[CohortData, GuardedOutcome]:
    """The samples that have the `target`, and its values as classes or as a quantity."""
    if target is None or (window.clock is not None and target in cohort.store.variables):
        return cohort, GuardedOutcome()
    values = cells.typed_losslessly(values_of(cohort, target))
    cohort = cohort[values.is_not_null().to_numpy()]
    values = values.drop_nulls()
    if values.n_unique() <= 20:
        return cohort, GuardedOutcome(classes=values.rank("dense").to_numpy().astype(np.int64) - 1)
    return cohort, GuardedOutcome(
        quantity=values.to_numpy()
    ) if values.dtype.is_numeric() else GuardedOutcome()


def _size_notes(
    cohort: CohortData, window: Window, target: str, n_parameters: int, is_status: bool
) -> list[str]:
    """The verdict on the sample size. There is none for a status whose event is not evident."""
    known, (classes, quantity, *_) = _with_target(cohort, window, target)
    if classes is not None and len(classes) and is_status:
        if (events := suggestion.event_values(known, target)) is None:
            return []
        size = Sufficiency.of_events(
            known.groups, values_of(known, target).is_in(events).to_numpy(), n_parameters
        )
    elif classes is not None and len(classes):
        size = Sufficiency.of_classes(known.groups, classes, n_parameters)
    elif quantity is not None:
        size = Sufficiency.of_quantity(known.groups, n_parameters)
    else:
        return []
    return [f"For {quoted(target)}, {size.verdict}"]


def _as_predict_sees(cohort: CohortData, like: Trained) -> tuple[list[str], dict[str, str]]:
    """What a prediction would say, and the word for each variable that is absent or shifted."""
    try:
        doubts = like.doubts(cohort)
    except InputError as refusal:
        return [f"A prediction would refuse: {refusal}"], dict.fromkeys(like.view.vocabulary.names, "absent")
    notes = [f"A prediction would refuse: {each}" for each in doubts.suspicions]
    notes.append(doubts.summary() or "No sample is doubtful, and no variable is absent or shifted.")
    changes = {
        name: "absent" if shift.kind == "absent" else "shifted" for name, shift in doubts.shifts.items()
    }
    return notes + [SKIPPED] * (like.view.profile.norms is None), changes


def _with_changes(variables: pl.DataFrame, like: Trained, changes: dict[str, str]) -> pl.DataFrame:
    names = like.view.vocabulary.names
    name = pl.col("variable")
    medians = dict(zip(names, like.view.profile.medians.tolist(), strict=True))
    changes = changes | dict.fromkeys(set(variables["variable"]) - set(names), "new")
    return variables.with_columns(
        change=name.replace_strict(changes, default=None, return_dtype=pl.String),
        fitted_median=name.replace_strict(medians, default=None, return_dtype=pl.Float64).fill_nan(None),
    )
