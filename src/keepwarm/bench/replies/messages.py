"""Replies in Anthropic Messages."""

import json
from collections.abc import Iterator

from msgspec import Struct

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.replies.base import Rendering, arguments, event, fragments, wording
from keepwarm.bench.script import Call, Fail
from keepwarm.bench.signatures import sign
from keepwarm.wire.blocks import Json

_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class ContentBlock(Struct, frozen=True):
    whole: Json
    blank: Json = {}  # the fields that start blank in a stream
    deltas: list[Json] = []  # which then fill them


class MessagesRendering(Rendering):
    def history(self) -> list[Json]:
        return [{"role": "assistant", "content": [block.whole for block in self._content()]}]

    def plain(self) -> Json:
        envelope = {"id": f"msg_{self.number}", "type": "message", "model": self.model}
        return envelope | self.history()[0] | self._stop() | self.usage()

    def events(self) -> Iterator[str]:
        opening: Json = self.plain() | {"content": [], "stop_reason": None}
        if self.say.usage is None:
            opening["usage"]["output_tokens"] = 1
        yield event("message_start", message=opening)
        yield event("ping")
        for index, block in enumerate(self._content()):
            yield event("content_block_start", index=index, content_block=block.whole | block.blank)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in block.deltas)
            yield event("content_block_stop", index=index)
        yield event("message_delta", delta=self._stop(), **self.usage())
        yield event("message_stop")

    @staticmethod
    def counts(usage: TokenCounts) -> Json:
        return {
            "input_tokens": usage.prompt - usage.read - usage.written,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.written - usage.written_long,
                "ephemeral_1h_input_tokens": usage.written_long,
            },
            "output_tokens": usage.output,
        }

    @staticmethod
    def overflow(tokens: int, window: int) -> Fail:
        return Fail(400, f"prompt is too long: {tokens} tokens > {window} maximum")

    @staticmethod
    def error(fail: Fail) -> Json:
        kind = _ERRORS.get(fail.status, "api_error" if fail.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": fail.type or kind, "message": wording(fail)}}

    def _content(self) -> Iterator[ContentBlock]:
        say = self.say
        if say.redacted:
            yield ContentBlock({"type": "redacted_thinking", "data": sign(self.exchange, "")})
        elif say.reasoning:
            signature = sign(self.exchange, say.reasoning)
            whole: Json = {"type": "thinking", "thinking": say.reasoning, "signature": signature}
            deltas = _deltas("thinking_delta", "thinking", say.reasoning)
            deltas.append({"type": "signature_delta", "signature": signature})
            yield ContentBlock(whole, {"thinking": "", "signature": ""}, deltas)
        if say.text:
            whole = {"type": "text", "text": say.text}
            yield ContentBlock(whole, {"text": ""}, _deltas("text_delta", "text", say.text))
        for call in say.calls:
            whole = {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call)}
            yield ContentBlock(whole, {"input": {}}, _deltas("input_json_delta", "partial_json", arguments(call)))

    def _stop(self) -> Json:
        reason = self.say.stop or ("tool_use" if self.say.calls else "end_turn")
        return {"stop_reason": "max_tokens" if reason == "length" else reason, "stop_sequence": None}


def _deltas(kind: str, key: str, text: str) -> list[Json]:
    return [{"type": kind, key: piece} for piece in fragments(text)]


def _input(call: Call) -> object:
    try:
        return json.loads(arguments(call))
    except ValueError:
        return call.arguments
