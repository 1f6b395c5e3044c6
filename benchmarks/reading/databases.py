"""From 5 million simulated events to a cohort: out of DuckDB and PostgreSQL, beside Parquet."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
from adbc_driver_postgresql import dbapi

import unfilled as uf
from benchmarks import postgres
from benchmarks.harness import MissingDataError, Table, seconds
from benchmarks.reading.speed import events

ROLES = {"id": "patient", "time": "time", "variable": "test", "value": "result"}
SQL = "select * from events"


def measure(run):
    if not (run.smoke or postgres.programs()):
        raise MissingDataError("Install PostgreSQL.")
    frame = events(run.size(5_000_000, 2_000))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        frame.write_parquet(parquet := folder / "events.parquet")
        with duckdb.connect(file := folder / "ehr.duckdb") as connection:
            connection.read_parquet(str(parquet)).create("events")
        plain = best(uf.read_events, parquet, **ROLES)
        rows = [["Parquet", f"{plain:.2f}"], row("DuckDB", file, by_duckdb, plain)]
        if not run.smoke:
            postgres.fill(url := stack.enter_context(postgres.server()), events=frame)
            rows.append(row("PostgreSQL", url, by_adbc, plain))
    return {
        "times": Table(["Source", "`read_events` (s)", "The driver alone", "The rest, over Parquet"], rows)
    }


def best(function, *arguments, **keywords):
    return min(seconds(function, *arguments, **keywords) for _ in range(3))


def row(name, place, fetch, plain):
    own, driver = best(uf.read_events, uf.Query(place, SQL), **ROLES), best(fetch, place)
    return [name, f"{own:.2f}", f"{driver:.2f}", f"{max(own - driver, 0) / plain:.1f}"]


def by_duckdb(file):
    with duckdb.connect(file, read_only=True) as connection:
        return connection.sql(SQL).to_arrow_table()


def by_adbc(url):
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(SQL)
        return cursor.fetch_arrow_table()
