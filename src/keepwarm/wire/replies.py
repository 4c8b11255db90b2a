"""The counts in any agent's logged reply."""

import json
from contextlib import suppress
from typing import Any

from keepwarm.wire.blocks import Json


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


def long_share(usage: Json, asked: bool) -> float:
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
