"""Which columns and variables are inputs."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from unfilled.data.cells.codes import Codes, converted
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import is_event, matching
from unfilled.data.cells.roles import Code, Roles
from unfilled.data.cells.table import Table
from unfilled.data.cohort.store import StoreBuilder
from unfilled.errors import InputError, choices, kw, listed, quoted


def in_labels() -> str:
    """The advice for an outcome that the data lacks."""
    return f" If it is in another table, give that with the events as {kw.labels}."


def is_input(name: str, roles: Roles) -> bool:
    return (
        name not in roles.outcomes
        and name not in roles.exclude
        and (roles.include is None or name in roles.include)
    )


def check_known(given: Mapping[str, Iterable[str] | None], known: Collection[str]) -> None:
    """Refuse a name in `include=`, `exclude=` or `outcomes=` that the data lacks: it may be a typing slip."""
    for keyword, names in given.items():
        for name in names or ():
            is_pattern = keyword in ("include", "exclude") and "*" in name
            if name not in known and not is_event(name) and not (is_pattern and matching(name, known)):
                is_outcome = keyword in ("y", "outcomes")
                role = "an outcome" if is_outcome else kw(keyword)
                more = in_labels() if is_outcome else ""
                raise InputError(
                    f"{quoted(name)} (for {role}) is not in the data. {choices(name, known, more)}"
                )


def input_columns(table: Table, roles: Roles, codes: Codes) -> tuple[dict[str, Code], list[str]]:
    """The columns that the keywords make inputs, each with its row of `codes`; and those that `codes` lacks."""
    roles = roles.among([*table.columns, *(row.name for row in roles.codes)])
    taken = {*roles.reserved, *roles.exclude, *roles.outcomes}
    found = {name: codes.find(name) for name in table.columns if name not in taken}
    chosen = {name: code for name, code in found.items() if code is not None and is_input(code.name, roles)}
    return chosen, [name for name, code in found.items() if code is None]


def add_columns(
    builder: StoreBuilder,
    table: Table,
    subject: np.ndarray,
    time: np.ndarray | None,
    roles: Roles,
    notes: Notes,
) -> None:
    """Add as a variable each column of `table` that has no other role. `codes=` is for columns with times."""
    chosen, unlisted = input_columns(table, roles, Codes(() if time is None else roles.codes, roles.literal))
    if unlisted:
        notes.append(f"{table.name}: not in {kw.codes}, so set aside: {listed(unlisted)}.")
    if dates := [name for name in chosen if table.holds_dates(name)]:
        notes.append(f"{table.name}: dates are not inputs, so set aside: {listed(dates)}.")
    for name, code in chosen.items():
        if name not in dates:
            cells = converted(table.values(name, notes), [code], 0, roles, notes)
            builder.add_column(code.name, subject, time, cells)
    builder.categorical |= {chosen[name].name for name in table.categorical if name in chosen}
