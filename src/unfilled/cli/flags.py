"""Groups of flags that several commands share, each defined once as a dataclass."""

import csv
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer
from typer.core import TyperCommand

from unfilled.errors import InputError


class Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where the last would otherwise win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, n_times in Counter(given).items():
            if n_times > 1 and not option.multiple and not option.is_flag:
                raise InputError(
                    f"{option.opts[0]} takes one value, but is given {n_times} times. Give it once."
                )
        return super().parse_args(ctx, args)


def flag(metavar: str, text: str, **rules: Any) -> Any:
    return typer.Option(metavar=f"<{metavar}>", help=text, **rules)


def name_list(values: list[str] | None) -> list[str] | None:
    """The names in a flag that may be repeated, or list them with commas as a CSV line does."""
    return None if not values else [name for row in csv.reader(values, skipinitialspace=True) for name in row]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter of a command whose type is a dataclass by one flag for each of its fields."""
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
    return wrapper
