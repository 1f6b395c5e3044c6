"""`store=`: a cohort that is built in a folder once, and opened from there until its sources change."""

import hashlib
import os
import secrets
import shutil
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from filelock import FileLock

from unfilled.data.cells.frames import are_records, is_pandas
from unfilled.data.cohort import mapped, saving
from unfilled.data.cohort.samples import Samples
from unfilled.data.cohort.saving import hashed
from unfilled.data.cohort.store import Store
from unfilled.data.formats import databases, paths, sources
from unfilled.data.formats.atomic import writable_folder
from unfilled.data.formats.header import FileOptions
from unfilled.data.readers import keywords
from unfilled.errors import InputError, kw, printable, without_passwords
from unfilled.version import __version__

_LAYOUT = 2
"""It rises when the same sources would give other files, within one release."""
_ABANDONED = 7 * 24 * 3600
"""After so many seconds, a scratch file is taken for that of a process that was killed."""
_SOURCES = (*keywords.SOURCES, "cohorts")
_IN_USE: weakref.WeakSet[Store] = weakref.WeakSet()
"""Their folders are not replaced: a test frame goes by the same name as a training frame with its columns."""


def stored(given: dict[str, Any], build: Callable[[Path | None], Samples], **more: Any) -> Samples:
    """The samples that `build` makes: in memory, or in a subfolder of any `store` among a reader's keywords.

    Args:
        given: The keywords that are not `None`, with the `source`.
        build: Takes an empty folder, or `None`.
        **more: Whatever else the samples depend on.
    """
    if "store" not in given:
        return build(None)
    root = writable_folder(given["store"], "store")
    parts = [part for name in _SOURCES if name in given for part in _identities(name, given[name])]
    fitted = keywords.remembered(given.get("like"))
    stated = {name: each for name, each in given.items() if name not in (*_SOURCES, "store", "like")}
    facts = [
        keywords.roles_from(fitted.roles, stated).state(),
        asdict(keywords.file_options(fitted.roles, stated)),
    ]
    name = hashed([[identity for identity, _ in parts], *facts, fitted[1:], more])
    state = hashed([[state for _, state in parts], __version__, _LAYOUT])
    with FileLock(root / f"{name}.lock"):  # Of processes that start together, one builds and the others wait.
        earlier = sorted(root.glob(f"{name}-*"))
        for folder in earlier:
            if (samples := saving.read(folder, state)) is not None:
                _tidy(folder)
                samples.notes.give_warnings()
                return _in_use(samples)
            if not (folder / saving.MANIFEST).exists():
                shutil.rmtree(folder, ignore_errors=True)
        samples = _built(root / f"{name}-{secrets.token_hex(4)}", build, state)
        for folder in set(earlier) - {store.folder for store in _IN_USE}:
            shutil.rmtree(folder, ignore_errors=True)
        return _in_use(samples)


def _in_use(samples: Samples) -> Samples:
    _IN_USE.add(samples.store)
    return samples


def _built(folder: Path, build: Callable[[Path], Samples], state: str) -> Samples:
    folder.mkdir(mode=0o700)
    try:
        saving.write(build(folder), folder, state)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise InputError(
                f"{printable(folder.parent, 500)} could not be written ({printable(error.strerror or error)}). "
                f"Make room there, or give {kw.store} another folder."
            ) from None
        raise
    samples = saving.read(folder, state)
    assert samples is not None
    return samples


def _tidy(folder: Path) -> None:
    for path in folder.glob(f"{mapped.SCRATCH}*"):
        if time.time() - path.stat().st_mtime > _ABANDONED:
            path.unlink(missing_ok=True)


def _identities(keyword: str, source: Any) -> Iterator[tuple[Any, Any]]:
    """For each part of a source: what it is, and what changes when its content does."""
    for each in sources.listed_in(source):
        if (query := databases.as_query(each)) is not None:
            path = databases.file_at(query.url)
            place = without_passwords(str(query.url)) if path is None else str(path.absolute())
            yield [keyword, place, query.sql], _unknown() if path is None else _state_of(path, query.sql)
        elif isinstance(each, str | os.PathLike):
            files = paths.expand(each)[0]
            yield [keyword, str(Path(each).absolute())], [_state_of(file.path) for file in files]
        elif isinstance(each, Mapping) or are_records(each):
            yield keyword, repr(each)
        else:
            yield [keyword, list(map(str, _columns_of(each)))], _content_of(each)


def _state_of(path: Path, sql: str | None = None) -> Any:
    """The size and the times of a file, and of the log in which a database keeps its latest changes."""
    if databases.reads_other_files(path, sql):
        return _unknown()
    found = (each.stat() for each in (path, Path(f"{path}-wal"), Path(f"{path}.wal")) if each.exists())
    return [
        str(path.absolute()),
        *([each.st_size, each.st_mtime_ns, each.st_ctime_ns] for each in found if each.st_size),
    ]


def _columns_of(frame: Any) -> list[Any]:
    if isinstance(frame, pa.Table):
        return frame.column_names
    return list(frame.columns) if isinstance(frame, pl.DataFrame) or is_pandas(frame) else []


def _content_of(frame: Any) -> Any:
    """A hash of a frame in memory. Of a lazy frame or a stream, nothing can be known without reading it."""
    if not _columns_of(frame):
        return _unknown()
    table = next(sources.parts(frame, "", FileOptions(), frame.index.names if is_pandas(frame) else ()))
    own = table.frame.select(~pl.selectors.object())
    return [
        str(own.schema),
        sorted(table.categorical),
        hashlib.sha256(own.hash_rows().to_numpy().data).hexdigest(),
    ]


def _unknown() -> str:
    """A state that equals no other, so that the store is built again."""
    return secrets.token_hex(16)
