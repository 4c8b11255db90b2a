"""The protocol, through the official SDK. This module takes over a second to import."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from keepwarm.errors import KeepwarmError
from keepwarm.extensions.mcp.child import LARGEST_MESSAGE, Child
from keepwarm.extensions.mcp.config import Spec
from keepwarm.extensions.mcp.tool import Listed
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.version import __version__

MOST_TOOLS = 5_000

for _name in ("mcp", "client"):  # With no handler, the SDK's tracebacks would go to the terminal.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """One session with a server. `on_change` is called when it says that its tools have changed."""

    def __init__(self, spec: Spec, child: Child | None, on_change: Callable[[], None]) -> None:
        self._spec, self._child, self._on_change = spec, child, on_change
        self._client: Client
        self._status = 200  # of the last POST; the SDK's errors leave it out
        self._listed: list[Listed] = []
        self._problems: list[str] = []
        self.expired = False  # the server has forgotten the session

    @property
    def instructions(self) -> str:
        return str(clean(self._client.instructions or "")).strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # The handshake comes first, since older servers ignore the newer probe, or exit on it.
            try:
                self._client = await stack.enter_async_context(self._new_client("legacy"))
            except* MCPError:
                try:
                    self._client = await stack.enter_async_context(self._new_client("auto"))
                except* MCPError as failed:
                    raise (KeepwarmError(self._refusal()) if self._status >= 400 else failed) from None
            subscribed = asyncio.Event()
            stack.callback(asyncio.create_task(self._subscribe(subscribed)).cancel)
            await subscribed.wait()
            yield

    async def tools(self) -> tuple[list[Listed], list[str]]:
        """The tools that can be used, and why the others cannot."""
        self._listed, self._problems = [], []
        cursors: list[str | None] = [None]
        while self._client.server_capabilities.tools is not None:
            cursor = (await self._client.list_tools(cursor=cursors[-1])).next_cursor
            if not cursor or cursor in cursors:
                break
            cursors.append(cursor)
        return self._listed, self._problems

    async def call(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            on_progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        try:
            result = await self._client.call_tool(name, arguments, progress_callback=progressed)
        except ConnectionClosedError:
            raise ConnectionError from None
        except MCPError as error:
            self.expired |= isinstance(error, SessionNotFoundError)
            raise KeepwarmError(self._refusal() if self._status >= 400 else str(error)) from None
        except (ValueError, RuntimeError) as error:
            raise KeepwarmError(f"its answer is malformed: {' '.join(str(error).split()[:40])}") from None
        answer: Json = clean(result.model_dump(by_alias=True, exclude_none=True))
        return answer

    def _refusal(self) -> str:
        return f"it answered HTTP {self._status}; check its {'headers' if self._status in (401, 403) else 'url'}"

    def _new_client(self, mode: str) -> Client:
        spec = self._spec
        transport = (
            _piped(self._child)
            if self._child
            else sse_client(spec.url, spec.headers, sse_read_timeout=86_400)
            if spec.type == "sse"
            else self._http()
        )
        return Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="keepwarm", version=__version__),
            message_handler=self._heard,
            middleware=[self._take_page],
            validate_tool_results=False,
            cache=None,
        )

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def answered(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        spec, timeout = self._spec, httpx2.Timeout(None, connect=20)
        async with (
            httpx2.AsyncClient(headers=spec.headers, timeout=timeout, event_hooks={"response": [answered]}) as http,
            streamable_http_client(spec.url, http_client=http, max_sse_event_size=LARGEST_MESSAGE) as streams,
        ):
            yield streams

    async def _take_page(self, message: Any, call_next: Any) -> Any:
        """The SDK would refuse a whole list for one malformed tool, so it is shown only those that it takes."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        if len(self._listed) + len(result["tools"]) > MOST_TOOLS:
            raise KeepwarmError(f"it offers more than {MOST_TOOLS:,} tools, which is the limit")
        sound, problems = await asyncio.to_thread(Listed.all, clean(result["tools"]))
        self._listed += sound
        self._problems += problems
        bare = [{"name": tool.name, "inputSchema": tool.schema | {"type": "object"}} for tool in sound]
        return result | {"tools": bare}

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _subscribe(self, subscribed: asyncio.Event) -> None:
        """In the newer protocol a server tells of changes only those who ask."""
        tools = self._client.server_capabilities.tools
        try:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
                if tools and tools.list_changed:
                    async with self._client.listen(tools_list_changed=True) as changes:
                        subscribed.set()
                        async for _ in changes:
                            self._on_change()
        finally:
            subscribed.set()


@asynccontextmanager
async def _piped(child: Child) -> AsyncIterator[Any]:
    """A running child as the pair of streams that the SDK takes."""
    incoming, read = anyio.create_memory_object_stream[SessionMessage | Exception]()
    write, outgoing = anyio.create_memory_object_stream[SessionMessage]()

    async def receive() -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            while True:
                with suppress(ValidationError):
                    message = types.jsonrpc_message_adapter.validate_python(await child.inbox.get(), by_name=False)
                    await incoming.send(SessionMessage(message))

    async def send() -> None:
        async for item in outgoing:
            child.send(item.message.model_dump_json(by_alias=True, exclude_unset=True))

    with incoming, read, write, outgoing:
        async with anyio.create_task_group() as group:
            group.start_soon(receive)
            group.start_soon(send)
            yield read, write
            group.cancel_scope.cancel()
