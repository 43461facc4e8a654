"""A TCP proxy between two loopback ports, whose connections can be cut and stalled."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading

from servers import free_port

COMMITTED = b"C\0\0\0\x0bCOMMIT\0"


class Proxy:
    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.port = free_port()
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.lock = threading.Lock()
        self.clients: list[socket.socket] = []
        self.flowing = threading.Event()
        self.flowing.set()
        self.trap: bytes | None = None
        self.replies_lost = 0
        threading.Thread(target=self.accept_all, daemon=True).start()

    def accept_all(self) -> None:
        while True:
            client, _ = self.listener.accept()
            threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server_port)) as server,
        ):
            with self.lock:
                self.clients.append(client)
            requests = threading.Thread(target=self.pump, args=[client, server, False], daemon=True)
            requests.start()
            self.pump(server, client, True)
            requests.join()
            with self.lock:
                self.clients.remove(client)

    def springs(self, reply: bytes) -> bool:
        with self.lock:
            if self.trap is None or self.trap not in reply:
                return False
            self.trap = None
            self.replies_lost += 1
            return True

    def pump(self, sender: socket.socket, receiver: socket.socket, replies: bool) -> None:
        with contextlib.suppress(OSError):
            receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := sender.recv(1 << 18)) and not (replies and self.springs(data)):
                self.flowing.wait()
                receiver.sendall(data)
        for end in (sender, receiver):
            sever(end)

    def lose_reply(self, containing: bytes) -> None:
        """The server does what was asked, and the client gets a broken connection for an answer."""
        with self.lock:
            self.trap = containing

    def cut(self, which: int | None = None) -> None:
        """Cuts one connection, counting round them, or all."""
        with self.lock:
            clients = list(self.clients)
        for client in clients if which is None or not clients else [clients[which % len(clients)]]:
            sever(client)


def sever(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        end.shutdown(socket.SHUT_RDWR)
