"""The flags that name what to predict, and the estimator that goes with it."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

import unfilled as uf
from unfilled.cli.flags import flag, name_list
from unfilled.cli.output import say
from unfilled.errors import InputError, choices, quoted

Horizon = Annotated[str | None, flag("H", "For survival, the time that a risk is about: a number, or as 5y.")]

_ESTIMATORS = {"classify": "Classifier", "regress": "Regressor", "survive": "Survival"}
_NOUNS = {"classification": "classify", "regression": "regress", "survival": "survive"}
_MOST_NUMBERED_CLASSES = 20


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

    def columns(self) -> list[str]:
        return [name for name in (self.target, *(name_list(self.duration) or ()), self.event) if name]


def estimator_for(
    task: str | None, cohort: Any, y: Any, pos_label: str | None, arguments: dict[str, Any]
) -> Any:
    if task is None:
        task = "survive" if isinstance(y, dict) else _task_of(cohort, y)
    if (task := _NOUNS.get(task, task)) not in _ESTIMATORS:
        raise InputError(f"There is no task {quoted(task)}. {choices(task, _ESTIMATORS)}")
    if (task == "survive") != isinstance(y, dict):
        raise InputError(
            "--task survive goes with --duration and --event, and the other tasks with --target."
        )
    if pos_label is not None and task != "classify":
        raise InputError("--pos-label names one of two classes. Leave it out, or pass --task classify.")
    return getattr(uf, _ESTIMATORS[task])(
        **arguments, **({} if pos_label is None else {"pos_label": pos_label})
    )


def _task_of(cohort: Any, target: str) -> str:
    """Numbers are a quantity if they have fractions or are many. Text that is mostly numbers is too."""
    from unfilled.data.cells import Tally
    from unfilled.data.targets import outcome_table

    column = cohort._outcome(target)
    tally = Tally.of(outcome_table(column, cohort).parse(column))
    if not tally.is_numeric or len(tally.numbers) <= 2:
        return "classify"
    if len(tally.numbers) > _MOST_NUMBERED_CLASSES or any("." in number for number in tally.numbers):
        say(f"{quoted(target)} is taken as a quantity. If it is a class, pass --task classify.")
        return "regress"
    say(
        f"{quoted(target)} is taken as {len(tally.numbers)} classes. If it is a quantity, pass --task regress."
    )
    return "classify"
