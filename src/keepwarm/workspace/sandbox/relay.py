"""A program that carries connections into the sandbox's network: relay.py DESCRIPTOR PORT.

It runs inside that network, and inherits a socket that was made outside and so listens there. It ends with its input.
"""

import socket
import sys
import threading
from contextlib import suppress


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _carry(client: socket.socket, port: int) -> None:
    with client, suppress(OSError), _connect(port) as server:
        upward = threading.Thread(target=_copy, args=(client, server), daemon=True)
        upward.start()
        _copy(server, client)
        upward.join()


def _connect(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except OSError:
        return socket.create_connection(("::1", port))  # what "localhost" means to some servers


def _serve(listener: socket.socket, port: int) -> None:
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_carry, args=(client, port), daemon=True).start()


if __name__ == "__main__":
    threading.Thread(
        target=_serve, args=(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])), daemon=True
    ).start()
    sys.stdin.read()
