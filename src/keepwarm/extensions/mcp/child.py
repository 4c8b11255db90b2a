"""A stdio server's process. The SDK's own launcher hides the process id, which the watchdog needs."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from keepwarm import posix
from keepwarm.errors import KeepwarmError
from keepwarm.extensions.mcp.config import Spec
from keepwarm.private import open_for_append
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace.text import clip, reason
from keepwarm.workspace.watchdog import watchdog

LARGEST_MESSAGE = 64 << 20
_MOST_NOISE = 10_000  # lines in a row
_GRACE = 0.5  # seconds to end after its input closes, and as many after SIGTERM


class Child:
    """Messages go in and out a line at a time."""

    def __init__(self, process: asyncio.subprocess.Process, log: Path, logged: int) -> None:
        assert process.stdin and process.stdout
        self.inbox: asyncio.Queue[Json] = asyncio.Queue()
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._log, self._logged = log, logged  # its lines begin at that offset

    @classmethod
    @asynccontextmanager
    async def running(cls, spec: Spec, root: Path, env: Mapping[str, str], log: Path) -> AsyncIterator["Child"]:
        with open(open_for_append(log), "ab") as errors:
            logged = errors.tell()
            try:
                process = await asyncio.create_subprocess_exec(
                    spec.command,
                    *spec.args,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=errors,
                    cwd=root / spec.cwd,
                    env={**env, **{name: str(value) for name, value in spec.env.items()}},
                    limit=LARGEST_MESSAGE,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise KeepwarmError(f"{getattr(error, 'filename', None) or spec.command}: {reason(error)}") from None
        watchdog.watch(process.pid)
        child = cls(process, log, logged)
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
            if message := _message(line):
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
        raise KeepwarmError(
            ("it closed its output" if status is None else f"it exited with status {status}") + self._last_words()
        )

    async def end_orphans(self) -> None:
        """Once the server is dead, end its children. They may hold its output open, and so hide its death."""
        while self._process.returncode is None:  # `wait` would wait for the pipes too.
            await asyncio.sleep(_GRACE)
        posix.end_session(self._process.pid, force=True)

    async def _line(self) -> str:
        try:
            return (await self._stdout.readline()).decode("utf-8-sig", "replace")
        except ValueError:
            raise KeepwarmError(f"it sent a message of more than {LARGEST_MESSAGE >> 20} MB") from None

    def _last_words(self) -> str:
        with suppress(OSError, IndexError), self._log.open("rb") as file:
            file.seek(max(self._logged, os.fstat(file.fileno()).st_size - 2_000))
            return f" ({clip(file.read().decode(errors='replace').strip().splitlines()[-1], 200)})"
        return ""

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


def _message(line: str) -> Json | None:
    try:
        message = clean(json.loads(line))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None
