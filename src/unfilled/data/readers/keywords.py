"""From a reader's keywords, and those that a model remembers, to roles."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.clock import Clock, microseconds, plain_number, storable
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.patterns import is_event, matching
from unfilled.data.cells.results import unit_key
from unfilled.data.cells.roles import FILENAME, Anchor, Code, Roles
from unfilled.data.cells.table import Table, name_key
from unfilled.data.cohort.selection import check_known
from unfilled.data.cohort.timing import Timing
from unfilled.data.formats import sources
from unfilled.data.formats.header import FileOptions
from unfilled.errors import InputError, kw, listed, quoted

SOURCES = ("source", "static", "labels", "codes", "names")
FILE_KEYWORDS = ("encoding", "decimal", "header", "columns")
_CODE_WORDS = ("code", "item ?id", "concept id", r"icd\w* code", "variable", r"\w+ code")
_NAME_WORDS = (
    "name",
    "label",
    "concept name",
    "short title",
    "long title",
    "title",
    "description",
    r"\w+ name",
)
ONE_COLUMN = ("id", "time", "variable", "value", "unit", "group", "birth")


class Remembered(NamedTuple):
    """What a reader takes from the model in `like=`."""

    roles: Roles
    kinds: dict[str, str]
    """The type of each column or code that the model's variables come from."""
    timings: dict[str, Timing | None]
    """How each of those was timed in training; `None` where the model does not say."""
    clock: Clock | None


def remembered(like: Any) -> Remembered:
    """What a fitted model remembers of its data; nothing for `None`."""
    if like is None:
        return Remembered(Roles(), {}, {}, None)
    if not hasattr(like, "__unfilled_reading__"):
        raise InputError(
            f"{kw.like} takes a fitted model, such as load(path) gives, not {type(like).__name__}."
        )
    roles, vocabulary, clock = like.__unfilled_reading__()
    timings = {variable.source: variable.timing for variable in vocabulary.variables}
    return Remembered(roles, vocabulary.kinds, timings, clock)


def roles_from(inherited: Roles, keywords: Mapping[str, Any]) -> Roles:
    """`inherited`, with each keyword that is a role, and is not `None`, in its place."""
    stated = {name: value for name, value in keywords.items() if name not in (*SOURCES, *FILE_KEYWORDS)}
    given = {name: _as_role(name, value) for name, value in stated.items() if value is not None}
    merges = {name: value for name, value in given.items() if isinstance(value, _Alternatives)}
    merged = {role: several.name(role) for role, several in merges.items()}
    replaced = [getattr(inherited, role) for role in given]
    kept = [(name, columns) for name, columns in inherited.alternatives if name not in replaced]
    alternatives = (*kept, *((merged[role], tuple(several)) for role, several in merges.items()))
    if "at_risk" in given:  # The end of follow-up is no input, even where it no longer selects.
        outcomes = given.get("outcomes", inherited.outcomes)
        given["outcomes"] = tuple(dict.fromkeys([*outcomes, *inherited.at_risk]))
    if "outcomes" in given:  # An Event is looked up when it is needed.
        given["outcomes"] = tuple(name for name in given["outcomes"] if not is_event(name))
    given.update(merged)
    return replace(inherited, **given, alternatives=alternatives)


def file_options(fitted: Roles, given: dict[str, Any], kinds: Mapping[str, str] | None = None) -> FileOptions:
    """The options for reading a file, from those of the keywords that describe one."""
    own = {name: given.get(name) for name in FILE_KEYWORDS}
    columns = None if own["columns"] is None else names(own["columns"])
    own |= {"columns": columns, "time_format": given.get("time_format")}
    return FileOptions(**own, fitted=fitted, kinds=kinds or {})  # type: ignore[arg-type]


def with_codes_of(roles: Roles, given: dict[str, Any], known: Collection[str], glossary: Glossary) -> Roles:
    """The roles in which a title in `include` or `exclude` has become its codes, and which know their `literal`."""

    def coded(keyword: str) -> Any:
        own = getattr(roles, keyword)
        if given.get(keyword) is None or not glossary.names:
            return own
        found = (
            [name] if matching(name, known) else glossary.codes_of(name, known) or [name] for name in own
        )
        return tuple(code for each in found for code in each)

    roles = replace(roles, include=coded("include"), exclude=coded("exclude"))
    written = (*(roles.include or ()), *roles.exclude, *(row.code for row in roles.codes))
    literal = [*roles.literal, *(name for name in written if "*" in name and name in known)]
    return replace(roles, literal=tuple(dict.fromkeys(literal)))


def check_given(given: dict[str, Any], roles: Roles, inherited: Roles, known: list[str]) -> None:
    """Refuse a name that the user gave and the data lacks. Those that a model remembers may be absent."""
    asked = {name: getattr(roles, name) for name in ("outcomes", "include", "exclude", "at_risk")}
    asked |= {role: roles.columns_of(getattr(roles, role)) for role in ONE_COLUMN}
    asked |= {role: dict(roles.alternatives).get(getattr(roles, role)) for role in ("start", "end")}
    asked["missing"] = tuple(name for name, _ in roles.missing if name is not None)
    asked = {name: value for name, value in asked.items() if given.get(name) is not None}
    asked["id"] = tuple(name for name in asked.get("id", ()) if name != FILENAME)
    check_known(asked, [*known, *inherited.outcomes])


def names(value: Any) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(str(name).strip() for name in (value if is_several else [value]))


class _Alternatives(tuple[str, ...]):
    """The columns of one role."""

    def name(self, role: str) -> str:
        """The name under which the columns are merged. An id keeps a plain name, which results show."""
        columns = [column for column in self if column != FILENAME]
        return (columns or ["id"])[0] if role == "id" else " or ".join(columns)


def _as_role(keyword: str, value: Any) -> Any:
    if keyword in ("outcomes", "include", "exclude", "at_risk"):
        return () if keyword == "at_risk" and isinstance(value, str) and not value else names(value)
    if keyword in ("start", "end"):
        return _anchor(keyword, value)
    if keyword == "every" and (value := storable(given := value)) is None and given != "":
        raise InputError(
            f'{kw.every} takes a duration such as "4h", or a number for numeric times, not {given!r}.'
        )
    if keyword == "day" and (value := plain_number(value) or 0) <= 0:
        raise InputError(
            f"{kw.day} takes the length of a day in the unit of the times, such as 24 for hours."
        )
    if keyword == "missing":
        pairs = value.items() if isinstance(value, Mapping) else [(None, value)]
        return tuple((name and str(name).strip(), each) for name, values in pairs for each in names(values))
    if keyword == "on_error" and value not in ("raise", "drop"):
        raise InputError(f'on_error must be "raise" or "drop", not {value!r}.')
    if keyword == "copies" and value not in ("once", "keep"):
        raise InputError(f'copies must be "once" or "keep", not {value!r}.')
    if keyword not in ONE_COLUMN:
        return value
    columns = value if isinstance(value, list | tuple) else [value]
    if not columns or not all(isinstance(column, str | int) for column in columns):
        raise InputError(f"{kw(keyword)} takes the name of a column, or a list of names, not {value!r}.")
    if FILENAME in columns and keyword != "id":
        raise InputError(f"FILENAME can be the id, but not the {keyword}. Name a column.")
    return _Alternatives(names(columns)) if len(columns) > 1 or FILENAME in columns else names(columns)[0]


def _anchor(keyword: str, value: Any) -> Anchor | _Alternatives:
    """An anchor in a form that a model file can hold."""
    if isinstance(value, tuple | list) and value and all(_is_name(each) for each in value):
        if len(value) > 1 and any(map(is_event, value)):
            raise InputError(
                f"{kw(keyword)} takes one Event. Cover several codes with * or, by one name, with {kw.codes}."
            )
        return _Alternatives(names(value)) if len(value) > 1 else names(value)[0]
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        shift = _anchor(keyword, value[1])
        if not isinstance(shift, tuple):
            return value[0].strip(), shift
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]"))
    if isinstance(value, dt.date):
        return value.isoformat()
    if (length := storable(value)) is not None:
        return length
    raise InputError(
        f'{kw(keyword)} takes a column, a number, a date, a duration or a pair such as ("admitted", "-24h"), '
        f"not {value!r}."
    )


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and microseconds(value) is None and plain_number(value) is None


def read_codes(source: Any, options: FileOptions) -> tuple[Code, ...]:
    """The distinct rows of the table in `codes=`. A dict is from code to name."""
    if isinstance(source, Mapping):
        source = pl.DataFrame({"code": map(str, source), "name": map(str, source.values())}, strict=False)
    options = options.for_side_tables()
    table = sources.load(source, "The codes table", options, Code._fields, verbatim=["code"])
    if len(table.columns) == 2 and "code" not in table.columns:
        table = table.renamed(dict(zip(table.columns, Code._fields, strict=False)))
    if not {"code", "name"} <= set(table.columns) or not len(table):
        raise InputError(
            f'{table.name} needs rows under the columns "code" and "name", and may have "unit", "scale", "offset", '
            f'"low" and "high". It has {listed(table.columns)}.'
        )
    fields = {name: _field(table, name) for name in Code._fields if name in table.columns}
    rows: dict[tuple[str, str], Code] = {}
    for at, values in enumerate(pl.DataFrame(fields).iter_rows(named=True)):
        row = Code(**{name: value for name, value in values.items() if value is not None})
        if row.low is not None and row.high is not None and row.low > row.high:
            raise InputError(f"{table.where(at)}: low is above high. Correct them.")
        if rows.setdefault((row.code, unit_key(row.unit)), row) != row:
            raise InputError(
                f"{table.where(at)}: code {quoted(row.code)} already has a different row. Keep one."
            )
    return tuple(rows.values())


def read_names(source: Any, options: FileOptions) -> Glossary:
    """The dictionaries in `names=`: tables with a column of codes and one of their names, or dicts."""
    found: dict[str, str] = {}
    for each in sources.listed_in(source):
        if isinstance(each, Mapping):
            found |= {str(code): str(name) for code, name in each.items()}
            continue
        table = sources.load(each, "The names table", options.for_side_tables())
        code, name = (
            next(
                (
                    column
                    for word in words
                    for column in table.columns
                    if re.fullmatch(word, name_key(column))
                ),
                None,
            )
            for words in (_CODE_WORDS, _NAME_WORDS)
        )
        code, name = table.columns if len(table.columns) == 2 and None in (code, name) else (code, name)
        if code is None or name is None:
            raise InputError(
                f"{table.name} has {listed(table.columns)}, and it is not evident which are the codes and their names. "
                'Call those "code" and "name".'
            )
        keys, which = ids.keys_of(table, code, "variable", needed=False)
        pairs = zip(which.tolist(), cells.tidied(table.column(name).cast(pl.String)), strict=True)
        spelled = keys.to_list()
        found |= {spelled[at]: title for at, title in pairs if at >= 0 and title}
    return Glossary(found)


def _field(table: Table, name: str) -> pl.Series:
    column = table.column(name)
    if name == "unit":
        return cells.stripped(column.cast(pl.String))
    if name in ("code", "name"):
        keys, which = ids.keys_of(table, name, "variable", needed=False)
        if (which < 0).any():
            raise InputError(f"{table.where(int(which.argmin()))}: the {name} is empty. Fill it in.")
        return keys.gather(which)
    parsed = table.parse(column)
    is_wrong = parsed["word"].str.contains(r"\D") | column.cast(pl.String).str.contains(cells.FAILED_FORMULA)
    if name in ("scale", "offset"):
        is_wrong |= parsed["number"].is_infinite()
    if len(wrong := is_wrong.arg_true()):
        raise InputError(
            f"{table.where(wrong[0])}: {name} is {quoted(column[wrong[0]])}. Write it as a number."
        )
    return parsed["number"].replace([float("inf"), -float("inf")], None)
