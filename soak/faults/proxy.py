"""A loopback proxy between the program and one of the soak's own servers."""

import select
import socket
import threading
from contextlib import suppress

from soak.faults.injector import Fault, Injector, Kind, Line, Point
from soak.faults.protocols import Mysql, Postgres, Protocol
from soak.servers import Server

CHUNK = 1 << 16
HEADER = 5


class Proxy(Line):
    def __init__(self, place: str, server: Server) -> None:
        self.place, self.server = place, server
        self.injector = Injector(None)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.relays: list[threading.Thread] = []
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def settle(self) -> None:
        with self.lock:
            while self.relays:
                self.relays.pop().join()
        self.server.wait()
        self.injector.took_effect |= self.server.free_disk()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                with self.lock:
                    self.relays.append(threading.Thread(target=self.relay, args=(client, self.injector), daemon=True))
                    self.relays[-1].start()

    def relay(self, client: socket.socket, injector: Injector) -> None:
        protocol = Postgres() if self.server.name == "postgres" else Mysql()
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.server.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            lost_reply = None
            with suppress(OSError):
                lost_reply = self.carry(client, server, protocol, injector)
            if not lost_reply:
                client.close()
            with suppress(OSError):
                # A server closes its end only when it has acted on all that came before.
                server.shutdown(socket.SHUT_WR)
                while protocol.notices_hang_up() and server.recv(CHUNK):
                    pass
            if lost_reply:
                injector.fire(lost_reply, self.server)

    def carry(
        self, client: socket.socket, server: socket.socket, protocol: Protocol, injector: Injector
    ) -> Fault | None:
        """Until either side closes or a fault cuts the line. Returns a fault that waits for the server to act."""
        pending = b""
        while True:
            if server in select.select([client, server], [], [])[0]:
                if not (reply := server.recv(CHUNK)):
                    return None
                protocol.hear(reply)
                client.sendall(reply)
                continue
            if not (received := client.recv(CHUNK)):
                return None
            pending += received
            passed = 0
            while len(pending) >= passed + HEADER:
                end = passed + protocol.length(pending[passed : passed + HEADER])
                if end > len(pending):
                    break
                action = protocol.describe(pending[passed:end])
                if action and (fault := injector.reach(Point(self.place, *action))):
                    if fault.after:
                        with suppress(OSError):
                            server.sendall(pending)
                        return fault
                    injector.fire(fault, self.server)
                    if fault.kind in (Kind.KILL, Kind.DROP):
                        return None
                passed = end
            server.sendall(pending[:passed])
            pending = pending[passed:]
