"""Chat Completions: reading a reply, in the many ways that compatible servers send one."""

from typing import Any

from keepwarm.dialects import base, finish, tags
from keepwarm.dialects.base import Completion, Stop, StreamError
from keepwarm.dialects.deltas import OnDelta
from keepwarm.dialects.usage import read_cost, read_searches, read_usage
from keepwarm.prompt.entries import Call, Json, Part, Text, Thought

_REASONING = ("reasoning_content", "reasoning")  # replayed under the name that it came by
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _CallDraft:
    def __init__(self, index: object, call_id: str) -> None:
        self.index = index
        self.id = call_id
        self.name = ""
        self.fragments: list[str] = []
        self.native: Json = {}

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


class ChatDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._shown = tags.TagStream(on_delta)
        self._text: list[str] = []
        self._thinking: list[str] = []  # reasoning that came as parts of the content
        self._fields: dict[str, list[str]] = {}  # reasoning that came in fields of its own
        self._details: list[Json] = []
        self._calls: list[_CallDraft] = []
        self._citations: list[Json] = []
        self._usage: Json = {}
        self._tier = ""
        self._stop: Stop = "done"
        self._reason = ""
        self._refused = False

    def done(self) -> None:
        self.ended = True  # some servers give no finish reason

    def event(self, event: Json) -> bool:
        choice = (event.get("choices") or [{}])[0]
        groq = event.get("x_groq") or {}
        for holder in (choice, event, groq):
            if holder.get("error") or holder.get("object") == "error":
                raise StreamError(holder)
        self._usage |= event.get("usage") or choice.get("usage") or groq.get("usage") or {}
        self._tier = event.get("service_tier") or self._tier
        had_content = self._delta(choice.get("delta") or choice.get("message") or {})
        if reason := choice.get("finish_reason"):
            self._finish(reason)
            # A gateway may report "stop" for any reason of its upstream's that it does not know.
            self._finish(choice.get("native_finish_reason") or reason)
            self._reason = reason
        return had_content or bool(reason)

    def whole(self, body: Json) -> None:
        self.event(body)
        self.ended = bool(body.get("choices"))

    def completion(self) -> Completion:
        self._shown.flush()
        parts: list[Part] = self._thoughts()
        has_reasoning = any(part.text for part in parts if isinstance(part, Thought))
        split = tags.split_reasoning("".join(self._text), opener_may_lack=not has_reasoning)
        if split.written:
            parts.append(Thought(split.reasoning, {"content": split.written}, "inline"))
        parts.append(Text(split.answer))
        parts += [Call(draft.id, draft.name, draft.arguments, draft.native or None) for draft in self._calls]

        completion = Completion(
            tuple(parts),
            read_usage(self._usage),
            "refusal" if self._refused else self._stop,
            reported=self._usage,
            cost=read_cost(self._usage),
            tier=str(self._tier),
            searches=read_searches(self._usage) or 0,
            sources=base.sources(self._citations),
        )
        return finish.checked(completion, self._reason)

    def _thoughts(self) -> list[Part]:
        fields = {field: "".join(fragments) for field, fragments in self._fields.items()}
        native: Json = {"reasoning_details": self._details} if self._details else fields
        thoughts: list[Part] = [Thought(_reasoning_in(fields), native)] if native else []
        if thinking := "".join(self._thinking):
            part = {"type": "thinking", "thinking": [base.text_block(thinking)]}
            thoughts.append(Thought(thinking, {"content": [part]}))
        return thoughts

    def _finish(self, reason: str) -> None:
        stop = finish.stop_for(reason)
        self.ended = True
        if self._stop == "done":  # a closing chunk may say "stop" after one that said "length"
            self._stop = stop
        if stop == "refusal":
            self._refused = True

    def _delta(self, delta: Json) -> bool:
        for field in (*_REASONING, "encrypted_content"):
            if isinstance(delta.get(field), str):
                self._fields.setdefault(field, []).append(delta[field])
        if reasoning := _reasoning_in(delta):
            self._on_delta("reasoning", reasoning)
        self._content(delta.get("content"))
        if delta.get("refusal"):
            self._refused = True
            self._content(delta["refusal"])
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        for position, fragment in enumerate(delta.get("tool_calls") or ()):
            self._call(fragment, follows_another=position > 0)
        for annotation in delta.get("annotations") or ():
            self._citations.append(annotation.get("url_citation") or annotation)
        return any(value for field, value in delta.items() if field != "role")

    def _content(self, content: Any) -> None:
        """Content is a string, or a list of parts."""
        if isinstance(content, list):
            for part in content:
                self._part(part)
        elif content:
            self._shown.feed(content)
            self._text.append(content)

    def _part(self, part: str | Json) -> None:
        if isinstance(part, str):
            self._content(part)
        elif part.get("type") in ("thinking", "reasoning"):
            held = part.get("thinking") or part.get("text") or ""
            thinking = held if isinstance(held, str) else "".join(piece.get("text", "") for piece in held)
            self._thinking.append(thinking)
            self._on_delta("reasoning", thinking)
        elif part.get("type") == "refusal":
            self._refused = True
            self._content(part.get("refusal"))
        else:
            self._content(part.get("text"))

    def _detail(self, detail: Json) -> None:
        """Join the fragments of one reasoning block; its signature comes with the last."""
        last = self._details[-1] if self._details else {}
        field = _DETAIL_TEXT.get(detail.get("type", ""))
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field and same_block and not last.get("signature"):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value}
            last[field] = text
        else:
            self._details.append(dict(detail))

    def _newest_call(self, index: int | None, call_id: str) -> _CallDraft | None:
        """A fragment may leave out the index or the id of the call that it belongs to."""
        for call in reversed(self._calls):
            if index in (None, call.index) and call_id in ("", call.id):
                return call
        return None

    def _call(self, fragment: Json, follows_another: bool) -> None:
        index = fragment.get("index")
        call_id = fragment.get("id") or ""
        function = fragment.get("function") or {}
        name = function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = base.as_text(arguments)

        draft = self._newest_call(index, call_id)
        # Some servers give every call one id and no index. A name after finished arguments then opens the next call.
        may_open = name and (arguments or index is None)
        if draft and draft.name and may_open and (follows_another or base.is_json(draft.arguments)):
            draft = None
        if draft is None:
            draft = _CallDraft(index, str(call_id))
            self._calls.append(draft)
        draft.name = draft.name or str(name)
        draft.fragments.append(arguments)
        if fragment.get("extra_content"):
            draft.native["extra_content"] = fragment["extra_content"]


def _reasoning_in(fields: Json) -> str:
    return next(filter(None, map(fields.get, _REASONING)), "")
