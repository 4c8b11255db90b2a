"""Anthropic Messages."""

import re
from collections.abc import Sequence
from hashlib import sha256

from msgspec import Raw

from keepwarm.dialects import base
from keepwarm.dialects.base import Completion, OnDelta, Stop, StreamError
from keepwarm.prompt.entries import Call, Image, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Marked
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.markers import Marks
from keepwarm.prompt.usage import Usage

_STOPS: dict[str, Stop] = {"max_tokens": "length", "model_context_window_exceeded": "window", "refusal": "refusal"}
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Messages:
    path = "/v1/messages"
    list_field = "messages"
    streaming: Json = {"stream": True}  # noqa: RUF012

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> tuple[Json, list[Json]]:
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in head.tools]
        system = base.system_text(head) if setup.markers == "none" else base.system_blocks(head, marks, marker)
        return {field: value for field, value in (("tools", tools), ("system", system)) if value}, []

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        text, images = (entry.tagged, ()) if isinstance(entry, Note) else (entry.text, entry.images)
        # The text goes last, so that its marker covers the images.
        return [{"role": "user", "content": [*map(_image, images), base.text_block(text, marked.get(entry.id))]}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        return [{"role": "assistant", "content": [_block(part) for part in reply.parts]}]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        return [{"role": "user", "content": [base.with_marker(_result(r), marked.get(r.id)) for r in results]}]

    def decoder(self, on_delta: OnDelta) -> "MessagesDecoder":
        return MessagesDecoder(on_delta)


def _id(call_id: str) -> str:
    """Another provider's ids may hold characters that this one refuses."""
    return call_id if re.fullmatch(r"[A-Za-z0-9_-]+", call_id) else f"toolu_{sha256(call_id.encode()).hexdigest()[:24]}"


def _image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _block(part: Part) -> Json:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": _id(part.id), "name": part.name, "input": Raw(part.arguments)}
    return part.native if isinstance(part, Thought) else base.text_block(part.text)


def _result(result: Result) -> Json:
    content = [base.text_block(result.text), *map(_image, result.images)]
    block = {"type": "tool_result", "tool_use_id": _id(result.call), "content": content}
    return block | {"is_error": True} if result.error else block


class MessagesDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._blocks: dict[int, tuple[Json, dict[str, list[str]]]] = {}  # as it opened, and each field's fragments
        self._usage: Json = {}
        self._stop: Stop = "done"

    def event(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "content_block_delta" if field := _FIELDS.get(event["delta"]["type"]):
                self._blocks[event["index"]][1].setdefault(field, []).append(event["delta"][field])
                self._show(event["delta"])
            case "message_delta":
                self._count(event)
                self._stop = _STOPS.get(event["delta"].get("stop_reason"), "done")
            case "message_stop":
                self.ended = True
            case _ if event.get("error"):
                raise StreamError(event)
            case _:
                return False
        return True

    def whole(self, body: Json) -> None:
        if body.get("error"):
            raise StreamError(body)
        for index, block in enumerate(body["content"]):
            self._open(index, block)
        self._count(body)
        self.ended, self._stop = True, _STOPS.get(body.get("stop_reason", ""), "done")

    def completion(self) -> Completion:
        parts: list[Part] = []
        for opened, fragments in self._blocks.values():
            block = opened | {field: (opened.get(field) or "") + "".join(more) for field, more in fragments.items()}
            if block["type"] == "text":
                parts.append(Text(block["text"]))
            elif block["type"] == "tool_use":
                arguments = block.get("partial_json") or base.as_text(block.get("input", {}))
                parts.append(Call(block.get("id") or "", block["name"], arguments))
            elif block["type"] in ("thinking", "redacted_thinking"):
                parts.append(Thought(block.get("thinking", ""), block))
        return Completion(tuple(parts), Usage.parse(self._usage), self._stop)

    def _open(self, index: int, block: Json) -> None:
        self._blocks[index] = block, {}
        self._show(block)

    def _show(self, piece: Json) -> None:
        if piece.get("text"):
            self._on_delta("text", piece["text"])
        if piece.get("thinking"):
            self._on_delta("reasoning", piece["thinking"])

    def _count(self, holder: Json) -> None:
        # Counts are running totals, and a later event may leave some of them null.
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count is not None}
