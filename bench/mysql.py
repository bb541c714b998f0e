"""A throw-away MariaDB or MySQL server on loopback, which logs rows and flushes each commit as a real one does."""

import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.harness import ROOT, Failure
from bench.loopback import failure_to_start, reserved_port

MARIADB = Path("/usr/sbin/mariadbd")
MYSQL = ROOT / "target/mysql/bin/mysqld"

SETTINGS = """
--user=root --bind-address=127.0.0.1 --server-id=1 --log-bin=log --binlog-format=ROW --character-set-server=utf8mb4
"""
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Database:
    folder: Path
    port: int
    name: str

    @property
    def url(self) -> str:
        return f"mysql://root@127.0.0.1:{self.port}/{self.name}"

    @property
    def gdal_name(self) -> str:
        return f"MYSQL:{self.name},host=127.0.0.1,port={self.port},user=root"

    def command(self, program: str) -> list[str]:
        return [program, "--no-defaults", "-uroot", "-h127.0.0.1", f"-P{self.port}"]

    def ask(self, script: str) -> str:
        command = [*self.command("mariadb"), "-NBr", "--default-character-set=utf8mb4", self.name]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"mariadb failed:\n{done.stderr}")
        return done.stdout.strip()

    def time(self, script: str) -> float:
        start = time.perf_counter()
        self.ask(script)
        return time.perf_counter() - start

    def sibling(self, name: str) -> "Database":
        """An empty database, with the log of earlier work gone."""
        self.ask(f"DROP DATABASE IF EXISTS {name}; CREATE DATABASE {name}; RESET MASTER")
        return Database(self.folder, self.port, name)


class Server:
    def __init__(
        self, program: Path, folder: Path, port: int, settings: str, environment: Mapping[str, str] | None
    ) -> None:
        self.folder, self.port, self.environment = folder, port, environment
        self.root = Database(folder, self.port, "mysql")
        place = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", *settings.split()]
        if program == MARIADB:
            install = ["mariadb-install-db", *place, "--auth-root-authentication-method=normal"]
        else:
            install = [str(program), *place, "--initialize-insecure"]
        subprocess.run(install, check=True, capture_output=True)
        self.command = [str(program), *place, *SETTINGS.split(), f"--port={self.port}", f"--socket={folder}/socket"]

    def start(self) -> None:
        # A killed server leaves its process id here, and another process may have that by now.
        (self.folder / "socket.lock").unlink(missing_ok=True)
        log = self.folder / "errors"
        with log.open("ab") as errors:
            self.process = subprocess.Popen(self.command, env=self.environment, stderr=errors)
        end = time.monotonic() + PATIENCE_SECONDS
        while subprocess.run([*self.root.command("mariadb-admin"), "ping"], capture_output=True).returncode != 0:
            if self.process.poll() is not None or time.monotonic() > end:
                raise failure_to_start(self.command[0], log)
            time.sleep(0.1)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def crash(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def instance(program: Path, settings: str, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="datumsync-mysql-") as folder, reserved_port() as port:
        made = Server(program, Path(folder), port, settings, environment)
        try:
            made.start()
            yield made
        finally:
            made.crash()


@contextmanager
def server() -> Iterator[Database]:
    with instance(MARIADB, "--innodb-buffer-pool-size=2G --innodb-log-file-size=1G") as running:
        yield running.root
