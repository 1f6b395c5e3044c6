"""Sources a block of rows at a time, so that none need fit in memory. Blocks with one `Table.part` are one table."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO, TypeVar

import numpy as np
import polars as pl

from unfilled.data.cells.frames import table_of
from unfilled.data.cells.table import Table
from unfilled.data.formats import databases, files, parquet, paths, registry, sources
from unfilled.data.formats.delimited import OpenQuote
from unfilled.data.formats.files import Content, File
from unfilled.data.formats.header import FileOptions
from unfilled.errors import InputError

CELLS = 8_000_000
"""About how many a block has."""
BYTES = 2**25
"""The same for text."""
_HEAD_LINES = 200
_MOST_RETRIES = 4
_Parsed = TypeVar("_Parsed")


def blocks(source: Any, title: str, options: FileOptions, wanted: Collection[str] = ()) -> Iterator[Table]:
    """`sources.parts`, with those of text, Parquet, databases and lazy frames in blocks. Others come whole."""
    for each, name in sources.titled(source, title):
        if isinstance(each, Iterator) and not hasattr(each, "__arrow_c_stream__"):
            yield from each  # Another reader's blocks.
        elif (query := databases.as_query(each)) is not None:
            with databases.opened(query.url) as database:
                yield from as_one_part(database.blocks(query.sql), "a database")
        elif isinstance(each, File):
            yield from _in_files([each], options, wanted)
        elif isinstance(each, str | os.PathLike):
            found, notes = paths.expand(each)
            yield from sources.of_one_kind(_in_files(found, options, wanted), notes)
        elif isinstance(each, pl.LazyFrame):
            n_rows = max(CELLS // max(len(each.collect_schema()), 1), 1)
            frames = each.collect_batches(chunk_size=n_rows, lazy=True)
            yield from as_one_part((table_of(frame, name) for frame in frames), "a frame")
        else:
            yield from sources.parts(each, name, options, wanted)


def as_one_part(tables: Iterable[Table], form: str) -> Iterator[Table]:
    """Tables of consecutive rows, as the blocks of one."""
    part = object()
    n_before = 0
    for table in tables:
        yield replace(sources.described(table, form), part=part, lines=table.line_numbers + n_before)
        n_before += len(table)


def _in_files(found: list[File], options: FileOptions, wanted: Collection[str]) -> Iterator[Table]:
    small: list[File] = []
    size = 0
    texts = _ManyTexts()
    for file in found:
        own = _of_large(file, options, wanted)
        if small and (own is not None or size > BYTES):
            yield from texts.of(sources.in_files(small, options, wanted))
            small = []
            size = 0
        if own is None:
            small.append(file)
            size += files.size_of(file)
        else:
            yield from own
    yield from texts.of(sources.in_files(small, options, wanted))


class _ManyTexts:
    """Small files with one header are read as one text. This joins those texts, where there were too many for one."""

    def __init__(self) -> None:
        self._last: Table | None = None

    def of(self, tables: Iterable[Table]) -> Iterator[Table]:
        for at, table in enumerate(tables):
            last = None if at else self._last
            is_text = table.separator is not None
            if last is not None and (last.columns, last.separator) == (table.columns, table.separator):
                n_before = int(max(last.line_numbers.max(initial=0), last.sources[-1].before + 1))
                origins = tuple(each._replace(before=each.before + n_before) for each in table.sources)
                table = replace(table, part=last.part, lines=table.line_numbers + n_before, origins=origins)
            elif is_text:
                table = replace(table, part=object())
            self._last = table if is_text else None
            yield table


def _of_large(file: File, options: FileOptions, wanted: Collection[str]) -> Iterator[Table] | None:
    """The blocks of a file that may be large, if its format can be read so."""
    if file.member is None and databases.kind_of(file.path):
        return as_one_part(databases.blocks_in(file), "a database")
    if file.sheet is not None:
        return None
    if (own := parquet.blocks(file, CELLS)) is not None:
        return as_one_part(own, "Parquet")
    if not registry.is_named_as_text(file) or files.size_of(file) <= BYTES:
        return None
    with files.stream(file) as stream:
        head = stream.read(2**16)
    # A line end cannot be found in the bytes of UTF-16.
    return None if b"\0" in head or b"\n" not in head else _of_text(file, options, wanted)


def _of_text(file: File, options: FileOptions, wanted: Collection[str]) -> Iterator[Table]:
    """Each later block is read behind the file's first lines, which show its separator and its header."""

    def parsed(data: bytes) -> Table:
        return sources.in_content(Content(file, options, wanted, data))

    with files.stream(file) as stream:
        head = _head_of(stream, parsed)
        n_head = _n_lines(head)
        n_between = 0
        size = 0
        first = None
        while (block := stream.read(BYTES)) or first is None:
            with _on_lines_after(n_head, n_between, file):
                block, table = _whole_rows(stream, block, lambda rows: parsed(head + rows))
            files.check_expansion(size := size + len(block), files.size_of(file, packed=True), file.name)
            if first is None:
                yield (first := replace(table, part=object()))
                first = replace(first, frame=first.frame.clear(), lines=None)
            else:
                own = table.take(np.flatnonzero(table.line_numbers > n_head))
                frame = pl.DataFrame([own.column(name) for name in first.columns])
                own = replace(first, frame=frame, lines=own.line_numbers + n_between, notes=[], warnings=())
                yield sources.described(own, "text")
            n_between += _n_lines(block)


def _head_of(stream: BinaryIO, parsed: Callable[[bytes], Table]) -> bytes:
    def check_quotes(data: bytes) -> None:
        try:
            parsed(data)
        except OpenQuote:
            raise
        except InputError:  # The first block shows whether that holds with more rows.
            pass

    return _whole_rows(stream, b"".join(stream.readline(BYTES) for _ in range(_HEAD_LINES)), check_quotes)[0]


def _n_lines(data: bytes) -> int:
    """The number of lines, as they are counted in the decoded text."""
    n_returns = data.count(b"\r")
    return data.count(b"\n") + (n_returns and n_returns - data.count(b"\r\n"))


@contextmanager
def _on_lines_after(n_head: int, n_between: int, file: File) -> Iterator[None]:
    """Correct the line in an error, where so many lines of the file were left out after its head."""

    def moved(found: re.Match[str]) -> str:
        return f"{file.name}, line {int(found[1]) + n_between * (int(found[1]) > n_head)}"

    try:
        yield
    except InputError as error:
        raise InputError(re.sub(rf"{re.escape(file.name)}, line (\d+)", moved, str(error))) from None


def _whole_rows(stream: BinaryIO, data: bytes, parse: Callable[[bytes], _Parsed]) -> tuple[bytes, _Parsed]:
    """`data` with the rest of its last row, and what `parse` gives for that.

    An odd number of quotes suggests that a field is open, but a stray one such as in `5'11"` can mislead.
    """
    data += b"" if data.endswith(b"\n") else stream.readline(BYTES)
    if data.count(b'"') % 2:
        data += _to_closing_quote(stream)
    for _ in range(_MOST_RETRIES):
        with suppress(OpenQuote):
            return data, parse(data)
        data += _to_closing_quote(stream)
    return data, parse(data)


def _to_closing_quote(stream: BinaryIO) -> bytes:
    """The next lines, up to one with an odd number of quotes or, failing that, a quarter of a block."""
    lines = []
    size = 0
    while size < BYTES // 4 and (line := stream.readline(BYTES)):
        lines.append(line)
        size += len(line)
        if line.count(b'"') % 2:
            break
    return b"".join(lines)
