"""Replies in Chat Completions."""

import json
from collections.abc import Iterator

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.replies.base import Rendering, arguments, fragments
from keepwarm.bench.script import Call, Fail
from keepwarm.wire.blocks import Json


class ChatRendering(Rendering):
    def history(self) -> list[Json]:
        say = self.say
        message: Json = {"role": "assistant", "content": say.text or (None if say.calls else "")}
        if say.reasoning and not say.redacted:
            message["reasoning_content"] = say.reasoning
        if say.calls:
            message["tool_calls"] = [_call(call, arguments(call)) for call in say.calls]
        return [message | say.extra]

    def plain(self) -> Json:
        choice = {"index": 0, "message": self.history()[0], "finish_reason": self._finish()}
        return self._envelope("chat.completion", [choice]) | self.usage()

    def events(self) -> Iterator[str]:
        for delta in self._deltas():
            yield self._chunk([{"index": 0, "delta": delta, "finish_reason": None}])
        yield self._chunk([{"index": 0, "delta": {}, "finish_reason": self._finish()}])
        options = self.exchange.body.get("stream_options")
        asked = isinstance(options, dict) and options.get("include_usage")
        if (asked or self.say.usage) and self.usage():
            yield self._chunk([], **self.usage())
        yield "data: [DONE]\n\n"

    @staticmethod
    def counts(usage: TokenCounts) -> Json:
        return {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "total_tokens": usage.prompt + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": usage.written},
        }

    @staticmethod
    def overflow(tokens: int, window: int) -> Fail:
        limit = f"This model's maximum context length is {window} tokens."
        return Fail(400, f"{limit} However, your messages resulted in {tokens} tokens.", "context_length_exceeded")

    def _deltas(self) -> Iterator[Json]:
        say = self.say
        yield {"role": "assistant", "content": ""}
        yield from ({"reasoning_content": piece} for piece in fragments("" if say.redacted else say.reasoning))
        if say.extra:
            yield say.extra
        yield from ({"content": piece} for piece in fragments(say.text))
        for index, call in enumerate(say.calls):
            yield {"tool_calls": [{"index": index, **_call(call, "")}]}
            for piece in fragments(arguments(call)):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _finish(self) -> str:
        return self.say.stop or ("tool_calls" if self.say.calls else "stop")

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {"id": f"chatcmpl-{self.number}", "object": kind, "created": 1, "model": self.model, "choices": choices}

    def _chunk(self, choices: list[Json], **fields: object) -> str:
        return f"data: {json.dumps(self._envelope('chat.completion.chunk', choices) | fields, ensure_ascii=False)}\n\n"


def _call(call: Call, text: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": text}, **call.extra}
