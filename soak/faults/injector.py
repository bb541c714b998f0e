"""Counts the points that a run passes, and fires one fault at one of them."""

import enum
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from soak.servers import Server


class Kind(enum.Enum):
    KILL = "kill"
    STOP = "SIGTERM"
    FULL_DISK = "full disk"
    # Only one call fails, so an error that is ignored is not covered by the next.
    BRIEF_FULL_DISK = "briefly full disk"
    SERVER_FULL_DISK = "server's full disk"
    DROP = "dropped connection"
    CRASH = "server crash"
    RESTART = "server restart"
    # No fault, and not counted as one: an editor commits while the run is held at this point.
    EDIT = "concurrent edit"


@dataclass(frozen=True)
class Point:
    """A call that changes a file, a message to a server or one from the web: "disk", "source", "target" or "web"."""

    place: str
    action: str
    commits: bool
    number: int = 0

    def __str__(self) -> str:
        return f"{self.place}: {self.action} (#{self.number})"


@dataclass(frozen=True)
class Fault:
    kind: Kind
    point: Point
    # The server acts on the message, and its reply is lost. From the web, half of the message comes.
    after: bool = False

    def __str__(self) -> str:
        return f"{self.kind.value} {'after' if self.after else 'before'} {self.point}"


class Injector:
    def __init__(self, fault: Fault | None, armed: bool = True, edit: Callable[[], None] = lambda: None) -> None:
        self.fault, self.armed, self.edit = fault, armed, edit
        self.due = self.fired = False
        self.over = threading.Event()
        # A full disk is no fault to a server that needs no more room.
        self.took_effect = False
        self.points: list[Point] = []
        self.seen: Counter[Point] = Counter()
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def reach(self, point: Point) -> Fault | None:
        """The fault that is due here, which the caller then fires."""
        with self.lock:
            if not self.armed:
                return None
            self.seen[point] += 1
            self.points.append(replace(point, number=self.seen[point]))
            is_here = self.fault is not None and self.fault.point == self.points[-1]
            self.due |= is_here
            return self.fault if is_here else None

    def disarm(self) -> None:
        """Returns when no fault is under way."""
        with self.lock:
            self.armed = False
        if self.due:
            self.over.wait()

    def fire(self, fault: Fault, server: Server | None = None) -> None:
        with self.lock:
            assert self.process
            self.fired, self.took_effect = True, fault.kind is not Kind.SERVER_FULL_DISK
            if fault.kind in (Kind.KILL, Kind.STOP):
                self.process.send_signal(signal.SIGKILL if fault.kind is Kind.KILL else signal.SIGTERM)
        if server and fault.kind in (Kind.CRASH, Kind.RESTART):
            server.bounce(crash=fault.kind is Kind.CRASH)
        if server and fault.kind is Kind.SERVER_FULL_DISK:
            server.fill_disk()
        if fault.kind is Kind.EDIT:
            self.edit()
        self.over.set()

    def has_fired(self, *kinds: Kind) -> bool:
        return self.fired and self.fault is not None and self.fault.kind in kinds


class Line(ABC):
    """The program's way to a server, on which each run's faults are injected."""

    injector: Injector

    @abstractmethod
    def settle(self) -> None:
        """Waits until the server is up, and has done all that the program told it before it ended."""

    @abstractmethod
    def close(self) -> None: ...
