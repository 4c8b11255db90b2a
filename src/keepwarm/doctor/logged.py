"""A line of a request log."""

import json
from contextlib import suppress
from typing import Any

from msgspec import Struct

from keepwarm.dialects.usage import read_usage
from keepwarm.doctor import unchanged
from keepwarm.doctor.cache_rules import cache_rules
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.prompts import LoggedPrompt
from keepwarm.doctor.tariffs import Tariff
from keepwarm.prompt import cost
from keepwarm.prompt.usage import Usage
from keepwarm.wire.blocks import Json, MalformedRequest, dialect_of

_LAST_TIME = 1e11  # seconds; a larger time is in milliseconds
_HOUR = 3600
# What programs keep beside a conversation when they store it, and never send.
_STORED_ONLY = frozenset(("info", "timestamp", "usage", "tokens", "sessionId", "session_id", "created_at", "uuid"))


class Logged(Struct, frozen=True, kw_only=True):
    prompt: LoggedPrompt
    time: float | None
    usage: Usage
    long: float
    source: str
    declared: str
    failed: bool

    @classmethod
    def of(cls, line: object) -> "Logged":
        """Raises MalformedRequest for anything but a body, or a record that holds one."""
        if isinstance(line, dict) and "request" in line:
            record: Json = line
        elif isinstance(line, dict) and _is_stored_conversation(line):
            raise MalformedRequest("a stored conversation of an agent that is not known")
        else:
            record = {"request": line}
        body = record["request"]
        if not isinstance(body, dict) or not isinstance(body.get("messages") or body.get("input"), list | str):
            raise MalformedRequest("not a request")
        counts = record["usage"] if isinstance(record.get("usage"), dict) else {}
        route = record.get("path")
        if not route and "input_tokens" in counts and "messages" in body:
            route = "/messages"
        prompt = LoggedPrompt(body, dialect_of(body, str(route or "")))
        status = record.get("status")
        return cls(
            prompt=prompt,
            time=_seconds(record.get("time")),
            usage=read_usage(counts),
            long=_long_share(counts, asked=(unchanged.lifetime(prompt) or 0) >= _HOUR),
            source=str(record.get("source") or "turn"),
            declared=str(record.get("break") or ""),
            failed=isinstance(status, int) and status >= 300,
        )

    def premium(self, miss: Miss, tariff: Tariff) -> float | None:
        """What the miss cost beyond the price of reading its tokens."""
        price = tariff.price(self.time)
        if price is None:
            return None
        usage = Usage(self.usage.prompt, self.usage.read, self.usage.written, output=0)
        if not miss.measured:
            writes = self.prompt.markers or not cache_rules(self.prompt.model).takes_markers
            prompt = max(usage.prompt or self.prompt.tokens, miss.tokens)
            usage = Usage(prompt, read=0, written=miss.tokens if writes else 0, output=0)
        parts = cost.split(price, usage, miss.tokens, self.long)
        return round(parts.again, 9) if parts else None


def usage_in(reply: bytes) -> Json | None:
    """The usage in a reply's body, as the provider sent it. In a stream, later counts replace earlier ones."""
    if reply.lstrip().startswith(b"{"):
        events = [reply]
    else:
        events = [line[5:] for line in reply.splitlines() if line.startswith(b"data:") and b'"usage"' in line]
    usage: Json = {}
    for text in events:
        with suppress(ValueError, AttributeError, RecursionError):
            event = json.loads(text)
            holder = event.get("message") or event.get("response") or event
            for key, value in (holder.get("usage") or {}).items():
                if value is not None or key not in usage:
                    usage[key] = value
    return usage or None


def _is_stored_conversation(line: Json) -> bool:
    """Many agents store an object with `messages`. Taken for a request, it would pass as one with no counts."""
    messages = line.get("messages")
    if not isinstance(messages, list):
        return False
    if "model" not in line and not _STORED_ONLY.isdisjoint(line):
        return True
    objects = [message for message in messages if isinstance(message, dict)]
    if any("role" not in message for message in objects):
        return True
    has_counts = any("usage" in message or "tokens" in message for message in objects)
    return has_counts or ("model" not in line and any("timestamp" in message for message in objects))


def _seconds(time: Any) -> float | None:
    if not isinstance(time, int | float) or not 0 <= time < 1000 * _LAST_TIME:
        return None
    return time / 1000 if time >= _LAST_TIME else time


def _long_share(usage: Json, asked: bool) -> float:
    """The share of a reply's writes that were for the long lifetime."""
    split = usage.get("cache_creation")
    if isinstance(split, dict):
        short = _count(split.get("ephemeral_5m_input_tokens"))
        long = _count(split.get("ephemeral_1h_input_tokens"))
        if short + long:
            return long / (short + long)
    return 1 if asked else 0


def _count(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0
