"""Standard input under -p: text to add to the prompt, or a turn on each line. Either is data, and names no file."""

import asyncio
import os
import stat
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count
from typing import Literal

import msgspec

from keepwarm.errors import ConfigError, ToolError
from keepwarm.posix import has_input
from keepwarm.workspace import text

Say = Callable[[str], None]

_PATIENCE = 3  # seconds of waiting, before saying so
_LINE_FORM = '{"type": "user", "text": "..."}'


class _Line(msgspec.Struct):
    type: Literal["user"]
    text: str


def whole(needed: bool, say: Say) -> str:
    """All of the piped text. `needed` says that there is no prompt without it."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    descriptor = sys.stdin.fileno()
    is_socket = stat.S_ISSOCK(os.fstat(descriptor).st_mode)
    if is_socket and not needed and not has_input(descriptor, _PATIENCE):
        say(f"No input came in {_PATIENCE} s, so the prompt is sent without any.")
        return ""  # No shell makes a socket: a parent program has left it open.
    remedy = "If there is none, give a prompt and add </dev/null." if needed else "If there is none, add </dev/null."
    with _if_slow(say, f"Waiting for piped input to end. {remedy}"):
        data = sys.stdin.buffer.read(text.MAX_BYTES + 1)
    return _decoded(data, "The piped input")


async def turns(say: Say) -> AsyncIterator[str]:
    """The text of each line, as it comes. A program may wait for one turn's result before it writes the next."""
    if sys.stdin is None:
        return
    with _if_slow(say, f"Waiting for piped input: a line of the form {_LINE_FORM}."):
        reader = _LineReader(sys.stdin.fileno())
        data = await reader.next()
    for number in count(1):
        if not data:
            return
        if b"\0" in data:
            raise ConfigError(f"Line {number} of the input is binary, or in UTF-16. Send it as UTF-8.")
        line = _decoded(data, f"Line {number} of the input")
        if line.strip():
            yield _text_of(line, number)
        data = await reader.next()


class _LineReader:
    """Reads in a thread that need not end, so that a signal can stop the run while no line comes."""

    def __init__(self, descriptor: int) -> None:
        # Python would wait at exit for the lock of sys.stdin's own buffer.
        self._file = open(descriptor, "rb", closefd=False)  # noqa: SIM115

    async def next(self) -> bytes:
        line: Future[bytes] = Future()
        line.set_running_or_notify_cancel()
        threading.Thread(target=self._read, args=(line,), daemon=True).start()
        return await asyncio.wrap_future(line)

    def _read(self, line: Future[bytes]) -> None:
        try:
            line.set_result(self._file.readline(text.MAX_BYTES + 1))
        except OSError as error:
            line.set_exception(error)


def _text_of(line: str, number: int) -> str:
    try:
        return msgspec.json.decode(line, type=_Line).text
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"Line {number} of the input is not {_LINE_FORM}: {error}. It was not sent.") from None


def _decoded(data: bytes, name: str) -> str:
    if len(data) > text.MAX_BYTES:
        raise ConfigError(f"{name} is over {text.MAX_BYTES >> 20} MB. Save it, and name the file in the prompt.")
    try:
        return text.parse(data, name).text
    except ToolError as error:
        raise ConfigError(str(error)) from None


@contextmanager
def _if_slow(say: Say, message: str) -> Iterator[None]:
    timer = threading.Timer(_PATIENCE, say, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
