"""A publisher's files: downloaded into a cache, read from archives, or streamed when too large for memory."""

import csv
import hashlib
import http.client
import io
import os
import sys
import tarfile
import urllib.request
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

from unfilled.data.formats.atomic import replacing
from unfilled.errors import InputError, listed, printable

_BLOCK = 1 << 20
"""Bytes at a time. Arrow reads a few dozen blocks ahead."""
_GATHERED = 16


@dataclass(frozen=True)
class Remote:
    url: str
    size: int
    sha256: str

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unfilled"
    return Path(os.environ.get("UNFILLED_CACHE") or default).expanduser()


def fetch(remote: Remote, path: Path) -> Path:
    """`path`, downloaded unless it is already there and whole."""
    if path.is_file() and remote.matches(path.read_bytes()):
        return path
    way_out = (
        f"Download it yourself into a folder {path.parent.name}, and set UNFILLED_DATA to the folder above."
    )
    print(f"Downloading {remote.url} ({remote.size / 1e6:.1f} MB)", file=sys.stderr)
    try:
        with urllib.request.urlopen(remote.url, timeout=60) as response:
            data = response.read(remote.size + 1)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"{remote.url} could not be downloaded ({error}). {way_out}") from None
    if not remote.matches(data):
        raise InputError(
            f"{remote.url} does not match its checksum, so it was not kept. Try again. {way_out}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)
    return path


def archived(path: Path, suffix: str) -> Iterator[tuple[Path, bytes]]:
    """The name and content of each file with this suffix."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if Path(member.name).suffix == suffix and (file := archive.extractfile(member)):
                    yield Path(member.name), file.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None


def batches(path: Path, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
    """At least one frame, of the columns with these lower-case names and Arrow types. The file may be gzipped."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
            names = {name.lower(): name for name in next(csv.reader(text), [])}
        if absent := [name for name in schema if name not in names]:
            raise InputError(f"{path} lacks the columns {listed(absent)}. Give the table as it is published.")
        types = {names[name]: kind for name, kind in schema.items()}
        reader = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=_BLOCK),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, strings_can_be_null=True
            ),
        )
        while True:
            parts = list(islice(reader, _GATHERED))
            yield pl.DataFrame(pa.Table.from_batches(parts, reader.schema).rename_columns(list(schema)))
            if len(parts) < _GATHERED:
                return
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({printable(error, 200)}). Download it again.") from None
