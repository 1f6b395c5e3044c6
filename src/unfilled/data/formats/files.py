"""From a file to its bytes and its text."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from unfilled.data.formats.header import FileOptions
from unfilled.errors import InputError, kw, printable

MAX_BYTES = 4 * 2**30
MOST_EXPANSION, _ALWAYS_UNPACKED = 200, 2**28
"""Real tables pack to no less than a fiftieth. Beyond this much, a file may unpack to only so many times its size."""
_USUAL_EXPANSION = 8

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
"""With other code pages to choose from, chardet misreads a Western file that has few accents."""
_OTHER_KINDS = {
    rb'(?i)(?:\xef\xbb\xbf)?\s*(?:<!doctype|<html|<\?xml|<table|\{\s*"|\[\s*\{|\[\s*\n)': "HTML, XML or JSON",
    rb"(?s)PK\x03\x04|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar": "an archive",
    rb"%PDF-": "a PDF",
    rb"RD[XA]\d\n|X\n\x00": "from R",
    rb"SQLite format 3|.{8}DUCK": "a packed database",
}


class File(NamedTuple):
    path: Path
    name: str
    """As messages show it."""
    stem: str
    """Its name without the folder and the ending of a table."""
    sheet: str | None = None
    member: str | None = None
    """Its name within the zip at `path`, if it is in one."""


@dataclass(frozen=True)
class Content:
    """What a format's reader is given. The file is read, and decoded, only when that is asked for."""

    file: File
    options: FileOptions
    wanted: Collection[str]
    """Names that the caller looks for, by which a header can be told from data."""
    given: bytes | None = None
    """Some lines of the file, to be read in its place."""

    @cached_property
    def data(self) -> bytes:
        return unpacked(self.file) if self.given is None else self.given

    @cached_property
    def decoded(self) -> tuple[str, str]:
        """The text, and the encoding that it was in."""
        return decode(self.data, self.file.name, self.options.encoding)


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, path.stat().st_size, path.name)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{printable(path, 500)} cannot be opened: {error.strerror}. Give the path of a file."
        ) from None


def unpacked(file: File) -> bytes:
    """A file's content, from gzip if it is that."""
    data = read_bytes(file.path) if file.member is None else _unzipped(file, file.member)
    if data.startswith(b"\x1f\x8b"):
        parts = []
        size = 0
        try:
            with gzip.open(io.BytesIO(data)) as stream:
                while part := stream.read(2**24):
                    check_size(size := size + len(part), len(data), file.name)
                    parts.append(part)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{file.name} is a damaged gzip file ({error}). Copy it again.") from None
        data = b"".join(parts)
    if not data:
        raise InputError(f"{file.name} is empty. Export it again.")
    return data


def size_of(file: File, *, packed: bool = False) -> int:
    """About how many bytes a file holds or, if `packed`, takes on the disk; 0 if it cannot be opened."""
    try:
        size = file.path.stat().st_size
        if file.member is not None:
            with zipfile.ZipFile(file.path) as archive:
                about = archive.getinfo(file.member)
            size = about.compress_size if packed else about.file_size
    except (OSError, zipfile.BadZipFile):
        return 0
    return size * (_USUAL_EXPANSION if file.name.lower().endswith(".gz") and not packed else 1)


@contextmanager
def stream(file: File) -> Iterator[Any]:
    """`unpacked`, as a file to read from."""
    try:
        with ExitStack() as stack:
            own: Any = stack.enter_context(file.path.open("rb"))
            if file.member is not None:
                own = stack.enter_context(stack.enter_context(zipfile.ZipFile(own)).open(file.member))
            yield stack.enter_context(gzip.open(own)) if own.peek(2).startswith(b"\x1f\x8b") else own
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name} cannot be read ({printable(error)}). Copy it again.") from None


def _unzipped(file: File, member: str) -> bytes:
    try:
        with zipfile.ZipFile(file.path) as archive:
            about = archive.getinfo(member)
            check_size(about.file_size, about.compress_size, file.name)
            return archive.read(about)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{file.name} cannot be unpacked ({printable(error)}). Unpack the zip yourself."
        ) from None


def check_size(size: int, packed: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 2**30:g} GiB, which is the limit for one file. Split it, keep "
            f"only the rows and columns that you need or, of events, pass {kw.store}."
        )
    check_expansion(size, packed, name)


def check_expansion(size: int, packed: int, name: str) -> None:
    if size > max(_ALWAYS_UNPACKED, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to more than {MOST_EXPANSION} times its size, which is the limit. If it really is "
            "a table, save it as plain CSV."
        )


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, with plain line ends, and the encoding that it was in."""
    if kind := next((kind for pattern, kind in _OTHER_KINDS.items() if re.match(pattern, data[:600])), None):
        raise InputError(
            f"{name} is {kind}, not a table that can be read. Unpack it, or export it as CSV or Parquet."
        )
    data = data[:-1] if data.endswith(b"\n\x1a") else data  # As the DOS command `copy` ends them.
    if not encoding:
        encoding = chardet.detect(data, max_bytes=50_000_000, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not text. Save it as CSV or Parquet; if it is text, pass {kw.encoding}.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(f"{kw.encoding(encoding)} is unknown. Use a name such as utf-8 or cp1250.") from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). Name its encoding with {kw.encoding}."
        ) from None
    # Files that were joined by hand have a byte-order mark wherever one began.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(
            f"{name}, line {line}: there is a NUL byte, so the file is damaged or not text. "
            "Export it again as CSV or Parquet."
        )
    return text, "ASCII" if data.isascii() else encoding
