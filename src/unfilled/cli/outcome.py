"""The flags that name what to predict, and the estimator that goes with it."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

import unfilled as uf
from unfilled.cli.flags import flag, name_list
from unfilled.cli.output import say
from unfilled.errors import InputError

Horizon = Annotated[str | None, flag("H", "For survival, the time that a risk is about: a number, or as 5y.")]


@dataclass(frozen=True)
class Outcome:
    target: Annotated[str | None, flag("COL", "The outcome: a class or a number.")] = None
    duration: Annotated[list[str] | None, flag("COLS", "For survival, when follow-up ended.")] = None
    event: Annotated[str | None, flag("COL", "For survival, whether it ended with the event.")] = None
    event_value: Annotated[list[str] | None, flag("V", "The event's value, if not 1, true or yes.")] = None
    recurrent: Annotated[bool, typer.Option("--recurrent", help="A subject may have the event again.")] = (
        False
    )

    def named(self) -> Any:
        """An estimator's `y`, or `None` if no outcome is named."""
        if not (self.duration or self.event or self.event_value or self.recurrent):
            return self.target
        if self.target is not None or not (self.duration and self.event):
            raise InputError(
                "Name the outcome with --target alone or, for survival, with --duration and --event."
            )
        values = name_list(self.event_value)
        return {
            "time": name_list(self.duration),
            "event": self.event,
            "event_value": values,
            "recurrent": self.recurrent,
        }

    def required(self) -> Any:
        if (y := self.named()) is None:
            raise InputError(
                "Name what to predict with --target, or for survival with --duration and --event."
            )
        return y

    def columns(self) -> list[str]:
        return [name for name in (self.target, *(name_list(self.duration) or ()), self.event) if name]


@dataclass(frozen=True)
class Aim:
    task: Annotated[
        str | None, flag("TASK", "classify, regress or survive. By default the outcome shows.")
    ] = None
    pos_label: Annotated[str | None, flag("LABEL", "Of two classes, the one that metrics are about.")] = None

    def estimator(self, cohort: Any, y: Any, arguments: dict[str, Any]) -> Any:
        from unfilled.estimators.choosing import estimator_type

        kind = estimator_type(self.task, cohort, y, say)
        if (kind is uf.Survival) != isinstance(y, dict):
            raise InputError(
                "--task survive goes with --duration and --event, and the other tasks with --target."
            )
        if self.pos_label is None:
            return kind(**arguments)
        if kind is not uf.Classifier:
            raise InputError("--pos-label names one of two classes. Leave it out, or pass --task classify.")
        return uf.Classifier(pos_label=self.pos_label, **arguments)
