"""A throw-away PostgreSQL server on loopback, which flushes each commit as a real one does."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Failure

NOBODY = 65534

SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
track_commit_timestamp = on
shared_buffers = 1GB
maintenance_work_mem = 256MB
max_wal_size = 8GB
checkpoint_timeout = 1h
autovacuum = off
"""


def program(name: str) -> Path:
    """The newest of Debian's versions, or else the one in the path."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=Path(name))


@dataclass(frozen=True)
class Database:
    port: int
    name: str

    @property
    def url(self) -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{self.name}"

    def ask(self, script: str) -> str:
        command: list[str | Path] = [program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"psql failed:\n{done.stderr}")
        return done.stdout.strip()

    def time(self, script: str) -> float:
        start = time.perf_counter()
        self.ask(script)
        return time.perf_counter() - start

    def sibling(self, name: str) -> "Database":
        """A new database with PostGIS."""
        self.ask(f"CREATE DATABASE {name};\n\\c {name}\nCREATE EXTENSION postgis")
        return Database(self.port, name)


@contextmanager
def server() -> Iterator[Database]:
    folder = Path(tempfile.mkdtemp(prefix="datumsync-postgres-"))
    # A server refuses to run as root.
    user = NOBODY if os.geteuid() == 0 else None
    if user:
        os.chown(folder, user, user)

    def run(name: str, arguments: str, check: bool = True) -> None:
        command: list[str | Path] = [program(name), "-D", "data", *arguments.split()]
        subprocess.run(command, cwd=folder, user=user, group=user, check=check, stdout=subprocess.DEVNULL)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    try:
        run("initdb", "-U postgres -A trust -E UTF8 --no-locale")
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"{SETTINGS}port = {port}\n")
        run("pg_ctl", "start -w -l log")
        yield Database(port, "postgres")
    finally:
        run("pg_ctl", "stop -m immediate", check=False)
        shutil.rmtree(folder)
