"""The one check of a command's outputs, which comes before any work."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from unfilled.data.formats.atomic import check_writable, is_stream
from unfilled.data.formats.kinds import Kind, check_replaceable
from unfilled.errors import InputError


def check_outputs(
    outputs: dict[str, tuple[Path | None, Kind]], sources: Sequence[str] = (), models: Iterable[Path] = ()
) -> None:
    """Refuse an output that cannot be written, that would destroy another file, or that would be read as data.

    Args:
        outputs: For each flag, its path if it was given, and the kind of file that is written there.
        sources: The files, folders and patterns that the command reads as data.
        models: The model files that it reads.
    """
    from unfilled.data.formats.databases import as_query, is_url
    from unfilled.data.formats.paths import expand

    queries = {source: as_query(source) for source in sources}
    files = [Path(each.url) for each in queries.values() if each and not is_url(each.url)]
    sources = [source for source, query in queries.items() if query is None]
    inputs = files + [file.path for source in sources for file in expand(source)[0]]
    inputs += [model.expanduser() for model in models]
    flags: dict[Path, str] = {}
    for flag, (given, kind) in outputs.items():
        if given is None or is_stream(path := check_writable(given)):
            continue
        if (first := flags.setdefault(path.resolve(), flag)) != flag:
            raise InputError(f"{first} and {flag} name the same file. Give each its own.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise InputError(
                f"{path} is also an input, and would be overwritten. Give the output another name."
            )
        check_replaceable(path, [kind])
        for source in sources:
            if would_read(source, path):
                raise InputError(
                    f"{path} would be read as data the next time that {source} is. Give {flag} a place outside it."
                )


def would_read(source: str, path: Path) -> bool:
    """Whether a folder or pattern would stand for the file `path` too, once that is written."""
    place = Path(source).expanduser()
    names = {path.parent.resolve() / path.name, path.resolve()}  # They differ for a link.
    names = {name for name in names if not name.name.startswith("~$")}
    if place.is_dir():
        return any(_is_table_in(place.resolve(), name) for name in names)
    return not os.path.lexists(place) and any(_matches(place, name) for name in names)


def _is_table_in(folder: Path, path: Path) -> bool:
    from unfilled.data.formats.registry import endings

    if not path.is_relative_to(folder):
        return False
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return not is_hidden and re.search(endings(), path.name) is not None


def _matches(pattern: Path, path: Path) -> bool:
    """Whether `glob` would find `path`, whose folder exists already."""
    if pattern.name == "**":
        pattern = pattern / "*"
    if path.name.startswith(".") and not pattern.name.startswith("."):
        return False
    if not fnmatch.fnmatch(path.name, pattern.name):
        return False
    folders = glob.iglob(os.path.join(os.curdir, pattern.parent, ""), recursive=True)  # noqa: PTH118, PTH207
    return any(path.parent.samefile(folder) for folder in folders)
