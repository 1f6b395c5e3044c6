"""Suspicions about events that can be read, but probably not as the user means them."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from unfilled.data.cells import dates, times
from unfilled.data.cells.clock import DAY, Clock
from unfilled.data.cells.column_names import names_a_record
from unfilled.data.cells.placeholders import BIRTH, dates_in
from unfilled.data.cells.roles import FILENAME, Roles
from unfilled.data.cells.table import Table, name_key
from unfilled.data.readers.event_inputs import EventInputs, filled
from unfilled.errors import InputError, Suspicion, kw, listed, quoted

_BEGINNING = re.compile(
    rf"{BIRTH.pattern}|enrol|consent|baseline|random|regist|recruit|inclu|screen|admi|entry|index|demograph"
)
_ENDING = re.compile(r"death|died|\bdod\b|disch|last|\bend\b|exit|censor|withdr|lost|outcome")
_MEASURING = re.compile(r"\blabs?\b|test|sampl|draw|collect|result|measur|vital")
_UNITS = {"day", "days", "hour", "hours", "week", "weeks", "month", "months", "time", "date", "offset"}
_VALUE = re.compile(r"\bval(?:ue|eur|or)?(?:num|\b)|value$|result|reading|wert")
_AMOUNT = re.compile(r"measurement$|amount|\bdose\b|score|level")
_NO_VALUE = re.compile(r"code|icd|source|concept|\bid\b|unit|uom|flag|status|type|name|time")


def of_unused_values(part: Table, unused: list[str], roles: Roles) -> Suspicion | None:
    """A suspicion if a source has no column for `value=`, but one without a role seems to hold the values."""
    names = [name for name in unused if not names_a_record(name) and not part.holds_dates(name)]
    keys = {name: name_key(name) for name in names}
    free = [name for name, key in keys.items() if not _NO_VALUE.search(key) and part.frame[name].count()]
    likely = [name for name in free if _VALUE.search(keys[name]) and filled(part.frame[name]).any()]
    if roles.value is None:
        likely += [name for name in free if _AMOUNT.search(keys[name]) or _has_fractions(part.frame[name])]
    if not likely:
        return None
    name = likely[0]
    given = roles.columns_of(roles.value)
    value = [*given, name] if given else name
    return Suspicion(
        name,
        f"{part.name}: every event only means that it happened, but {quoted(name)} seems to hold its value. "
        f"Read that with {kw.value(value)}, or leave it out with {kw.exclude(name)}.",
    )


def _has_fractions(column: pl.Series) -> bool:
    """Whether it is mostly numbers, and not all of them whole."""
    if not (column.dtype.is_float() or column.dtype == pl.String):
        return False
    numbers = column.drop_nulls().head(1_000).cast(pl.Float64, strict=False)
    return numbers.count() > len(numbers) / 2 and bool((numbers.fill_nan(0) % 1 != 0).any())


def of_other_dates(
    inputs: EventInputs, subject: np.ndarray, time: np.ndarray, begun: np.ndarray, clock: Clock
) -> Iterator[Suspicion]:
    """A suspicion if rows without a time have inputs that another column dates, as in a REDCap export.

    `begun` is, for each subject, the earliest of its starts and timed events.
    """
    untimed = np.isinf(time) & (subject >= 0)
    if not untimed.any():
        return
    table = inputs.table
    roles = inputs.roles
    rows = np.flatnonzero(untimed & inputs.rows_of())
    others = _other_times(table, untimed, rows, roles, clock)
    is_baseline = np.zeros(len(rows), dtype=bool)
    for name in filter(lambda name: _BEGINNING.search(name_key(name)), others):
        is_baseline |= ~np.isnan(others[name])
    has_one_row = np.bincount(subject[rows])[subject[rows]] == 1
    is_first = pl.Series(subject[rows]).is_first_distinct().to_numpy()
    suspects = []
    for name, held in others.items():
        dated = ~np.isnan(held) & ~is_baseline
        if name in roles.reserved or not dated.any():
            continue
        if _ENDING.search(name_key(name)) or name in roles.outcomes:
            is_odd = ~has_one_row & ~is_first
        else:
            is_odd = ~is_first | (held > begun[subject[rows]]) | bool(_MEASURING.search(name_key(name)))
        if is_odd[dated].mean() > 0.1:
            suspects.append(name)
    if suspects:
        own = roles.columns_of(roles.time)
        message = (
            f"{table.name}: rows without {listed(own)} are dated by {listed(suspects)}, so their values would be "
            f"seen too soon, or not at all. Pass {kw.time([*own, *suspects])}."
        )
        yield Suspicion(suspects[0], message)


def _other_times(
    table: Table, untimed: np.ndarray, rows: np.ndarray, roles: Roles, clock: Clock
) -> dict[str, np.ndarray]:
    """The times in `rows` of each other column of times that most of the timed rows leave empty."""
    own = roles.columns_of(roles.time)
    units = _UNITS.intersection(word for name in own for word in name_key(name).split())
    part = table.take(rows)
    found = {}
    for name in table.columns:
        words = name_key(name).split()
        if name in (roles.time, roles.id, *own) or not part.frame[name].count():
            continue
        if clock.has_dates:
            held = dates_in(part, name)
            if held is None and part.holds_dates(name):  # Their day and month are in doubt.
                held = np.where(filled(part.frame[name]), np.inf, np.nan)
        elif units.intersection(words) and "per" not in words:
            held = _on_clock(part, name, clock)
        else:
            continue
        if held is not None and 2 * filled(table.frame[name])[~untimed].sum() <= (~untimed).sum():
            found[name] = held
    return found


def _on_clock(table: Table, name: str, clock: Clock) -> np.ndarray | None:
    try:
        held, own = times.read_times(table, name)
    except InputError:
        return None
    return held if own == clock else None


def of_namesakes(inputs: EventInputs) -> Iterator[Suspicion]:
    """A suspicion if files of one name in several folders hold the same variables.

    They are read as one subject's tables, but may be patients of two sites.
    """
    table = inputs.table
    roles = inputs.roles
    files = defaultdict(list)
    for at, place in enumerate(table.sources if FILENAME in roles.columns_of(roles.id) else ()):
        files[place.stem].append(at)
    folders = [place.name.rpartition("/")[0] for place in table.sources]
    shared = [group for group in files.values() if len({folders[at] for at in group}) > 1]
    if not shared:
        return
    source = table.source_of_rows
    seen: set[str] = set()
    for folder in list(dict.fromkeys(folders[at] for group in shared for at in group))[:20]:
        own = inputs.names_in((np.array(folders) == folder)[source])
        if 2 * len(own & seen) > len(own):
            example = [table.sources[at].name for at in shared[0]]
            message = (
                f"Files of one name would be one subject, such as {listed(example, 3)} "
                f"({len(shared):,} in all), but their folders hold the same variables. If they are different "
                "subjects, give each file a name of its own."
            )
            yield Suspicion(str(roles.id), message)
            return
        seen |= own


def of_swapped_days(table: Table, time: np.ndarray, roles: Roles) -> Iterator[Suspicion]:
    """A suspicion if dates were read in a model's order of day and month, but are a run of days in the other."""
    column = table.column(str(roles.time))
    if table.fitted.day_first is None or roles.time_format is not None or column.dtype != pl.String:
        return
    if set(dates.orders_shown(column.unique().str.strip_chars())) != {None}:
        return
    known = time[np.isfinite(time)]
    days = np.unique(known // DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    is_run = len(np.unique(days - months)) == 1 and (np.diff(months).astype(int) == 1).all()
    if is_run and len(days) >= (2 if (known % DAY).any() else 3) and times.day_first_in(table) is None:
        message = (
            f"{table.name}: with day and month in the model's order, {quoted(column.name)} has dates exactly a "
            f"month apart, which in the other order are a day apart. Say which is right, with "
            f"{kw.time_format('%d/%m/%Y')} or {kw.time_format('%m/%d/%Y')}."
        )
        yield Suspicion(column.name, message)
