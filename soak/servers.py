"""The database servers, each started when a case first needs it."""

import os
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench import mysql, postgres
from soak.faults.shims import build_shim

# Only processes are killed here, and what they wrote outlives them, so nothing needs flushing.
POSTGRES_SETTINGS = """
fsync = off
shared_buffers = 32MB
max_wal_size = 64MB
checkpoint_timeout = 30s
jit = off
autovacuum = on
shared_preload_libraries = 'postgis-3'
"""
# The doublewrite buffer stays on, since a kill can cut the write of a page short.
MYSQL_SETTINGS = """
--performance-schema=0 --sync-binlog=0 --innodb-flush-log-at-trx-commit=2 --innodb-flush-method=nosync
--innodb-use-native-aio=0 --innodb-stats-persistent=0 --innodb-buffer-pool-size=64M
--innodb-buffer-pool-load-at-startup=0 --loose-mysqlx=0 --loose-innodb-log-writer-threads=0
--loose-innodb-log-spin-cpu-abs-lwm=100000
"""


class Server:
    def __init__(self, name: str, stack: ExitStack, shim: Path) -> None:
        self.name, self.full = name, shim.with_name(f"{name}-is-full")
        # Only the tables fill up. With no room for its log, a server would wait or crash.
        tables = "/data/base/" if name == "postgres" else "/data/target/"
        environment = os.environ | {"LD_PRELOAD": str(shim), "SOAK_FULL": str(self.full), "SOAK_FOLDER": tables}
        self.running: postgres.Cluster | mysql.Server
        if name == "postgres":
            self.running = stack.enter_context(postgres.cluster(POSTGRES_SETTINGS, environment))
            for database in ("source", "target"):
                postgres.Database(self.running.port, "postgres").sibling(database)
        else:
            program = mysql.MARIADB if name == "mariadb" else mysql.MYSQL
            self.running = stack.enter_context(mysql.instance(program, MYSQL_SETTINGS, environment))
        self.port = self.running.port
        self.starts = 0
        self.background = stack.enter_context(ThreadPoolExecutor(1))
        self.bouncing: Future[None] | None = None

    def bounce(self, crash: bool) -> None:
        """Takes the server down. It comes up again while the program goes on."""
        down = threading.Event()

        def work() -> None:
            (self.running.crash if crash else self.running.stop)()
            down.set()
            self.running.start()
            self.starts += 1

        self.bouncing = self.background.submit(work)
        # An orderly shutdown may wait for the very client that is being held up.
        down.wait(None if crash else 0.3)

    def fill_disk(self) -> None:
        self.full.mkdir()
        self.full.chmod(0o777)

    def free_disk(self) -> bool:
        """Says whether the server met the full disk."""
        refused = (self.full / "refused").exists()
        if self.full.exists():
            shutil.rmtree(self.full.rename(self.full.with_suffix(".over")))
        return refused

    def wait(self) -> None:
        if self.bouncing:
            self.bouncing.result()


class Servers(dict[str, Server]):
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.stack, self.shim = stack, build_shim("server", folder)

    def __missing__(self, name: str) -> Server:
        self[name] = Server(name, self.stack, self.shim)
        return self[name]
