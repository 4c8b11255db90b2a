"""A session for code that is not async."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from keepwarm.agent.events import Event, TurnEnded
from keepwarm.errors import KeepwarmError
from keepwarm.library.functions import Tool
from keepwarm.library.session import Session
from keepwarm.permissions.policy import Mode

T = TypeVar("T")


class Blocking:
    """Runs a Session on an event loop in a thread of its own, so it also works where a loop is already running."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="keepwarm", daemon=True)
        self._thread.start()

    @property
    def id(self) -> str:
        return self._session.id

    @property
    def root(self) -> Path:
        return self._session.root

    @property
    def mode(self) -> Mode:
        return self._session.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        async def change() -> None:
            self._session.mode = mode

        self._wait(change)

    def add_tool(self, tool: Tool | Callable[..., Any]) -> None:
        self._session.add_tool(tool)

    def send(self, text: str, images: Iterable[bytes] = ()) -> TurnEnded:
        """As `Session.send`. Ctrl-C interrupts the turn, and the session can go on."""
        return self._wait(lambda: self._session.send(text, images))

    def stream(self, text: str, images: Iterable[bytes] = ()) -> Generator[Event, None, None]:
        """As `Session.stream`."""
        events = self._session.stream(text, images)
        try:
            while event := self._wait(lambda: anext(events, None)):
                yield event
        except GeneratorExit:  # After any other exception, `events` has had it too and has ended by itself.
            if self._thread.is_alive():
                self._wait(events.aclose)
            raise

    def close(self) -> None:
        if self._thread.is_alive():
            try:
                self._wait(self._session.close)
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def _wait(self, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await work()

        if not self._thread.is_alive():
            raise KeepwarmError(f"This session is closed. Go on with Session(resume={self.id!r}).")
        if threading.current_thread() is self._thread:
            raise KeepwarmError(
                "An async tool cannot block on its own session. Use the Session inside, or a plain def."
            )
        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
