"""Whether one request body only adds to another."""

from msgspec import Struct

from keepwarm.wire.blocks import Dialect, Json, compact, history_key, without_markers

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# These shape the reply or steer the cache, and are in no provider's cache key.
_UNKEYED = (*OUTPUT_LIMITS, "stream", "stream_options", "diagnostics", "prompt_cache_options")


class _Keyed(Struct, frozen=True):
    """What a cache is keyed by, as compact JSON."""

    fields: dict[str, str]
    messages: list[str]


def extends(body: Json, earlier: Json, dialect: Dialect) -> bool:
    """True if `body` repeats `earlier` exactly, key order included and markers aside, then at most adds messages."""
    new = _keyed(body, dialect)
    old = _keyed(earlier, dialect)
    return new.fields == old.fields and new.messages[: len(old.messages)] == old.messages


def _keyed(body: Json, dialect: Dialect) -> _Keyed:
    bare = without_markers(body)
    history = bare.pop(history_key(dialect), [])
    messages = history if isinstance(history, list) else [history]
    fields = {key: compact(value) for key, value in bare.items() if key not in _UNKEYED}
    return _Keyed(fields, [compact(message) for message in messages])
