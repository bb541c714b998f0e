"""A web server on loopback, whose answers can break off anywhere."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from soak.faults.injector import Injector, Kind, Line, Point


@dataclass(frozen=True)
class Answer:
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    status: str = "200 OK"
    is_chunked: bool = False

    def parts(self) -> dict[str, bytes]:
        framing = {"Transfer-Encoding": "chunked"} if self.is_chunked else {"Content-Length": str(len(self.body))}
        head = [f"HTTP/1.1 {self.status}", *map(": ".join, (self.headers | framing).items()), "", ""]
        chunks = (b"%x\r\n%b\r\n" % (len(line), line) for line in [*self.body.splitlines(keepends=True), b""])
        return {"head": "\r\n".join(head).encode(), "body": b"".join(chunks) if self.is_chunked else self.body}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Website"

    def handle(self) -> None:
        self.injector = self.server.injector
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        for name, part in self.server.answer(self.path).parts().items():
            if fault := self.injector.reach(Point("web", f"send the {name} of an answer", False)):
                if fault.after:
                    # At a line's end, where the text itself does not show that it is cut.
                    self.wfile.write(part[: part.rfind(b"\n", 0, len(part) // 2) + 1 or len(part) // 2])
                self.injector.fire(fault)
                if fault.kind in (Kind.KILL, Kind.DROP):
                    self.close_connection = True
                    return
            self.wfile.write(part)


class Website(ThreadingHTTPServer, Line):
    def __init__(self, answer: Callable[[str], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.injector = answer, Injector(None)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def settle(self) -> None:
        """A request changes nothing, so none needs waiting for."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()
