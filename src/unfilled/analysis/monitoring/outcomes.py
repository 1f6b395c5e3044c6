"""The outcomes of logged scores: which are old enough to have one, and what it is by the user's labels."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.evaluation.evidence import scorer_for
from unfilled.analysis.monitoring.log import SURVIVOR, Logged
from unfilled.data.cells import ids, times
from unfilled.data.cells.clock import DAY, Clock
from unfilled.data.cells.roles import FILENAME, Roles, Upcoming, unshifted
from unfilled.data.cells.table import Table
from unfilled.data.cohort.cohort import data_of
from unfilled.data.cohort.samples import Applied, CohortData
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers.event_inputs import filled
from unfilled.data.readers.events import read_events
from unfilled.data.readers.table import read_rows
from unfilled.errors import DataWarning, InputError, counted, kw, listed, quoted, warn
from unfilled.estimators.base import trained
from unfilled.estimators.labelled import with_outcomes
from unfilled.estimators.trained import TrainedSupervised
from unfilled.tasks.outcome import Outcome, parse_outcome
from unfilled.tasks.scoring import Other, Scorer

_ID = "<id>"
_ROW = "<row>"
_START = "<start>"
_END = "<end>"
_AT = "<at>"
_MANY_DATES = 20


@dataclass(frozen=True, eq=False)
class Matched:
    """Logged scores beside their outcomes. Arrays of positions are into those scores."""

    awaited: np.ndarray
    """The positions of those that are old enough to have an outcome."""
    answered: np.ndarray
    """Of these, the ones on which the labels have spoken, if only to say that they were censored."""
    rows: np.ndarray
    """Of those, the ones that the `scorer` has, in its order."""
    scorer: Scorer | None = None
    given: Other | None = None


def matched(logged: Logged, scores: pl.DataFrame, labels: Any, y: Any, as_of: float, delay: float) -> Matched:
    """Find the outcomes of some of the `logged` scores. `as_of` and `delay` are on a clock of dates."""
    model = logged.model
    own = trained(logged.model.estimator)
    if not isinstance(own, TrainedSupervised):
        raise InputError(f"A {own.usage.estimator} predicts no outcome. Leave out {kw.labels}.")
    own = own.focused(model.settings.get("horizon"), model.settings.get("cause"))
    if y is None and own.record.target is None:
        raise InputError(f"The model was fitted on an array of outcomes. Name their column with {kw.y}.")
    outcome = own.task.as_at_fit(own.record.outcome if y is None else parse_outcome(y))
    roles = replace(own.layout.roles, id=logged.id_column)
    clock = own.view.window.clock
    rule = next((each for each in roles.upcoming if each.name in outcome.columns), None)
    table = _labels(labels, roles, outcome, rule)
    rule = None if rule is None or rule.name in table.columns else rule
    columns = _columns(table, outcome, rule)
    if clock is not None and clock.has_dates:
        delay = max(delay, _wait(own, outcome))
        if rule is not None:  # An export cannot tell of events after it was made.
            dates = np.concatenate([times.read_times(table, name)[0] for name in columns])
            as_of = min(as_of, _last_date(dates[dates <= as_of], table.name) + DAY)
    results = pl.read_ndjson("\n".join(scores["result"]).encode(), infer_schema_length=None)
    risks = _risks(results)
    is_awaited = (scores["time"].to_numpy().astype(float) + delay <= as_of) & ~np.isnan(risks[:, 0])
    if (
        SURVIVOR in results
        and (survivors := is_awaited & results[SURVIVOR].fill_null(False).to_numpy()).any()
    ):
        warn(
            f"Not judged by their outcomes: {counted(int(survivors.sum()), 'score')} that came over a day late, when "
            "stays that had ended in the meantime got none. Those who were left are no fair sample."
        )
        is_awaited &= ~survivors
    awaited = np.flatnonzero(is_awaited)
    if not (found := _rows_in(table, scores, roles, clock)).count():
        warn(
            f"{table.name} has a row for none of the logged scores. Check that its ids and times are spelled alike."
        )
        return Matched(awaited, awaited[:0], awaited[:0])
    # A list of events alone says of everyone else that they had none.
    is_list = rule is not None and not table.frame[rule.events[0]].has_nulls()
    if rule is not None and is_list and rule.untils and found.has_nulls():
        raise InputError(
            f"{table.name} lists only those with the event. Add the others, with {listed(rule.untils)}."
        )
    cells = table.frame.select(columns).select(pl.all().gather(found))
    is_answered = np.full(len(scores), is_list) | found.is_not_null().to_numpy()
    for name in _always_filled(table, columns) if rule is None else ():
        is_answered &= filled(cells[name])
    if not len(answered := awaited[is_answered[awaited]]):
        return Matched(awaited, answered, answered)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        cohort = _cohort(own, scores[answered], replace(table, frame=cells[answered], lines=None), rule)
        if not cohort.outcome(columns[0] if rule is None else rule.name).count():
            return Matched(awaited, answered, answered[:0])
        data = with_outcomes(own.layout, cohort, outcome, type(own.task), None)
    places = answered[cohort.outcome(_ROW).to_numpy()]
    scorer = scorer_for(model.estimator, own.task, data, own.usage.horizon, None, are_given=True)
    rows = places[data.kept]
    return Matched(awaited, answered, rows, scorer, scorer.given(risks[rows]))


def _last_date(dates: np.ndarray, source: str) -> float:
    """The last of an export's dates, but for one or two that lie far beyond the rest, as a slip of typing does."""
    dates = np.unique(dates)
    if len(dates) >= _MANY_DATES:
        gaps = np.diff(dates)
        is_far = gaps[-2:] > max(2 * gaps[len(gaps) // 2 : -2].max(), 14 * DAY)
        if is_far.any():
            last, lone = dates[is_far.argmax() - 3 :][:2]
            days = Clock("date").to_series(np.array([last, lone])).dt.date()
            warn(
                f"Follow-up is taken to end on {days[0]}. {source} also has {days[1]}, far after its other dates."
            )
            return last
    return dates.max(initial=-np.inf)


def _wait(model: TrainedSupervised, outcome: Outcome) -> float:
    """How long after a score the model's own outcome shows, where it says so and has dates."""
    clock = model.view.window.clock
    rules = model.layout.roles.upcoming
    lengths = [
        clock.length(each.within, "within") for each in rules if clock and each.name in outcome.columns
    ]
    return max(
        lengths, default=0.0 if model.usage.horizon is None else getattr(model.task, "focus", 0.0) * DAY
    )


def _risks(results: pl.DataFrame) -> np.ndarray:
    """As `evaluate` takes them: the classes' probabilities, or else the risk or the prediction. NaN if withheld."""
    wanted = [name for name in results.columns if name.startswith("p_")]
    return (
        results.select(wanted or ["risk" if "risk" in results else "prediction"]).cast(pl.Float64).to_numpy()
    )


def _labels(source: Any, roles: Roles, outcome: Outcome, rule: Upcoming | None) -> Table:
    named = [*roles.named, *outcome.columns, *(rule.events if rule else ()), "prediction_time"]
    options = FileOptions(fitted=roles).for_side_tables()
    return sources.load(source, "The labels table", options, named, verbatim=roles.columns_of(roles.id))


def _columns(table: Table, outcome: Outcome, rule: Upcoming | None) -> list[str]:
    """Those of the labels that the outcome is made from."""
    needed = outcome.columns if rule is None else (*rule.events, *rule.competing, *rule.untils)
    if absent := [name for name in needed if name not in table.columns]:
        ready = (
            f", or the outcome itself as {quoted(rule.name)}" if rule else f", or name another with {kw.y}"
        )
        raise InputError(f"{table.name} lacks {listed(absent)}. Add that{ready}.")
    return list(dict.fromkeys(needed))


def _always_filled(table: Table, columns: list[str]) -> list[str]:
    """Those of an outcome's columns that are empty only while it is not known: the first, and any status."""
    statuses = (name for name in columns[1:] if not table.holds_dates(name))
    return [columns[0], *(name for name in statuses if 2 <= table.frame[name].drop_nulls().n_unique() <= 6)]


def _rows_in(table: Table, scores: pl.DataFrame, roles: Roles, clock: Clock | None) -> pl.Series:
    """For each score, its row of the labels: by its id, and by its prediction time or its stay where they say that."""
    id = next((name for name in roles.columns_of(roles.id) if name in table.columns), None)
    if id is None and roles.id not in (FILENAME, "id"):
        raise InputError(
            f"{table.name} has no column {quoted(roles.id)}, by which the scores were logged. Add it."
        )
    keys, which = ids.keys_of(table, id or table.columns[0], "id", needed=False)
    rows = ids.respelled(keys, scores["id"].unique()).cast(pl.String).to_frame(_ID)
    rows = rows.select(pl.all().gather(pl.Series(which).replace(-1, None)))
    asked = scores.select(pl.col("id").alias(_ID))
    anchors = [
        ("end", "prediction_time"),
        ("start", roles.start),
        ("end", None if roles.every else roles.end),
    ]
    dated = next(((role, each) for role, each in anchors if clock and unshifted(each) in table.columns), None)
    if clock is not None and dated is not None:
        role, anchor = dated
        shift = clock.length(anchor[1], role) if isinstance(anchor, tuple) else 0
        rows = rows.with_columns(pl.Series(_AT, times.read_times(table, unshifted(anchor))[0] + shift))
        asked = asked.with_columns(scores[role].alias(_AT))
    rows = rows.with_row_index(_ROW).filter(
        table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    )
    has_stays = dated is None and scores["id", "start"].n_unique() > scores["id"].n_unique()
    if rows.drop(_ROW).drop_nulls().is_duplicated().any() or (has_stays and not roles.upcoming):
        raise InputError(
            f"An id has several outcomes or stays, and {table.name} does not say which row is whose. Add the column "
            'of each stay\'s start, or "prediction_time".'
        )
    return asked.join(rows, on=asked.columns, how="left", maintain_order="left")[_ROW]


def _cohort(
    model: TrainedSupervised, scores: pl.DataFrame, cells: Table, rule: Upcoming | None
) -> CohortData:
    """A sample for each score, with its `cells` as outcomes and its position as the outcome `_ROW`."""
    clock = model.view.window.clock
    numbers = pl.int_range(len(scores), eager=True)
    labels = cells.with_columns(numbers.alias(_ID), numbers.alias(_ROW))
    if clock is None:
        return data_of(
            read_rows(labels.with_columns(numbers.alias("x")), id=_ID, outcomes=[*cells.columns, _ROW])
        )
    anchors = {"start": _START} | ({"end": _END} if model.view.window.backward else {})
    labels = labels.with_columns(
        clock.to_series(scores[role].to_numpy()).alias(x) for role, x in anchors.items()
    )
    events = labels.frame.select(_ID, pl.col(_START).alias(_AT), x=1)
    cohort = data_of(read_events(events, id=_ID, time=_AT, labels=labels, **anchors))  # type: ignore[arg-type]
    if rule is None:
        return cohort
    # These are all old enough, so none is cut short by the end of the export.
    applied = {rule.name: Applied(cohort.rows, np.inf)}
    return CohortData(replace(cohort.samples, applied=applied)).with_rules([rule])
