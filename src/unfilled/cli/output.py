"""What commands write."""

import contextlib
import io
import itertools
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

from unfilled.cli.flags import flag
from unfilled.cli.guard import check_outputs
from unfilled.data.formats import kinds
from unfilled.data.formats.atomic import is_stream
from unfilled.errors import InputError, printable

_NO_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".html", ".gz", ".zip", ".feather", ".png", ".pdf")


def table_name(path: Path | None) -> Path | None:
    """Refuse a name that promises another format than a table would have."""
    if path is not None and path.suffix.lower() in _NO_TABLES:
        raise InputError(f"A table is written as CSV or Parquet, not as {path.suffix}. End its name in .csv.")
    return path


ResultOut = Annotated[Path | None, flag("FILE", "A table (.csv, .parquet) or a plot (.png, .svg, .pdf).")]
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
    text = str(result)
    encoding = sys.stdout.encoding or "utf-8"
    print_result(text.encode(encoding, "backslashreplace").decode(encoding))


def check_result_out(out: Path | None, table: kinds.Kind, sources: list[str], *models: Path) -> None:
    """Check `out` as a picture or as this kind of `table`, whichever its name asks for."""
    if out is None:
        return
    is_picture = out.suffix.lower() in kinds.PICTURE.suffixes
    check_outputs({"--out": (out, kinds.PICTURE if is_picture else table)}, sources, models)
    if not is_picture and not is_stream(out) and out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(
            "--out must end in .csv or .parquet for a table, or in .png, .svg or .pdf for a plot."
        )


def write_result(result: Any, out: Path | None) -> None:
    """Print a result, and write its plot or its table to any `out`."""
    show(result)
    if out is not None and out.suffix.lower() in kinds.PICTURE.suffixes:
        result.plot(out)
        say(f"Wrote {out}.")
    elif out is not None:
        frame = result.to_frame()
        if out.suffix.lower() != ".parquet":  # A CSV file holds no lists.
            frame = frame.drop("without", strict=False)
            frame = frame.with_columns(each.list.join(", ") for each in frame if each.dtype.is_nested())
        emit(frame, out)


def members_text(estimator: Any) -> str:
    """The table of an ensemble's members, under a heading."""
    from unfilled.report.text import text_table

    members = estimator.members_
    rows = [
        [f"{x:.3f}" if isinstance(x, float) else str(x or "") for x in row] for row in members.iter_rows()
    ]
    return f"Its members, on held-out data:\n\n{text_table([members.columns, *rows], '<>>>>>')}\n"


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
