"""Patterns of names and codes, in which only `*` is wild; and `Event`, which names a moment by one."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from unfilled.errors import InputError

_MARK = "event:"


def matches(pattern: str, name: str) -> bool:
    """Whether `name` is of the pattern. It takes time in proportion to the name, however many stars there are.

    >>> matches("LAB//*//mg*", "LAB//1//mg/dL"), matches("I2?.*", "I21.0"), matches("a*a", "a")
    (True, False, False)
    """
    first, *others = pattern.split("*")
    if not others or not name.startswith(first):
        return name == pattern
    at = len(first)
    for part in others[:-1]:
        if (found := name.find(part, at)) < 0:
            return False
        at = found + len(part)
    return name[at:].endswith(others[-1])


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """Those of `names` that the pattern stands for. If it is itself one of them, that is the only one."""
    if pattern in names:
        return [pattern]
    return [name for name in names if matches(pattern, name)] if "*" in pattern else []


def with_matches(given: Iterable[str], names: Collection[str], literal: Collection[str]) -> tuple[str, ...]:
    """What is `given`, and those of `names` that its patterns stand for. The `literal` ones are no patterns."""
    wild = [each for each in given if "*" in each and each not in literal]
    return (*given, *(name for pattern in wild for name in matching(pattern, names)))


class Event(str):
    """The times at which a code occurs in the events, for use in place of a column of times.

    As `start` or `end`, each occurrence makes a sample. It also serves as `at_risk`, and as the `event`, `competing`
    and `until` of an outcome. On the command line it is written `event:PATTERN`.

    Args:
        pattern: A code or its name. `*` stands for any text.

    >>> Event("HOSPITAL_DISCHARGE*")
    Event('HOSPITAL_DISCHARGE*')
    """

    def __new__(cls, pattern: str | int) -> Self:
        if not isinstance(pattern, str | int) or not str(pattern).strip():
            raise InputError(
                f'Event takes one code or pattern, such as "HOSPITAL_DISCHARGE*", not {pattern!r}.'
            )
        return super().__new__(cls, _MARK + str(pattern).removeprefix(_MARK).strip())

    def __repr__(self) -> str:
        return f"Event({pattern_of(self)!r})"


def is_event(name: Any) -> bool:
    """Whether this is an `Event`, or its text as a model file and the command line have it."""
    return isinstance(name, str) and name.startswith(_MARK)


def pattern_of(event: str) -> str:
    return event.removeprefix(_MARK)
