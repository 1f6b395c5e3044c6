"""From a source (a path, a glob, a folder, a frame, or a list of these) to one table."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from unfilled.data.cells.frames import are_records, frame_of, is_frame, table_of
from unfilled.data.cells.table import Origin, Table
from unfilled.data.formats import databases, delimited, header, kinds, paths, registry
from unfilled.data.formats.files import Content, File
from unfilled.data.formats.header import FileOptions
from unfilled.data.formats.stacking import stack
from unfilled.errors import InputError, counted


class _Text(NamedTuple):
    file: File
    content: str
    encoding: str


def load(
    source: Any,
    title: str,
    options: FileOptions,
    wanted: Collection[str] = (),
    prepare: Callable[[Table], Table] = lambda table: table,
    verbatim: Collection[str | None] = (),
    id: str | None = None,
) -> Table:
    """The rows of all that `source` holds. Its first notes, `read`, say what each part was.

    Args:
        wanted: Names that a column gets if it differs only in case or spacing, or is a level of a pandas index.
        prepare: Applied to each part before they are stacked.
        verbatim: See `Table`.
        id: The column whose values are matched between parts, though some have lost their leading zeros.
    """
    found: list[Table] = []
    spellings = set(wanted)
    for part in parts(source, title, options, wanted):
        part = with_options(replace(part.spelled_like(spellings), verbatim=verbatim), options)
        spellings.update(part.columns)
        found.append(prepare(replace(part, header=tuple(part.columns))))
    return stack(found, id)


def listed_in(source: Any) -> list[Any]:
    """One source or several, as a list."""
    return list(source) if isinstance(source, list | tuple) and not are_records(source) else [source]


def parts(source: Any, title: str, options: FileOptions, wanted: Collection[str]) -> Iterator[Table]:
    """The tables that `source` holds, as they are written. They can stand in its place."""
    for each, name in titled(source, title):
        yield from _parts(each, name, options, wanted)


def titled(source: Any, title: str) -> list[tuple[Any, str]]:
    """Each of one source or several, with what messages call it."""
    if not (sources := listed_in(source)):
        raise InputError(f"{title} is an empty list. Give a file or a frame.")
    return [(each, title if len(sources) == 1 else f"{title} ({at})") for at, each in enumerate(sources, 1)]


def with_options(part: Table, options: FileOptions) -> Table:
    """The part with the user's decimal mark and time format.

    A decimal comma is meant for the main file. Beside it, a file of commas without any has decimal points.
    """
    is_exempt = options.is_side and options.decimal == part.separator == "," and not part.shows_commas
    decimal = "." if is_exempt else options.decimal
    return replace(
        part, decimal=decimal or part.decimal, time_format=options.time_format, fitted=options.fitted
    )


def shown(source: Any) -> list[str] | None:
    """The paths in a source as they were given, or `None` if it has a frame or a query."""
    sources = listed_in(source)
    are_paths = all(isinstance(each, str | os.PathLike) and not databases.as_query(each) for each in sources)
    return [str(each) for each in sources] if are_paths else None


def _parts(source: Any, title: str, options: FileOptions, wanted: Collection[str]) -> Iterator[Table]:
    if isinstance(source, Table):
        yield source
    elif isinstance(source, File):
        yield from in_files([source], options, wanted)
    elif (query := databases.as_query(source)) is not None:
        yield described(databases.result_of(query), "a database")
    elif are_records(source):
        yield described(table_of(frame_of(source), title), "records")
    elif isinstance(source, str | os.PathLike):
        found, notes = paths.expand(source)
        yield from of_one_kind(in_files(found, options, wanted), notes)
    elif is_frame(source):
        levels = getattr(getattr(source, "index", None), "names", ())
        if levels := [level for level in levels if level and level in wanted and level not in source.columns]:
            source = source.reset_index(levels)
        yield described(table_of(source, title), "a frame")
    else:
        raise InputError(
            f"{title} must be a path, a Query, a pandas, polars or Arrow frame, or a list of these or of records, "
            f"not {type(source).__name__}."
        )


def of_one_kind(tables: Iterable[Table], notes: list[str]) -> Iterator[Table]:
    """The tables of a folder, of which the first gets these notes. Refuses predictions that lie among data."""
    names: dict[bool, str] = {}
    for part in tables:
        names.setdefault(kinds.are_predictions(part.columns), part.name)
        if len(names) > 1:
            raise InputError(
                f"{names[True]} holds predictions, which would be read as more patients beside {names[False]}. "
                "Move it out of the folder, or name the data with a narrower pattern."
            )
        yield part.noting(*notes)
        notes = []


def in_content(content: Content) -> Table:
    opened = _open(content)
    return opened if isinstance(opened, Table) else _delimited([opened], content.options, content.wanted)


def in_files(found: list[File], options: FileOptions, wanted: Collection[str]) -> Iterator[Table]:
    """The tables in these files.

    Neighbours that begin with the same header are read as one text, which is far quicker for many small ones.
    """
    opened = (_open(Content(file, options, wanted)) for file in found)
    for line, run in groupby(opened, _first_line):
        group: list[Any] = list(run)
        if line is None:
            yield from group
            continue
        first = _delimited(group[:1], options, wanted)
        if len(group) > 1 and _opens_with_header(first, line):
            yield _delimited(group, options, wanted)
        else:
            yield first
            yield from (_delimited([each], options, wanted) for each in group[1:])


def _first_line(opened: Table | _Text) -> str | None:
    """The first line of a text, or all of it if that line is empty; `None` for a table."""
    if isinstance(opened, Table):
        return None
    end = opened.content.find("\n")
    return opened.content[:end] if end > 0 else opened.content


def _opens_with_header(table: Table, line: str) -> bool:
    return len(table.columns) > 1 and all(name in line for name in table.columns)


def _open(content: Content) -> Table | _Text:
    found = registry.read(content)
    return _Text(content.file, *content.decoded) if found is None else described(*found)


def _delimited(texts: list[_Text], options: FileOptions, wanted: Collection[str]) -> Table:
    name = texts[0].file.name
    content = texts[0].content
    befores: Any = [0]
    if len(texts) > 1:
        contents = [each.content.removesuffix("\n") for each in texts]
        befores = accumulate((each.count("\n") + 1 for each in contents), initial=0)
        name = f"{name} and {counted(len(texts) - 1, 'more file')}"
        content = "\n".join(contents)
    origins = tuple(
        Origin(at, each.file.name, "line", each.file.stem) for at, each in zip(befores, texts, strict=False)
    )
    table = header.named(*delimited.split(content, name, origins), options, wanted)
    encodings = " and ".join(sorted({each.encoding for each in texts}))
    return described(table, f"{encodings} text, separated by {table.separator!r}")


def described(table: Table, form: str) -> Table:
    size = f"{counted(len(table), 'row')}, {counted(len(table.columns), 'column')}"
    return replace(table, read=(f"{table.name}: {size} ({form}).",))
