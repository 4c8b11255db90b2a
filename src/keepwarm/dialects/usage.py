"""Reading the `usage` of a reply, in any dialect and however its server counts."""

from typing import Any

from keepwarm.prompt.entries import Json
from keepwarm.prompt.usage import Usage


def read_usage(raw: Json | None) -> Usage:
    raw = raw or {}
    details = _table(raw.get("prompt_tokens_details") or raw.get("input_tokens_details"))
    claude_read = _count(raw.get("cache_read_input_tokens"))
    claude_written = _count(raw.get("cache_creation_input_tokens"))
    read = _count(
        claude_read, details.get("cached_tokens"), raw.get("prompt_cache_hit_tokens"), raw.get("cached_tokens")
    )
    written = _count(claude_written, details.get("cache_write_tokens"), details.get("cache_creation_input_tokens"))
    prompt = _count(raw.get("prompt_tokens"), raw.get("input_tokens"))
    output = _count(raw.get("completion_tokens"), raw.get("output_tokens"))
    total = _count(raw.get("total_tokens"))
    if prompt is None:
        return Usage(None, read, written, output)

    # Messages leaves the cached tokens out of its input count. Some gateways do too, and their sums show it.
    cached = (claude_read or 0) + (claude_written or 0)
    is_messages = "prompt_tokens" not in raw and "input_tokens_details" not in raw
    total_adds_them = cached > 0 and total == prompt + cached + (output or 0)
    if is_messages or total_adds_them or prompt < cached:
        prompt += cached
    elif prompt < (read or 0):
        prompt += (read or 0) + (written or 0)

    if total is not None and output is not None:
        output = max(output, total - prompt)  # reasoning that is billed but left out of the completion count
    return Usage(prompt, read, written, output)


def read_cost(raw: Json) -> float | None:
    """The dollars that a gateway says it charged, if it says."""
    cost = _amount(raw.get("cost"))
    if cost is not None and raw.get("is_byok"):
        # With the user's own key at the upstream, `cost` is only the gateway's fee.
        upstream = _amount(_table(raw.get("cost_details")).get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return cost


def read_searches(raw: Json) -> int | None:
    """How many web searches the provider says it made."""
    used = _table(raw.get("server_tool_use") or raw.get("server_tool_use_details"))
    return _count(used.get("web_search_requests"))


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _amount(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 <= value < 2**53 else None


def _count(*values: Any) -> int | None:
    """The first of them that is a count."""
    return next((int(value) for value in values if _amount(value) is not None), None)
