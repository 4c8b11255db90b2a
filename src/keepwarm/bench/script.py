"""What a script may answer, and what it is told of each request."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from msgspec import Struct

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.wire.blocks import Block, Dialect, Json
from keepwarm.wire.compare import extends


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    """A tool call. String arguments are sent as they are, even malformed; the server numbers an empty id."""

    name: str
    arguments: Json | str
    id: str = ""
    extra: Json = {}  # merged into the Chat Completions call
    namespace: str = ""  # the group that the tool is declared in, which only Responses has


class Say(Struct, frozen=True):
    """A model's reply."""

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    redacted: bool = False  # the reasoning is sent in its opaque form only
    stop: str = ""  # "length" is the dialect's word for the output limit; any other is sent as it is
    usage: Json | None = None  # sent instead of the metered usage; {} sends none
    extra: Json = {}  # merged into the Chat Completions message or delta
    headers: dict[str, str] = {}
    # Rewrites, delays or cuts the events of a stream. Raising ConnectionError drops the connection.
    restream: Callable[[list[str]], Iterable[str]] | None = None


class Fail(Struct, frozen=True):
    """An error in the dialect's shape, or with `body` as it is."""

    status: int
    message: str = ""
    type: str = ""
    headers: dict[str, str] = {}
    body: str | None = None


class Exchange(Struct, eq=False):
    """One request, and how it was answered. A failed one has no usage."""

    dialect: Dialect
    path: str
    headers: dict[str, str]  # names in lower case
    raw: bytes
    connection: int
    time: float
    body: Json = {}
    blocks: list[Block] = []
    usage: TokenCounts = TokenCounts()
    status: int = 0  # until the script has answered
    objection: str | None = None

    @property
    def source(self) -> str:
        return self.headers.get("x-cache-source", "turn")

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)

    @property
    def results(self) -> list[str]:
        """The text of each tool result, in order."""
        results: list[str] = []
        for block in self.blocks:
            if block.kind == "result":
                results.append(block.text)
            elif block.kind == "text" and block.call_id:
                results[-1] += f"\n{block.text}"
        return results

    def extends(self, other: "Exchange") -> bool:
        """True if this request repeats `other`, markers, streaming and output limit aside, and only adds messages."""
        return self.dialect == other.dialect and extends(self.body, other.body, self.dialect)

    def __repr__(self) -> str:
        return (
            f"<{self.dialect} {self.source}: {len(self.blocks)} blocks, {self.status}, {self.objection or self.usage}>"
        )


ScriptedReply: TypeAlias = "str | Call | Sequence[Call] | Say | Fail | Callable[[Exchange], ScriptedReply]"


def resolve(reply: ScriptedReply, exchange: Exchange) -> Say | Fail:
    """Spell out the short forms of a reply."""
    if isinstance(reply, Say | Fail):
        return reply
    if isinstance(reply, str):
        return Say(reply)
    if isinstance(reply, Call):
        return Say(calls=[reply])
    if callable(reply):
        return resolve(reply(exchange), exchange)
    return Say(calls=reply)


class Queues:
    """A script that plays replies in order, from one queue for each source of requests."""

    def __init__(self) -> None:
        self._queues: defaultdict[str, deque[ScriptedReply]] = defaultdict(deque)
        self._lock = threading.Lock()

    def add(self, replies: Iterable[ScriptedReply], source: str) -> None:
        with self._lock:
            self._queues[source].extend(replies)

    def __call__(self, exchange: Exchange) -> ScriptedReply:
        with self._lock:
            if queue := self._queues[exchange.source]:
                return queue.popleft()
        return "Done." if exchange.source == "turn" else f"A scripted {exchange.source} reply."
