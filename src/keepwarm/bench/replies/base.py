"""What the three renderings share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from http.client import responses

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.script import Call, Exchange, Fail, Say
from keepwarm.wire.blocks import Block, Json, blocks, history_key

FRAGMENTS = 3


class Rendering(ABC):
    """One reply to one request. `number` makes its ids unique."""

    def __init__(self, say: Say, exchange: Exchange, number: int) -> None:
        self.say = say
        self.exchange = exchange
        self.number = number
        self.model = exchange.body["model"]

    @abstractmethod
    def history(self) -> list[Json]:
        """The reply as a faithful client would send it back."""

    @abstractmethod
    def plain(self) -> Json:
        """The body of a reply that is not streamed."""

    @abstractmethod
    def events(self) -> Iterator[str]:
        """The server-sent events of a streamed reply."""

    @staticmethod
    @abstractmethod
    def counts(usage: TokenCounts) -> Json:
        """Usage in the dialect's fields."""

    @staticmethod
    @abstractmethod
    def overflow(tokens: int, window: int) -> Fail:
        """The refusal of a prompt that is too long, in the words that clients look for."""

    @staticmethod
    def error(fail: Fail) -> Json:
        kind = "server_error" if fail.status >= 500 else "invalid_request_error"
        return {
            "error": {"message": wording(fail), "type": fail.type or kind, "param": None, "code": fail.type or None}
        }

    def blocks(self) -> list[Block]:
        dialect = self.exchange.dialect
        return blocks({history_key(dialect): self.history()}, dialect)

    def usage(self) -> Json:
        """The `usage` field to merge into a body; empty if the script withholds it."""
        counts = self.counts(self.exchange.usage) if self.say.usage is None else self.say.usage
        return {"usage": counts} if counts else {}


def wording(fail: Fail) -> str:
    return fail.message or responses.get(fail.status, "Error")


def arguments(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)


def fragments(text: str) -> list[str]:
    size = len(text) // FRAGMENTS or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields}, ensure_ascii=False)}\n\n"
