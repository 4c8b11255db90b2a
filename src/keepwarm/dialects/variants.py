"""Two hosts take a dialect's body in a form of their own. Neither form changes a byte of the prompt."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Raw, Struct

_NAMESPACE = "keepwarm"  # the plan's profile names it too, in `foreign_call`
_REFUSED_BY_A_PLAN = (
    "background",
    "conversation",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "moderation",
    "multi_agent",
    "previous_response_id",
    "prompt",
    "prompt_cache_retention",
    "safety_identifier",
    "temperature",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
)


class VertexBody(Struct, frozen=True):
    body: bytes
    streams: bool


def for_vertex(body: bytes, version: str) -> VertexBody:
    """Messages, with the API's version in place of the model."""
    fields = _fields(body)
    del fields["model"]
    streams = bytes(fields.get("stream", b"")) == b"true"
    return VertexBody(msgspec.json.encode({"anthropic_version": version, **fields}), streams)


def refused_by_a_plan(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in _REFUSED_BY_A_PLAN]


def for_a_plan(body: bytes) -> bytes:
    """Responses, always as a stream, with no limit on the output, and with functions only within a namespace."""
    given = _fields(body)
    fields: dict[str, object] = {"stream": True}
    fields |= {name: value for name, value in given.items() if name not in ("stream", *_REFUSED_BY_A_PLAN)}
    if "tools" in given:
        fields["tools"] = _in_namespace(msgspec.json.decode(given["tools"], type=list[Raw]))
    return msgspec.json.encode(fields)


def _in_namespace(tools: list[Raw]) -> list[Raw | Mapping[str, object]]:
    functions = [tool for tool in tools if msgspec.json.decode(tool)["type"] == "function"]
    others = [tool for tool in tools if tool not in functions]
    if not functions:
        return [*others]
    namespace = {"type": "namespace", "name": _NAMESPACE, "description": "Your tools.", "tools": functions}
    return [namespace, *others]


def _fields(body: bytes) -> dict[str, Raw]:
    """The top level of the body. Each value keeps its exact bytes."""
    return msgspec.json.decode(body, type=dict[str, Raw])
