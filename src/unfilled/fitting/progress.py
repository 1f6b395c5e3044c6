"""Progress on stderr: a bar in a terminal or notebook, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Report = Callable[[float, str], None]
"""Takes the share of the work that is done, and a few words on where it stands."""

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(title: str, verbose: bool | None) -> Iterator[Report]:
    """Yield a function that reports progress. With `verbose=None`, that shows only where someone is watching."""
    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    if not (watched if verbose is None else verbose):
        yield lambda done, status: None
    elif watched:
        columns = TextColumn(title), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=1.0)
            yield lambda done, status: bar.update(task, completed=done, description=status)
    else:
        yield _lines(title)


def _lines(title: str) -> Report:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def report(done: float, status: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"{title}: {done:.0%}, {status}", file=sys.stderr, flush=True)

    return report
