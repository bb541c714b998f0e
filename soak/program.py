"""Runs the program under the shim and behind the proxies, and judges how it ends."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soak.faults import disk
from soak.faults.injector import Injector, Kind, Line
from soak.oracle import Wrong

PATIENCE_SECONDS = 180
LINE_FAULTS = (Kind.DROP, Kind.CRASH, Kind.RESTART)
FULL_DISKS = (Kind.FULL_DISK, Kind.BRIEF_FULL_DISK, Kind.SERVER_FULL_DISK)
INCOMPLETE = 4


@dataclass(frozen=True)
class Program:
    path: Path
    shim: Path


class Run:
    def __init__(self, program: Program, pipeline: Path, command: str, lines: list[Line], injector: Injector) -> None:
        self.command, self.lines, self.injector = command, lines, injector
        # What it prints as it ends.
        self.report: dict[str, Any] = {}
        folder = pipeline.parent
        for line in lines:
            line.injector = injector
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = {
            "LD_PRELOAD": str(program.shim),
            "SOAK_SOCKET": str(theirs.fileno()),
            "SOAK_FOLDER": str(folder),
            "TMPDIR": str(folder / "tmp"),
        }
        self.output, self.errors = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        with theirs, injector.lock:
            self.process = injector.process = subprocess.Popen(
                [program.path, *command.split(), pipeline, "--json"],
                env=os.environ | environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.errors,
            )
        self.shim = threading.Thread(target=disk.answer, args=(ours, folder, injector), daemon=True)
        self.shim.start()

    def is_alive(self) -> bool:
        return self.shim.is_alive()

    def times_said(self, words: str) -> int:
        return os.pread(self.errors.fileno(), 1 << 20, 0).count(words.encode())

    def finish(self) -> bool:
        """Waits for its end, and says whether it claims success."""
        self.shim.join(PATIENCE_SECONDS)
        hangs = self.is_alive()
        if hangs:
            self.process.kill()
        code = self.process.wait()
        for line in self.lines:
            line.settle()
        with self.output, self.errors:
            output, errors = (os.pread(file.fileno(), 1 << 20, 0).decode() for file in (self.output, self.errors))
        with suppress(ValueError):
            self.report = json.loads(output)
        if flaw := "hangs" if hangs else self.flaw(code, errors):
            raise Wrong(f"`{self.command}` {flaw} (exit {code})\n{errors[-1500:]}{output[-600:]}".rstrip())
        return code in (0, INCOMPLETE) and not self.failed_files()

    def rejected(self) -> int:
        return sum(table["rejected"] for table in self.report.get("tables", []) if "sync" in self.command)

    def failed_files(self) -> list[str]:
        """The reasons, each with its cure. One file's failure does not stop a folder's run."""
        done = ("converted", "unchanged", "incomplete")
        return [file["reason"] for file in self.report.get("files", []) if file["result"] not in done]

    def flaw(self, code: int, errors: str) -> str | None:
        fired, fault, failures = self.injector.has_fired, self.injector.fault, self.failed_files()
        if "panicked" in errors:
            return "panics"
        if (code == -signal.SIGKILL and fired(Kind.KILL)) or (code == -signal.SIGTERM and fired(Kind.STOP)):
            return None
        if code in (0, INCOMPLETE) and not failures:
            return None if (code == INCOMPLETE) == (self.rejected() > 0) else "ends with the wrong code"
        # The web has no snapshots, so there a run may give way to an editor.
        gives_way = fired(Kind.EDIT) and fault is not None and fault.point.place == "web"
        if not self.injector.fired or (fired(Kind.EDIT) and not gives_way):
            return "fails by itself"
        if code != (INCOMPLETE if failures else 1):
            return "ends with the wrong code"
        error = self.report.get("error", {})
        if (gives_way or fired(*LINE_FAULTS)) and error.get("kind") != "unavailable":
            return "does not take a lost connection or a changing source for a passing fault"
        if fired(*FULL_DISKS) and not all("space" in (cure or "") for cure in failures or [error.get("cure")]):
            return "does not name the cure for a full disk"
        return None
