"""The browser's part in a sign-in: opening it, and hearing where it is sent back to."""

import asyncio
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from threading import Thread
from urllib.parse import parse_qsl

from msgspec import Struct

from keepwarm.errors import KeepwarmError

_READ_TIMEOUT = 10  # seconds; a browser opens spare connections, and sends nothing on them
_RECEIVED = (
    b"HTTP/1.0 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\n\r\n"
    b"You can close this tab. Keepwarm says in the terminal whether the sign-in worked."
)
_NOT_FOUND = b"HTTP/1.0 404 Not Found\r\n\r\n"


class Listener(Struct, frozen=True):
    origin: str
    callback: asyncio.Future[str]  # the first address with an answer in it that a browser asks for


def parameters(address: str) -> dict[str, str]:
    return dict(parse_qsl(address.partition("?")[2].partition("#")[0]))


def check_state(address: str, state: str) -> None:
    if not secrets.compare_digest(parameters(address).get("state", "").encode(), state.encode()):
        raise KeepwarmError("The browser's answer belongs to another sign-in: its state is not this one's.")


def is_answer(address: str) -> bool:
    """Whether an address holds the outcome of a sign-in, good or bad."""
    return not parameters(address).keys().isdisjoint({"code", "error"})


@asynccontextmanager
async def listening(port: int = 0, host: str = "127.0.0.1") -> AsyncIterator[Listener]:
    """`host` is the name by which the browser is to reach this machine's loopback address."""
    callback: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    open_connections: set[asyncio.StreamWriter] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        open_connections.add(writer)
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_READ_TIMEOUT):
                head = await reader.readuntil(b"\r\n\r\n")
            _method, target, _rest = head.decode("latin-1").split(" ", 2)
            writer.write(_RECEIVED if is_answer(target) else _NOT_FOUND)
            if is_answer(target) and not callback.done():
                callback.set_result(origin + target)
        writer.close()
        open_connections.discard(writer)

    try:
        server = await asyncio.start_server(serve, "127.0.0.1", port)
    except OSError as error:
        raise KeepwarmError(f"Cannot listen for the browser's answer at port {port}: {error.strerror}.") from None
    origin = f"http://{host}:{server.sockets[0].getsockname()[1]}"
    try:
        yield Listener(origin, callback)
    finally:
        server.close()
        for writer in open_connections:
            writer.close()


def open_browser(address: str, env: Mapping[str, str]) -> None:
    """Does nothing where the user would not see it. A text browser would take the terminal over."""
    has_screen = sys.platform == "darwin" or bool(env.get("DISPLAY") or env.get("WAYLAND_DISPLAY"))
    is_in_front = has_screen and not env.get("SSH_CONNECTION")
    if not (env.get("BROWSER") or is_in_front):
        return
    nowhere = subprocess.DEVNULL
    with suppress(OSError):  # the address is shown as well
        opener = subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", address],  # -I: not a webbrowser.py of the project's
            env=dict(env),
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            start_new_session=True,
        )
        Thread(target=opener.wait, daemon=True).start()
