"""A throw-away PostgreSQL server on loopback, which flushes each commit as a real one does."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Failure
from bench.loopback import failure_to_start, reserved_port

NOBODY = 65534
# A server refuses to run as root.
USER = NOBODY if os.geteuid() == 0 else None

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


@dataclass(frozen=True)
class Cluster:
    folder: Path
    port: int
    environment: Mapping[str, str] | None

    def run(self, name: str, arguments: str, check: bool = True) -> None:
        command: list[str | Path] = [program(name), "-D", "data", *arguments.split()]
        subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            user=USER,
            group=USER,
            check=check,
            stdout=subprocess.DEVNULL,
        )

    def start(self) -> None:
        try:
            self.run("pg_ctl", "start -w -t 300 -l log")
        except subprocess.CalledProcessError as error:
            raise failure_to_start("PostgreSQL", self.folder / "log") from error

    def stop(self) -> None:
        self.run("pg_ctl", "stop -w -t 300 -m fast")

    def crash(self) -> None:
        self.run("pg_ctl", "stop -w -t 300 -m immediate", check=False)


@contextmanager
def cluster(settings: str = "", environment: Mapping[str, str] | None = None) -> Iterator[Cluster]:
    """`settings` are lines of postgresql.conf, which override the usual ones."""
    with reserved_port() as port:
        made = Cluster(Path(tempfile.mkdtemp(prefix="datumsync-postgres-")), port, environment)
        if USER:
            os.chown(made.folder, USER, USER)
        try:
            made.run("initdb", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
            with (made.folder / "data/postgresql.conf").open("a") as file:
                file.write(f"{SETTINGS}{settings}\nport = {made.port}\n")
            made.start()
            yield made
        finally:
            made.crash()
            shutil.rmtree(made.folder)


@contextmanager
def server() -> Iterator[Database]:
    with cluster() as running:
        yield Database(running.port, "postgres")
