"""Growing trees in a process that never imports torch.

On macOS, torch and the boosting libraries each bring an OpenMP runtime, and two can crash a process. This runs
as `python -m`, because `multiprocessing` would rerun the user's script and is not allowed in Dask workers.
Only these two processes see the pickles, and no data touches the disk.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from unfilled.errors import printable
from unfilled.threads import awaited, n_threads, threads
from unfilled.trees.job import Grown, Job, Report


def is_needed() -> bool:
    return sys.platform == "darwin"


def grow_here(library: str, job: Job, report: Report = lambda done, status: None) -> Grown:
    """Grow trees in this process. `library` names a module of this folder, which is imported only now."""
    return importlib.import_module(f"unfilled.trees.{library}").grow(job, report)


def grow_apart(library: str, job: Job, report: Report = lambda done, status: None) -> Grown:
    """Grow trees in a new process, which has as many threads as this one may use."""
    # In a session of its own, it gets Ctrl-C from here alone, and so exactly once.
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": str(n_threads())},
            start_new_session=True,
        ) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        exchange = pool.submit(process.communicate, pickle.dumps((library, job)))
        try:
            answer, errors = awaited(exchange, lambda: report(0.0, "growing trees"))
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            answer, errors = exchange.result()
            if process.returncode:
                raise
            return replace(pickle.loads(answer), stopped="interrupted")  # Even if it had just finished.
        finally:
            process.kill()
    if process.returncode:
        cause = printable((errors.decode(errors="replace").strip().splitlines() or ["no message"])[-1], 300)
        raise RuntimeError(
            f"The process that grows trees failed ({cause}). On macOS it needs OpenMP: run `brew install libomp`."
        )
    return pickle.loads(answer)


def _main() -> None:
    # Whatever native code prints must not land in the answer.
    with os.fdopen(os.dup(1), "wb") as answer, threads():
        os.dup2(2, 1)
        pickle.dump(grow_here(*pickle.load(sys.stdin.buffer)), answer)


if __name__ == "__main__":
    _main()
