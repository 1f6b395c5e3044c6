"""Model files and checkpoints: a zip of one JSON manifest and its arrays as safetensors. Reading runs no code."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from unfilled.data.cells.clock import microseconds
from unfilled.data.formats.atomic import replacing
from unfilled.data.formats.files import read_bytes
from unfilled.errors import InputError, printable
from unfilled.estimators.stored.migrations import migrated
from unfilled.version import __version__

_MANIFEST = "manifest.json"
_ARRAYS = "arrays.safetensors"
_MOST_EXPANSION = 100
"""Members are stored as they are. One that unpacks to more than this many times the file is refused."""


class FileFormat(NamedTuple):
    name: str
    version: int
    noun: str
    remedy: str
    is_finite: bool


MODEL = FileFormat("unfilled", 7, "model file", "Copy it again, or fit again.", True)
CHECKPOINT = FileFormat(
    "unfilled checkpoint", 1, "checkpoint", "Delete it, and that part is trained again.", False
)


def write(path: str | os.PathLike[str], state: dict[str, Any], kind: FileFormat = MODEL) -> None:
    """Write `state`: JSON values, with arrays anywhere among them."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.array(value, order="C")
            return {"$array": name}
        if (length := microseconds(value)) is not None:
            return f"{length / 1e6:f}s"
        if isinstance(value, np.generic):
            return value.item()
        raise InputError(f"A model file cannot hold {value!r}. Use text, numbers or booleans there.")

    content = json.loads(json.dumps(state, default=plain))
    packed = safetensors.numpy.save(arrays)
    manifest = {
        "format": kind.name,
        "format_version": kind.version,
        "package_version": __version__,
        "arrays_sha256": hashlib.sha256(packed).hexdigest(),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest | content, indent=1))
        archive.writestr(zipfile.ZipInfo(_ARRAYS), packed)


@contextmanager
def reading(path: str | os.PathLike[str], kind: FileFormat = MODEL) -> Iterator[dict[str, Any]]:
    """The state in a file. Whatever goes wrong while it is being used is reported as damage to the file."""
    data = read_bytes(Path(path).expanduser())
    if kind is MODEL and not data.startswith(b"PK"):
        raise InputError(
            f"{path} is not an unfilled model file. Give the file that `save` or `unfilled fit` wrote; "
            "a command takes it before the data."
        )
    try:
        yield _state(data, str(path), kind)
    except UnusableFile:
        raise
    except Exception as error:
        cause = printable(f"{type(error).__name__}: {error}", 160)
        raise InputError(f"{path} is a damaged {kind.noun} ({cause}). {kind.remedy}") from error


@dataclass(frozen=True)
class CheckpointFolder:
    """The checkpoints of one fit: a folder that is named by its key, with a file for each network or set of trees."""

    folder: Path
    recipe: dict[str, Any]
    """What each file records of how the fit goes, so that a later release can finish it in the same way."""

    def reading(self, part: tuple[str, ...]) -> AbstractContextManager[dict[str, Any] | None]:
        path = self._path(part)
        return reading(path, CHECKPOINT) if path.exists() else nullcontext()

    def write(self, part: tuple[str, ...], state: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write(self._path(part), state | {"recipe": self.recipe}, CHECKPOINT)

    def _path(self, part: tuple[str, ...]) -> Path:
        return self.folder / f"{'-'.join(part).replace(' ', '-') or 'model'}.checkpoint"


class UnusableFile(InputError):
    """A file that is whole, but cannot be used."""


def _state(data: bytes, name: str, kind: FileFormat) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_EXPANSION * len(data):
            raise ValueError("it declares an impossible size")
        text = archive.read(_MANIFEST)
        manifest = json.loads(text)
        if kind is MODEL and manifest["format"] == CHECKPOINT.name:
            raise UnusableFile(f"{name} is a checkpoint, not a model. Run the same fit again to finish it.")
        if manifest["format"] != kind.name or manifest["format_version"] < 1:
            raise ValueError("its format is unknown")
        if manifest["format_version"] > kind.version:
            raise UnusableFile(
                f"{name} has format {manifest['format_version']}, from unfilled "
                f"{printable(manifest.get('package_version'))}, which is newer than this release "
                f"({__version__}) can read. Upgrade unfilled."
            )
        packed = archive.read(_ARRAYS)
    if hashlib.sha256(packed).hexdigest() != manifest["arrays_sha256"]:
        raise ValueError("its arrays do not match their checksum")
    arrays = safetensors.numpy.load(packed)
    if kind.is_finite and not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its arrays are not finite")
    state = json.loads(text, object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item)
    return migrated(state) if kind is MODEL else state
