"""Whether one request body only adds to another."""

from keepwarm.wire.blocks import Dialect, Json, compact, history_key, without_markers

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# These shape the reply or steer the cache, and are in no provider's cache key.
_UNKEYED = (*OUTPUT_LIMITS, "stream", "stream_options", "diagnostics", "prompt_cache_options")


def extends(body: Json, earlier: Json, dialect: Dialect) -> bool:
    """True if `body` repeats `earlier` exactly, key order included and markers aside, then at most adds messages."""
    head, history = _split(body, dialect)
    earlier_head, earlier_history = _split(earlier, dialect)
    return head == earlier_head and history[: len(earlier_history)] == earlier_history


def _split(body: Json, dialect: Dialect) -> tuple[dict[str, str], list[str]]:
    bare = without_markers(body)
    history = bare.pop(history_key(dialect), [])
    head = {key: compact(value) for key, value in bare.items() if key not in _UNKEYED}
    return head, [compact(message) for message in (history if isinstance(history, list) else [history])]
