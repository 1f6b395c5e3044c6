"""What commands write."""

import contextlib
import io
import itertools
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

from unfilled.cli.flags import flag, for_a_shell
from unfilled.data.formats.atomic import is_stream
from unfilled.errors import InputError, printable

_TEXT = r'"[^"]*"'
_KEYWORD = re.compile(
    rf"{_TEXT}|(?<![\w-])(?P<keyword>[a-z]+(?:_[a-z]+)*)="
    rf"(?:(?P<texts>{_TEXT}|\[{_TEXT}(?:, {_TEXT})*\])|(?P<truth>True|False)"
    rf"|\{{(?P<key>{_TEXT}): (?P<values>\[[^\]]*\]|[^}}]*)\}}|(?=(?P<number>-?\d)))?"
)
_OF_NAMES = "id time variable value unit group birth at_risk outcomes include exclude categorical".split()
"""The keywords whose flags part names at commas."""

_NO_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".html", ".gz", ".zip", ".feather", ".png", ".pdf")


def table_name(path: Path | None) -> Path | None:
    """Refuse a name that promises another format than a table would have."""
    if path is not None and path.suffix.lower() in _NO_TABLES:
        raise InputError(f"A table is written as CSV or Parquet, not as {path.suffix}. End its name in .csv.")
    return path


TableOut = Annotated[
    Path | None, flag("FILE", "A CSV or Parquet file. By default, CSV on stdout.", callback=table_name)
]


def as_flags(message: str) -> str:
    """A message of the library, with its keywords written as flags. Quoted text is the user's, and stays.

    >>> as_flags('"a=b" is bad. Pass time_format=, or window="all".')
    '"a=b" is bad. Pass --time-format, or --window "all".'
    >>> as_flags('Pass time=["a", "b"], or missing={"age": [-9, 999]}.')
    'Pass --time "a" --time "b", or --missing "age=-9,999".'
    """

    message = message.replace("id=uf.FILENAME", "--id-from-filename")

    def written(match: re.Match[str]) -> str:
        if match["keyword"] is None or message[match.end() :].startswith("model"):
            return match[0]
        name = ("--no-" if match["truth"] == "False" else "--") + match["keyword"].replace("_", "-")
        if match["texts"]:
            texts = re.findall(_TEXT, match["texts"])
            is_parted = match["keyword"] in _OF_NAMES
            words = (text if is_parted and "," in text else text[1:-1] for text in texts)
            return " ".join(f"{name} {for_a_shell(word)}" for word in words)
        if match["key"]:
            values = match["values"].strip("[]").replace('"', "").replace(", ", ",")
            return f"{name} " + for_a_shell(f"{match['key'][1:-1]}={values}")
        return name + (" " if match["number"] else "")

    return _KEYWORD.sub(written, message)


def say(message: str, *, verbatim: bool = False) -> None:
    print(message if verbatim else as_flags(message), file=sys.stderr)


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
        say(f"Wrote {out}.", verbatim=True)


def show(result: Any) -> None:
    """Print a result, whose notes may name keywords."""
    if hasattr(result, "notes"):
        result = replace(result, notes=tuple(map(as_flags, result.notes)))
    text, encoding = str(result), sys.stdout.encoding or "utf-8"
    print_result(text.encode(encoding, "backslashreplace").decode(encoding))


def save_model(estimator: Any, path: Path) -> None:
    estimator.set_params(verbose=None).save(path)
    say(f"Saved {printable(path, 500)}.", verbatim=True)


def was_interrupted(estimator: Any) -> bool:
    """Whether Ctrl-C ended its fit, which then keeps the best model so far and raises nothing."""
    return estimator._fitted.history.stopped == "interrupted"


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
        say(f"Interrupted, so {printable(path, 500)} was not written.", verbatim=True)
        estimator.set_params(verbose=None).save(name)
        say(f"Saved the best model so far as {printable(name, 500)}.", verbatim=True)
    raise KeyboardInterrupt
