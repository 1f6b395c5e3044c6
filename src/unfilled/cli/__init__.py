"""The command line. Results go to stdout, progress and warnings to stderr, and a user's mistake exits 2.

A failed write exits 1, and Ctrl-C exits 130. Commands import the library only when they run, so that
`--help` is quick.
"""

import io
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import typer

from unfilled.cli import adjust, demo, evaluate, evidence, explain, fit, live, predict, select
from unfilled.cli.flags import Command, Commands, as_flag
from unfilled.errors import KEYWORD_SPELLING, DataWarning, InputError
from unfilled.fitting.team import place
from unfilled.version import __version__

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start here": [demo.demo, predict.inspect, fit.fit, predict.predict, evaluate.evaluate],
    "Choose a model": [select.compare, select.tune, adjust.threshold],
    "Explain": [explain.explain, explain.curve, evidence.effect, evidence.equation, fit.cluster],
    "Evidence for a paper": [evidence.sample_size, evidence.stability, evaluate.robustness],
    "Move to another site": [adjust.recalibrate, adjust.update],
    "Run a silent trial": [live.serve, live.monitor],
}
for _heading, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(cls=Command, rich_help_panel=_heading)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"unfilled {__version__}")
        raise typer.Exit


@app.callback()
def _unfilled(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    """Predict from data with gaps, without imputing. Start with: unfilled demo"""
    commands = context.command.commands.values()  # type: ignore[attr-defined]
    options = {each.name: each for command in commands for each in command.params if each.opts[0][0] == "-"}
    context.call_on_close(partial(KEYWORD_SPELLING.reset, KEYWORD_SPELLING.set(partial(as_flag, options))))
    if place().size > 1 and context.invoked_subcommand != "fit":
        raise InputError(f"Only fit runs under torchrun. Run {context.invoked_subcommand} without it.")


def _show_warning(shown: set[str], message: Any, *details: Any) -> None:
    """Print each warning once, though folds and the final fit may all give it."""
    if (text := str(message)) not in shown:
        shown.add(text)
        print(f"warning: {text}", file=sys.stderr)


def _without_urls(error: object, arguments: list[str] | None) -> str:
    """The message without any URL that was given in place of a path, since that may hold a password."""
    message = str(error)
    for word in sys.argv[1:] if arguments is None else arguments:
        if url := re.search(r"\w[\w+]+://.*", word, re.DOTALL):
            for form in (url[0], str(Path(url[0])), str(Path(url[0]).parent)):
                message = message.replace(str(InputError(form)), "(a URL)").replace(form, "(a URL)")
    return message


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = partial(_show_warning, set())
        try:
            with ExitStack() as stack:
                if place().rank:  # The first process speaks for all.
                    stack.enter_context(redirect_stdout(io.StringIO()))
                    stack.enter_context(redirect_stderr(io.StringIO()))
                app(arguments, prog_name="unfilled")
        except KeyboardInterrupt:  # Typer does this itself, but only once it has built the commands.
            sys.exit(130)
        except InputError as error:
            print(f"error: {_without_urls(error, arguments)}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            cause = error.strerror if error.strerror and error.filename is None else error
            print(f"error: {_without_urls(cause, arguments)}", file=sys.stderr)
            sys.exit(1)
