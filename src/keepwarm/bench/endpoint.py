"""The scripted server as a long-running endpoint: it reports each request instead of keeping it."""

import argparse
import contextlib
import json
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path
from typing import BinaryIO

import httpx2
from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict, replace

from keepwarm.bench.caches import SIMULATORS, assumptions, simulator
from keepwarm.bench.caches.base import TokenCounts, size
from keepwarm.bench.loopback import Incoming, Response
from keepwarm.bench.replies import RENDERINGS
from keepwarm.bench.script import Call, Exchange, Fail, Say
from keepwarm.bench.server import JSON, Server
from keepwarm.errors import ConfigError
from keepwarm.wire.blocks import Json, MalformedRequest, blocks, compact

_MODEL = {"id": "simulated", "object": "model", "type": "model", "created": 1, "owned_by": "keepwarm"}


class LongRunningServer(Server):
    """Serves a real agent for as long as it likes. Each request is reported, and then forgotten."""

    def respond(self, request: Incoming) -> Response:
        """Agents also list models, count tokens and check that the host is up."""
        request = _unpacked(request)
        route = request.path.partition("?")[0].rstrip("/")
        if route.endswith("/models"):
            return Response(200, JSON, compact({"object": "list", "data": [_MODEL], "has_more": False}))
        if route in ("", "/health"):
            return Response(200, JSON, compact({"status": "ok"}))
        if route.endswith("/messages/count_tokens"):
            return _count_tokens(request)
        return super().respond(request)

    def answered(self, exchange: Exchange) -> None:
        with self._lock:
            self.exchanges.remove(exchange)
            self.report(exchange)

    def report(self, exchange: Exchange) -> None:
        raise NotImplementedError


class PrintingServer(LongRunningServer):
    log: BinaryIO | None = None
    total = TokenCounts()
    requests = 0
    failed = 0

    def report(self, exchange: Exchange) -> None:
        self.requests += 1
        self.total += exchange.usage
        if exchange.status == 200:
            outcome = _counts(exchange.usage)
        else:
            self.failed += 1
            outcome = exchange.objection or "scripted failure"
        line = f"{self.requests:>4} {exchange.dialect} {exchange.source} {exchange.status} {outcome}"
        print("".join(c if c.isprintable() else "?" for c in line), flush=True)
        if self.log and exchange.body:
            self.log.write(f"{json.dumps(_record(exchange))}\n".encode())
            self.log.flush()


def _record(exchange: Exchange) -> Json:
    """One line of a request log, as `doctor` reads it."""
    usage = RENDERINGS[exchange.dialect].counts(exchange.usage) if exchange.status == 200 else None
    return {
        "time": time.time(),
        "request": exchange.body,
        "usage": usage,
        "path": exchange.path.partition("?")[0],
        "status": exchange.status,
        "source": exchange.source,
        "break": exchange.headers.get("x-cache-break"),
    }


def serve(args: argparse.Namespace) -> None:
    cache = simulator(args.cache, **dict(map(_assumption, args.assume)))
    endpoint = PrintingServer(cache=cache, window=args.window, bind_signatures=args.bind_signatures)
    if args.script:
        endpoint.will(*read_script(args.script))
    with contextlib.ExitStack() as stack:
        if args.log:
            endpoint.log = stack.enter_context(_open_log(args.log))
        try:
            stack.enter_context(endpoint.start(args.port))
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Cannot listen on port {args.port}: {error}. Choose another with --port.") from None
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        print(f"Simulating the {args.cache} cache at {endpoint.url} (add /v1 for OpenAI clients).", flush=True)
        while not stop.is_set():  # a signal that lands on another thread is handled only when this one wakes
            time.sleep(0.05)
    print(f"Simulated total of {endpoint.requests} requests, {endpoint.failed} failed: {_counts(endpoint.total)}")


def print_simulators() -> None:
    for name in SIMULATORS:
        defaults = (f"{key}={str(info.default).lower()}" for key, info in assumptions(name).items())
        print(f"{name:<17}{' '.join(defaults)}".rstrip())


class _Said(Struct, forbid_unknown_fields=True):
    text: str = ""
    calls: list[Call] = []
    reasoning: str = ""
    stop: str = ""


def read_script(path: Path) -> list[Say | Fail]:
    try:
        replies = convert(json.loads(path.read_bytes()), list[str | dict[str, object]])
        return [_reply(reply, number) for number, reply in enumerate(replies, 1)]
    except OSError as error:
        raise ConfigError(f"Cannot read the script {path}: {error.strerror}. Check the path.") from None
    except (ValueError, ValidationError) as error:
        example = '["Hello.", {"calls": [{"name": "read", "arguments": {"path": "a.py"}}]}, {"status": 529}]'
        raise ConfigError(f"{path} is not a script: {error}. Write a JSON list in UTF-8, such as {example}") from None


def _reply(reply: str | dict[str, object], number: int) -> Say | Fail:
    if isinstance(reply, str):
        return Say(reply)
    try:
        return convert(reply, Fail) if "status" in reply else Say(**asdict(convert(reply, _Said)))
    except ValidationError as error:
        raise ValueError(f"reply {number}: {error}") from None


def _assumption(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--assume {text} has no value. Write KEY=VALUE; --list shows the keys.")
    return key, value


def _open_log(path: Path) -> BinaryIO:
    try:
        # Prompts hold the user's code, so only the user may read them.
        return open(path, "ab", opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise ConfigError(f"Cannot write the log {path}: {error.strerror}. Choose another with --log.") from None


def _unpacked(request: Incoming) -> Incoming:
    """The encoding's header stays only on a body that could not be unpacked."""
    headers = dict(request.headers)
    encoding = headers.pop("content-encoding", None)
    if encoding is None:
        return request
    try:
        body = httpx2.Response(200, headers={"content-encoding": encoding}, content=request.body).content
    except httpx2.DecodingError:
        return request
    is_unknown = body == request.body and encoding != "identity"  # httpx2 passes such a body on as it is
    return request if is_unknown else replace(request, headers=headers, body=body)


def _count_tokens(request: Incoming) -> Response:
    try:
        body = convert(json.loads(request.body), dict[str, object])
        return Response(200, JSON, compact({"input_tokens": size(blocks(body, "messages"))}))
    except (ValueError, ValidationError, MalformedRequest) as error:
        return Response(400, JSON, compact(RENDERINGS["messages"].error(Fail(400, str(error)))))


def _counts(usage: TokenCounts) -> str:
    share = f" ({usage.read / usage.prompt:.1%})" if usage.prompt else ""
    return f"prompt {usage.prompt:,}, read {usage.read:,}{share}, written {usage.written:,}, output {usage.output:,}"
