"""Arrays that lie in files, and that the system pages in and out as they are used."""

import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from unfilled.errors import InputError, kw, printable

SCRATCH = "scratch-"
"""How the name of a file begins that is needed only while its array is."""

_SMALLEST_SCRATCH = 2**18
"""Bytes. A smaller array stays in memory."""


def empty(
    folder: Path | None, shape: int | tuple[int, ...], dtype: DTypeLike, name: str | None = None
) -> np.ndarray:
    """`np.empty`, in a file of the folder if there is one. Without a `name`, the file goes when the array does."""
    shape = tuple(map(int, np.atleast_1d(shape)))
    is_small = np.prod(shape) * np.dtype(dtype).itemsize < _SMALLEST_SCRATCH
    if folder is None or (name is None and (is_small or not os.access(folder, os.W_OK))):
        return np.empty(shape, dtype)
    path = folder / f"{name or SCRATCH + secrets.token_hex(8)}.npy"
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    if name is None:
        weakref.finalize(array.base, path.unlink, missing_ok=True)
    if hasattr(os, "posix_fallocate"):  # A disk that fills up under a mapping would kill the process.
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return np.asarray(array)


class Shelf:
    """Sets of 1-D arrays that are needed later. In a folder they share one file, since each mapping keeps one open."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder if folder is not None and os.access(folder, os.W_OK) else None
        self._file: IO[bytes] | None = None
        self._sets: list[list[np.ndarray | tuple[slice, np.dtype]]] = []

    def __len__(self) -> int:
        return len(self._sets)

    def put(self, *arrays: np.ndarray) -> None:
        is_kept = self._folder is None
        self._sets.append(
            [x if is_kept or x.nbytes < _SMALLEST_SCRATCH else self._written(x) for x in arrays]
        )

    def _written(self, array: np.ndarray) -> tuple[slice, np.dtype]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        at = self._file.seek(-(-self._file.seek(0, os.SEEK_END) // 8) * 8)  # Aligned for any type.
        self._file.write(np.ascontiguousarray(array).data)
        return slice(at, at + array.nbytes), array.dtype

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        whole = np.zeros(0, np.uint8)
        if self._file is not None:
            self._file.flush()
            whole = np.asarray(np.memmap(self._file, np.uint8, "r"))
        for own in self._sets:
            yield tuple(x if isinstance(x, np.ndarray) else whole[x[0]].view(x[1]) for x in own)


def opened(path: Path) -> np.ndarray:
    """The array in a file, which cannot be written to."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except FileNotFoundError:
        raise InputError(
            f"{printable(path.parent, 500)} is gone, or this machine does not see it. Read the data again, with a "
            f"{kw.store} that every worker sees under the same path."
        ) from None


class _Reference:
    """What is pickled in place of an array, and is unpickled as that array."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return opened, (self._path,)


class HoldsMapped:
    """An object whose arrays are pickled by the names of their files, so that a worker maps them and gets no copy."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: _Reference(path) if (path := _file_of(each)) else each for name, each in vars(self).items()
        }


def _file_of(value: Any) -> Path | None:
    whole = value.base if isinstance(value, np.ndarray) else None
    if not isinstance(whole, np.memmap) or whole.filename is None or whole.shape != value.shape:
        return None
    return path if (path := Path(whole.filename)).exists() else None
