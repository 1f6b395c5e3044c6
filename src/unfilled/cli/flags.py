"""How flags are declared and parsed, and how a message writes a keyword as its flag."""

import csv
import functools
import inspect
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from unfilled.errors import InputError, in_python, printable

_OTHER_NAMES = {"random_state": "seed"}
"""The keywords whose flags are named otherwise."""


class Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where the last would otherwise win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = [_with_present(*pair) for pair in zip(args, [*args[1:], "--"], strict=False)]
        given: list[Any] = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, n_times in Counter(given).items():
            if n_times > 1 and not option.multiple and not option.is_flag:
                raise InputError(
                    f"{option.opts[0]} takes one value, but is given {n_times} times. Give it once."
                )
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings = getattr(self.callback, "headings", {})
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if row := parameter.get_help_record(ctx):
                sections.setdefault(headings.get(parameter.name, usual), []).append(row)
        _write_sections(sections, formatter)


class Commands(TyperGroup):
    """Lists each command under its heading."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        command: Any
        for name, command in self.commands.items():
            row = (name.ljust(max(map(len, self.commands))), command.get_short_help_str(200))
            sections.setdefault(command.rich_help_panel, []).append(row)
        _write_sections(sections, formatter)


def _write_sections(sections: Mapping[str, list[tuple[str, str]]], formatter: Any) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _with_present(word: str, following: str) -> str:
    """`--now` may stand alone, before another flag or a file."""
    is_alone = following.startswith("--") or "#" in following or os.path.lexists(following)
    return "--now=now" if word == "--now" and is_alone else word


def as_flag(options: Mapping[str, Any], keyword: str, value: Any = None) -> str:
    """A keyword of the library as its flag among `options`, ready to paste. One without a flag stays as in Python."""
    if (option := options.get(_OTHER_NAMES.get(keyword, keyword))) is None:
        return in_python(keyword, value)
    if value is None or isinstance(value, bool):
        return (option.secondary_opts if value is False else option.opts)[0]
    if isinstance(value, dict):
        listed = {key: each if isinstance(each, list) else [each] for key, each in value.items()}
        words = [for_a_shell(f"{key}={','.join(map(str, each))}") for key, each in listed.items()]
    else:
        words = [_word(each, option.multiple) for each in (value if isinstance(value, list) else [value])]
    return " ".join(f"{option.opts[0]} {word}" for word in words)


def _word(value: Any, is_in_list: bool) -> str:
    if not isinstance(value, str):
        return str(value)
    text = printable(value)
    return for_a_shell(f'"{text}"' if is_in_list and "," in text else text)


def for_a_shell(word: str) -> str:
    """The word in quotes: double ones, which every shell takes, unless a shell would change it there."""
    return shlex.quote(word) if re.search(r'["$`!]', word) else f'"{word}"'


def flag(metavar: str, text: str, **rules: Any) -> Any:
    return typer.Option(metavar=f"<{metavar}>", help=text, **rules)


def name_list(values: list[str] | None) -> list[str] | None:
    """The names in a flag that may be repeated, or list them with commas as a CSV line does."""
    return None if not values else [name for row in csv.reader(values, skipinitialspace=True) for name in row]


def column_list(values: list[str]) -> list[str]:
    """A role is mostly one column, so a comma before a space is part of its name, as in `Result, numeric`."""
    return [
        name
        for value in values
        for name in ([value] if re.match(r'[^"]*, ', value) else name_list([value]) or [""])
    ]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter of a command whose type is a dataclass by one flag for each of its fields.

    The class's `HEADINGS` has the title of each section of the help, by the section's first field.
    """
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    flags = [p for p in parameters if p.name not in groups] + [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for group in groups.values()
        for field in fields(group)
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        made = {
            name: group(**{f.name: arguments.pop(f.name) for f in fields(group)})
            for name, group in groups.items()
        }
        command(**made, **arguments)

    wrapper.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
    wrapper.headings = {name: title for group in groups.values() for name, title in _titled(group)}  # type: ignore[attr-defined]
    return wrapper


def _titled(group: Any) -> Iterator[tuple[str, str]]:
    """Each field's name, with the title of its section."""
    title = ""
    for field in fields(group):
        title = group.HEADINGS.get(field.name, title)
        yield field.name, title
