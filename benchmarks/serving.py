"""`unfilled serve` in a process of its own, on loopback. The tests use it too."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx


@contextmanager
def served(model, *flags, env=None):
    """A client of the service, and its process, whose `stdout` has all that it prints."""
    command = [sys.executable, "-m", "unfilled", "serve", model, "--port", 0, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), text=True, env=env, **pipes) as process:
        try:
            address = re.search(r"http://\S+", line := process.stdout.readline())
            assert address, line
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


def records(**frames):
    """The body of a request."""
    return {name: json.loads(frame.write_json()) for name, frame in frames.items()}
