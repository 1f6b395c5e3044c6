"""Which of the ways in which follow-up can end are the event, which compete with it, and which are censoring."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cells.column_names import names_censoring
from unfilled.data.cells.labels import class_numbers, spelled, yes_among
from unfilled.errors import InputError, kw, listed, quoted

MAX_CAUSES = 50

_CENSORING = re.compile(
    r"0|no|none|c|ltfu|ned|(?:right |admin\w* )?cens(?:or\w*)?(?: .*)?|(?:still )?alive(?: .*)?|living|surviv(?:ed|or)"
    r"|lost(?: to .*)?|withdr[ae]wn?(?: consent)?|moved(?: away)?|emigrat\w+|ongoing|drop(?:ped)? ?out|no event"
    r"|event free|end of (?:study|follow ?up)|study end\w*"
)
_NO_EVENT = re.compile(r"-?[\d.]+|(?:no|not|non) ?.+|.+ free|n|f|neg\w*|absent|healthy")
"""What stands for censoring too, where it is the only value beside the event's."""
_CODE = r"^\d+ ?[:=.)] ?(?=\D)"


class Causes(NamedTuple):
    """Values of a status column, or names of columns. Any others are censoring."""

    event: list[Any]
    competing: list[Any]


def causes_in(
    name: str, known: Sequence[Any], event_value: Any, censored: Any, competing: Sequence[str] = ()
) -> Causes:
    """The meaning of the values that are `known` in the status column `name`. A model may know some as `competing`.

    >>> causes_in("status", [0, 1, 2], 2, None), causes_in("status", [0, 1, 2], 2, [0, 1])
    (Causes(event=[2], competing=[1]), Causes(event=[2], competing=[]))
    >>> causes_in("status", ["alive", "died", "Lost to follow-up", "relapse"], "relapse", None)
    Causes(event=['relapse'], competing=['died'])
    """
    holds = f"Outcome {quoted(name)} holds {listed(known)}"
    if event_value is not None:
        event = _found(known, event_value, "event_value", f"outcome {quoted(name)}")
    elif names_censoring(name):
        raise InputError(
            f"{holds}, and by its name it may say who was censored, not who had the event. Say which value is the "
            f"event with {kw.event_value}: in a column of CDISC's CNSR, that is 0."
        )
    elif (yes := yes_among(known)) is None:
        raise InputError(
            f"{holds}. Say which is the event with {kw.event_value}. If it is the event's time, and empty without "
            "one, list it as the first of the times too."
        )
    else:
        event = yes
    others = [value for value in known if value not in event]
    in_doubt = [value for value in others if not any(_alike([value], each) for each in competing)]
    censoring: list[Any] | None
    if censored is None:
        # CDISC's CNSR is 0 for the event, and has a number for each reason for censoring.
        is_cdisc = names_censoring(name) and [*map(spelled, event)] == ["0"]
        censoring = in_doubt if is_cdisc else _evident_censoring(in_doubt)
    else:
        # Later data may lack some of them.
        censoring = [value for each in _listed(censored) for value in _alike(known, each)]
        if in_doubt and not censoring:
            _found(known, censored, "censored", f"outcome {quoted(name)}")
    if censoring is None:
        raise InputError(
            f"{holds}, and it is not evident which mean that follow-up ended without an event. Name them with "
            f"{kw.censored}, or pass {kw.censored('')} if none does. The rest then compete with the event."
        )
    return _checked(Causes(event, [value for value in others if value not in censoring]), censoring)


def as_labelled(values: Any, known: Sequence[Any], labels: Mapping[str, str]) -> Any:
    """The user's `event_value` or `censored`, with its label in place of each code of a column that has labels.

    >>> as_labelled([1, "died"], ["alive", "relapse", "died"], {"0": "alive", "1": "relapse", "2": "died"})
    ['relapse', 'died']
    """
    if values is None or not labels:
        return values
    return [each if _alike(known, each) else labels.get(spelled(each), each) for each in _listed(values)]


def causes_among(columns: Sequence[str], event_value: Any, censored: Any) -> Causes:
    """The meaning of several columns of events. By default, the first of any of them is the event."""
    where = str(kw.event)
    if flipped := list(filter(names_censoring, columns)):
        raise InputError(
            f"By its name, {quoted(flipped[0])} may say who was censored. Of several columns of events, each must be 1 "
            "for its event: make it so, under another name."
        )
    censoring = [] if censored is None else _found(columns, censored, "censored", where)
    others = [name for name in columns if name not in censoring]
    event = others if event_value is None else _found(columns, event_value, "event_value", where)
    return _checked(Causes(event, [name for name in others if name not in event]), censoring)


def _evident_censoring(others: list[Any]) -> list[Any] | None:
    """Those of the values beside the event's that mean censoring, or `None` if that does not show."""
    words = [re.sub(r"(?<=\w)[\s_-]+", " ", re.sub(_CODE, "", spelled(value).lower())) for value in others]
    evident = [value for value, word in zip(others, words, strict=True) if _CENSORING.fullmatch(word)]
    is_the_only_other = len(others) == 1 and _NO_EVENT.fullmatch(words[0])
    return evident or (others if is_the_only_other or not others else None)


def _checked(causes: Causes, censoring: list[Any]) -> Causes:
    if both := [value for value in causes.event if value in censoring]:
        raise InputError(f"{listed(both)} would be both the event and censoring. Correct {kw.censored}.")
    if len(causes.competing) >= MAX_CAUSES:
        raise InputError(
            f"There are {len(causes.competing) + 1:,} kinds of event, and the limit is {MAX_CAUSES}. Merge those that "
            "compete with the event into one value."
        )
    return causes


def _listed(values: Any) -> list[Any]:
    return [each for each in ([values] if np.isscalar(values) else values) if each != ""]


def _alike(known: Sequence[Any], value: Any) -> list[Any]:
    numbers = class_numbers(np.array(known), np.array([value]), None)
    return [each for each, number in zip(known, numbers, strict=True) if number == 0]


def _found(known: Sequence[Any], values: Any, keyword: str, where: str) -> list[Any]:
    """Those of `known` that the user gave as `keyword`, however they were spelled."""
    found = []
    for value in _listed(values):
        if not (alike := _alike(known, value)):
            raise InputError(
                f"{kw(keyword)(str(value))} is not in {where}, which holds {listed(known)}. Choose from these."
            )
        found += alike
    return found
