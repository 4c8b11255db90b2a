"""HTTP: one kept-open connection, bounded retries and an idle limit."""

import asyncio
import json
import random
import ssl
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Protocol

import httpx2
from msgspec import Struct, convert, to_builtins

from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion, Decoder, OnDelta, StreamError
from keepwarm.errors import ConfigError
from keepwarm.prompt.entries import Part
from keepwarm.providers import failures
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.failures import ProviderError

_LARGEST = 64 << 20  # bytes in one event or one plain reply
_LONGEST_STREAM = 256 << 20  # bytes; with an event for each token, a stream is far larger than its text
_LINGER = 2  # seconds that a finished stream may stay open, for the sake of the connection
_TRIES_UNREACHED = 2  # a server that never answered is more likely a wrong address than a busy one


class Post(Struct, frozen=True):
    """One request to send, and who hears how it goes."""

    endpoint: Endpoint
    body: bytes
    headers: dict[str, str]  # besides the endpoint's
    on_delta: OnDelta
    on_retry: Callable[[int, float, str], None]  # attempt, seconds to wait, reason
    retries: int


class Transport(Protocol):
    async def send(self, post: Post) -> Completion: ...

    async def close(self) -> None: ...


class Http:
    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}
        self._reached = False
        self._router_tokens: dict[str, str] = {}  # by the session that each was given to

    async def send(self, post: Post) -> Completion:
        attempt = 0
        while True:
            try:
                return await self._attempt(post)
            except ProviderError as error:
                attempt += 1
                if error.kind != "passing":
                    raise
                if attempt > (post.retries if self._reached else min(post.retries, _TRIES_UNREACHED)):
                    raise ProviderError(f"{error} Gave up after attempt {attempt}.", "final") from None
                wait = min(2**attempt / 4, 30) * random.uniform(0.75, 1) if error.wait is None else error.wait
                post.on_retry(attempt, wait, str(error))
                await asyncio.sleep(wait)

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    def _client(self, url: str) -> httpx2.AsyncClient:
        secure = url.lower().startswith("https:")
        if secure not in self._clients:
            # Loading certificates is a large part of start-up. Plain HTTP gets a context that trusts nobody.
            verify = secure or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            limits = httpx2.Limits(keepalive_expiry=300)  # the default would close it during any slow tool
            try:
                self._clients[secure] = httpx2.AsyncClient(
                    verify=verify, timeout=httpx2.Timeout(None, connect=20), limits=limits
                )
            except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
                raise ConfigError(f"HTTPS_PROXY, SSL_CERT_FILE or a related variable cannot be used: {error}") from None
        return self._clients[secure]

    async def _attempt(self, post: Post) -> Completion:
        endpoint = post.endpoint
        decoder = DIALECTS[endpoint.setup.dialect].decoder(post.on_delta)
        who, idle = endpoint.setup.provider, endpoint.profile.idle_timeout
        session = endpoint.headers.get("x-session-id", "")
        token = {"x-session-token": self._router_tokens[session]} if session in self._router_tokens else {}
        request = self._client(endpoint.url).stream(
            "POST", endpoint.url, content=post.body, headers=endpoint.headers | token | post.headers
        )
        try:
            async with asyncio.timeout(idle) as deadline, request as response:
                self._reached = True
                if "x-session-token" in response.headers:
                    self._router_tokens[session] = response.headers["x-session-token"]
                if response.status_code == 200 and "event-stream" in response.headers.get("content-type", ""):
                    await _stream(response, decoder, deadline, idle)
                else:
                    await _plain(who, response, decoder)
        except TimeoutError:
            if not decoder.ended:
                raise ProviderError(
                    f"{who} sent no content for {idle:g} s (network.idle_timeout).", "passing"
                ) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            where = httpx2.URL(endpoint.url).netloc.decode()
            remedy = "Check that the server is running, and base_url, the network and any proxy."
            raise ProviderError(f"Cannot reach {who} at {where}: {error or 'timed out'}. {remedy}", "passing") from None
        except httpx2.SSEError:
            raise ProviderError(f"{who} sent an event over {_LARGEST >> 20} MB. Check base_url.", "final") from None
        except httpx2.HTTPError as error:
            raise ProviderError(f"The connection to {who} broke: {error or type(error).__name__}.", "passing") from None
        except StreamError as error:
            raise failures.from_response(who, 200, {}, json.dumps(error.payload)) from None
        if not decoder.ended:
            raise ProviderError(f"The reply from {who} ended before its final event.", "passing")
        completion: Completion = _decoded(decoder.completion)
        _decoded(lambda: convert(to_builtins(completion.parts), tuple[Part, ...]))  # a name or a text may be any JSON
        return completion


async def _stream(response: httpx2.Response, decoder: Decoder, deadline: asyncio.Timeout, idle: float) -> None:
    clock = asyncio.get_running_loop().time
    events: Any = aiter(httpx2.EventSource(response, max_event_size=_LARGEST))
    async with aclosing(events):
        async for event in events:
            if response.num_bytes_downloaded > _LONGEST_STREAM:
                raise ProviderError(f"The reply went on past {_LONGEST_STREAM >> 20} MB. Lower max_output.", "final")
            if event.data.strip() == "[DONE]":
                decoder.ended = content = True
            else:
                content = bool(event.data.strip()) and _decoded(lambda: decoder.event(json.loads(event.data)))  # noqa: B023
            if content:
                deadline.reschedule(clock() + (min(idle, _LINGER) if decoder.ended else idle))


async def _plain(who: str, response: httpx2.Response, decoder: Decoder) -> None:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > _LARGEST:
            raise ProviderError(f"{who} sent a reply of more than {_LARGEST >> 20} MB. Check base_url.", "final")
    text = data.decode(errors="replace")
    if response.status_code != 200:
        raise failures.from_response(who, response.status_code, response.headers, text)
    if not text.lstrip().startswith("{"):
        raise ProviderError(str(failures.from_response(who, 200, {}, text)), "final")
    _decoded(lambda: decoder.whole(json.loads(text)))


def _decoded(step: Callable[[], Any]) -> Any:
    """A reply in the wrong shape is the server's fault, whichever field it trips over."""
    try:
        return step()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        message = f"The reply is not in this provider's format ({error!r}). Check provider and base_url."
        raise ProviderError(message, "passing") from None
