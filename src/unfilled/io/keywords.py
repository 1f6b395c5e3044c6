"""From a reader's keywords, and those that a model remembers, to roles."""

import datetime as dt
from dataclasses import replace
from typing import Any

import numpy as np

from unfilled.data.clock import microseconds, plain_number
from unfilled.data.roles import Anchor, Roles
from unfilled.data.selection import check_known
from unfilled.data.vocabulary import Vocabulary
from unfilled.errors import InputError
from unfilled.io.sources import Spelling


def remembered(like: Any) -> tuple[Roles, Vocabulary]:
    """The roles and variable types of a fitted model; empty ones for `None`."""
    if like is None:
        return Roles(), Vocabulary(())
    if not hasattr(like, "_reading"):
        raise InputError(f"like= takes a fitted model, such as load(path) gives, not {type(like).__name__}.")
    return like._reading()


def roles_from(inherited: Roles, **keywords: Any) -> Roles:
    """`inherited`, with each keyword that is not `None` in its place."""
    given = {name: _normal(name, value) for name, value in keywords.items() if value is not None}
    return replace(inherited, **given)


def spelling_from(
    fitted: Roles,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    columns: Any = None,
) -> Spelling:
    return Spelling(encoding, decimal, header, None if columns is None else names(columns), fitted)


def check_given(given: dict[str, Any], inherited: Roles, known: list[str]) -> None:
    """The names that the user gave must be in the data. Those that a model remembers need not be."""
    asked = {keyword: names(value) for keyword, value in given.items() if value is not None}
    check_known(asked, [*known, *inherited.outcomes])


def names(value: Any) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return tuple(str(name).strip() for name in ([value] if np.isscalar(value) else value))


def _normal(keyword: str, value: Any) -> Any:
    if keyword in ("outcomes", "include", "exclude", "at_risk"):
        return names(value)
    if keyword in ("start", "end"):
        return _anchor(keyword, value)
    if not isinstance(value, str | int):
        raise InputError(f"{keyword}= takes the name of one column, not {value!r}.")
    return str(value).strip()


def _anchor(keyword: str, value: Any) -> Anchor:
    """An anchor in a form that a model file can hold."""
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        shift = _anchor(keyword, value[1])
        if not isinstance(shift, tuple):
            return value[0], shift
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]"))
    if isinstance(value, dt.date):
        return value.isoformat()
    if (length := microseconds(value)) is not None:
        return f"{length / 1e6:f}s"
    if (number := plain_number(value)) is not None:
        return number
    raise InputError(
        f'{keyword}= takes a column, a number, a date, a duration or a pair such as ("admitted", "-24h"), '
        f"not {value!r}."
    )
