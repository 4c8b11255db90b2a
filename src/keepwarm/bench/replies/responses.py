"""Replies in OpenAI Responses."""

from collections.abc import Iterator

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.replies.base import Rendering, arguments, event, fragments
from keepwarm.bench.script import Fail
from keepwarm.bench.signatures import sign
from keepwarm.wire.blocks import Json

_Step = tuple[str, Json]
# What an item lacks when it is announced.
_BLANK: dict[str, Json] = {
    "reasoning": {"summary": [], "encrypted_content": None},
    "message": {"content": [], "status": "in_progress"},
    "function_call": {"arguments": "", "status": "in_progress"},
}


class ResponsesRendering(Rendering):
    def history(self) -> list[Json]:
        say = self.say
        items: list[Json] = []
        if say.reasoning or say.redacted:
            summary = [] if say.redacted else [{"type": "summary_text", "text": say.reasoning}]
            sealed = sign(self.exchange, say.reasoning)
            items.append(
                {"type": "reasoning", "id": f"rs_{self.number}", "summary": summary, "encrypted_content": sealed}
            )
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            message = {"id": f"msg_{self.number}", "role": "assistant", "content": content}
            items.append({"type": "message", **message, "status": "completed"})
        for index, call in enumerate(say.calls):
            fields = {"id": f"fc_{self.number}_{index}", "call_id": call.id, "name": call.name}
            if call.namespace:
                fields["namespace"] = call.namespace
            items.append({"type": "function_call", **fields, "arguments": arguments(call), "status": "completed"})
        if say.stop and items:
            items[-1]["status"] = "incomplete"
        return items

    def plain(self) -> Json:
        reason = "max_output_tokens" if self.say.stop == "length" else self.say.stop
        return self._opening() | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": self.history(),
            **self.usage(),
        }

    def events(self) -> Iterator[str]:
        for number, (kind, fields) in enumerate(self._steps()):
            yield event(f"response.{kind}", sequence_number=number, **fields)

    @staticmethod
    def counts(usage: TokenCounts) -> Json:
        return {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": usage.written},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt + usage.output,
        }

    @staticmethod
    def overflow(tokens: int, window: int) -> Fail:
        return Fail(400, "Your input exceeds the context window of this model.", "context_length_exceeded")

    def _opening(self) -> Json:
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": "in_progress",
            "error": None,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def _steps(self) -> Iterator[_Step]:
        final = self.plain()
        yield "created", {"response": self._opening()}
        yield "in_progress", {"response": self._opening()}
        for index, item in enumerate(final["output"]):
            yield "output_item.added", {"output_index": index, "item": item | _BLANK[item["type"]]}
            for kind, fields in _filling(item):
                yield kind, {"item_id": item["id"], "output_index": index, **fields}
            yield "output_item.done", {"output_index": index, "item": item}
        yield final["status"], {"response": final}


def _filling(item: Json) -> Iterator[_Step]:
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": piece}) for piece in fragments(item["arguments"]))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    for part in item.get("summary", ()):
        yield from _part(part, "reasoning_summary_part", "reasoning_summary_text", {"summary_index": 0})
    for part in item.get("content", ()):
        yield from _part(part, "content_part", "output_text", {"content_index": 0, "logprobs": []})


def _part(part: Json, part_event: str, text_event: str, place: Json) -> Iterator[_Step]:
    yield f"{part_event}.added", place | {"part": part | {"text": ""}}
    yield from ((f"{text_event}.delta", place | {"delta": piece}) for piece in fragments(part["text"]))
    yield f"{text_event}.done", place | {"text": part["text"]}
    yield f"{part_event}.done", place | {"part": part}
