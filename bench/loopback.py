"""What the throw-away servers share."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import Failure


@contextmanager
def reserved_port() -> Iterator[int]:
    """A server can listen on it, but while that is down the system gives it to no other socket."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def failure_to_start(name: str, log: Path) -> Failure:
    lines = log.read_text(errors="replace").splitlines()[-60:] if log.exists() else []
    return Failure("\n  ".join([f"{name} did not start. Its log ends:", *lines]))
