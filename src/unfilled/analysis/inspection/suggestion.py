"""What `inspect` guesses from names and contents: the target, the other roles, and a `fit` command with them."""

import csv
import io
import re
import shlex
from itertools import product
from typing import Any, NamedTuple

import polars as pl

from unfilled.analysis.inspection.subgroups import values_of
from unfilled.data.cells.cells import typed_losslessly
from unfilled.data.cells.column_names import (
    VALUE_WORDS,
    VARIABLE_WORDS,
    made_by_stset,
    names_censoring,
    words_in,
)
from unfilled.data.cells.labels import yes_among
from unfilled.data.cells.roles import FILENAME
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import printable
from unfilled.features.windows import Window

_MOST_STATUSES = 6
_WORDS = {
    "target": r"target|label|outcome|class|classification|died|death|dead|mortality|expire|readmi\w+|status|y|"
    r"(?:boolean|integer|float|categorical) value",
    "id": r"(?:record|patient|subject|stay|pat)?id|mrn|patient|subject|stay|case",
    "time": r"\w*time|timestamp|date|day|hour|minute|week|month|visit",
    "follow-up": r"^(?:[a-z]{0,4} ?time|days|weeks|months|years|duration|aval|tte|fu|\w*fol|\w*fup)$|follow ?up|surv\w*"
    r"|(?:os|pfs|dfs|rfs|efs|fu) ?(?:days|months|years)|(?:time|days|months|years) to",
    "status": r"\w*status|\w{0,3}stat|event|died|death|dead|recur\w*|relapse\w*|progress\w*|outcome|cnsr|cens\w*"
    r"|^(?:os|pfs|dfs|rfs|efs)$",
    "state": r"(?!(?:vital|event|surv\w*|os|pfs|dfs|rfs|efs|death)\b)\w+ status",  # As of smoking: mostly an input.
    "variable": VARIABLE_WORDS,
    "value": VALUE_WORDS,
    "reported": r"result(?:ed)?|report(?:ed)?|verified|released|store ?time",
    "unit": r"^(?:(?:result|value) ?)?(?:units?|uom)$",
}


def _named_like(role: str, names: list[str]) -> list[str]:
    return [name for name in names if re.search(rf"\b(?:{_WORDS[role]})\b", words_in(name))]


def likely_targets(cohort: CohortData, variables: pl.DataFrame, *, is_table: bool) -> list[str]:
    """The likely targets: columns named like one; else the outcomes, or a table's last column, with few values."""
    samples = cohort.samples
    if made := [each.name for each in samples.roles.upcoming if set(each.events) <= set(samples.outcomes)]:
        return made
    outcomes = {
        name: values.drop_nulls().n_unique()
        for name, values in samples.outcomes.items()
        if name not in samples.roles.reserved
        and not values.dtype.is_temporal()
        and not values.dtype.is_nested()
    }
    counts = dict(
        variables.filter(pl.col("variable").is_in(list(samples.store.columns)))["variable", "distinct"].rows()
    )
    counts = {name: n for name, n in (outcomes or counts).items() if n > 1}
    if named := _named_like("target", list(counts)):
        return sorted(named, key=lambda name: counts[name] > 20)
    if outcomes:
        return [name for name in counts if counts[name] == 2 or len(counts) == 1]
    return [name for name in samples.roles.columns[-1:] if is_table and counts.get(name, 99) <= 20]


class FollowUpColumns(NamedTuple):
    time: str
    status: str
    others: list[str]
    """Further times and statuses, which are no inputs either."""


def likely_follow_up(cohort: CohortData, variables: pl.DataFrame) -> FollowUpColumns | None:
    """The columns that are named like a length of follow-up and like how it ended, if there are both."""
    samples = cohort.samples
    names = [name for name in samples.outcomes if name not in samples.changing]
    names += variables["variable"].to_list() if samples.store.clock is None else []
    names = [name for name in names if name in (*samples.outcomes, *samples.store.columns)]
    found = {
        name: typed_losslessly(values_of(cohort, name)).drop_nulls()
        for name in (*_named_like("follow-up", names), *_named_like("status", names))
    }
    times = [
        name
        for name in _named_like("follow-up", names)
        if found[name].dtype.is_numeric()
        and found[name].n_unique() > _MOST_STATUSES
        and (found[name] >= 0).all()
    ]
    statuses = [
        name for name in _named_like("status", names) if 2 <= found[name].n_unique() <= _MOST_STATUSES
    ]
    if samples.roles.upcoming:
        return None
    if not times or not statuses:
        return FollowUpColumns("_t", "_d", statuses) if made_by_stset(names) else None

    places = {name: at for at, name in enumerate(dict.fromkeys([*samples.roles.columns, *names]))}
    events = [name for name in statuses if name not in _named_like("state", statuses)] or statuses

    def closeness(pair: tuple[str, str]) -> tuple[bool, int, int]:
        """A pair mostly begins alike, as `rtime` and `recur` do, or stands side by side with the time first."""
        after = places[pair[1]] - places[pair[0]]
        return pair[0][0].lower() == pair[1][0].lower(), -abs(after), after

    time, status = max(product(times, events), key=closeness)
    others = [name for name in events if name != status]
    paired = [own for own, other in product(times, others) if closeness((own, other)) >= (False, -1)]
    others = [name for name in others if paired or name not in _named_like("state", others)]
    return FollowUpColumns(time, status, sorted({*paired, *others} - {time}, key=places.__getitem__))


def event_values(cohort: CohortData, status: str) -> list[Any] | None:
    """The values of a status that stand for the event, where that is evident."""
    return None if names_censoring(status) else yes_among(values_of(cohort, status).drop_nulls().unique())


def likely_roles(cohort: CohortData, variables: pl.DataFrame) -> dict[str, str]:
    """For a table read without roles: its id and, where that repeats beside times, the roles of events."""
    samples = cohort.samples
    if samples.store.clock is not None or samples.roles.id is not None:
        return {}
    names = [
        name for name in samples.roles.columns if name not in (*samples.outcomes, *samples.roles.exclude)
    ]
    distinct = dict(variables["variable", "distinct"].rows())
    if not (ids := _named_like("id", names)):
        return {}
    long = {role: found[0] for role in ("variable", "value") if (found := _named_like(role, names))}
    long = long if len(long) == 2 else {}
    repeating = [name for name in ids if distinct.get(name, len(cohort)) < len(cohort)]
    # A database's table of events mostly begins with a key of its own rows.
    id = next((name for name in repeating if long and name not in long.values()), ids[0])
    if id not in repeating:
        return {"id": id}
    others = [name for name in names if name != id]
    dates = [name for name in others if name not in samples.store.variables]
    if not (times := dates or _named_like("time", [name for name in others if distinct.get(name, 0) > 1])):
        return {"id": ids[0], "group": ids[0]} if id == ids[0] else {"id": ids[0]}
    times = _named_like("reported", times) or times  # A result is not known when its sample is drawn.
    # A time that is the same in all rows of a subject, such as the end of follow-up, has few values.
    roles = {"id": id, "time": max(times, key=lambda name: distinct.get(name, 0))}
    units = _named_like("unit", others) if long else []
    return roles | long | ({"unit": units[0]} if units else {})


def fit_command(
    cohort: CohortData, window: Window, target: str | None, more: dict[str, Any], time: str | None = None
) -> str:
    """A `fit` command for this data, in which capitals stand for what the user must fill in.

    With a `time`, the `target` is its status.
    """
    samples = cohort.samples
    given = samples.given | more
    words = ["unfilled", "fit", *(_path(each) for each in given.pop("source", None) or ["DATA"])]
    if target is not None and "outcomes" in given:
        named = (*samples.roles.outcomes, *more.get("outcomes", ()))
        given["outcomes"] = [name for name in dict.fromkeys(named) if name not in (target, time)]
    for name, value in given.items():
        words += _flag(name, value)
    words += _survival_flags(cohort, time, target) if time and target else _outcome_flags(cohort, target)
    if (window.clock is not None or "time" in given) and cohort.end is None:
        words += ["--window", "LENGTH"]
    words += [*(["--cv", "5"] if len(cohort) <= 2_000 else ["--test-size", "0.2"]), "--out", "model.unfilled"]
    return shlex.join(printable(word, 10_000) for word in words)


def _survival_flags(cohort: CohortData, time: str, status: str) -> list[str]:
    words = [*_flag("duration", time), *_flag("event", status)]
    return words + (["--event-value", "VALUE"] if event_values(cohort, status) is None else [])


def _outcome_flags(cohort: CohortData, target: str | None) -> list[str]:
    """The flags that name the target. In a series, a column with gaps and many values is likely an event's time."""
    if rule := cohort.rule_for(target):
        flags = {"target": rule.name, "event": rule.events, "within": rule.within, "until": rule.until}
        words = [
            word
            for name, value in (flags | {"competing": rule.competing}).items()
            for word in _flag(name, value)
        ]
        return words + ["--recurrent"] * bool(rule.recurrent)
    samples = cohort.samples
    values = (
        None if samples.stay is None or target in samples.changing else samples.outcomes.get(target or "")
    )
    if values is not None and values.has_nulls() and values.n_unique() > 3:
        return ["--event", values.name, "--within", "LENGTH"]
    return ["--target", target or "COLUMN"]


def _path(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _flag(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name in ("static", "labels", "codes", "names"):
        return [word for path in value or [name.upper()] for word in (flag, path)]
    if isinstance(value, bool):
        return [flag if value else f"--no-{name}"]
    if isinstance(value, dict):
        texts = (f"{key}={_joined(each)}" if key else _joined(each) for key, each in value.items())
        return [word for text in texts for word in (flag, text)]
    values = list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
    named = [each for each in values if each != FILENAME]
    if name in ("time_format", "decimal"):
        return [flag, value]
    return ([flag, _joined(named)] if named else []) + (
        ["--id-from-filename"] if len(named) < len(values) else []
    )


def _joined(values: Any) -> str:
    """The values as one word, as the flags that take several names read them."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(values if isinstance(values, list | tuple) else [values])
    return line.getvalue()
