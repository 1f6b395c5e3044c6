"""The readers' keywords as flags, defined once for every command."""

import glob
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import typer

from unfilled.cli.flags import column_list, flag, name_list
from unfilled.cli.output import say
from unfilled.errors import InputError, kw

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="Files, patterns or folders, or a database's table as FILE#TABLE or URL#TABLE: events with --time, else a "
        "table. Or a MEDS folder, or an OMOP database.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]
Several = list[str] | None
Allow = Annotated[Several, flag("WORD", "Overrule the refusal that gives this word. May be repeated.")]

_LISTS = ("outcomes", "include", "exclude", "columns", "at_risk", "split")
_FOR_EVENTS = [
    *"variable value unit static labels start end every day at_risk birth codes".split(),
    *"copies time_format store".split(),
]


@dataclass(frozen=True)
class Reading:
    HEADINGS: ClassVar = {
        "id": "The columns of DATA",
        "static": "Other tables",
        "start": "Samples and prediction times",
        "outcomes": "Variables",
        "copies": "How files are read",
    }

    id: Annotated[Several, flag("COL", "The column that names the subject.")] = None
    id_from_filename: Annotated[
        bool, typer.Option("--id-from-filename", help="Each file is one subject.")
    ] = False
    time: Annotated[Several, flag("COL", "The column of times. Without it, DATA is a table.")] = None
    variable: Annotated[Several, flag("COL", "In long form, the column that names each test.")] = None
    value: Annotated[Several, flag("COL", "In long form, the results. Of several, the first filled.")] = None
    unit: Annotated[Several, flag("COL", "In long form, the column of units.")] = None
    static: Annotated[Several, flag("FILE", "Inputs without a time, one row for each subject.")] = None
    labels: Annotated[Several, flag("FILE", "Outcomes, one row for each sample.")] = None
    split: Annotated[Several, flag("NAME", "Of a MEDS folder: train, tuning or held_out.")] = None
    cohorts: Annotated[Several, flag("FILE", "Of OMOP: the cohort table, if it is apart.")] = None
    schema: Annotated[str | None, flag("NAME", "Of OMOP: the database's schema.")] = None
    start: Annotated[
        str | None, flag("WHEN", "A column, number, date, duration, event:CODE, or COL,SHIFT.")
    ] = None
    end: Annotated[str | None, flag("WHEN", "The prediction time, in the forms of --start.")] = None
    every: Annotated[str | None, flag("LENGTH", "Predict this often, from --start to --end.")] = None
    day: Annotated[float | None, flag("N", "For numeric times, the length of a day: 24 for hours.")] = None
    at_risk: Annotated[Several, flag("COLS", "When follow-up ended. Those gone by --end are left out.")] = (
        None
    )
    group: Annotated[Several, flag("COL", "The patient, where the id is a stay or repeats.")] = None
    birth: Annotated[Several, flag("COL", "The date of birth, which becomes an age.")] = None
    outcomes: Annotated[Several, flag("COLS", "Columns that are outcomes, not inputs.")] = None
    include: Annotated[Several, flag("COLS", "The only variables to use.")] = None
    exclude: Annotated[Several, flag("COLS", "Variables not to use. Here and in --include, * is wild.")] = (
        None
    )
    codes: Annotated[
        Several, flag("FILE", "A table of code, name, and any unit, scale, offset, low, high.")
    ] = None
    names: Annotated[Several, flag("FILE", "A dictionary of what to call each code.")] = None
    missing: Annotated[Several, flag("VALUES", "Values that mean missing: -1,999 or COL=-1,999.")] = None
    copies: Annotated[str | None, flag("WHAT", '"keep" counts each exact copy of an event.')] = None
    on_error: Annotated[
        str | None, flag("WHAT", '"drop" leaves out rows without an id or a readable time.')
    ] = None
    time_format: Annotated[str | None, flag("FORMAT", "For dates in doubt: %d/%m/%y %H:%M, or excel.")] = None
    encoding: Annotated[str | None, flag("NAME", "If not UTF-8, UTF-16 or Windows-1252.")] = None
    decimal: Annotated[str | None, flag("MARK", "The decimal mark, if the file does not show it.")] = None
    header: Annotated[bool | None, typer.Option(help="Whether the first line holds the names.")] = None
    columns: Annotated[Several, flag("NAMES", "Column names for a file without a header.")] = None
    store: Annotated[
        Path | None, flag("FOLDER", "Keep the events there, not in memory, for later runs too.")
    ] = None
    allow: Allow = None

    def sources(self, data: list[str]) -> list[str]:
        """Every file, folder and pattern that is read. Of a MEDS folder, that is its shards."""
        from unfilled.data.readers.meds import is_meds

        if len(data) == 1 and is_meds(data[0]):
            data = [str(Path(glob.escape(data[0]), "data", "**", "*.parquet"))]
        sides = (self.static, self.labels, self.codes, self.names, self.cohorts)
        return [*data, *(source for each in sides for source in each or ())]

    def cohort(
        self, data: list[str], *, like: Any = None, outcomes: Sequence[str] = (), quiet: bool = False
    ) -> Any:
        """Read `data`, with `outcomes` among the outcomes, and say what was read."""
        from unfilled.data.cohort.cohort import data_of
        from unfilled.data.readers.events import read_events
        from unfilled.data.readers.keywords import remembered
        from unfilled.data.readers.meds import is_meds, read_meds
        from unfilled.data.readers.omop.reader import read_omop
        from unfilled.data.readers.omop.tables import is_omop
        from unfilled.data.readers.table import read_rows

        roles = remembered(like)[0]
        given = self._keywords()
        if outcomes:
            given["outcomes"] = list(dict.fromkeys([*given.get("outcomes", roles.outcomes), *outcomes]))
        if len(data) == 1 and is_meds(data[0]):
            cohort = read_meds(data[0], like=like, **given)
        elif self.split:
            raise InputError(
                f"{kw.split} applies to the root of one MEDS folder, with its shards under data/."
            )
        elif len(data) == 1 and not self.time and is_omop(data[0]):
            cohort = read_omop(data[0], like=like, **given)
        elif self.cohorts or self.schema:
            raise InputError(f"{kw.cohorts} and {kw.schema} apply to one whole OMOP database.")
        elif self.time or roles.time:
            cohort = read_events(data, like=like, **given)
        elif for_events := [name for name in _FOR_EVENTS if name in given]:
            raise InputError(
                f"{kw(for_events[0])} applies to events. Name the column of times with {kw.time}."
            )
        else:
            cohort = read_rows(data, like=like, **given)
        for note in () if quiet else data_of(cohort).notes.quiet:
            say(note)
        return cohort

    @property
    def allowed(self) -> list[str] | None:
        return words_of(self.allow)

    def _keywords(self) -> dict[str, Any]:
        from unfilled.data.cells.roles import FILENAME
        from unfilled.data.readers.keywords import ONE_COLUMN

        given = {name: value for name, value in asdict(self).items() if value is not None and name != "allow"}
        given |= {name: name_list(given[name]) for name in _LISTS if name in given}
        given |= {name: column_list(given[name]) for name in ONE_COLUMN if name in given}
        given |= {name: _anchor(given[name]) for name in ("start", "end") if name in given}
        if given.pop("id_from_filename"):
            given["id"] = [FILENAME, *given.get("id", ())]
        return given | ({"missing": _missing(self.missing)} if self.missing else {})


def words_of(allow: Several) -> list[str] | None:
    """The words of --allow. One may be a name with a comma, so each counts both whole and as a list."""
    return list(dict.fromkeys([*(allow or ()), *(name_list(allow) or ())])) or None


def _anchor(text: str) -> Any:
    """`Jan 31, 2024` is one date."""
    parts = [text] if re.search(r"\d, \d{4}\b", text) else name_list([text]) or [text]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _missing(texts: list[str]) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {}
    for name, _, values in (text.rpartition("=") for text in texts):
        found.setdefault(name or None, []).extend(name_list([values]) or ())
    return found
