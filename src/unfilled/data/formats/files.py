"""From a path, a glob or a folder to files, and from a file to its bytes."""

import glob
import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import chardet

from unfilled.errors import InputError, listed, printable, quoted

MAX_BYTES = 4 * 2**30
MOST_EXPANSION, _ALWAYS_UNPACKED = 200, 2**28
"""Real tables pack to no less than a fiftieth. Beyond this much, a file may unpack to only so many times its size."""

ENDINGS = r"(?i)\.(?:[ctp]sv|txt|tab|data?|arff|parquet|pq|xls[xmb]?|ods)(?:\.gz)?$"
_NO_TABLES = r"(?i)^(?:readme|licen[cs]e|sha\d*sums|records|changelog)(?:\.txt)?$"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
"""With other code pages to choose from, chardet misreads a Western file that has few accents."""
_OTHER_KINDS = {
    rb'(?i)(?:\xef\xbb\xbf)?\s*(?:<!doctype|<html|<\?xml|<table|\{\s*"|\[\s*\{|\[\s*\n)': "HTML, XML or JSON",
    rb"(?s)PK\x03\x04|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar": "an archive",
    rb"%PDF-": "a PDF",
    rb"<stata_dta>|\$FL[23]@|\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*|RD[XA]\d\n|X\n\x00": "from Stata, SPSS, SAS or R",
    rb"SQLite format 3": "a database",
}


class File(NamedTuple):
    path: Path
    name: str
    """As messages show it."""
    sheet: str | None = None

    @property
    def stem(self) -> str:
        bare = re.sub(ENDINGS, "", self.path.name)
        return bare if bare != self.path.name else self.path.stem


def expand(source: str | os.PathLike[str]) -> tuple[list[File], list[str]]:
    """The files that `source` stands for, in order of name, and notes on any that a folder has besides."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (it leaves the name of an unknown user as it is)
    if os.path.isdir(path):  # noqa: PTH112 (nor does this raise for a name that is too long)
        return _in_folder(path)
    if os.path.lexists(path):
        return [File(path, printable(path.name))], []
    for mark in re.finditer("#(?=.)", str(path)):
        book = str(path)[: mark.start()]
        sheet = str(path)[mark.end() :]
        if os.path.isfile(book):  # noqa: PTH113
            return [File(Path(book), printable(f"{Path(book).name}#{sheet}"), sheet)], []
    if re.search(r"[*?\[]", str(path)):
        found = map(Path, glob.glob(_pattern(path), recursive=True))  # noqa: PTH207
        if not (paths := [each for each in found if each.is_file() and not each.name.startswith("~$")]):
            raise InputError(f"No file matches {printable(path, 500)}. Check the folder and the pattern.")
        return _named(paths, Path(os.path.commonpath({each.parent for each in paths}))), []
    return [File(path, printable(path.name))], []


def _pattern(path: Path) -> str:
    """`path` as a glob in which the folders that exist, such as `extract [v2]`, stand for themselves."""
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    return str(Path(glob.escape(str(folder)), *path.parts[len(folder.parts) :]))


def _in_folder(folder: Path) -> tuple[list[File], list[str]]:
    tables, others = list[Path](), list[Path]()
    seen = set[Path]()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(root).resolve()) in seen:  # A link to a folder that was read already.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in (name for name in names if not name.startswith((".", "~$"))):
            is_table = re.search(ENDINGS, name) and not re.match(_NO_TABLES, name)
            (tables if is_table else others).append(Path(root, name))
    besides = listed(sorted(path.name for path in others), 3)
    if not tables:
        raise InputError(
            f"The folder {printable(folder, 500)} has no CSV, Excel, ARFF or Parquet file"
            + (f", only {besides}. Unpack any archive, or name the files with a pattern." if others else ".")
        )
    return _named(tables, folder), [
        f"{printable(folder.name)}: not tables, so set aside: {besides}."
    ] if others else []


def _named(paths: list[Path], folder: Path) -> list[File]:
    """The files, named from `folder` on, and sorted so that part 10 follows part 9."""
    skipped = len(folder.parts)
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    return [File(path, printable("/".join(path.parts[skipped:]))) for path in paths]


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
    data = read_bytes(file.path)
    if data.startswith(b"\x1f\x8b"):
        parts, size = [], 0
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


def check_size(size: int, packed: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 2**30:g} GiB, which is the limit for one file. Split it, or "
            "keep only the rows and columns that you need."
        )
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
    encoding = (
        encoding or chardet.detect(data, max_bytes=50_000_000, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InputError(f"{name} is not text. Save it as CSV or Parquet; if it is text, pass encoding=.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(
            f"encoding={quoted(encoding)} is unknown. Use a name such as utf-8 or cp1250."
        ) from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). Name its encoding with encoding=."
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
