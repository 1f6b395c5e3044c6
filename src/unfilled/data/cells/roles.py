"""What each column of a source is for. A model keeps this, so later files need no keywords."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from unfilled.data.cells.clock import is_lone_m, microseconds
from unfilled.data.cells.patterns import is_event, with_matches

Anchor = str | float | tuple[str, str | float]

FILENAME = "<file name>"
"""As `id=`: take each row's id from the name of its file."""
FIRST_EVENT = "first event"
"""In a shifted `start=` or `end=`, such as `("first event", "2h")`: the time of each subject's first observation."""


def unshifted(anchor: Anchor | None) -> Any:
    """A `start` or `end` without its shift, which is a column's name if it has a column."""
    return anchor[0] if isinstance(anchor, tuple) else anchor


class Code(NamedTuple):
    """A row of `codes=`. A value becomes `value * scale + offset`, and must then lie from `low` to `high`."""

    code: str
    name: str
    unit: str = ""
    """The only unit that this row is for; empty for any other."""
    scale: float = 1.0
    offset: float = 0.0
    low: float | None = None
    high: float | None = None

    @property
    def converts(self) -> bool:
        return self[3:] != (1, 0, None, None)


class Upcoming(NamedTuple):
    """The arguments of `Cohort.with_outcome`."""

    name: str
    event: str | tuple[str, ...]
    within: str | float
    until: str | tuple[str, ...] | None
    competing: tuple[str, ...] = ()
    recurrent: bool | None = False

    @property
    def events(self) -> tuple[str, ...]:
        return (self.event,) if isinstance(self.event, str) else self.event

    @property
    def untils(self) -> tuple[str, ...]:
        return (self.until,) if isinstance(self.until, str) else self.until or ()


@dataclass(frozen=True)
class Roles:
    """The reader keywords that a model keeps."""

    id: str | None = None
    time: str | None = None
    variable: str | None = None
    value: str | None = None
    unit: str | None = None
    start: Anchor | None = None
    end: Anchor | None = None
    every: str | float | None = None
    day: float | None = None
    at_risk: tuple[str, ...] = ()
    group: str | None = None
    birth: str | None = None
    alternatives: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """For a role over several columns: the name under which they are merged, and those columns."""
    outcomes: tuple[str, ...] = ()
    upcoming: tuple[Upcoming, ...] = ()
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    missing: tuple[tuple[str | None, str], ...] = ()
    """A column or variable, or `None` for all, and a value that means "missing" there."""
    codes: tuple[Code, ...] = ()
    on_error: str = "raise"
    units: tuple[tuple[str, str], ...] = ()
    """Each code with each unit that it had at fit."""
    columns: tuple[str, ...] = ()
    """The columns of the main table at fit, which name those of a later file without a header."""
    time_format: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    """These three settle only what a later file leaves open."""
    copies: str = "once"
    literal: tuple[str, ...] = ()
    """The names with a `*` in `include`, `exclude` and `codes` that the data had as they are, so no patterns."""
    has_undated: bool = False
    """Whether a static table listed codes."""

    @property
    def reserved(self) -> set[str]:
        """The columns with a role, which are no inputs. An anchor's text may name one."""
        anchors = map(unshifted, (self.start, self.end))
        own = (self.id, self.time, self.variable, self.value, self.unit, self.group, self.birth, *anchors)
        listed = (column for _, columns in self.alternatives for column in columns)
        return {name for name in (*own, *self.at_risk, *listed) if isinstance(name, str)}

    def is_by_events(self, name: str) -> bool:
        """Whether this and the prediction time are both an `Event`. If it has no hour, it is then earlier in the day.

        The two are mostly of one occasion, as a discharge and a death are, or a visit and its diagnosis.
        """
        return is_event(name) and is_event(unshifted(self.end))

    def among(self, names: Collection[str]) -> "Roles":
        """The roles in which `include` and `exclude` have those of `names` that their patterns stand for.

        A name that either has exactly is not taken by the other's patterns.
        """
        if not any("*" in each for each in (*(self.include or ()), *self.exclude)):
            return self
        names = set(names)
        exclude = with_matches(self.exclude, names.difference(self.include or ()), self.literal)
        return replace(
            self, include=self.include and with_matches(self.include, names, self.literal), exclude=exclude
        )

    def columns_of(self, name: str | None) -> tuple[str, ...]:
        """The user's columns behind the name of a role."""
        return () if name is None else dict(self.alternatives).get(name, (name,))

    @property
    def named(self) -> set[str]:
        """Every column or variable that a keyword names."""
        with_sentinels = (name for name, _ in self.missing if name is not None)
        return {*self.reserved, *self.outcomes, *(self.include or ()), *self.exclude, *with_sentinels}

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Roles":
        roles = cls(**{name: _tupled(value) for name, value in state.items()})
        codes = tuple(map(Code._make, roles.codes))
        return replace(roles, codes=codes, upcoming=tuple(Upcoming(*each) for each in roles.upcoming))


def from_format_1(state: dict[str, Any], clock: str | None) -> dict[str, Any]:
    """The state of a format-1 model's roles, respelled so that it means what it meant.

    `clock` is the kind of the model's clock. A duration as `start` counted from the first event on a clock of
    durations too, and a lone `m` was minutes.

    >>> from_format_1({"start": "30m", "end": "1d", "every": None, "upcoming": []}, "duration")
    {'start': ['first event', '30min'], 'end': '1d', 'every': None, 'upcoming': []}
    """

    def in_minutes(length: Any) -> Any:
        if isinstance(length, list | tuple):
            return [length[0], in_minutes(length[1])]
        return length.rstrip() + "in" if is_lone_m(length) else length

    state = state | {key: in_minutes(state[key]) for key in ("start", "end", "every") if key in state}
    state["upcoming"] = [[*rule[:2], in_minutes(rule[2]), rule[3]] for rule in state.get("upcoming", ())]
    if clock == "duration" and microseconds(state.get("start")) is not None:
        state["start"] = [FIRST_EVENT, state["start"]]
    return state


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
