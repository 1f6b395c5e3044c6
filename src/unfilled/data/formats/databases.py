"""SQLite and DuckDB files, and databases at a URL. Each is opened read-only, and its rows come in batches.

A URL may hold a password, and a query anything, so no message has either, nor a driver's own words about them.
"""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from unfilled.data.cells.frames import series_of, table_of
from unfilled.data.cells.table import Origin, Table, check_names
from unfilled.data.formats.files import Content, File
from unfilled.data.formats.stacking import end_to_end
from unfilled.errors import InputError, choices, listed, printable, quoted, require

_URL = re.compile(r"\s*(?:jdbc:)?([a-zA-Z][\w+.-]+)://")
_SQL = re.compile(r"(?is)[\s(]*(?:(?:select|with)\b.*\b(?:from|select)\b|select\s|--|/\*)")
_BATCH = 100_000
_DUCKDB_MEMORY = "1GB"
_SERVER = "The database"
_DRIVERS = ("sqlite3", "duckdb", "adbc_driver_manager", "pyarrow")
_CAUSES = {
    r"no such column|column.* (?:does not exist|not found)": "it names a column that does not exist. Correct the name",
    r"no such table|(?:relation|table|schema).* does not exist": (
        "it names a table that does not exist. Correct the name, and give its schema"
    ),
    r"password|authentication|role .* does not exist|pg_hba": "the user or the password is wrong. Correct them",
    r"database .* does not exist": "the server has no database of that name. Correct the URL",
    r"closed the connection|terminating connection|connection.*(?:lost|reset|broken)|no connection|eof detected|57p0": (
        "the connection was lost, so nothing was kept. Try again"
    ),
    r"failed to connect|could not connect|connection.*failed|could not translate|timeout expired": (
        "the server cannot be reached. Check the host and the port, and that it is running"
    ),
    r"read-?only|readonly|not authorized|multiple (?:commands|statements)|one statement": (
        "the connection only reads this database. Give one SELECT statement"
    ),
    r"permission denied": "the user may not read a table. Ask for that right",
    r"syntax|parser error|incomplete input": "its SQL has a syntax error. Try it in the database's own client",
    r"different configuration|already attached|unique file handle": (
        "this program has the file open for writing. Close that connection, or pass its relation as the source"
    ),
    r"\block": "another program has the file locked. Close that, or read a copy",
    r"malformed|corrupt|not a valid|not a database|could not read|serializ": (
        "the file is damaged, or from a newer version. Copy it again"
    ),
    r"could not load|driver": "no ADBC driver is installed for this kind of URL. Install one of the same name",
}
"""What to say for a driver's message."""


@dataclass(frozen=True, repr=False)
class Query:
    """The rows of a query, as a source for any reader. Neither its URL nor its text is ever shown or saved.

    On the command line it is written `URL#TABLE` or `URL#select ...`.

    Args:
        url: Such as `postgresql://user@host/database`, or the path of a SQLite or DuckDB file.
        sql: One `SELECT` statement, or the name of a table.
    """

    url: str | os.PathLike[str]
    sql: str

    def __post_init__(self) -> None:
        if not isinstance(self.url, str | os.PathLike) or not isinstance(self.sql, str):
            raise InputError("Query takes the URL of a database and the text of a query, both as text.")

    def __repr__(self) -> str:
        return "Query(...)"


def is_url(source: Any) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def as_query(source: Any) -> Query | None:
    """The query that a source stands for: as `URL#...`, or as a file with a statement after its `#`."""
    if not isinstance(source, str):
        return source if isinstance(source, Query) else None
    place, _, sql = source.partition("#")
    return Query(place, sql) if is_url(source) or (_SQL.match(sql) and not os.path.lexists(source)) else None


class Database(ABC):
    """An open connection. `name` is what messages call it."""

    def __init__(self, name: str, connection: Any) -> None:
        self.name = name
        self._connection = connection

    @abstractmethod
    def batches(self, sql: str) -> Iterator[Any]:
        """The result of one statement, as frames: at least one, which may have no rows."""

    def rows(self, sql: str) -> Any:
        """The same as one frame."""
        return pa.concat_tables(self.batches(sql))

    def tables(self) -> list[tuple[str, str]]:
        """The schema and the name of each table and view."""
        listing = pl.DataFrame(
            self.rows(
                "select cast(table_schema as varchar(200)), cast(table_name as varchar(200)) "
                "from information_schema.tables where table_schema not in ('information_schema', 'pg_catalog') "
                "order by 1, 2"
            )
        )
        return [(schema, name) for schema, name in listing.rows()]

    def find(self, name: str) -> str | None:
        """The table of this name, in any case and with or without its schema, quoted for a statement."""
        tables = self.tables()
        for fold in (str, str.casefold):
            found = [
                (schema, table)
                for schema, table in tables
                if fold(name) in map(fold, (table, f"{schema}.{table}"))
            ]
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has the tables {listed(map('.'.join, found))}. Name one with its schema."
                )
            if found:
                return ".".join(map(in_quotes, found[0]))
        return None

    def table(self, text: str) -> Table:
        """The rows of a statement, of the table with this name or, without a name, of the only one."""
        sql, name = self._statement(text)
        return _result(self.rows(sql), name)

    def blocks(self, text: str) -> Iterator[Table]:
        """The same, a batch at a time."""
        sql, name = self._statement(text)
        with self.keeping_little():
            yield from (_result(batch, name) for batch in self.batches(sql))

    @contextmanager
    def keeping_little(self) -> Iterator[None]:
        """A context in which the database does not keep all that it has read in this process's memory."""
        yield

    def _statement(self, text: str) -> tuple[str, str]:
        """The SQL for `table`, and what messages call its result."""
        if _SQL.match(text):
            sql = text.strip().rstrip(";")
            name = f"The query of {self.name}"
        else:
            names = [table for _, table in self.tables()]
            if not text and len(names) != 1:
                raise InputError(
                    f"{self.name} has {f'the tables {listed(names, 20)}' if names else 'no table'}. Put # and a "
                    "table's name after its own."
                )
            if (found := self.find(text := text or names[0])) is None:
                if re.fullmatch(r"[\w.]+", text) and self.name != _SERVER:
                    raise InputError(f"{self.name} has no table {quoted(text)}. {choices(text, names)}")
                raise InputError(
                    f"{self.name} has no such table, and that is no SELECT. {choices(text, names)}"
                )
            sql, name = f"select * from {found}", f"{self.name}#{printable(text)}"
        return sql, name


def _result(frame: Any, name: str) -> Table:
    if not len(table := table_of(frame, name)):
        raise InputError(f"{name} gives no rows. Check its conditions, and that the database is filled.")
    return replace(table, has_typed_numbers=True)


def _arrow_batches(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    tables = (pa.Table.from_batches([batch]) for batch in reader if len(batch))
    yield next(tables, reader.schema.empty_table())
    yield from tables


def in_quotes(identifier: str) -> str:
    return '"{}"'.format(identifier.replace('"', '""'))


class _SQLite(Database):
    def tables(self) -> list[tuple[str, str]]:
        listing = (
            "select name from sqlite_master where type in ('table', 'view') and name not like 'sqlite_%'"
        )
        return [("main", name) for (name,) in self._connection.execute(listing)]

    def batches(self, sql: str) -> Iterator[pl.DataFrame]:
        cursor = self._connection.execute(sql)
        check_names(names := [each[0] for each in cursor.description or ()], self.name)
        if not (batch := cursor.fetchmany(_BATCH)):
            yield pl.DataFrame({name: [] for name in names})
        while batch:
            yield pl.DataFrame(dict(zip(names, map(_column_of, zip(*batch, strict=True)), strict=True)))
            batch = cursor.fetchmany(_BATCH)

    def rows(self, sql: str) -> pl.DataFrame:
        """A cell can be of any type here, so each column gets one that holds all its cells."""
        return end_to_end(list(self.batches(sql)), self.name)


def _column_of(values: Sequence[Any]) -> pl.Series:
    is_numeric = {int, float} <= set(map(type, values)) <= {int, float, type(None)}
    return pl.Series(values, dtype=pl.Float64) if is_numeric else series_of(list(values))


def _is_one_select(duckdb_connection: Any, sql: str) -> bool:
    return [each.type.name for each in duckdb_connection.extract_statements(sql)] == ["SELECT"]


class _DuckDB(Database):
    @contextmanager
    def keeping_little(self) -> Iterator[None]:
        self._connection.execute(f"set memory_limit = '{_DUCKDB_MEMORY}'")
        try:
            yield
        finally:
            self._connection.execute("reset memory_limit")

    def batches(self, sql: str) -> Iterator[pa.Table]:
        if not _is_one_select(self._connection, sql):
            raise InputError(
                f"{self.name} is only read, by one SELECT at a time. Give each as a source of its own."
            )
        return _arrow_batches(self._connection.sql(sql).to_arrow_reader(_BATCH))


class _Server(Database):
    def batches(self, sql: str) -> Iterator[pa.Table]:
        with closing(self._connection.cursor()) as cursor:
            cursor.execute(sql)
            yield from _arrow_batches(cursor.fetch_record_batch())


class _PostgreSQL(_Server):
    def tables(self) -> list[tuple[str, str]]:
        """The standard's listing lacks materialized views."""
        views = self.rows("select schemaname::text, matviewname::text from pg_matviews")
        return [*super().tables(), *pl.DataFrame(views).rows()]


def kind_of(path: Path) -> str | None:
    """`"SQLite"` or `"DuckDB"`, for such a file."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        head = file.read(16)
    return "SQLite" if head == b"SQLite format 3\0" else "DuckDB" if head[8:12] == b"DUCK" else None


def reads_other_files(path: Path, sql: str | None) -> bool:
    """Whether `path` is a DuckDB file of which this query, or without one any view, may read what lies outside it."""
    if kind_of(path) != "DuckDB":
        return False
    require("duckdb", extra="duckdb", purpose="Reading a DuckDB file")
    import duckdb

    try:
        with duckdb.connect(str(path), read_only=True, config={"enable_external_access": False}) as alone:
            if sql is not None:
                # A relation is bound to its sources, but not run. The reader refuses what is no query.
                return not _is_one_select(alone, sql) or alone.sql(sql) is None
            views = "select schema_name, view_name from duckdb_views() where not internal"
            for names in alone.sql(views).fetchall():
                alone.sql("from " + ".".join(map(in_quotes, names)))
    except duckdb.Error:
        return True
    return False


def file_at(place: str | os.PathLike[str]) -> Path | None:
    """The file of a database, or `None` for one on a server."""
    text = os.fspath(place).strip()
    if found := re.match(r"(?i)(?:sqlite|duckdb):///?(.*)", text):
        text = unquote(found[1])
    return None if is_url(text) else Path(text).expanduser()


@contextmanager
def opened(place: str | os.PathLike[str]) -> Iterator[Database]:
    """The database in a file or at a URL. A driver's error within the context becomes one that names only its cause."""
    text = os.fspath(place).strip()
    path = file_at(place)
    name = _SERVER
    try:
        if path is None:
            connection = _connected(text)
            database: Database = (_PostgreSQL if _is_postgres(text) else _Server)(name, connection)
        elif (kind := kind_of(path)) is None:
            raise InputError(
                "The database is neither a URL nor a SQLite or DuckDB file that exists. Correct it."
            )
        elif kind == "SQLite":
            name = printable(path.name)
            connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            database = _SQLite(name, connection)
        else:
            require("duckdb", extra="duckdb", purpose="Reading a DuckDB file")
            import duckdb

            name = printable(path.name)
            connection = duckdb.connect(str(path), read_only=True)
            database = _DuckDB(name, connection)
        with closing(connection):
            yield database
    except Exception as error:
        package = type(error).__module__.lstrip("_").split(".")[0]
        if package not in _DRIVERS and not isinstance(error, OSError):
            raise
        raise InputError(f"{name} could not be read: {_cause_of(error)}.") from None


def _cause_of(error: Exception) -> str:
    """Why a query failed, in our own words, since a driver's may quote the URL or the query."""
    said = " ".join(str(each) for each in (error, error.__context__) if each)
    words = re.split(r"LINE \d|Query was:", said)[0].lower()
    unknown = f"the driver raised {type(error).__name__}. Try the query in the database's own client"
    return next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, words)), unknown)


def _is_postgres(url: str) -> bool:
    return re.match(r"(?i)(?:jdbc:)?postgres", url) is not None


def _connected(url: str) -> Any:
    """A connection whose transaction is read-only, and is never committed."""
    require("adbc_driver_postgresql", extra="database", purpose="Reading from a database server")
    from adbc_driver_manager import dbapi
    from adbc_driver_postgresql import dbapi as postgresql

    if _is_postgres(url):
        # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
        connection = postgresql.connect(_URL.sub("postgresql://", url, count=1))
    else:
        connection = dbapi.connect(uri=url)
    with closing(connection.cursor()) as cursor:
        cursor.execute("set transaction read only")
    return connection


def read(content: Content) -> Table | None:
    """The table of a database file that `#` names."""
    if kind_of((file := content.file).path) is None:
        return None
    with opened(file.path) as database:
        table = database.table(file.sheet or "")
    return _placed(table, file)


def blocks_in(file: File) -> Iterator[Table]:
    with opened(file.path) as database:
        yield from (_placed(block, file) for block in database.blocks(file.sheet or ""))


def _placed(table: Table, file: File) -> Table:
    return replace(table, origins=(Origin(0, table.name, "row", file.stem),))


def result_of(query: Query) -> Table:
    with opened(query.url) as database:
        return database.table(query.sql)
