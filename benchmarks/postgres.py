"""A PostgreSQL server of our own, on loopback and in a temporary folder. The tests use it too."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "open-sesame"


def programs():
    """The folder of PostgreSQL's programs, or `None` if it is not installed."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(each).parent for each in found if each), None)


@contextmanager
def server():
    """The URL of an empty database."""
    user = "nobody" if os.geteuid() == 0 else None  # It does not run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call(
            "initdb", "--no-sync", "-E", "UTF8", "-U", "reader", "-A", "scram-sha-256", "--pwfile", "password"
        )
        call("pg_ctl", "start", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"postgresql://reader:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def fill(url, **frames):
    """Make a table of each polars frame."""
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for name, frame in frames.items():
            cursor.adbc_ingest(name, frame.to_arrow(), mode="replace")
