"""A stdio server's process. The SDK's own launcher hides the process id, which the watchdog needs."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from keepwarm import posix
from keepwarm.errors import KeepwarmError
from keepwarm.extensions.mcp.config import Spec
from keepwarm.private import open_for_append
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace.encoding import decode
from keepwarm.workspace.text import clip, reason
from keepwarm.workspace.watchdog import watchdog

LARGEST_MESSAGE = 64 << 20
LARGEST_LOG = 2 << 20
_KEPT_OF_LOG = 64 << 10  # bytes, when a full log begins again
_MOST_NOISE = 10_000  # lines in a row
_GRACE = 0.5  # seconds to end after its input closes, and as many after SIGTERM


class _ErrorLog:
    """A server's stderr, in a file that begins again with its newest part whenever it is full."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._newest = b""

    async def follow(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(LARGEST_LOG):
            self._newest = (self._newest + data)[-_KEPT_OF_LOG:]
            # A full disk or a closed file must not stop the reading, or the server would block.
            with suppress(OSError, ValueError):
                self._write(data)

    def last_line(self) -> str:
        lines = decode(self._newest).strip().splitlines()
        return clip(lines[-1], 200) if lines else ""

    def _write(self, data: bytes) -> None:
        if os.fstat(self._file.fileno()).st_size + len(data) > LARGEST_LOG:
            self._file.truncate(0)
            data = f"[Earlier output was dropped at {LARGEST_LOG >> 20} MB.]\n".encode() + self._newest
        self._file.write(data)


class Child:
    """Messages go in and out a line at a time."""

    def __init__(self, process: asyncio.subprocess.Process, log: _ErrorLog) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.inbox: asyncio.Queue[Json] = asyncio.Queue()
        self._process = process
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._log = log
        self._logging = asyncio.create_task(log.follow(process.stderr))

    @classmethod
    @asynccontextmanager
    async def running(cls, spec: Spec, root: Path, env: Mapping[str, str], log: Path) -> AsyncIterator["Child"]:
        with open(open_for_append(log), "ab", buffering=0) as log_file:
            try:
                process = await asyncio.create_subprocess_exec(
                    spec.command,
                    *spec.args,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.PIPE,
                    cwd=root / spec.cwd,
                    env={**env, **{name: str(value) for name, value in spec.env.items()}},
                    limit=LARGEST_MESSAGE,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise KeepwarmError(f"{getattr(error, 'filename', None) or spec.command}: {reason(error)}") from None
            watchdog.watch(process.pid)
            child = cls(process, _ErrorLog(log_file))
            try:
                yield child
            finally:
                await child._stop()

    def send(self, message: str) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(message.encode() + b"\n")

    async def listen(self, on_noise: Callable[[str], None]) -> None:
        """Fill the inbox until the server ends, and then raise KeepwarmError."""
        noise = 0
        while line := await self._line():
            message = _message(line)
            if message:
                noise = 0
                self.inbox.put_nowait(message)
                continue
            noise += 1
            if noise > _MOST_NOISE:
                raise KeepwarmError("it floods its output with text that is not MCP")
            if line.strip():
                on_noise(clip(line.strip(), 120))
        await self._wait()
        status = self._process.returncode
        ending = "it closed its output" if status is None else f"it exited with status {status}"
        last_words = self._log.last_line()
        raise KeepwarmError(f"{ending} ({last_words})" if last_words else ending)

    async def end_orphans(self) -> None:
        """Once the server is dead, end its children. They may hold its output open, and so hide its death."""
        while self._process.returncode is None:  # `wait` would wait for the pipes too.
            await asyncio.sleep(_GRACE)
        posix.end_session(self._process.pid, force=True)

    async def _line(self) -> str:
        try:
            return decode(await self._stdout.readline())
        except ValueError:
            raise KeepwarmError(f"it sent a message of more than {LARGEST_MESSAGE >> 20} MB") from None

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await self._process.wait()

    async def _discard_output(self) -> None:
        while await self._stdout.read(1 << 20):
            pass

    async def _stop(self) -> None:
        reading = asyncio.create_task(self._discard_output())  # A pipe that is not read to its end is never closed.
        try:
            self._stdin.close()
            await self._wait()
            posix.end_session(self._process.pid, force=False)
            await self._wait()
        finally:
            posix.end_session(self._process.pid, force=True)
            watchdog.forget(self._process.pid)
        await self._wait()
        reading.cancel()
        self._logging.cancel()


def _message(line: str) -> Json | None:
    try:
        message = clean(json.loads(line))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None
