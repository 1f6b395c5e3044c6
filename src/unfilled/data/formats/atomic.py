"""Writing a file whole or not at all."""

import io
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from unfilled.data.formats.kinds import check_replaceable, kinds_of
from unfilled.errors import InputError, kw, printable


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that cannot take a file, before any time is spent on its contents."""
    target = Path(path).expanduser()
    if is_stream(target):
        return target
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file.")
    folder = target.resolve().parent if target.is_symlink() else target.parent
    if not folder.is_dir():
        raise InputError(f"The folder {folder} does not exist. Create it, or write elsewhere.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} is not writable. Write elsewhere.")
    return target


def writable_folder(path: Any, keyword: str) -> Path:
    """The folder that `keyword` names, made if need be. Its path is absolute, so other processes find it too."""
    if not isinstance(path, str | os.PathLike) or not str(path):
        raise InputError(f"{kw(keyword)} needs the path of a folder, not {path!r}.")
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{kw(keyword)} needs a folder, but {folder} cannot be one ({error.strerror})."
        ) from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} is not writable. Give {kw(keyword)} another.")
    return folder.absolute()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file in memory, which takes the name `path` only once it is complete and on the disk.

    Since no library writes to the disk itself, a failed write is the same `OSError` for every format.

    Raises:
        InputError: If `path` holds another kind of file than the one that was written.
    """
    target = check_writable(path)
    content = io.BytesIO()
    yield content
    check_replaceable(target, kinds_of(content, target.suffix))
    try:
        if is_stream(target):
            target.write_bytes(content.getvalue())
        else:
            _replace(target.resolve(), content.getvalue())
    except OSError as error:
        message = f"{printable(target, 500)} could not be written: {error.strerror}. Write it elsewhere."
        raise OSError(error.errno, message) from None


def _replace(target: Path, content: bytes) -> None:
    temporary = target.with_name(f".unfilled-{secrets.token_hex(6)}.part")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_page(path: str | os.PathLike[str] | None, page: Callable[[], str]) -> str | None:
    """Write the page to `path`, which is checked first; without one, give it."""
    if path is None:
        return page()
    check_writable(path)
    text = page()
    with replacing(path) as file:
        file.write(text.encode())
    return None
