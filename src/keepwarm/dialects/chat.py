"""Chat Completions."""

from collections.abc import Sequence

from keepwarm.dialects import base
from keepwarm.dialects.base import Completion, OnDelta, Stop, StreamError
from keepwarm.prompt.entries import Call, Image, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Marked
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.markers import Marks
from keepwarm.prompt.usage import Usage

_REASONING = ("reasoning_content", "reasoning")  # replayed under the name that it came by
_STOPS: dict[str, Stop] = {"length": "length", "model_context_window_exceeded": "window", "content_filter": "refusal"}


class Chat:
    path = "/chat/completions"
    list_field = "messages"
    streaming: Json = {"stream": True, "stream_options": {"include_usage": True}}  # noqa: RUF012

    def headers(self, key: str) -> dict[str, str]:
        return base.bearer(key)

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> tuple[Json, list[Json]]:
        tools = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
            for t in head.tools
        ]
        system = base.system_text(head) if setup.markers == "none" else base.system_blocks(head, marks, marker)
        return {"tools": tools} if tools else {}, [{"role": "system", "content": system}] if system else []

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        text, images = (entry.tagged, ()) if isinstance(entry, Note) else (entry.text, entry.images)
        return [{"role": "user", "content": _content(text, images, setup, marked.get(entry.id))}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        message: Json = {"role": "assistant", "content": reply.text or None}
        for thought in reply.thoughts:
            message |= thought.native
        if reply.calls:
            message["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                | (c.native or {})
                for c in reply.calls
            ]
        return [message]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": r.call, "content": _content(r.text, (), setup, marked.get(r.id))}
            for r in results
        ]
        # A tool message cannot hold images, and nothing may come between the results of one reply.
        return messages + [
            {"role": "user", "content": _content(f"(returned by call {r.call})", r.images, setup, None)}
            for r in results
            if r.images
        ]

    def decoder(self, on_delta: OnDelta) -> "ChatDecoder":
        return ChatDecoder(on_delta)


def _content(text: str, images: Sequence[Image], setup: Setup, marker: Json | None) -> str | list[Json]:
    """Where markers are in use, content is always a list: its form must not depend on whether it has one now."""
    if setup.markers == "none" and not images:
        return text
    pictures: list[Json] = [{"type": "image_url", "image_url": {"url": base.data_url(image)}} for image in images]
    return [*pictures, base.text_block(text, marker)]


class _Draft:
    def __init__(self, index: object, call_id: str) -> None:
        self.index, self.id, self.name = index, call_id, ""
        self.fragments: list[str] = []
        self.native: Json = {}


class ChatDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._strings: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_Draft] = []
        self._usage: Json = {}
        self._stop: Stop = "done"

    def event(self, event: Json) -> bool:
        choice = (event.get("choices") or [{}])[0]
        finish = choice.get("finish_reason")
        if event.get("error") or event.get("object") == "error" or choice.get("error"):
            raise StreamError(choice if choice.get("error") else event)
        if finish in ("error", "insufficient_system_resource"):
            raise StreamError({"error": {"message": f"the reply ended with {finish}"}})
        self._usage |= event.get("usage") or choice.get("usage") or {}
        if finish:
            self.ended, self._stop = True, _STOPS.get(finish, "done")
        return self._delta(choice.get("delta") or choice.get("message") or {}) or bool(finish)

    def whole(self, body: Json) -> None:
        self.event(body)
        self.ended = bool(body.get("choices"))

    def completion(self) -> Completion:
        joined = {field: "".join(fragments) for field, fragments in self._strings.items()}
        text = joined.pop("content", "") + joined.pop("refusal", "")
        reasoning = next(filter(None, map(joined.get, _REASONING)), "")
        native: Json = {"reasoning_details": self._details} if self._details else joined
        parts: list[Part] = [Thought(reasoning, native)] if native else []
        parts.append(Text(text))
        parts += [Call(c.id, c.name, "".join(c.fragments), c.native or None) for c in self._calls]
        return Completion(tuple(parts), Usage.parse(self._usage), self._stop, self._usage)

    def _delta(self, delta: Json) -> bool:
        for field in (*_REASONING, "encrypted_content", "content", "refusal"):
            if isinstance(delta.get(field), str):
                self._strings.setdefault(field, []).append(delta[field])
        if reasoning := next(filter(None, map(delta.get, _REASONING)), ""):
            self._on_delta("reasoning", reasoning)
        if text := delta.get("content") or delta.get("refusal"):
            self._on_delta("text", text)
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        for position, fragment in enumerate(delta.get("tool_calls") or ()):
            self._call(fragment, follows_another=position > 0)
        return any(value for field, value in delta.items() if field != "role")

    def _detail(self, detail: Json) -> None:
        """Join the fragments of one reasoning block; its signature comes with the last."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and all(last.get(key) == detail.get(key) for key in ("type", "index")) and not last.get("signature"):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            self._details.append(dict(detail))

    def _call(self, fragment: Json, follows_another: bool) -> None:
        index, call_id, function = fragment.get("index"), fragment.get("id") or "", fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = base.as_text(arguments)
        same = (c for c in reversed(self._calls) if index in (None, c.index) and call_id in ("", c.id))
        draft = next(same, None)
        # Some servers give every call one id and no index. A name after finished arguments then opens the next call.
        if draft is None or (
            name
            and draft.name
            and (follows_another or base.is_json("".join(draft.fragments)))
            and (arguments or index is None)
        ):
            draft = _Draft(index, str(call_id))
            self._calls.append(draft)
        draft.name = draft.name or str(name)
        draft.fragments.append(arguments)
        if fragment.get("extra_content"):
            draft.native["extra_content"] = fragment["extra_content"]
