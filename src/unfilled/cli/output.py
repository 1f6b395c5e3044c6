"""What commands write."""

import contextlib
import io
import itertools
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

from unfilled.cli.flags import flag
from unfilled.data.formats.atomic import is_stream
from unfilled.errors import InputError, printable

_NO_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".html", ".gz", ".zip", ".feather", ".png", ".pdf")


def table_name(path: Path | None) -> Path | None:
    """Refuse a name that promises another format than a table would have."""
    if path is not None and path.suffix.lower() in _NO_TABLES:
        raise InputError(f"A table is written as CSV or Parquet, not as {path.suffix}. End its name in .csv.")
    return path


TableOut = Annotated[
    Path | None, flag("FILE", "A CSV or Parquet file. By default, CSV on stdout.", callback=table_name)
]


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_result(text: str, end: str = "\n") -> None:
    """Write to stdout at once, so that a failure is reported like that of any other output."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:  # As under `head`. Typer ends quietly then.
        raise
    except OSError as error:
        with contextlib.suppress(OSError):
            sys.stdout.close()  # Or Python would try again at exit, and change the exit code.
        raise OSError(error.errno, f"stdout could not be written: {error.strerror}.") from None


def emit(frame: Any, out: Path | None) -> None:
    """Write a table to `out`, or as CSV to stdout."""
    from unfilled.data.formats.writing import csv_text, write_frame

    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # A file's encoding should not depend on the terminal's.
        print_result(csv_text(frame), end="")
    else:
        write_frame(frame, out)
        say(f"Wrote {out}.")


def show(result: Any) -> None:
    """Print a result, with escapes for what the terminal's encoding lacks."""
    text, encoding = str(result), sys.stdout.encoding or "utf-8"
    print_result(text.encode(encoding, "backslashreplace").decode(encoding))


def save_model(estimator: Any, path: Path) -> None:
    estimator.set_params(verbose=None).save(path)
    say(f"Saved {printable(path, 500)}.")


def partial_name(path: Path | None) -> Path | None:
    """A free name beside `path` for what Ctrl-C cut short, such as `risk.interrupted.unfilled`.

    A pipe or a device has none, since whatever reads from it would take the result for a finished one.
    """
    if path is None or is_stream(path := path.expanduser()):
        return None
    marks = itertools.chain(["interrupted"], (f"interrupted-{n}" for n in itertools.count(2)))
    names = (path.with_name(f"{path.stem}.{mark}{path.suffix}") for mark in marks)
    return next(name for name in names if not name.exists())


def stop_with_partial_model(estimator: Any, path: Path | None) -> NoReturn:
    """End a command that Ctrl-C cut short. Its model is saved beside `path`, and never at it."""
    if (name := partial_name(path)) is not None:
        say(f"Interrupted, so {printable(path, 500)} was not written.")
        estimator.set_params(verbose=None).save(name)
        say(f"Saved the best model so far as {printable(name, 500)}.")
    raise KeyboardInterrupt
