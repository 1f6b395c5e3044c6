"""Files from a publisher, checked against their checksums and kept in a cache."""

import hashlib
import http.client
import os
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from unfilled.data.formats.atomic import replacing
from unfilled.errors import InputError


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
