"""A proxy on loopback in front of one upstream. Bodies pass as they are, and as they come."""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import uvicorn
from msgspec import Struct, field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from keepwarm.errors import ConfigError
from keepwarm.proxies import Connections

# These are about one connection, not about the message.
_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"te", b"trailer", b"upgrade", b"host", b"expect"}
_HOP |= {b"proxy-authorization", b"proxy-authenticate", b"proxy-connection"}
_LEGIBLE = ("gzip", "deflate", "identity")  # a reply in any other encoding would hide its usage
# On a ChatGPT plan Codex compresses its requests with zstd, which Python reads only from 3.14 on.
PLAIN_BODIES = "features.enable_request_compression=false"
_ANTHROPIC = "api.anthropic.com"
# Behind any other address Claude Code may turn these off, as a gateway may not support them.
_AS_IF_DIRECT = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}


class Passed(Struct):
    """One request, and as much of its reply as came."""

    time: float
    url: httpx2.URL
    headers: httpx2.Headers
    body: bytes
    status: int = 499  # the client hung up first
    reply_headers: httpx2.Headers = field(default_factory=httpx2.Headers)
    reply: list[bytes] = []


class Proxy:
    def __init__(self, upstream: str, port: int) -> None:
        self._upstream = _checked(upstream)
        self._on_passed: Callable[[Passed], None] = lambda passed: None
        connections = Connections(httpx2.Limits(max_connections=None))
        connections.to(self._upstream)  # so that a wrong proxy variable stops the start
        self._client = httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=20), transport=connections)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Cannot listen on port {port}: {error}. Check --port.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        path = self._upstream.raw_path.rstrip(b"/")
        self._root = path.removesuffix(b"/v1")
        self.versioned_url = self.url + ("/v1" if path.endswith(b"/v1") or not path else "")

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What points the usual agents and SDKs at the proxy, for a command that would otherwise get `env`."""
        variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "KEEPWARM_BASE_URL"), self.versioned_url)
        variables["ANTHROPIC_BASE_URL"] = self.url
        if self._upstream.host == _ANTHROPIC:
            variables |= {name: value for name, value in _AS_IF_DIRECT.items() if name not in env}
        direct = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
        return variables | {"NO_PROXY": direct, "no_proxy": direct}

    def command(self, command: list[str]) -> list[str]:
        """Codex takes its address from a setting, which a flag overrides, and not from a variable."""
        if Path(command[0]).name != "codex":
            return command
        flags = ["-c", PLAIN_BODIES]
        if not any("openai_base_url" in word for word in command):
            flags += ["-c", f'openai_base_url="{self.versioned_url}"']
        return [command[0], *flags, *command[1:]]

    @contextmanager
    def serving(self, on_passed: Callable[[Passed], None]) -> Iterator[None]:
        """Serve in a thread, which leaves the signals to the caller."""
        self._on_passed = on_passed
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            server_header=False,
            date_header=False,
            timeout_keep_alive=600,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=lambda: asyncio.run(self._serve(server)), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    async def _serve(self, server: uvicorn.Server) -> None:
        async with self._client:
            await server.serve([self._socket])

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.time()
        if b"websocket" in dict(scope["headers"]).get(b"upgrade", b"").lower():
            # On this status Codex goes on over HTTP at once. On any other it first uses up its retries.
            await PlainTextResponse("keepwarm watch carries no WebSocket.", 426)(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            body = await Request(scope, receive).body()
            passed = Passed(started, self._url(scope), _request_headers(scope["headers"]), body)
            # A client that hangs up must stop the upstream too, or the reply would still be paid for.
            passing = asyncio.create_task(self._pass(scope["method"], passed, send))
            hanging_up = asyncio.ensure_future(receive())
            tasks = passing, hanging_up
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                self._on_passed(passed)
                for task in tasks:
                    task.cancel()

    def _url(self, scope: Scope) -> httpx2.URL:
        """Only the path and the query are the client's, whatever host its request line names."""
        # Keepwarm has one base URL for all providers, and Messages adds a /v1 of its own.
        path = (b"/" + scope["raw_path"].lstrip(b"/")).replace(b"/v1/v1/", b"/v1/", 1)
        query = b"?" + scope["query_string"] if scope["query_string"] else b""
        return self._upstream.copy_with(raw_path=self._root + path + query)

    async def _pass(self, method: str, passed: Passed, send: Send) -> None:
        try:
            request = httpx2.Request(method, passed.url, headers=passed.headers, content=passed.body)
            response = await self._client.send(request, stream=True)
        except httpx2.HTTPError as error:
            message = f"keepwarm watch got no answer from {self._upstream.host} ({type(error).__name__})."
            body = json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode()
            response = httpx2.Response(
                502, headers={"content-type": "application/json"}, stream=httpx2.ByteStream(body)
            )
        passed.status, passed.reply_headers = response.status_code, response.headers
        try:
            await send({"type": "http.response.start", "status": passed.status, "headers": _own(response.headers.raw)})
            async for chunk in response.aiter_raw():
                passed.reply.append(chunk)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                # Neither line waits within a burst, and only the event loop can notice that the client has gone.
                await asyncio.sleep(0)
            await send({"type": "http.response.body"})
        except httpx2.HTTPError:
            return  # left unfinished, the client's reply breaks off as the upstream's did
        finally:
            await response.aclose()


def _own(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP]


def _request_headers(raw: Iterable[tuple[bytes, bytes]]) -> httpx2.Headers:
    headers = httpx2.Headers(_own(raw))
    if accepted := headers.get_list("accept-encoding", split_commas=True):
        headers["accept-encoding"] = ", ".join(name for name in accepted if name.startswith(_LEGIBLE)) or "identity"
    return headers


def _checked(upstream: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(upstream)
        has_more = url.userinfo or url.query or url.fragment
        if url.scheme in ("http", "https") and url.host and not has_more:
            return url
    raise ConfigError("--upstream takes a base URL such as https://api.anthropic.com, with no password and no query.")
