"""Work on the workers of joblib's Dask back end, where that is active."""

import io
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr
from typing import Any, Generic, TypeVar

from joblib.parallel import get_active_backend

from unfilled.errors import DataWarning, warn
from unfilled.fitting.team import place
from unfilled.threads import awaited, threads

Data = TypeVar("Data")
Result = TypeVar("Result")

_WORKER = threading.Lock()
"""A worker does one piece at a time, on all its threads, because warnings are a process's."""


def _backend() -> Any:
    """The active Dask back end. There is none in a worker, whose work is a piece already, or under `torchrun`."""
    backend = get_active_backend()[0]
    if not hasattr(backend, "client") or place().size > 1:
        return None
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return backend
    return None


def n_workers() -> int:
    """How many workers the cluster has; 0 without one."""
    backend = _backend()
    return 0 if backend is None else max(len(backend.client.nthreads()), 1)


class Shared(Generic[Data]):
    """What many pieces work on. It is sent to a cluster once."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self._backend = _backend()
        self._sent: Any = None
        self._sending = threading.Lock()

    def map(
        self,
        pieces: Iterable[Callable[[Data], Result]],
        *,
        spread: bool = True,
        look: Callable[[], Any] = lambda: None,
    ) -> Iterator[Result]:
        """The result of each piece, in order. Here, a piece is taken from `pieces` only when its turn has come.

        `look` is called now and then while a worker is awaited.
        """
        if not spread or (backend := self._backend) is None:
            yield from (piece(self.data) for piece in pieces)
            return
        backend.effective_n_jobs(-1)  # Waits a while for a first worker, and raises if none comes.
        futures = [
            backend.client.submit(
                _work, _packed(piece), self._on_cluster(), pure=False, **backend.submit_kwargs
            )
            for piece in pieces
        ]
        try:
            for future in futures:
                result, caught = awaited(future, look)
                for message in caught:
                    if isinstance(message, DataWarning):
                        warn(str(message))
                    else:
                        warnings.warn(message, stacklevel=2)
                yield result
        finally:
            backend.client.cancel(futures)

    def _on_cluster(self) -> Any:
        """The data there, as a task that can be repeated. Scattered data would be lost with its worker."""
        with self._sending:
            if self._sent is None:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    self._sent = self._backend.client.submit(bytes, _packed(self.data), pure=False)
            return self._sent


def _packed(value: Any) -> bytes:
    """`value` as bytes, so that Dask neither searches nor hashes it, and a piece that is run again starts anew."""
    import cloudpickle

    return cloudpickle.dumps(value)


def _work(piece: bytes, data: bytes) -> tuple[Any, list[Any]]:
    from distributed import get_worker

    with (
        _WORKER,
        threads(get_worker().state.nthreads),
        warnings.catch_warnings(record=True) as caught,
        redirect_stderr(io.StringIO()),
    ):
        warnings.simplefilter("always", DataWarning)
        return pickle.loads(piece)(pickle.loads(data)), [each.message for each in caught]


class Deadline(float):
    """A time on the clock of `time.monotonic` that stays the same moment in another process or machine."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_wall_clock, (self - time.monotonic() + time.time(),)


def _from_wall_clock(moment: float) -> Deadline:
    return Deadline(moment - time.time() + time.monotonic())
