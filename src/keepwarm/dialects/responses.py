"""OpenAI Responses, without stored state: every request carries the whole conversation."""

from collections.abc import Sequence

from keepwarm.dialects import base
from keepwarm.dialects.base import Completion, OnDelta, Stop, StreamError
from keepwarm.prompt.entries import Call, Image, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Marked
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.markers import Marks
from keepwarm.prompt.usage import Usage

_STOPS: dict[str, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}


class Responses:
    path = "/responses"
    list_field = "input"
    streaming: Json = {"stream": True}  # noqa: RUF012

    def headers(self, key: str) -> dict[str, str]:
        return base.bearer(key)

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> tuple[Json, list[Json]]:
        fields: Json = {"store": False, "include": setup.fields.get("include", ["reasoning.encrypted_content"])}
        if head.tools:
            fields["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
                | {"strict": False}  # strict schemas have no optional arguments
                for t in head.tools
            ]
        if setup.markers == "none" or not head.static:
            return fields | {"instructions": base.system_text(head)}, []
        # `instructions` cannot carry a breakpoint. The provider marks the end of the conversation by itself.
        static = _text(head.static) | ({"prompt_cache_breakpoint": {"mode": "explicit"}} if marks.static else {})
        return fields, [{"role": "developer", "content": [static, *([_text(head.session)] if head.session else [])]}]

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        if isinstance(entry, Note):
            return [entry.native or {"role": "user", "content": [_text(entry.tagged)]}]
        return [{"role": "user", "content": [*map(_image, entry.images), _text(entry.text)]}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        # An item's id ties it to the reasoning before it, and is refused without that reasoning.
        return [_item(part, with_id=bool(reply.thoughts)) for part in reply.parts]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": r.call}
            | {"output": [_text(r.text), *map(_image, r.images)] if r.images else r.text}
            for r in results
        ]

    def decoder(self, on_delta: OnDelta) -> "ResponsesDecoder":
        return ResponsesDecoder(on_delta)


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _image(image: Image) -> Json:
    return {"type": "input_image", "image_url": base.data_url(image), "detail": "auto"}


def _item(part: Part, with_id: bool) -> Json:
    if isinstance(part, Thought):
        return part.native
    native = {field: value for field, value in (part.native or {}).items() if with_id or field != "id"}
    if isinstance(part, Call):
        return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments} | native
    message: Json = {"type": "message", "role": "assistant", "content": part.text} | native
    if "id" in native:
        message |= {"status": "completed", "content": [{"type": "output_text", "text": part.text, "annotations": []}]}
    return message


class ResponsesDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._items: list[Json] = []
        self._response: Json = {}

    def event(self, event: Json) -> bool:
        kind: str = event.get("type", "")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._on_delta("text", event["delta"])
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self._on_delta("reasoning", event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])  # only here is the encrypted reasoning whole
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end(event["response"], failed=kind == "response.failed")
        elif kind == "error" or event.get("error"):
            raise StreamError(event)
        return kind.startswith("response.") and kind != "response.in_progress"

    def whole(self, body: Json) -> None:
        self._end(body, failed="output" not in body)
        for part in self.completion().parts:
            if not isinstance(part, Call) and part.text:
                self._on_delta("text" if isinstance(part, Text) else "reasoning", part.text)

    def completion(self) -> Completion:
        items = self._items + (self._response.get("output") or [])[len(self._items) :]
        stop = _STOPS.get((self._response.get("incomplete_details") or {}).get("reason", ""), "done")
        return Completion(tuple(filter(None, map(_part, items))), Usage.parse(self._response.get("usage")), stop)

    def _end(self, response: Json, failed: bool) -> None:
        if failed or response.get("error"):
            raise StreamError({"error": response.get("error") or {"message": "the response failed"}})
        self.ended, self._response = True, response


def _part(item: Json) -> Part | None:
    native = {field: item[field] for field in ("id", "phase") if item.get(field)} or None
    if item["type"] == "message":
        return Text("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]), native)
    if item["type"] == "function_call":
        return Call(item.get("call_id") or "", item["name"], item.get("arguments") or "", native)
    if item["type"] == "reasoning":
        text = "\n\n".join(part["text"] for part in item.get("summary") or item.get("content") or ())
        return Thought(text, {field: value for field, value in item.items() if value is not None and field != "status"})
    return None
