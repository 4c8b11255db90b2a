"""Chat Completions: writing a request."""

from collections.abc import Sequence

from keepwarm.dialects import base
from keepwarm.dialects.chat_decoder import ChatDecoder as ChatDecoder
from keepwarm.dialects.deltas import OnDelta
from keepwarm.prompt.entries import Call, Image, Json, Note, Reply, Result, User
from keepwarm.prompt.gate import FILLER, Marked, Opening
from keepwarm.prompt.head import Head, Setup, ToolSpec
from keepwarm.prompt.markers import Marks


class ChatDialect(base.Common):
    path = "/chat/completions"
    list_field = "messages"
    streaming: Json = {"stream": True, "stream_options": {"include_usage": True}}  # noqa: RUF012

    def opening(self, head: Head, setup: Setup, marks: Marks, marker: Json) -> Opening:
        system = base.system(head, setup, marks, marker)
        items = [{"role": "system", "content": system}] if system else []
        fields = base.tools_field([_tool(tool) for tool in head.tools], setup)
        return Opening(fields, items)

    def said(self, entry: User | Note, setup: Setup, marked: Marked) -> list[Json]:
        text, images = base.text_and_images(entry)
        return [{"role": "user", "content": _content(text, images, setup, marked.get(entry.id))}]

    def replied(self, reply: Reply, setup: Setup) -> list[Json]:
        message: Json = {"role": "assistant", "content": reply.text or None}
        for thought in reply.thoughts:
            message |= thought.native
            if "content" in thought.native:
                message["content"] = _followed_by(thought.native["content"], reply.text)
        if reply.calls:
            message["tool_calls"] = [_call(call) for call in reply.calls]
        return [message]

    def answered(self, results: Sequence[Result], setup: Setup, marked: Marked) -> list[Json]:
        messages: list[Json] = []
        for result in results:
            content = _content(result.text, (), setup, marked.get(result.id))
            messages.append({"role": "tool", "tool_call_id": result.call, "content": content})
        # A tool message cannot hold images, and nothing may come between the results of one reply.
        for result in results:
            if not result.images:
                continue
            if setup.style.alternate_roles:
                messages += self.replied(FILLER, setup)
            content = _content(f"(returned by call {result.call})", result.images, setup, None)
            messages.append({"role": "user", "content": content})
        return messages

    def decoder(self, on_delta: OnDelta) -> ChatDecoder:
        return ChatDecoder(on_delta)


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function} | (call.native or {})


def _followed_by(reasoning: str | list[Json], answer: str) -> str | list[Json]:
    """Reasoning that came as the start of the content goes back there."""
    if isinstance(reasoning, str):
        return reasoning + answer
    return [*reasoning, base.text_block(answer)] if answer else reasoning


def _content(text: str, images: Sequence[Image], setup: Setup, marker: Json | None) -> str | list[Json]:
    """Where markers are in use, content is always a list: its form must not depend on whether it has one now."""
    if setup.markers == "none" and not images:
        return text
    pictures: list[Json] = [{"type": "image_url", "image_url": {"url": base.data_url(image)}} for image in images]
    return [*pictures, base.text_block(text, marker)]
