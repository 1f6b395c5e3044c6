"""The rows of the events on disk, as they were written, in buckets by subject.

Three selections of them can be read, each as the list of the source's parts, with only some rows in each:

- A *piece* has all the rows of some subjects. Pieces are made into observations one at a time.
- The *witnesses* are a few rows of every kind, such as each code in each unit, and some from everywhere. Every piece
  comes with them, so that it is read as the whole would be.
- The *outline* has the rows that samples are made from: some of each subject, and those of outcomes, births and
  each `Event`. It comes with the witnesses too.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import cells, ids
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.notes import summed_notes
from unfilled.data.cells.patterns import is_event, matches, pattern_of
from unfilled.data.cells.roles import Roles, unshifted
from unfilled.data.cells.table import Origin, Table, name_key
from unfilled.data.cohort import ragged
from unfilled.data.formats import blocks
from unfilled.data.formats.header import FileOptions
from unfilled.data.formats.stacking import end_to_end
from unfilled.data.readers import role_columns
from unfilled.data.readers.births import MEDS_BIRTH
from unfilled.data.readers.event_inputs import filled
from unfilled.data.readers.side_tables import UNDATED, WITNESS
from unfilled.errors import counted

CELLS_IN_A_PIECE = 12_000_000
_N_BUCKETS = 1_024
_ROW, _LINE, _SUBJECT, _BUCKET = _OWN = "<row>", "<line>", "<subject>", "<bucket>"
_MOST_OF_A_KIND = 32
_SPREAD_OVER_A_PART = 2_000
_WITNESS_CELLS = 1_000_000
"""About how many there may be, by kind and again by place."""
_N_READ = re.compile(r"^.*: ([\d,]+) rows?(?=, )")
_MOST_VALUES = 8
"""Of a column that should have one value for each subject. More are needed only to pass over those that are gaps."""


@dataclass(eq=False)
class _Part:
    """One table of the source."""

    first: Table
    """Its first block, without the rows."""
    n_read: int = 0
    """How many rows its blocks were read with, before a reader left any out."""
    n_rows: int = 0
    origins: dict[Origin, None] = field(default_factory=dict)
    notes: list[list[str]] = field(default_factory=list)
    waiting: list[pl.DataFrame] = field(default_factory=list)
    files: list[tuple[Path, pl.Schema]] = field(default_factory=list)
    witnesses: pl.DataFrame = field(default_factory=pl.DataFrame)

    def rows(self, which: pl.Expr, is_wanted: Callable[[str], bool] = lambda name: True) -> pl.DataFrame:
        """Some rows, with some of their columns and ours."""
        columns = [at for at, name in enumerate(self.files[0][1]) if name in _OWN or is_wanted(name)]
        alike = ([path for path, _ in own] for _, own in groupby(self.files, lambda each: each[1]))
        scans = (pl.scan_parquet(own, glob=False, hive_partitioning=False) for own in alike)
        return end_to_end(
            [scan.filter(which).select(pl.nth(columns)).collect() for scan in scans], self.first.name
        )

    def at(self, rows: np.ndarray) -> pl.DataFrame:
        """The rows with these numbers, in order."""
        return cells.compacted(
            self.rows(pl.col(_ROW).is_in(pl.Series(rows, dtype=pl.Int64).implode())).sort(_ROW)
        )

    def table(self, frames: list[pl.DataFrame]) -> Table:
        """The part with these of its rows. Those of each of its files lie together."""
        first = self.first
        frame = end_to_end(frames, self.first.name)
        frame = frame.sort(_ROW) if len(self.origins) > 1 else frame
        name = re.sub(r"[\d,]+ more files?$", counted(len(self.origins) - 1, "more file"), first.name)
        described = f"{name}: {counted(self.n_read, 'row')}"
        return replace(
            first,
            frame=pl.DataFrame([column for column in frame if column.name not in _OWN]),
            name=name,
            lines=frame[_LINE].to_numpy(),
            origins=tuple(self.origins),
            read=tuple(_N_READ.sub(lambda _: described, line) for line in first.read),
            notes=summed_notes(self.notes),
        )


class Spill:
    def __init__(self, tables: Iterable[Table], roles: Roles, folder: Path) -> None:
        """Write the blocks of a source into the folder."""
        self._roles = roles
        self._folder = folder
        self._parts: dict[Hashable, _Part] = {}
        self._cells = np.zeros(_N_BUCKETS, dtype=np.int64)
        self._kinds = pl.DataFrame(schema={"kind": pl.UInt64, "part": pl.Int32, _ROW: pl.Int64})
        self._n_waiting = 0
        for table in tables:
            self._add(table)
        self._write()

    @property
    def glossary(self) -> Glossary:
        return Glossary.merged(part.first.glossary for part in self._parts.values())

    def witnesses(self) -> list[Table]:
        return [part.table([_marked(part.witnesses, True)]) for part in self._parts.values()]

    def pieces(self, numbers: Collection[int] | None = None) -> Iterator[list[Table]]:
        """Each piece, or those with these numbers. The witnesses of other subjects have the mark `WITNESS`."""
        for is_own in (each for at, each in enumerate(self._ranges()) if numbers is None or at in numbers):
            yield [
                part.table([_marked(part.rows(is_own), None), _marked(part.witnesses.filter(~is_own), True)])
                for part in self._parts.values()
            ]

    def outline(self, glossary: Glossary, kept: Callable[[list[Table]], pl.Series] | None) -> list[Table]:
        """The outline. This comes first, since it finds the witnesses too.

        If the reader drops rows, none of those may stand for its subject. `kept` then takes a piece, and gives
        the column `WITNESS` of its other rows.
        """
        parts, is_needed = list(self._parts.values()), _NeededRows(self._roles, glossary)
        found = [[rows] for rows in self._witness_rows()]
        witnesses = [part.at(own[0]) for part, own in zip(parts, found, strict=True)] if kept else []

        def piece(is_own: pl.Expr) -> list[pl.DataFrame]:
            if kept is None:
                return [part.rows(is_own, is_needed.looks_at) for part in parts]
            numbers = [(pl.col(_ROW) * len(parts) + at).alias(WITNESS) for at in range(len(parts))]
            frames = [part.rows(is_own) for part in parts]
            tables = [
                part.table([each.with_columns(number) for each in (frame, others.filter(~is_own))])
                for part, frame, others, number in zip(parts, frames, witnesses, numbers, strict=True)
            ]
            left = kept(tables).implode()
            return [frame.filter(number.is_in(left)) for frame, number in zip(frames, numbers, strict=True)]

        def pieces() -> Iterator[list[pl.DataFrame]]:
            return map(piece, self._ranges())

        if any(name in part.first.columns for part in parts for name in self._roles.outcomes):
            for frames in pieces():
                is_needed.find_changing(frames)
        for frames in pieces():
            for own, frame, mask in zip(found, frames, is_needed(frames), strict=True):
                own.append(frame[_ROW].to_numpy()[mask])
        tables = []
        for part, own in zip(parts, found, strict=True):
            frame = part.at(np.concatenate(own))
            part.witnesses = frame.filter(np.isin(frame[_ROW], own[0]))
            tables.append(part.table([frame]))
        return tables

    def remove(self) -> None:
        for path, _ in (file for part in self._parts.values() for file in part.files):
            path.unlink()

    def _ranges(self) -> list[pl.Expr]:
        each = ragged.chunks(self._cells, CELLS_IN_A_PIECE)
        return [pl.col(_BUCKET).is_between(own.start, own.stop - 1) for own in each if self._cells[own].any()]

    def _add(self, table: Table) -> None:
        key = table.part or object()
        if key not in self._parts:
            self._parts[key] = _Part(replace(table, frame=table.frame.clear(), lines=None))
        part = self._parts[key]
        n_at_once = max(blocks.CELLS // table.frame.width, 1)
        part.origins |= dict.fromkeys(table.sources)
        part.notes.append(table.notes)
        part.n_read += sum(
            int(found[1].replace(",", "")) for found in map(_N_READ.match, table.read) if found
        )
        for at in range(0, max(len(table), 1), n_at_once):
            block = table if len(table) <= n_at_once else table.take(slice(at, at + n_at_once))
            subject, bucket = _subjects(block, self._roles)
            own = {_ROW: part.n_rows + np.arange(len(block)), _LINE: block.line_numbers, _SUBJECT: subject}
            # Python's objects cannot be written, nor used. As bytes they are refused likewise.
            columns = (
                each.clear(len(each)).cast(pl.Binary) if each.dtype == pl.Object else each
                for each in block.frame
            )
            part.waiting.append(pl.DataFrame([*columns, *pl.DataFrame(own | {_BUCKET: bucket})]))
            part.n_rows += len(block)
            self._cells += np.bincount(bucket, minlength=_N_BUCKETS) * block.frame.width
            self._n_waiting += len(block) * block.frame.width
            if self._n_waiting > blocks.CELLS / 2:
                self._write()

    def _write(self) -> None:
        """Write the rows that wait, by bucket, so that a piece is found from the statistics of the row groups."""
        for number, part in ((at, each) for at, each in enumerate(self._parts.values()) if each.waiting):
            frame = end_to_end(part.waiting, part.first.name)
            path = self._folder / f"rows-{number}-{len(part.files)}"
            full = self._kinds["kind"].value_counts().filter(pl.col("count") >= _MOST_OF_A_KIND)["kind"]
            kinds = _kinds(frame, self._roles, full).with_columns(part=pl.lit(number, pl.Int32))
            self._kinds = _first_of_each(pl.concat([self._kinds, kinds], how="diagonal"), _MOST_OF_A_KIND)
            frame = frame[ragged.stable_order(frame[_BUCKET].to_numpy())]
            frame.write_parquet(path, compression="lz4", row_group_size=max(len(frame) // 128, 5_000))
            part.files.append((path, frame.schema))
            part.waiting.clear()
        self._n_waiting = 0

    def _witness_rows(self) -> Iterator[np.ndarray]:
        most = _WITNESS_CELLS // max(part.first.frame.width for part in self._parts.values())
        kinds = _first_of_each(self._kinds, max(most // max(self._kinds["kind"].n_unique(), 1), 1))
        n_spread = np.clip(most // len(self._parts), 1, _SPREAD_OVER_A_PART)
        for number, part in enumerate(self._parts.values()):
            spread = np.random.default_rng(0).choice(part.n_rows, min(n_spread, part.n_rows), replace=False)
            yield np.append(kinds.filter(part=number)[_ROW], spread)


def spilled(
    source: Any, roles: Roles, options: FileOptions, known: Collection[str], folder: Path
) -> tuple[list[Table], Spill | None]:
    """The parts of the events if they make only one piece; or else none, and their spill in the folder."""
    wanted = role_columns.wanted_in_main(roles, options, known)
    tables, first, n_cells = blocks.blocks(source, "The events", options, wanted), deque[Table](), 0
    for table in tables:
        first.append(table)
        if (n_cells := n_cells + len(table) * table.frame.width) > CELLS_IN_A_PIECE:
            break
    else:
        if len({table.part or object() for table in first}) == len(first):
            return list(first), None

    def spelled_alike() -> Iterator[Table]:
        spellings = set(wanted)
        for table in chain((first.popleft() for _ in range(len(first))), tables):
            table = table.spelled_like(spellings)
            spellings.update(table.columns)
            yield table

    return [], Spill(spelled_alike(), roles, folder)


def _marked(frame: pl.DataFrame, is_witness: bool | None) -> pl.DataFrame:
    return frame.with_columns(pl.lit(is_witness, pl.Boolean).alias(WITNESS))


def _subjects(block: Table, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row's id, and its bucket. Spellings that may turn out to be of one subject share that."""
    block = role_columns.with_id(block, roles)
    keys, which = ids.keys_of(block, str(roles.id), "id", needed=roles.on_error != "drop")
    keys = pl.concat([keys, pl.Series([""])])
    bare = keys.str.replace(r"^0+", "").str.replace(r"\.?0*$", "").str.replace(r"0*\.?0*$", "")
    return keys.hash().to_numpy()[which], (bare.hash() % _N_BUCKETS).cast(pl.Int16).to_numpy()[which]


def _present(frame: pl.DataFrame, roles: Roles, *names: str | None) -> list[pl.Series]:
    """The columns that the frame has for these names of roles."""
    return [frame[own] for name in names for own in roles.columns_of(name) if own in frame.columns]


def _kinds(frame: pl.DataFrame, roles: Roles, full: pl.Series) -> pl.DataFrame:
    """The first rows of each `kind`: of each variable in each unit, with and without a time and a value.

    The kinds that are `full` have enough already.
    """
    times = _present(frame, roles, roles.time, UNDATED)
    is_timed = [pl.Series(filled(column)) for column in times]

    def firsts(traits: list[pl.Series], name: str, among: np.ndarray | None = None) -> pl.DataFrame:
        named = pl.DataFrame([each.alias(str(at)) for at, each in enumerate(traits)])
        kinds = pl.DataFrame({"kind": named.with_columns(name=pl.lit(name)).hash_rows(), _ROW: frame[_ROW]})
        kinds = kinds if among is None else kinds.filter(among)
        return _first_of_each(kinds.filter(~pl.col("kind").is_in(full.implode())), _MOST_OF_A_KIND)

    if roles.variable is None:
        own = (column for column in frame if column.name not in _OWN)
        found = [firsts(is_timed, column.name, filled(column)) for column in own]
    else:
        codes = _present(frame, roles, roles.variable, roles.unit)
        values = _present(frame, roles, roles.value)
        traits = [
            *codes,
            *is_timed,
            *(each.is_null() for each in values),
            *(pl.Series(filled(x)) for x in values),
        ]
        found = [firsts(traits, repr([each.name for each in codes]))]
    for column in times:  # Whether any time has an hour decides how all dates are read.
        if column.dtype == pl.Datetime:
            found.append(
                firsts(is_timed, "hour", (column != column.dt.truncate("1d")).fill_null(False).to_numpy())
            )
        elif column.dtype == pl.String:
            has_hour = column.str.contains(r"[1-9]\d?:\d\d|:(?:[1-9]|\d[1-9])").fill_null(False)
            found.append(firsts(is_timed, "hour", has_hour.to_numpy()))
    return pl.concat(found)


def _first_of_each(kinds: pl.DataFrame, count: int) -> pl.DataFrame:
    return kinds.filter(pl.int_range(pl.len()).over("kind") < count)


class _NeededRows:
    """Which rows of a piece belong in the outline. A row too many does no harm."""

    def __init__(self, roles: Roles, glossary: Glossary) -> None:
        self._roles = roles
        self._glossary = glossary
        anchors = [unshifted(each) for each in (roles.start, roles.end)]
        self._named = [
            name
            for name in (*anchors, *roles.at_risk, roles.group, roles.birth, *roles.outcomes)
            if isinstance(name, str)
        ]
        self._events = [pattern_of(name) for name in self._named if is_event(name)]
        self._changing: set[str] = set()
        self._is_named: dict[str, bool] = {}

    def looks_at(self, column: str) -> bool:
        return self._bears_on_samples(column) or column in self._roles.columns_of(self._roles.variable)

    def _bears_on_samples(self, column: str) -> bool:
        roles = self._roles
        is_named = any(column in roles.columns_of(name) for name in self._named)
        return is_named or role_columns.may_be_group(column, roles) or self._says_it_happened(column)

    def _says_it_happened(self, column: str) -> bool:
        return self._roles.variable is None and self._is_an_event(column)

    def find_changing(self, frames: list[pl.DataFrame]) -> None:
        """Note the columns of outcomes in which a subject has several values. All their filled rows are needed."""
        for name in self._roles.outcomes:
            pairs = _pairs(frames, name).filter("filled")
            if pairs.n_unique([_SUBJECT, "value"]) > pairs[_SUBJECT].n_unique():
                self._changing.add(name)

    def __call__(self, frames: list[pl.DataFrame]) -> list[np.ndarray]:
        """A mask for each part of the piece."""
        roles = self._roles
        names = list(dict.fromkeys(name for frame in frames for name in frame.columns))
        is_needed = np.array(pl.concat(frame[_SUBJECT] for frame in frames).is_first_distinct())
        for name in filter(self._bears_on_samples, names):
            pairs = _pairs(frames, name).with_row_index().filter("filled")
            if name not in self._changing and not self._says_it_happened(name):
                # Two rows of a value show that it is repeated.
                pairs = pairs.filter(pl.int_range(pl.len()).over(_SUBJECT, "value") < 2)
                pairs = pairs.filter(pl.int_range(pl.len()).over(_SUBJECT) < 2 * _MOST_VALUES)
            is_needed[pairs["index"].to_numpy()] = True
        masks = np.split(is_needed, np.cumsum([len(frame) for frame in frames[:-1]]))
        for mask, frame in zip(masks, frames, strict=True):
            for column in _present(frame, roles, roles.variable):
                codes, which = ids.keys_of(
                    Table(column.to_frame(), ""), column.name, "variable", needed=False
                )
                mask |= np.array([*map(self._is_a_named_code, codes), False])[which]
        return masks

    def _is_an_event(self, name: str) -> bool:
        titles = (name, self._glossary.title_of(name) or name)
        return any(
            matches(name_key(pattern), name_key(title)) for pattern in self._events for title in titles
        )

    def _is_a_named_code(self, code: str) -> bool:
        if code not in self._is_named:
            roles = self._roles
            names = {
                code,
                *(
                    row.name
                    for row in roles.codes
                    if matches(name_key(row.code), name_key(code.removesuffix(".0"))) or row.code == code
                ),
            }
            names |= {f"{name} ({column})" for name in names for column in roles.columns_of(roles.variable)}
            wanted = {
                name_key(each) for name in (*self._named, MEDS_BIRTH) for each in roles.columns_of(name)
            }
            self._is_named[code] = any(name_key(name) in wanted or self._is_an_event(name) for name in names)
        return self._is_named[code]


def _pairs(frames: list[pl.DataFrame], name: str) -> pl.DataFrame:
    """For each row of the frames, its subject, a hash of its `value` in a column, and whether that is `filled`."""
    columns = (frame.get_column(name, default=pl.Series([False]).clear(len(frame))) for frame in frames)
    return pl.concat(
        pl.DataFrame({_SUBJECT: frame[_SUBJECT], "value": column.hash(), "filled": filled(column)})
        for frame, column in zip(frames, columns, strict=True)
    )
