"""From a path, a glob or a folder to files."""

import glob
import os
import re
import zipfile
from pathlib import Path

from unfilled.data.formats import registry
from unfilled.data.formats.files import File
from unfilled.errors import InputError, listed, printable

_NO_TABLES = r"(?i)^(?:readme|licen[cs]e|sha\d*sums|records|changelog)(?:\.txt)?$"


def expand(source: str | os.PathLike[str]) -> tuple[list[File], list[str]]:
    """The files that `source` stands for, in order of name, and notes on any that a folder has besides."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (it leaves the name of an unknown user as it is)
    if os.path.isdir(path):  # noqa: PTH112 (nor does this raise for a name that is too long)
        return _in_folder(path)
    if os.path.lexists(path):
        return [_file(path, printable(path.name))], []
    for mark in re.finditer("#(?=.)", str(path)):
        book = str(path)[: mark.start()]
        sheet = str(path)[mark.end() :]
        if os.path.isfile(book):  # noqa: PTH113
            return [_file(Path(book), printable(f"{Path(book).name}#{sheet}"), sheet)], []
    if re.search(r"[*?\[]", str(path)):
        found = map(Path, glob.glob(_pattern(path), recursive=True))  # noqa: PTH207
        if not (paths := [each for each in found if each.is_file() and not each.name.startswith("~$")]):
            raise InputError(f"No file matches {printable(path, 500)}. Check the folder and the pattern.")
        return _named(paths, Path(os.path.commonpath({each.parent for each in paths}))), []
    return [_file(path, printable(path.name))], []


def _pattern(path: Path) -> str:
    """`path` as a glob in which the folders that exist, such as `extract [v2]`, stand for themselves."""
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    return str(Path(glob.escape(str(folder)), *path.parts[len(folder.parts) :]))


def _in_folder(folder: Path) -> tuple[list[File], list[str]]:
    tables = list[Path]()
    others = list[Path]()
    seen = set[Path]()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(root).resolve()) in seen:  # A link to a folder that was read already.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in (name for name in names if not name.startswith((".", "~$"))):
            is_table = re.search(registry.endings(), name) and not re.match(_NO_TABLES, name)
            (tables if is_table else others).append(Path(root, name))
    # Such a file beside other tables is mostly the same data again.
    if plain := [path for path in tables if path.suffix[1:].lower() not in registry.STATISTICAL.split()]:
        tables, others = plain, [*others, *set(tables).difference(plain)]
    besides = listed(sorted(path.name for path in others), 3)
    if not tables:
        raise InputError(
            f"The folder {printable(folder, 500)} has no table, such as a CSV, Excel or Parquet file"
            + (f", only {besides}. Unpack any archive, or name the files with a pattern." if others else ".")
        )
    note = f"{printable(folder.name)}: not tables, so set aside: {besides}."
    return _named(tables, folder), [note] if others else []


def in_archive(path: Path) -> list[File]:
    """The tables in a zip, in order of name."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.namelist())
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{printable(path, 500)} is a damaged zip ({printable(error)}). Copy it again."
        ) from None
    kept = (
        name for name in members if re.search(registry.endings(), name) and not re.search(r"(?:^|/)\.", name)
    )
    return [_file(Path(name), printable(name))._replace(path=path, member=name) for name in kept]


def _named(paths: list[Path], folder: Path) -> list[File]:
    """The files, named from `folder` on, and sorted so that part 10 follows part 9."""
    skipped = len(folder.parts)
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    return [_file(path, printable("/".join(path.parts[skipped:]))) for path in paths]


def _file(path: Path, name: str, sheet: str | None = None) -> File:
    bare = re.sub(registry.endings(), "", path.name)
    return File(path, name, bare if bare != path.name else path.stem, sheet)
