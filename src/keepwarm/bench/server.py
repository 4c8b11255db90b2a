"""A provider on the loopback interface: a script answers, a simulated cache meters, and bad requests get 400."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from keepwarm.bench.caches import Natural
from keepwarm.bench.caches.base import ReceivedPrompt, Simulator, TokenCounts, size
from keepwarm.bench.loopback import Incoming, Loopback, Response
from keepwarm.bench.replies import RENDERINGS
from keepwarm.bench.script import Call, Exchange, Fail, Queues, Say, ScriptedReply, resolve
from keepwarm.bench.signatures import forgery
from keepwarm.wire.blocks import Dialect, MalformedRequest, blocks, compact, dialect_at
from keepwarm.wire.compare import OUTPUT_LIMITS
from keepwarm.wire.objections import objection

__all__ = ["Call", "Exchange", "Fail", "Say", "Server"]

JSON = "application/json"
PING_LIMIT = 16  # a request that allows no more output than this only warms the cache


class Server:
    """Serves all three dialects. Without a `script` it plays the replies given to `will`."""

    def __init__(
        self,
        script: Callable[[Exchange], ScriptedReply] | None = None,
        *,
        cache: Simulator | None = None,
        window: int | None = None,
        clock: Callable[[], float] = time.monotonic,
        bind_signatures: bool = False,
    ) -> None:
        self._queues = Queues()
        self.script = script or self._queues
        self.cache = cache or Natural()
        self.window = window
        self.clock = clock
        self.bind_signatures = bind_signatures
        self.exchanges: list[Exchange] = []
        self._lock = threading.Lock()
        self._replies = itertools.count(1)
        self._calls = itertools.count(1)
        self._loopback: Loopback | None = None
        self._script_error: Exception | None = None
        self.url = ""

    def start(self, port: int = 0) -> Self:
        if self._loopback is None:
            self._loopback = Loopback(self.respond, port)
            self.url = self._loopback.url
        return self

    def close(self) -> None:
        """Stop serving. If the script raised, that is raised here, where a test can see it."""
        if self._loopback:
            self._loopback.close()
        self._loopback = None
        error, self._script_error = self._script_error, None
        if error:
            raise error

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def will(self, *replies: ScriptedReply, source: str = "turn") -> None:
        """Queue replies for the requests whose X-Cache-Source is `source`."""
        self._queues.add(replies, source)

    def respond(self, request: Incoming) -> Response:
        """Answer one HTTP request. This needs no socket, so a benchmark may call it directly."""
        dialect = dialect_at(request.path)
        if dialect is None or request.method != "POST":
            return _failure(Fail(404, f"No route for {request.method} {request.path}"), "chat")
        exchange = Exchange(dialect, request.path, request.headers, request.body, request.connection, self.clock())
        refusal = self._examine(exchange)
        if refusal:
            exchange.objection = refusal.message
        prompt = ReceivedPrompt(dialect, exchange.body, exchange.blocks, exchange.time, exchange.headers)
        with self._lock:
            if not refusal:
                exchange.usage = self.cache.read(prompt)
            self.exchanges.append(exchange)
        reply = refusal or self._play(exchange)
        if isinstance(reply, Fail):
            exchange.usage, exchange.status = TokenCounts(), reply.status
            response = _failure(reply, dialect)
        else:
            response = self._say(reply, exchange, prompt)
        self.answered(exchange)
        return response

    def answered(self, exchange: Exchange) -> None:
        """For subclasses: the status and usage of `exchange` are now final."""

    def _examine(self, exchange: Exchange) -> Fail | None:
        """Fill in the body and blocks, and find what a provider would refuse."""
        if encoding := exchange.headers.get("content-encoding"):
            remedy = " Install httpx2[zstd] beside Keepwarm, or turn compression off." if encoding == "zstd" else ""
            return Fail(415, f"The request body cannot be unpacked from {encoding}.{remedy}")
        try:
            body = json.loads(exchange.raw)
            if not isinstance(body, dict):
                return Fail(400, "The request body must be a JSON object")
            exchange.body = body
            exchange.blocks = blocks(body, exchange.dialect)
            reason = objection(body, exchange.dialect, exchange.blocks)
        except ValueError as error:
            reason = f"The request body is not valid JSON: {error}"
        except MalformedRequest as error:
            reason = str(error)
        reason = reason or forgery(exchange, bound=self.bind_signatures)
        if reason:
            return Fail(400, reason)
        tokens = size(exchange.blocks)
        if self.window is not None and tokens > self.window:
            return RENDERINGS[exchange.dialect].overflow(tokens, self.window)
        return None

    def _play(self, exchange: Exchange) -> Say | Fail:
        try:
            return resolve(self.script(exchange), exchange)
        except Exception as error:
            self._script_error = self._script_error or error
            return Fail(500, f"The script raised {error!r}", headers={"x-should-retry": "false"})

    def _say(self, say: Say, exchange: Exchange, prompt: ReceivedPrompt) -> Response:
        say = _within_limit(say, exchange)
        with self._lock:
            rendering = RENDERINGS[exchange.dialect](self._numbered(say, exchange), exchange, next(self._replies))
            output = rendering.blocks()
            # Before the first byte, so that the client's next request always finds the entry.
            self.cache.store(prompt, output)
        exchange.usage, exchange.status = replace(exchange.usage, output=size(output)), 200
        if not exchange.body.get("stream"):
            return Response(200, JSON, compact(rendering.plain()), say.headers)
        events = list(rendering.events())
        stream = say.restream(events) if say.restream else events
        return Response(200, "text/event-stream", stream, say.headers)

    def _numbered(self, say: Say, exchange: Exchange) -> Say:
        taken = {block.call_id for block in exchange.blocks}  # a resumed session holds an earlier server's ids
        names = (f"call_{number}" for number in self._calls)
        fresh = (name for name in names if name not in taken)
        return replace(say, calls=[replace(call, id=call.id or next(fresh)) for call in say.calls])


def _within_limit(say: Say, exchange: Exchange) -> Say:
    """Cut the reply to a keep-alive. Longer replies are the script's to cut."""
    limit = next((exchange.body[key] for key in OUTPUT_LIMITS if key in exchange.body), None)
    if isinstance(limit, int) and limit <= PING_LIMIT:
        return replace(say, text=say.text[:limit], calls=(), reasoning="", redacted=False, stop="length")
    return say


def _failure(fail: Fail, dialect: Dialect) -> Response:
    if fail.body is None:
        return Response(fail.status, JSON, compact(RENDERINGS[dialect].error(fail)), fail.headers)
    return Response(fail.status, "text/html" if fail.body.startswith("<") else JSON, fail.body, fail.headers)
