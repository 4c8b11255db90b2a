"""Anthropic Messages."""

import json
import re
from collections.abc import Sequence
from hashlib import sha256

from msgspec import Raw

from keepwarm.dialects import base, finish, tags
from keepwarm.dialects.base import Completion, StreamError
from keepwarm.dialects.deltas import OnDelta
from keepwarm.dialects.usage import read_cost, read_searches, read_usage
from keepwarm.prompt.entries import Call, Image, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Marked, Opening
from keepwarm.prompt.head import Head, Setup, ToolSpec
from keepwarm.prompt.markers import Marks

_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesDialect(base.Common):
    path = "/v1/messages"
    list_field = "messages"
    streaming: Json = {"stream": True}  # noqa: RUF012

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> Opening:
        fields = base.tools_field([_tool(tool) for tool in head.tools], setup)
        if system := base.system(head, setup, marks, marker):
            fields["system"] = system
        return Opening(fields, [])

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        if isinstance(entry, Note) and entry.native:
            return [entry.native]
        text, images = base.text_and_images(entry)
        # The text goes last, so that its marker covers the images.
        content = [*map(_image, images), base.text_block(text, marked.get(entry.id))]
        return [{"role": "user", "content": content}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        return [{"role": "assistant", "content": [_block(part) for part in reply.parts]}]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        content = [base.with_marker(_result(result), marked.get(result.id)) for result in results]
        return [{"role": "user", "content": content}]

    def decoder(self, on_delta: OnDelta) -> "MessagesDecoder":
        return MessagesDecoder(on_delta)


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _id(call_id: str) -> str:
    """Another provider's ids may hold characters that this one refuses."""
    return call_id if re.fullmatch(r"[A-Za-z0-9_-]+", call_id) else f"toolu_{sha256(call_id.encode()).hexdigest()[:24]}"


def _image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _block(part: Part) -> Json:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": _id(part.id), "name": part.name, "input": Raw(part.arguments)}
    if isinstance(part, Thought):
        return part.native
    citations = (part.native or {}).get("citations")
    return base.text_block(part.text) | ({"citations": citations} if citations else {})


def _result(result: Result) -> Json:
    content = [base.text_block(result.text), *map(_image, result.images)]
    block = {"type": "tool_result", "tool_use_id": _id(result.call), "content": content}
    return block | {"is_error": True} if result.error else block


class _BlockDraft:
    """A block as it opened, and what has been added to it since."""

    def __init__(self, opened: Json) -> None:
        self._opened = opened
        self._fragments: dict[str, list[str]] = {}
        self._citations: list[Json] = []

    def add(self, delta: Json) -> None:
        if delta["type"] == "citations_delta":
            self._citations.append(delta["citation"])
        elif field := _FIELDS.get(delta["type"]):
            self._fragments.setdefault(field, []).append(delta[field])

    def whole(self) -> Json:
        block = dict(self._opened)
        for field, fragments in self._fragments.items():
            block[field] = (block.get(field) or "") + "".join(fragments)
        if self._citations:
            block["citations"] = (block.get("citations") or []) + self._citations
        return block


class MessagesDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._blocks: dict[int, _BlockDraft] = {}
        self._usage: Json = {}
        self._shown = tags.TagStream(on_delta)
        self._reason = ""
        self._dropped = 0
        self._in_paragraph = False

    def done(self) -> None:
        self.ended |= bool(self._reason)

    def event(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "content_block_delta":
                self._blocks[event["index"]].add(event["delta"])
                self._show(event["delta"])
            case "message_delta":
                self._count(event)
                self._reason = event["delta"].get("stop_reason") or self._reason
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
        self._reason = body.get("stop_reason") or ""
        self.ended = True

    def completion(self) -> Completion:
        self._shown.flush()
        blocks = [draft.whole() for draft in self._blocks.values()]
        searches = read_searches(self._usage)
        if searches is None:
            searches = sum(1 for block in blocks if _pages_found(block))
        cited = base.sources(citation for block in blocks for citation in block.get("citations") or ())
        found = base.sources(page for block in blocks for page in _pages_found(block))
        parts = tuple(filter(None, map(_part, blocks)))
        completion = Completion(
            parts,
            read_usage(self._usage),
            finish.stop_for(self._reason),
            cost=read_cost(self._usage),
            searches=searches,
            queries=tuple(filter(None, map(_query, parts))),
            search_errors=tuple(filter(None, map(_search_error, blocks))),
            sources=cited or found,
            dropped_reasoning=self._dropped,
        )
        return finish.checked(completion, self._reason)

    def _open(self, index: int, block: Json) -> None:
        if block["type"] == "server_tool_use" and self._in_paragraph:
            self._shown.feed(base.PARAGRAPH)
            self._in_paragraph = False
        self._blocks[index] = _BlockDraft(block)
        self._show(block)

    def _show(self, piece: Json) -> None:
        if piece.get("text"):
            self._shown.feed(piece["text"])
            self._in_paragraph = True
        if piece.get("thinking"):
            self._on_delta("reasoning", piece["thinking"])

    def _count(self, holder: Json) -> None:
        # Counts are running totals, and a later event may leave some of them null.
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count is not None}
        if changes := holder.get("input_transformations"):
            self._dropped = sum(1 for change in changes if change.get("type") == "thinking_dropped")


def _part(block: Json) -> Part | None:
    match block["type"]:
        case "text":
            return Text(block["text"], {"citations": block["citations"]} if block.get("citations") else None)
        case "tool_use":
            arguments = block.get("partial_json") or base.as_text(block.get("input", {}))
            return Call(block.get("id") or "", block["name"], arguments)
        case "thinking" | "redacted_thinking":
            return Thought(block.get("thinking", ""), block)
        case "server_tool_use":
            streamed = block.pop("partial_json", "")
            if not streamed:
                return Thought("", block, "search")
            # A search that was cut off at the output limit never ran.
            return Thought("", block | {"input": json.loads(streamed)}, "search") if base.is_json(streamed) else None
        case "web_search_tool_result":
            return Thought("", block, "search")
    return None


def _query(part: Part) -> str:
    if not (isinstance(part, Thought) and part.native["type"] == "server_tool_use"):
        return ""
    return str((part.native.get("input") or {}).get("query") or "")


def _search_error(block: Json) -> str:
    failure = block.get("content")
    if block["type"] != "web_search_tool_result" or not isinstance(failure, dict):
        return ""
    return str(failure.get("error_code") or "no reason given")


def _pages_found(block: Json) -> list[Json]:
    """A search that failed has an error in place of the list."""
    pages = block.get("content")
    return pages if block["type"] == "web_search_tool_result" and isinstance(pages, list) else []
