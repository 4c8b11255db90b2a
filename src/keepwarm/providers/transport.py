"""HTTP: one kept-open connection, bounded retries, and limits on silence."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Protocol

import httpx2
from msgspec import Struct, convert, to_builtins

from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion, Decoder, StreamError
from keepwarm.dialects.deltas import OnDelta
from keepwarm.prompt.admit import WITHHELD
from keepwarm.prompt.entries import Part
from keepwarm.providers import failures
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.failures import IN_STREAM, ProviderError
from keepwarm.providers.route import Outgoing
from keepwarm.proxies import Connections

_LARGEST = 64 << 20  # bytes in one event or one plain reply
_LONGEST_STREAM = 256 << 20  # bytes; with an event for each token, a stream is far larger than its text
_LINGER = 2  # seconds that a finished stream may stay open, for the sake of the connection
_CONNECT_TIMEOUT = 20
_RETRIES = 5
_RETRIES_UNREACHED = 2  # a server that never answered is more likely a wrong address than a busy one
_LONGEST_BACKOFF = 30  # seconds
_GROWING_WAITS = 10  # the last retries, by when the wait that a server names has proved too short
_WAITS_BELIEVED = 5  # the first, whatever their number
_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-amz-security-token")
_SHORTEST_CREDENTIAL = 16  # anything shorter is a placeholder, and may be a common word


class Post(Struct, frozen=True):
    """One request to send, and who hears how it goes."""

    endpoint: Endpoint
    body: bytes
    headers: dict[str, str]  # besides the endpoint's
    on_delta: OnDelta
    on_retry: Callable[[int, float, str], None]  # attempt, seconds to wait, reason
    retries: int | None  # None leaves it to the kind of failure


class Transport(Protocol):
    async def send(self, post: Post) -> Completion: ...

    async def close(self) -> None: ...


def client_for(url: str) -> httpx2.AsyncClient:
    """A client that honours the proxy and certificate variables. Raises ConfigError if they fail for this address."""
    limits = httpx2.Limits(keepalive_expiry=300)  # the default would close the connection during any slow tool
    connections = Connections(limits)
    connections.to(httpx2.URL(url))
    return httpx2.AsyncClient(transport=connections, timeout=_CONNECT_TIMEOUT)


class Http:
    def __init__(self) -> None:
        self._client: httpx2.AsyncClient | None = None
        self._reached: set[str] = set()  # the addresses that have answered
        self._router_tokens: dict[str, str] = {}  # by the session that each was given to

    async def send(self, post: Post) -> Completion:
        failures_by_kind: Counter[str] = Counter()
        while True:
            try:
                return await self._attempt(post)
            except ProviderError as error:
                is_refusal = error.kind == "credentials" and error.status is not None
                if is_refusal and post.endpoint.route.remedy:
                    error.args = (f"{error.cause} {post.endpoint.route.remedy}",)
                if error.kind not in ("passing", "busy"):
                    raise
                failures_by_kind[error.kind] += 1
                failed = failures_by_kind.total()
                # A number that the user set is for all kinds together.
                counted = failures_by_kind[error.kind] if post.retries is None else failed
                retries = self._retries(post, error)
                if counted > retries:
                    error.args = (f"{error} Gave up after attempt {failed}.",)
                    raise
                wait = backoff(failed) if error.wait is None else _as_told(error.wait, failed, retries)
                post.on_retry(failed, wait, str(error))
                await asyncio.sleep(wait)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def _retries(self, post: Post, error: ProviderError) -> int:
        retries = post.retries
        if retries is None:
            retries = post.endpoint.profile.busy_retries if error.kind == "busy" else _RETRIES
        if post.endpoint.url in self._reached:
            return retries
        return min(retries, _RETRIES_UNREACHED)

    async def _attempt(self, post: Post) -> Completion:
        """Send the request, and once more if its credentials were refused and the route has renewed them."""
        route = post.endpoint.route
        request = await route.prepare(self._unprepared(post))
        try:
            return await self._exchange(post, request)
        except ProviderError as error:
            if error.kind != "credentials" or not await route.renew(request):
                raise
        return await self._exchange(post, await route.prepare(self._unprepared(post)))

    def _unprepared(self, post: Post) -> Outgoing:
        headers = dict(post.endpoint.headers)
        for name, value in post.headers.items():
            is_a_list = name.endswith("-beta") and name in headers
            headers[name] = f"{headers[name]},{value}" if is_a_list else value
        session = headers.get("x-session-id", "")
        if session in self._router_tokens:
            headers["x-session-token"] = self._router_tokens[session]
        return Outgoing(post.endpoint.url, headers, post.body)

    async def _exchange(self, post: Post, request: Outgoing) -> Completion:
        endpoint = post.endpoint
        who, profile = endpoint.setup.provider, endpoint.profile
        decoder = DIALECTS[endpoint.setup.dialect].decoder(post.on_delta)
        self._client = self._client or client_for(request.url)
        # Any byte puts off the first limit. Only content puts off the second.
        silence = httpx2.Timeout(None, connect=_CONNECT_TIMEOUT, read=profile.idle_timeout)
        patience = max(profile.content_timeout, profile.idle_timeout)
        sending = self._client.stream(
            "POST", request.url, content=request.body, headers=request.headers, timeout=silence
        )
        with _without_credentials(request), _explained(who, request.url):
            try:
                async with asyncio.timeout(patience) as deadline, sending as response:
                    self._reached.add(endpoint.url)
                    if token := response.headers.get("x-session-token"):
                        self._router_tokens[request.headers.get("x-session-id", "")] = token
                    if not response.headers.get("content-type"):  # as a ChatGPT plan's streams have been seen to come
                        response.headers["content-type"] = request.headers.get("accept", "")
                    if response.status_code == 200 and "event-stream" in response.headers.get("content-type", ""):
                        await _read_stream(who, response, decoder, deadline, patience)
                    else:
                        await _read_whole(who, response, decoder)
            except (TimeoutError, httpx2.ReadTimeout) as error:
                if not decoder.ended:
                    seconds = patience if isinstance(error, TimeoutError) else profile.idle_timeout
                    message = f"{who} sent no content for {seconds:g} s (network.idle_timeout)."
                    raise ProviderError(message, "passing") from None
            if not decoder.ended:
                raise ProviderError(f"The reply from {who} ended before its final event.", "passing")
            with _well_formed():
                completion = decoder.completion()
                convert(to_builtins(completion.parts), tuple[Part, ...])  # a name or a text may be any JSON
            return completion


def backoff(failed: int) -> float:
    """Seconds to wait after that many failures, where the server named none."""
    return min(2.0**failed / 4, _LONGEST_BACKOFF) * random.uniform(0.75, 1)


def _as_told(wait: float, failed: int, retries: int) -> float:
    """Never less than the server asks. One that always asks for a second would use up the retries in moments."""
    believed = max(retries - _GROWING_WAITS, _WAITS_BELIEVED)
    doubled = wait * 2.0 ** max(failed - believed, 0)
    return max(wait, min(doubled, _LONGEST_BACKOFF))


async def _read_stream(
    who: str, response: httpx2.Response, decoder: Decoder, deadline: asyncio.Timeout, patience: float
) -> None:
    clock = asyncio.get_running_loop().time
    events: Any = aiter(httpx2.EventSource(response, max_event_size=_LARGEST))
    async with aclosing(events):
        async for event in events:
            if response.num_bytes_downloaded > _LONGEST_STREAM:
                raise ProviderError(f"The reply went on past {_LONGEST_STREAM >> 20} MB. Lower max_output.", "final")
            if event.event == "error" and not decoder.ended:  # its data may have any shape, or be plain text
                raise failures.from_response(who, IN_STREAM, {}, event.data)
            if _take(decoder, event.data.strip()):
                allowed = min(patience, _LINGER) if decoder.ended else patience
                deadline.reschedule(clock() + allowed)


def _take(decoder: Decoder, data: str) -> bool:
    """Hand one event to the decoder. True if it was more than a sign of life."""
    if not data:
        return False
    if data == "[DONE]":
        decoder.done()
        return True
    with _well_formed():
        return decoder.event(json.loads(data))


async def _read_whole(who: str, response: httpx2.Response, decoder: Decoder) -> None:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > _LARGEST:
            raise ProviderError(f"{who} sent a reply of more than {_LARGEST >> 20} MB. Check base_url.", "final")
    text = data.decode(errors="replace")
    if response.status_code != 200:
        raise failures.from_response(who, response.status_code, response.headers, text)
    if not text.lstrip().startswith("{"):
        raise ProviderError(str(failures.from_response(who, IN_STREAM, {}, text)), "final")
    with _well_formed():
        decoder.whole(json.loads(text))


@contextmanager
def _explained(who: str, url: str) -> Iterator[None]:
    """Turns a failure of the network or within a stream into a ProviderError."""
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        where = httpx2.URL(url).netloc.decode()
        reason = str(error).rstrip(".") or "timed out"
        remedy = "Check that the server is running, and base_url, the network and any proxy."
        raise ProviderError(f"Cannot reach {who} at {where}: {reason}. {remedy}", "passing") from None
    except httpx2.SSEError:
        raise ProviderError(f"{who} sent an event over {_LARGEST >> 20} MB. Check base_url.", "final") from None
    except httpx2.HTTPError as error:
        reason = str(error).rstrip(".") or type(error).__name__
        raise ProviderError(f"The connection to {who} broke: {reason}.", "passing") from None
    except StreamError as error:
        raise failures.from_response(who, IN_STREAM, {}, json.dumps(error.payload)) from None


@contextmanager
def _well_formed() -> Iterator[None]:
    """A reply in the wrong shape is the server's fault, whichever field it trips over."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        message = f"The reply is not in this provider's format ({error!r}). Check provider and base_url."
        raise ProviderError(message, "passing") from None


@contextmanager
def _without_credentials(request: Outgoing) -> Iterator[None]:
    """A server may quote the token that it refuses, and only the route knew that token."""
    try:
        yield
    except ProviderError as error:
        for name in _CREDENTIAL_HEADERS:
            credential = request.headers.get(name, "").rpartition(" ")[2]
            if len(credential) >= _SHORTEST_CREDENTIAL:
                error.args = (str(error).replace(credential, WITHHELD),)
                error.cause = error.cause.replace(credential, WITHHELD)
        raise
