"""The protocol, through the official SDK. This module takes over a second to import."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import BaseModel, ValidationError

from keepwarm.errors import KeepwarmError, innermost
from keepwarm.extensions.mcp import resources
from keepwarm.extensions.mcp.child import LARGEST_MESSAGE, Child
from keepwarm.extensions.mcp.config import Spec
from keepwarm.extensions.mcp.oauth import ServerAccount
from keepwarm.extensions.mcp.prompts import MOST_PROMPTS, ServerPrompt
from keepwarm.extensions.mcp.tool import ListedTool
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.proxies import Connections
from keepwarm.version import __version__

MOST_TOOLS = 5_000
_EXTRAS_TIMEOUT = 5  # seconds for a list of prompts or resources, which the tools wait behind

for _name in ("mcp", "client"):  # With no handler, the SDK's tracebacks would go to the terminal.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """One session with a server. `on_change` is called when what it offers has changed."""

    def __init__(
        self, spec: Spec, child: Child | None, account: ServerAccount | None, on_change: Callable[[], None]
    ) -> None:
        """A server that is a `child` has no `account`."""
        self._spec = spec
        self._child = child
        self._account = account
        self._auth = account.auth() if account else None
        self._on_change = on_change
        self._client: Client
        self._status = 200  # of the last POST; the SDK's errors leave it out
        self._listed: list[ListedTool] = []
        self._problems: list[str] = []
        self._has_resources = False
        self._resource_tools: set[str] = set()  # the names among `_listed` that are ours
        self.expired = False  # the server has forgotten the session, or the user has signed in since it began

    @property
    def instructions(self) -> str:
        return str(clean(self._client.instructions or "")).strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with AsyncExitStack() as stack:
                await self._shake_hands(stack)
                subscribed = asyncio.Event()
                stack.callback(asyncio.create_task(self._subscribe(subscribed)).cancel)
                await subscribed.wait()
                yield
        except* (OAuthError, httpx2.HTTPStatusError) as refused:
            raise KeepwarmError(self._explained(innermost(refused))) from None

    async def tools(self) -> tuple[list[ListedTool], list[str]]:
        """The tools that can be used, and why the others cannot."""
        self._listed = []
        self._problems = []
        cursors: list[str | None] = [None]
        while self._client.server_capabilities.tools is not None:
            cursor = (await self._client.list_tools(cursor=cursors[-1])).next_cursor
            if not cursor or cursor in cursors:
                break
            cursors.append(cursor)
        if await self._offers_resources():
            taken = {tool.name for tool in self._listed}
            ours, _ = ListedTool.all([tool for tool in resources.TOOLS if tool["name"] not in taken])
            self._listed += ours
            self._resource_tools = {tool.name for tool in ours}
        return self._listed, self._problems

    async def prompts(self) -> list[ServerPrompt]:
        """Raises KeepwarmError or TimeoutError if they cannot be listed, which need not cost the server its tools."""
        found: list[ServerPrompt] = []
        cursors: list[str | None] = [None]
        async with asyncio.timeout(_EXTRAS_TIMEOUT):
            while self._client.server_capabilities.prompts is not None and len(found) <= MOST_PROMPTS:
                page = await self._ask(self._client.list_prompts(cursor=cursors[-1]))
                found += map(ServerPrompt.of, page["prompts"])
                if not page.get("nextCursor") or page["nextCursor"] in cursors:
                    break
                cursors.append(page["nextCursor"])
        return found

    async def prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return await self._ask(self._client.get_prompt(name, arguments))

    async def call(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            on_progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        if name == resources.READ and name in self._resource_tools:
            return resources.contents(await self._ask(self._client.read_resource(arguments["uri"])))
        if name == resources.LIST and name in self._resource_tools:
            cursor = arguments.get("cursor") or None
            page = await self._ask(self._client.list_resources(cursor=cursor))
            return resources.listing(page, {} if cursor else await self._templates())
        result = await self._ask(self._client.call_tool(name, arguments, progress_callback=progressed))
        if resources.is_linked_in(result) and not self._has_resources and self._client.server_capabilities.resources:
            self._has_resources = True  # though it lists none
            self._on_change()
        return result

    async def _shake_hands(self, stack: AsyncExitStack) -> None:
        """The handshake comes first, since older servers ignore the newer probe, or exit on it."""
        try:
            self._client = await stack.enter_async_context(self._new_client("legacy"))
        except* MCPError:
            try:
                self._client = await stack.enter_async_context(self._new_client("auto"))
            except* MCPError as failed:
                raise (KeepwarmError(self._refusal(self._status)) if self._status >= 400 else failed) from None

    async def _ask(self, request: Awaitable[BaseModel]) -> Json:
        """Raises ConnectionError if the server has gone, and KeepwarmError for any other failure."""
        try:
            result = await request
        except ConnectionClosedError:
            raise ConnectionError from None
        except OAuthError as error:
            raise KeepwarmError(self._explained(error)) from None
        except MCPError as error:
            self.expired |= isinstance(error, SessionNotFoundError) or self._lacks_new_sign_in()
            raise KeepwarmError(self._refusal(self._status) if self._status >= 400 else str(error)) from None
        except (ValueError, RuntimeError) as error:
            raise KeepwarmError(f"its answer is malformed: {' '.join(str(error).split()[:40])}") from None
        answer: Json = clean(result.model_dump(mode="json", by_alias=True, exclude_none=True))
        return answer

    async def _offers_resources(self) -> bool:
        """Servers often claim the capability and have none, and then two more tools would only cost tokens."""
        if not self._has_resources and self._client.server_capabilities.resources is not None:
            try:
                async with asyncio.timeout(_EXTRAS_TIMEOUT):
                    page = await self._ask(self._client.list_resources())
                    self._has_resources = bool(page["resources"] or (await self._templates()).get("resourceTemplates"))
            except (KeepwarmError, TimeoutError):
                self._has_resources = True  # a call will then say what is wrong
        return self._has_resources

    async def _templates(self) -> Json:
        with suppress(KeepwarmError):  # many servers with resources lack this method
            return await self._ask(self._client.list_resource_templates())
        return {}

    def _lacks_new_sign_in(self) -> bool:
        return self._status == 401 and self._auth is None and bool(self._account and self._account.auth())

    def _explained(self, error: BaseException) -> str:
        if isinstance(error, httpx2.HTTPStatusError):
            return self._refusal(error.response.status_code)
        if isinstance(error, OAuthError) and self._account:
            return self._account.explained(error)
        return str(error)

    def _refusal(self, status: int) -> str:
        if status not in (401, 403):
            return f"it answered HTTP {status}; check its url"
        sign_in = f", or sign in with `{self._account.command}`" if self._account else ""
        return f"it answered HTTP {status}; check its headers{sign_in}"

    def _new_client(self, mode: str) -> Client:
        return Client(
            self._transport(),
            mode=mode,
            client_info=types.Implementation(name="keepwarm", version=__version__),
            message_handler=self._heard,
            middleware=[self._take_page],
            validate_tool_results=False,
            cache=None,
        )

    def _transport(self) -> Any:
        if self._child:
            return _piped(self._child)
        if self._spec.type == "sse":
            return sse_client(self._spec.url, sse_read_timeout=86_400, httpx_client_factory=self._http_client)
        return self._http()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async with (
            self._http_client(timeout=httpx2.Timeout(None, connect=20)) as http,
            streamable_http_client(self._spec.url, http_client=http, max_sse_event_size=LARGEST_MESSAGE) as streams,
        ):
            yield streams

    def _http_client(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        """It has the form that the SDK calls. The headers and the sign-in are this server's own."""

        async def answered(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        return httpx2.AsyncClient(
            headers=self._spec.headers,
            auth=self._auth,
            timeout=timeout,
            event_hooks={"response": [answered]},
            transport=Connections(),
        )

    async def _take_page(self, message: Any, call_next: Any) -> Any:
        """The SDK would refuse a whole list for one malformed tool, so it is shown only those that it takes."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        if len(self._listed) + len(result["tools"]) > MOST_TOOLS:
            raise KeepwarmError(f"it offers more than {MOST_TOOLS:,} tools, which is the limit")
        sound, problems = await asyncio.to_thread(ListedTool.all, clean(result["tools"]))
        self._listed += sound
        self._problems += problems
        bare = [{"name": tool.name, "inputSchema": tool.schema | {"type": "object"}} for tool in sound]
        return result | {"tools": bare}

    async def _heard(self, message: object) -> None:
        gains_resources = isinstance(message, types.ResourceListChangedNotification) and not self._has_resources
        if gains_resources or isinstance(
            message, types.ToolListChangedNotification | types.PromptListChangedNotification
        ):
            self._on_change()

    async def _subscribe(self, subscribed: asyncio.Event) -> None:
        """In the newer protocol a server tells of changes only those who ask."""
        offered = self._client.server_capabilities
        tools = bool(offered.tools and offered.tools.list_changed)
        prompts = bool(offered.prompts and offered.prompts.list_changed)
        try:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
                if tools or prompts:
                    async with self._client.listen(tools_list_changed=tools, prompts_list_changed=prompts) as changes:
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
