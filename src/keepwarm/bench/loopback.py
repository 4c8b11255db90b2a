"""HTTP/1.1 on the loopback interface, a thread for each connection."""

import contextlib
import itertools
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler

from msgspec import Struct


class Incoming(Struct, frozen=True):
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    connection: int


class Response(Struct, frozen=True):
    """A string is sent whole; the pieces of any other iterable go out one by one."""

    status: int
    content_type: str
    body: str | Iterable[str]
    headers: dict[str, str] = {}


class Loopback(socketserver.ThreadingTCPServer):
    """Serves `respond` from the moment it is made."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, respond: Callable[[Incoming], Response], port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.numbers = itertools.count(1)
        self.connections: set[socket.socket] = set()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        """Stop listening, and hang up on clients that keep their connection open."""
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Loopback

    def handle(self) -> None:
        self.number = next(self.server.numbers)
        self.server.connections.add(self.connection)
        try:
            with contextlib.suppress(ConnectionError):  # an interrupted client hangs up in mid-reply
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not length.isdecimal():
            self.send_error(411, "Send the body with a Content-Length")
            return
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            raise ConnectionAbortedError
        self._send(self.server.respond(Incoming(self.command, self.path, headers, body, self.number)))

    do_GET = do_HEAD = do_POST

    def _send(self, response: Response) -> None:
        self.send_response_only(response.status)
        given = {name.lower(): value for name, value in response.headers.items()}
        for name, value in ({"content-type": response.content_type} | given).items():
            self.send_header(name, value)
        if isinstance(response.body, str):
            data = _encode(response.body)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for data in map(_encode, filter(None, response.body)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: the server's owner has the exchanges."""


def _encode(text: str) -> bytes:
    # A scripted lone surrogate leaves as its JSON escape, as it would from a provider.
    return text.encode(errors="backslashreplace")
