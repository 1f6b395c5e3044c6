"""The readers' keywords as flags, defined once for every command."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from unfilled.cli.flags import flag, name_list
from unfilled.cli.output import say
from unfilled.errors import InputError

Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A text, ARFF or Parquet file: events with --time, else a table."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]

_FOR_EVENTS = ("time", "variable", "value", "static", "labels", "start", "end", "at_risk", "time_format")


@dataclass(frozen=True)
class Reading:
    id: Annotated[str | None, flag("COL", "The column that names the subject.")] = None
    time: Annotated[str | None, flag("COL", "The column of times. Without it, DATA is a table.")] = None
    variable: Annotated[str | None, flag("COL", "In long form, the column that names each test.")] = None
    value: Annotated[str | None, flag("COL", "In long form, the column of results.")] = None
    static: Annotated[Path | None, flag("FILE", "Inputs without a time, one row for each subject.")] = None
    labels: Annotated[Path | None, flag("FILE", "Outcomes, one row for each sample.")] = None
    start: Annotated[str | None, flag("WHEN", "A column, number, date, duration, or COL,SHIFT.")] = None
    end: Annotated[str | None, flag("WHEN", "The prediction time, in the forms of --start.")] = None
    at_risk: Annotated[list[str] | None, flag("COLS", "Keep those whom it shows followed past --end.")] = None
    group: Annotated[str | None, flag("COL", "The patient, where the id is a stay or repeats.")] = None
    outcomes: Annotated[list[str] | None, flag("COLS", "Columns that are outcomes, not inputs.")] = None
    include: Annotated[list[str] | None, flag("COLS", "The only variables to use.")] = None
    exclude: Annotated[list[str] | None, flag("COLS", "Variables not to use.")] = None
    time_format: Annotated[str | None, flag("FORMAT", "For dates that are not ISO: %d/%m/%Y %H:%M.")] = None
    encoding: Annotated[str | None, flag("NAME", "If not UTF-8, UTF-16 or Windows-1252.")] = None
    decimal: Annotated[str | None, flag("MARK", "The decimal mark, if the file does not show it.")] = None
    header: Annotated[bool | None, typer.Option(help="Whether the first line holds the names.")] = None
    columns: Annotated[list[str] | None, flag("NAMES", "Column names for a file without a header.")] = None

    def files(self, data: Path) -> list[Path | None]:
        return [data, self.static, self.labels]

    def cohort(
        self, data: Path, *, like: Any = None, outcomes: Sequence[str] = (), quiet: bool = False
    ) -> Any:
        """Read `data`, with `outcomes` among the outcomes, and say what was read."""
        from unfilled.io.events import read_events
        from unfilled.io.keywords import remembered
        from unfilled.io.table import read_rows

        roles = remembered(like)[0]
        given = {name: value for name, value in asdict(self).items() if value is not None}
        given |= {
            name: name_list(given[name])
            for name in ("outcomes", "include", "exclude", "columns", "at_risk")
            if name in given
        }
        given |= {name: _anchor(given[name]) for name in ("start", "end") if name in given}
        if outcomes:
            given["outcomes"] = list(dict.fromkeys([*given.get("outcomes", roles.outcomes), *outcomes]))
        if self.time or roles.time:
            cohort = read_events(data, like=like, **given)
        elif for_events := [name for name in _FOR_EVENTS if name in given]:
            raise InputError(f"{for_events[0]}= applies to events. Name the column of times with time=.")
        else:
            cohort = read_rows(data, like=like, **given)
        for note in () if quiet else cohort._samples.notes.quiet:
            say(note)
        return cohort


def _anchor(text: str) -> Any:
    parts = name_list([text]) or [text]
    return parts[0] if len(parts) == 1 else tuple(parts)
