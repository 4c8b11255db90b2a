"""OpenAI Responses, without stored state: every request carries the whole conversation."""

from collections.abc import Sequence

from keepwarm.dialects import base, finish, tags
from keepwarm.dialects.base import Completion, Stop, StreamError
from keepwarm.dialects.deltas import OnDelta
from keepwarm.dialects.usage import read_cost, read_usage
from keepwarm.prompt.entries import Call, Image, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.gate import Marked, Opening
from keepwarm.prompt.head import Head, Setup, ToolSpec
from keepwarm.prompt.markers import Marks


class ResponsesDialect(base.Common):
    path = "/responses"
    list_field = "input"
    streaming: Json = {"stream": True}  # noqa: RUF012

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> Opening:
        fields: Json = {"store": False, "include": setup.fields.get("include", ["reasoning.encrypted_content"])}
        fields |= base.tools_field([_tool(tool) for tool in head.tools], setup)
        has_breakpoint = setup.markers != "none" and bool(head.static)  # which `instructions` cannot carry
        if not (has_breakpoint or setup.style.system_as_message):
            return Opening(fields | {"instructions": base.system_text(head)}, [])
        content = [_text(text) for text in (head.static, head.session) if text]
        # The provider marks the end of the conversation by itself.
        if has_breakpoint and marks.static:
            content[0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        items = [{"role": "developer", "content": content}] if content else []
        return Opening(fields, items)

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        if isinstance(entry, Note):
            return [entry.native or {"role": "user", "content": [_text(entry.tagged)]}]
        return [{"role": "user", "content": [*map(_image, entry.images), _text(entry.text)]}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        # An item's id ties it to the reasoning before it, and is refused without that reasoning.
        return [_item(part, with_id=bool(reply.thoughts)) for part in reply.parts]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        return [_output(result) for result in results]

    def decoder(self, on_delta: OnDelta) -> "ResponsesDecoder":
        return ResponsesDecoder(on_delta)


def _tool(tool: ToolSpec) -> Json:
    declared = {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return declared | {"strict": False}  # strict schemas have no optional arguments


def _output(result: Result) -> Json:
    output = [_text(result.text), *map(_image, result.images)] if result.images else result.text
    return {"type": "function_call_output", "call_id": result.call, "output": output}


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
    annotations = native.pop("annotations", [])
    message: Json = {"type": "message", "role": "assistant", "content": part.text} | native
    if "id" in native:
        content = {"type": "output_text", "text": part.text, "annotations": annotations}
        message |= {"status": "completed", "content": [content]}
    return message


class ResponsesDecoder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.ended = False
        self._on_delta = on_delta
        self._shown = tags.TagStream(on_delta)
        self._items: list[Json] = []
        self._response: Json = {}

    def done(self) -> None:
        """Only the response's own last event says that no item is missing."""

    def event(self, event: Json) -> bool:
        kind: str = event.get("type", "")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._shown.feed(event["delta"])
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
            if isinstance(part, Text):
                self._shown.feed(part.text)
            elif isinstance(part, Thought) and part.text:
                self._on_delta("reasoning", part.text)

    def completion(self) -> Completion:
        self._shown.flush()
        items = self._items + (self._response.get("output") or [])[len(self._items) :]
        usage = self._response.get("usage") or {}
        changes = self._response.get("input_transformations") or ()
        completion = Completion(
            tuple(filter(None, map(_part, items))),
            read_usage(usage),
            self._stop(items),
            cost=read_cost(usage),
            tier=str(self._response.get("service_tier") or ""),
            searches=sum(1 for item in items if _is_billed_search(item)),
            queries=tuple(query for item in items for query in _queries(item)),
            search_errors=tuple("no reason given" for item in items if _is_failed_search(item)),
            sources=base.sources(citation for item in items for citation in _annotations(item)),
            dropped_reasoning=sum(1 for change in changes if change.get("type") == "reasoning"),
        )
        return finish.checked(completion)

    def _stop(self, items: list[Json]) -> Stop:
        if any(part.get("type") == "refusal" for item in items for part in _message_parts(item)):
            return "refusal"
        return finish.stop_for(_why_incomplete(self._response))

    def _end(self, response: Json, failed: bool) -> None:
        if failed or response.get("error"):
            raise StreamError({"error": response.get("error") or {"message": "the response failed"}})
        reason = _why_incomplete(response)
        is_explained = finish.stop_for(reason) != "done"
        if response.get("status") in ("incomplete", "cancelled", "failed") and not is_explained:
            raise StreamError({"error": {"message": f"the response is {response['status']} {reason}".strip()}})
        self._response = response
        self.ended = True


def _why_incomplete(response: Json) -> str:
    return str((response.get("incomplete_details") or {}).get("reason") or "")


def _message_parts(item: Json) -> list[Json]:
    return item["content"] if item["type"] == "message" else []


def _annotations(item: Json) -> list[Json]:
    return [annotation for part in _message_parts(item) for annotation in part.get("annotations") or ()]


def _is_billed_search(item: Json) -> bool:
    """Opening a page that a search found, or looking within it, has no fee."""
    action = item.get("action") or {}
    return bool(item["type"] == "web_search_call" and action.get("type", "search") == "search")


def _is_failed_search(item: Json) -> bool:
    return bool(item["type"] == "web_search_call" and item.get("status") == "failed")


def _queries(item: Json) -> list[str]:
    if not _is_billed_search(item):
        return []
    action = item.get("action") or {}
    return [str(query) for query in action.get("queries") or [action.get("query")] if query]


def _part(item: Json) -> Part | None:
    native = {field: item[field] for field in ("id", "phase", "namespace") if item.get(field)}
    match item["type"]:
        case "message":
            if annotations := _annotations(item):
                native["annotations"] = annotations
            text = "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
            return Text(text, native or None)
        case "function_call":
            return Call(item.get("call_id") or "", item["name"], item.get("arguments") or "", native or None)
        case "reasoning":
            text = "\n\n".join(part["text"] for part in item.get("summary") or item.get("content") or ())
            kept = {field: value for field, value in item.items() if value is not None and field != "status"}
            return Thought(text, kept)
        case "web_search_call":
            # It holds no results, and is refused without the reasoning before it. So it stays and goes with that.
            return Thought("", item)
    return None
