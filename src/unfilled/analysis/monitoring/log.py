"""The log of scores: a folder with one SQLite file, and a copy of each model that has scored.

A batch is one transaction, and a sample has one score for each model, so no run can lose or double anything.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.monitoring import bins
from unfilled.data.cells.clock import Clock
from unfilled.data.cohort.samples import CohortData
from unfilled.data.formats.atomic import replacing
from unfilled.data.formats.files import read_bytes
from unfilled.errors import InputError, printable
from unfilled.estimators.base import trained
from unfilled.estimators.kinds import load
from unfilled.features import silence

FILE = "scores.sqlite"
VERSION = 1
SURVIVOR = "survivor"
"""The key in a score's result which says that its patient was chosen by their outcome."""
_APPLICATION = int.from_bytes(b"unfl")
_PATIENCE = 120
"""How many seconds to wait for another writer."""
_TABLES = (
    "models (model integer primary key, hash text not null, settings text not null, id_column text, "
    "unique (hash, settings))",
    "scores (model integer not null, id text not null, sample text not null, patient text not null, "
    'time text not null, logged_at text not null, start real, "end" real, result text not null, alert integer, '
    'withheld integer not null, n_observed integer not null, "check" text, primary key (model, id, sample))',
    "counts (model integer not null, day text not null, variable integer not null, kind text not null, "
    "bin integer not null, n integer not null, primary key (model, day, variable, kind, bin)) without rowid",
)
_SCORES = {
    **dict.fromkeys(("id", "patient", "time", "logged_at", "result", "check"), pl.String),
    **dict.fromkeys(("start", "end"), pl.Float64),
    **dict.fromkeys(("alert", "withheld"), pl.Int64),
}


@dataclass(frozen=True)
class SavedModel:
    """A model's file as it was when it was opened, and the keywords of `predict` with which it scores."""

    estimator: Any
    content: bytes
    settings: dict[str, Any]

    @classmethod
    def at(cls, path: Path, **settings: Any) -> "SavedModel":
        content = read_bytes(path.expanduser())
        return cls(load(path), content, {name: each for name, each in settings.items() if each is not None})

    @property
    def hash(self) -> str:
        """The beginning of the file's SHA-256."""
        return hashlib.sha256(self.content).hexdigest()[:12]


@dataclass(frozen=True)
class Logged:
    """All that the log has of one model."""

    model: SavedModel
    id_column: str | None
    scores: pl.DataFrame
    counts: pl.DataFrame
    """A `day`, and the columns of `bins.counts_of`, of the samples whose score was not withheld."""


class Log:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

    def begin(self, model: SavedModel) -> None:
        """Make the log if need be, and keep a copy of the model in it."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(
                f"{printable(self.folder, 500)} is a file, and a log is a folder. Give another name."
            )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._transaction(writes=True) as database:
            if not (copy := self.folder / f"{model.hash}.unfilled").exists():
                with replacing(copy) as file:
                    file.write(model.content)
            database.execute("insert or ignore into models (hash, settings) values (?, ?)", _key_of(model))

    def add(
        self,
        model: SavedModel,
        cohort: CohortData,
        rows: pl.DataFrame,
        now: float | None = None,
        is_survivor: np.ndarray | None = None,
    ) -> None:
        """Log the `rows` that `predict` gave for these samples, after `begin`. Only a withheld one is ever replaced.

        The samples' windows must have closed. `now` dates the rows of a table. For `is_survivor`, see `due`.
        """
        if is_survivor is not None and is_survivor.any():
            rows = rows.clone().insert_column(rows.width - 2, pl.Series(SURVIVOR, is_survivor))
        records = _records(model, cohort, rows, now)
        days = records["time"].str.head(10).to_numpy()
        with self._transaction(writes=True) as database:
            named = "update models set id_column = ? where hash = ? and settings = ? returning model"
            ((number,),) = database.execute(named, (cohort.roles.id, *_key_of(model))).fetchall()
            forget = "delete from scores where model = ? and id = ? and sample = ? and withheld"
            database.executemany(forget, ((number, *key) for key in records["id", "sample"].rows()))
            insert = f"insert or ignore into scores values (?{', ?' * records.width})"
            n_added = np.array([database.execute(insert, (number, *row)).rowcount for row in records.rows()])
            is_counted = (n_added > 0) & ~records["withheld"].to_numpy()
            for day in np.unique(days[is_counted]):
                counts = bins.counts_of(cohort[is_counted & (days == day)], trained(model.estimator).view)
                database.executemany(
                    "insert into counts values (?, ?, ?, ?, ?, ?) on conflict do update set n = n + excluded.n",
                    ((number, day, *row) for row in counts.rows()),
                )

    def read(self) -> list[Logged]:
        """Each model's logged scores, in the order of the models' first use."""
        if not (self.folder / FILE).is_file():
            raise InputError(
                f"{printable(self.folder, 500)} holds no log. Give the folder that --log has filled."
            )

        def table(name: str, columns: dict[str, Any], number: int) -> pl.DataFrame:
            names = ", ".join(f'"{each}"' for each in columns)
            rows = database.execute(f"select {names} from {name} where model = ?", [number]).fetchall()
            return pl.DataFrame(rows, columns, orient="row")

        with self._transaction(writes=False) as database:
            found = [
                (
                    about,
                    table("scores", _SCORES, number),
                    table("counts", {"day": pl.String} | bins.COLUMNS, number),
                )
                for number, *about in database.execute("select * from models order by model").fetchall()
            ]
        return [
            Logged(
                SavedModel.at(self.folder / f"{hash}.unfilled", **json.loads(settings)),
                id_column,
                scores.with_columns(pl.col("time", "logged_at").str.to_datetime("%F %T%.f", time_unit="us")),
                counts.with_columns(pl.col("day").str.to_date("%F")),
            )
            for (hash, settings, id_column), scores, counts in found
        ]

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        name = printable(path := self.folder / FILE, 500)
        try:
            with closing(sqlite3.connect(path, _PATIENCE, isolation_level=None)) as database, database:
                database.execute("begin immediate" if writes else "begin")
                if not database.execute("select count(*) from sqlite_master").fetchone()[0]:
                    for table in _TABLES:
                        database.execute(f"create table {table}")
                    database.execute(f"pragma application_id = {_APPLICATION}")
                    database.execute(f"pragma user_version = {VERSION}")
                if database.execute("pragma application_id").fetchone()[0] != _APPLICATION:
                    raise InputError(
                        f"{name} is another program's database. Give the log a folder of its own."
                    )
                if database.execute("pragma user_version").fetchone()[0] > VERSION:
                    raise InputError(f"{name} is from a newer release. Upgrade unfilled.")
                yield database
        except sqlite3.OperationalError as error:
            raise OSError(f"{name} could not be used, and is as it was: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{name} is damaged, or no log ({error}). Restore it, or use a new folder."
            ) from None


def _key_of(model: SavedModel) -> tuple[str, str]:
    return model.hash, json.dumps(model.settings, sort_keys=True)


def _records(model: SavedModel, cohort: CohortData, rows: pl.DataFrame, now: float | None) -> pl.DataFrame:
    """The rows of the table `scores`, without their model."""
    view = trained(model.estimator).view
    dates = Clock("date")
    present = dates.present()
    clock = view.window.clock
    time = np.full(len(cohort), now if clock is None and now is not None else present)
    # A sample of events is known by where its window ends, and a row of a table by what it holds.
    sample = view.hashes(cohort) if clock is None else silence.edges(cohort, view.window)
    if clock is not None and clock.has_dates:
        time = sample
    results = rows[:, 1:-2].drop("prediction_time", strict=False)
    positive = getattr(model.estimator, "pos_label_", None)
    columns = {
        "id": cohort.ids.astype(str),
        "sample": sample.astype(str),
        "patient": cohort.groups.astype(str),
        "time": dates.to_series(time).dt.to_string("%F %T%.6f"),
        "logged_at": dates.to_series(np.full(len(cohort), present)).dt.to_string("%F %T"),
        "start": cohort.start,
        "end": cohort.end,
        "result": results.to_struct().struct.json_encode(),
        "alert": None if positive is None else results["prediction"] == positive,
        "withheld": results[:, 0].is_null(),
    }
    return pl.DataFrame(columns).hstack(rows["n_observed", "check"])
