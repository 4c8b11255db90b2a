"""A line of a request log."""

from msgspec import Struct

from keepwarm.doctor import unchanged
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.prompts import Prompt
from keepwarm.doctor.rates import rates
from keepwarm.doctor.tariffs import Tariff
from keepwarm.prompt.usage import Usage
from keepwarm.wire.blocks import Json, MalformedRequest, dialect_of

_LAST_TIME = 1e11  # seconds; a larger time is in milliseconds


class Logged(Struct, frozen=True):
    prompt: Prompt
    time: float | None
    usage: Usage
    long: float
    source: str
    declared: str
    failed: bool

    @classmethod
    def of(cls, line: object) -> "Logged":
        """Raises MalformedRequest for anything but a body, or a record that holds one."""
        record: Json = line if isinstance(line, dict) and "request" in line else {"request": line}
        body, time, status = record["request"], record.get("time"), record.get("status")
        if not isinstance(body, dict) or not isinstance(body.get("messages") or body.get("input"), list | str):
            raise MalformedRequest("not a request")
        raw = record["usage"] if isinstance(record.get("usage"), dict) else {}
        route = record.get("path") or ("/messages" if "input_tokens" in raw and "messages" in body else "")
        prompt = Prompt(body, dialect_of(body, str(route)))
        seconds = time if isinstance(time, int | float) and 0 <= time < 1000 * _LAST_TIME else None
        return cls(
            prompt,
            seconds / 1000 if seconds and seconds >= _LAST_TIME else seconds,
            Usage.parse(raw),
            long_share(raw, (unchanged.lifetime(prompt) or 0) >= 3600),
            str(record.get("source") or "turn"),
            str(record.get("break") or ""),
            isinstance(status, int) and status >= 300,
        )

    def premium(self, miss: Miss, tariff: Tariff) -> float | None:
        usage = self.usage
        if not miss.measured:
            writes = self.prompt.markers or not rates(self.prompt.model).takes_markers
            usage = Usage(max(usage.prompt or self.prompt.tokens, miss.tokens), 0, miss.tokens if writes else 0)
        return tariff.premium(usage, miss.tokens, self.long, self.time)


def long_share(usage: Json, asked: bool) -> float:
    """The share of a reply's writes that were for the long lifetime."""
    split = usage.get("cache_creation")
    counts = [split.get(f"ephemeral_{ttl}_input_tokens") for ttl in ("5m", "1h")] if isinstance(split, dict) else [0, 0]
    short, long = (max(count, 0) if isinstance(count, int) else 0 for count in counts)
    return long / (short + long) if short + long else float(asked)
