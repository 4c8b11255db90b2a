"""A line of a request log."""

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
from keepwarm.wire.replies import long_share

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
            long=long_share(counts, asked=(unchanged.lifetime(prompt) or 0) >= _HOUR),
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
