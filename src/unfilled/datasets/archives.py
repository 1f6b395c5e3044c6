"""The records in a publisher's archive, read without unpacking it to disk."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from unfilled.errors import InputError


def archived(path: Path, suffix: str) -> Iterator[tuple[Path, bytes]]:
    """The name and content of each file with this suffix."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if Path(member.name).suffix == suffix and (file := archive.extractfile(member)):
                    yield Path(member.name), file.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
