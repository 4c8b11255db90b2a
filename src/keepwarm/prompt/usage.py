"""Token counts in one form for every provider."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from keepwarm.prompt.entries import Json


class Usage(Struct, frozen=True):
    """`prompt` includes `read` and `written`. A count that the provider did not give is None."""

    prompt: int | None = None
    read: int | None = None
    written: int | None = None
    output: int | None = None

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.prompt if self.prompt and self.read is not None else None

    @classmethod
    def parse(cls, raw: Json | None) -> "Usage":
        """Read the `usage` of a reply in any dialect."""
        raw = raw or {}
        details = raw.get("prompt_tokens_details") or raw.get("input_tokens_details")
        details = details if isinstance(details, dict) else {}
        claude_read, claude_written = (
            _first(raw.get("cache_read_input_tokens")),
            _first(raw.get("cache_creation_input_tokens")),
        )
        read = _first(
            claude_read, details.get("cached_tokens"), raw.get("prompt_cache_hit_tokens"), raw.get("cached_tokens")
        )
        written = _first(claude_written, details.get("cache_write_tokens"), details.get("cache_creation_input_tokens"))
        prompt = _first(raw.get("prompt_tokens"), raw.get("input_tokens"))
        output = _first(raw.get("completion_tokens"), raw.get("output_tokens"))
        if prompt is None:
            return cls(None, read, written, output)
        cached, total = (claude_read or 0) + (claude_written or 0), _first(raw.get("total_tokens"))
        # Messages leaves the cached tokens out of its input count. Some gateways do too; their total shows it.
        messages = "prompt_tokens" not in raw and "input_tokens_details" not in raw
        if messages or prompt < cached or (cached and total == prompt + cached + (output or 0)):
            prompt += cached
        elif prompt < (read or 0):
            prompt += (read or 0) + (written or 0)
        if total is not None and output is not None:
            output = max(output, total - prompt)  # reasoning that is billed but left out of the completion count
        return cls(prompt, read, written, output)

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        """The sum. A count that is missing from any of them makes that sum unknown."""
        rows = [(u.prompt, u.read, u.written, u.output) for u in usages]
        return cls(*(None if None in column else sum(column) for column in zip(*rows, strict=True)))


def _first(*counts: Any) -> int | None:
    return next((int(count) for count in counts if isinstance(count, int | float) and 0 <= count < 2**53), None)
