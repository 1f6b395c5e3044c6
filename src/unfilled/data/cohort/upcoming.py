"""The outcome that `with_outcome` makes: its checks, and the weights by which those kept stand for the censored."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.clock import DAY, storable
from unfilled.data.cells.patterns import is_event
from unfilled.data.cells.roles import Upcoming, unshifted
from unfilled.data.cohort import timing
from unfilled.data.cohort.samples import Applied, CohortData
from unfilled.errors import InputError, counted, kw, listed, quoted, warn

_FEW_LATER = 0.05


def with_rule(cohort: CohortData, rule: Upcoming) -> CohortData:
    """Those of the samples that have the outcome, with `rule` as the last of their upcoming ones.

    Its `until` may be a moment. That is kept apart from the rule, since later data is followed for longer.
    """
    samples = cohort.samples
    roles = cohort.roles
    clock = cohort.prediction_clock()
    if not (isinstance(rule.name, str) and rule.name and rule.events and all(rule.events)):
        raise InputError(
            f"with_outcome takes a name for the outcome, and the name of an outcome as {kw.event}."
        )
    if rule.name in (*samples.outcomes, *samples.unreadable, *samples.store.variables):
        raise InputError(f"The data has {quoted(rule.name)} already. Give the new outcome another name.")
    clock.positive_length(rule.within, "within")
    rule = _completed(cohort, rule)
    closing = None
    if not (
        isinstance(rule.until, tuple | None) or str(rule.until) in samples.outcomes or is_event(rule.until)
    ):
        closing = times.moment(rule.until, "until", clock, roles)
        if closing is None:
            cohort[:0].outcome(rule.until)  # Refuses what is no outcome either.
    rule = rule._replace(within=storable(rule.within) or 0, until=rule.until if closing is None else None)
    others = (each for each in roles.upcoming if each.name != rule.name)
    applied = samples.applied | {rule.name: Applied(cohort.rows, closing)}
    samples = replace(samples, roles=replace(roles, upcoming=(*others, rule)), applied=applied)
    cohort = CohortData(samples, cohort.rows)
    if not (kept := cohort.outcome(rule.name).is_not_null().to_numpy()).any():
        if (
            unshifted(roles.start) in rule.events
            or (cohort.ahead(rule.events, "event", recurrent=rule.recurrent) <= 0).all()
        ):
            raise InputError(
                f"{listed(rule.events)} is before the prediction time of every sample. For a readmission, the event is "
                "a column with the start of the patient's next stay, as SQL's lead() gives. Otherwise, check that "
                f"{kw.event} holds times on the events' clock."
            )
        raise InputError(
            f"No sample is before {listed(rule.events)} and followed for long enough. Check that {kw.event} holds "
            f"times on the events' clock, and {kw.within} and {kw.until}.{_export(cohort, rule)}"
        )
    _check_events_are_followed(cohort, rule)
    for doubt in _doubts(cohort, rule):
        warn(doubt)
    return cohort[kept]


def _completed(cohort: CohortData, rule: Upcoming) -> Upcoming:
    """The rule with what the user left open. An `Event` that some subject has twice can happen again."""
    samples = cohort.samples
    (until, competing) = cohort.samples.endings
    names = (*rule.events, *rule.competing, *([rule.until] if is_event(rule.until) else ()))
    for name in filter(is_event, names):
        samples.history.check(str(name), samples.store)
    if rule.recurrent is None:
        recurs = (
            onsets.recurs for name in rule.events if is_event(name) and (onsets := samples.onsets_of(name))
        )
        rule = rule._replace(recurrent=any(recurs))
    if not rule.competing and competing is not None and competing not in rule.events:
        rule = rule._replace(competing=(competing,))
    return rule._replace(until=until) if rule.until is None else rule


def _check_events_are_followed(cohort: CohortData, rule: Upcoming) -> None:
    """Refuse many events after the end of follow-up: those who had none might then be followed for as long."""
    if not rule.untils or not set(rule.events).isdisjoint(rule.untils):
        return
    is_at_risk, ended = cohort.follow_up(rule)
    is_case = is_at_risk & ended.event
    slack = (
        DAY if cohort.prediction_clock().has_dates else 0
    )  # A date without an hour lasts for its whole day.
    is_later = is_case & (ended.time > cohort.ahead(rule.untils, "until") + slack)
    if is_later.sum() > _FEW_LATER * is_case.sum():
        raise InputError(
            f"{listed(rule.events)} is after {listed(rule.untils)} for {counted(int(is_later.sum()), 'sample')}. If "
            f"events are known for everyone up to some date, as from a registry, pass that date as {kw.until}. If "
            f"follow-up went on only for those with the event, pass {kw.until([*rule.events, *rule.untils])}."
        )


def _export(cohort: CohortData, rule: Upcoming) -> str:
    """A sentence on the end of follow-up, where the data's last date was taken for it."""
    closing = cohort.closing(rule)
    if np.isinf(closing) or cohort.samples.applied[rule.name].closing is not None:
        return ""
    date = cohort.prediction_clock().to_series(np.array([closing - 1]))[0].date()
    return f" Follow-up is taken to end on {date}, the data's last date. If it went on, pass its end as {kw.until}."


def _doubts(cohort: CohortData, rule: Upcoming) -> Iterator[str]:
    """Signs that the columns do not mean what they are taken to."""
    clock = cohort.prediction_clock()
    first = np.unique(cohort.stay_rows, return_index=True)[1]
    for name in rule.events:
        event = cohort.moments(name, "event", recurrent=rule.recurrent)
        filled = event[first][~np.isnan(event[first])]
        advice = "It must be the event's time on the events' clock, and empty without one."
        if name in cohort.samples.onsets:
            advice = f"If it can happen again, pass {kw.recurrent(True)}."
        if clock.numeric and len(filled) == len(first) >= 20 and len(np.unique(filled)) <= 3:
            yield f"{quoted(name)} has only the values {listed(np.unique(filled))}. {advice}"
        elif n_early := len(
            np.unique(cohort.stay_rows[(event <= cohort.start) & ~(cohort.until(event) > 0)])
        ):
            yield f"{quoted(name)} is at or before the start of {counted(n_early, 'stay')}, left out. {advice}"
        is_that_day = timing.at_midnight(event) & (event < cohort.anchor) & (cohort.anchor < event + DAY)
        if clock.has_dates and cohort.roles.is_by_events(name) and is_that_day.any():
            yield (
                f"{quoted(name)} has no hour, and is on the day of {counted(int(is_that_day.sum()), 'sample')}, left "
                "out because it may have come first."
            )
        if clock.has_dates and timing.lacks_hours(filled) and clock.length(rule.within, "within") < DAY:
            yield (
                f"{quoted(name)} has no time of day, so on that day the outcome within {rule.within} is a guess. "
                f"Give its hour, or a {kw.within} of a day or more."
            )
    is_late = cohort.anchor + clock.length(rule.within, "within") > cohort.closing(rule)
    if rule.until is None:
        if is_late.any() and (export := _export(cohort, rule)):
            yield f"{counted(int(is_late.sum()), 'sample')} too recent to have an outcome, left out.{export}"
        return
    is_open = np.isnan(
        cohort.ahead([*rule.untils, *rule.events, *rule.competing], "until", recurrent=rule.recurrent)
    )
    if is_open.any():
        yield (
            f"{counted(int(is_open.sum()), 'sample')} with neither {listed(rule.events)} nor {listed(rule.untils)}, "
            "taken as still followed. If they were not, fill in when follow-up ended."
        )


def censoring_weights(
    cohort: CohortData, rule: Upcoming, weights_of: Callable[[CohortData], np.ndarray]
) -> np.ndarray | None:
    """For each sample, one over its chance of being followed until its outcome showed; `None` if all were.

    The chances come from the samples that the rule was applied to, as far as they are from the same period as these,
    since later ones are followed for less long. `weights_of` gives those samples' own weights.
    """
    base = cohort
    if (applied := cohort.samples.applied.get(rule.name)) is not None:
        base = CohortData(cohort.samples, np.union1d(applied.rows, cohort.rows))
        base = base[(base.anchor >= np.nanmin(cohort.anchor)) & (base.anchor <= np.nanmax(cohort.anchor))]
    is_at_risk, follow_up = base.follow_up(rule)
    follow_up = follow_up[is_at_risk]
    if not (np.isfinite(follow_up.time) & ~follow_up.event & ~follow_up.competing).any():
        return None
    inverse = np.zeros(len(cohort.samples.subject))
    inverse[base.rows[is_at_risk]] = follow_up.known_by(0, weights_of(base)[is_at_risk]).inverse
    return inverse[cohort.rows]
