"""Arrays that lie in files, and that the system pages in and out as they are used."""

import os
import secrets
import weakref
from pathlib import Path
from typing import Any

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


def joined(folder: Path | None, parts: list[np.ndarray], name: str | None = None) -> np.ndarray:
    """`np.concatenate`, into `empty`."""
    return np.concatenate(parts, out=empty(folder, sum(map(len, parts)), np.result_type(*parts), name))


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
