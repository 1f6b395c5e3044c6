"""Work on several cores, as independent items that Python's threads take in turn.

The threads of torch, LightGBM and BLAS spin while they wait for each other, so one busy core makes them several times
slower, and their number changes the rounding. Each of those therefore gets one thread. These ones sleep when they wait,
and no result depends on how many there are.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.1


class _Cores:
    """Threads of which at most `count` work at a time, the caller's among them."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.pool = ThreadPoolExecutor(count * count, "unfilled")  # Those that wait are no limit.
        self._n_idle = count - 1
        self._lock = threading.Lock()

    def take(self, most: int) -> int:
        """Book up to this many idle cores. Gives how many that was."""
        with self._lock:
            n_taken = max(min(self._n_idle, most), 0)
            self._n_idle -= n_taken
            return n_taken

    def give(self, count: int) -> None:
        with self._lock:
            self._n_idle += count


_CORES: ContextVar[_Cores | None] = ContextVar("cores", default=None)


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Let the work within use `n_jobs` cores: as many as before for `None`, all for -1, all but one for -2."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(joblib.cpu_count() + 1 + n_jobs, 1)
    if _CORES.get() is not None and n_jobs in (None, n_threads()):
        yield
        return
    cores = _Cores(n_jobs or n_threads())
    with ExitStack() as stack:
        stack.callback(_CORES.reset, _CORES.set(cores))
        stack.callback(cores.pool.shutdown, wait=False)
        # A library that has one thread already is left alone, since another call may be about to give it more again.
        for library in _blas(len(sys.modules)):
            if (before := library.num_threads) > 1:
                library.set_num_threads(1)
                stack.callback(library.set_num_threads, before)
        yield


def n_threads() -> int:
    """What `threads` has set; or else `OMP_NUM_THREADS`, or the number of physical cores."""
    if (cores := _CORES.get()) is not None:
        return cores.count
    usual = os.environ.get("OMP_NUM_THREADS", "")
    return int(usual if usual.isdecimal() else 0) or _n_physical_cores()


def side_by_side(
    function: Callable[[Item], Result], items: Iterable[Item], failed: threading.Event | None = None
) -> list[Result]:
    """`function` of each item, in order. The caller works too, with whichever cores of `threads` are idle.

    An item is taken from `items` only when a thread is free for it. After an error or Ctrl-C none is taken, `failed`
    is set, and the error is raised once the items in hand are done.

    >>> with threads(2):
    ...     side_by_side(len, ["a", "bc", ""])
    [1, 2, 0]
    """
    cores = _CORES.get()
    n_wanted = len(items) - 1 if isinstance(items, list | range) else sys.maxsize
    if cores is None or not (n_helpers := cores.take(n_wanted)):
        return [function(item) for item in items]
    numbered, turn, stop = enumerate(items), threading.Lock(), failed or threading.Event()
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def until_failure(work: Callable[[], Any]) -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
            stop.set()

    def take_items() -> None:
        try:
            while not stop.is_set():
                with turn:
                    taken = next(numbered, None)
                if taken is None:
                    return
                results[taken[0]] = function(taken[1])
        finally:
            cores.give(1)

    helpers = [cores.pool.submit(copy_context().run, until_failure, take_items) for _ in range(n_helpers)]
    until_failure(take_items)
    until_failure(lambda: wait(helpers))
    wait(helpers)
    cores.give(-1)
    if errors:
        raise errors[0]
    return [results[at] for at in range(len(results))]


class Once(Generic[Result]):
    """A value that the first thread to ask for it makes, while others wait. A pickled copy is empty."""

    def __init__(self) -> None:
        self._made: list[Result] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, ()

    def get(self, make: Callable[[], Result]) -> Result:
        with self._lock:
            if not self._made:
                self._made.append(make())
            return self._made[0]


def awaited(future: Any, look: Callable[[], Any]) -> Any:
    """The result of a future, of Python or of Dask. Meanwhile `look` is called often, and may raise to end the wait."""
    while not future.done():
        look()
        try:
            return future.result(_SECONDS_BETWEEN_LOOKS)
        except TimeoutError:
            continue
    return future.result()


@cache
def _n_physical_cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


@lru_cache(1)
def _blas(n_modules: int) -> list[Any]:
    """The BLAS libraries in this process. Looking takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
