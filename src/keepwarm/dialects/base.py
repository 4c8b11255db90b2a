"""What the dialects have in common."""

import json
from collections.abc import Iterable
from typing import Literal, Protocol

from keepwarm.dialects import tags
from keepwarm.dialects.deltas import OnDelta
from keepwarm.prompt.entries import Image, Json, Note, Part, Text, Thought, User, Value
from keepwarm.prompt.gate import Encoder, merged
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.markers import Marks
from keepwarm.prompt.usage import Usage

Stop = Literal[
    "done",
    "length",  # at the output limit
    "window",  # at the end of the context window
    "refusal",  # by the model, or by a content filter
    "paused",  # in the middle of the provider's own tools; it goes on when the reply is sent back
    "unparsed",  # after a call that the server left in the text
]

PARAGRAPH = "\n\n"
OWN_FIELDS = ("model", "messages", "input", "system", "instructions", "tools", "stream")  # no setting may write these


class StreamError(Exception):
    """The server reported a failure after it had begun to answer."""

    def __init__(self, payload: Json) -> None:
        self.payload = payload


class FoundPage(Value, frozen=True):
    """A page that a web search found."""

    url: str
    title: str = ""


class Completion(Value, frozen=True):
    parts: tuple[Part, ...]
    usage: Usage
    stop: Stop = "done"
    reported: Json | None = None  # the usage as it came, where that says more
    cost: float | None = None  # dollars, where the provider states them
    tier: str = ""  # the service tier that the provider says it used
    searches: int = 0  # of the web, by the provider
    queries: tuple[str, ...] = ()  # what it searched for
    search_errors: tuple[str, ...] = ()  # why searches failed, in the provider's words
    sources: tuple[FoundPage, ...] = ()
    dropped_reasoning: int = 0  # blocks of earlier reasoning that the provider says it kept from the model
    lost_call: bool = False  # its finish reason announces a call, and it holds none

    @property
    def text(self) -> str:
        return self.shown.strip()

    @property
    def shown(self) -> str:
        """The text with its spaces, less any reasoning between tags at its start.

        What is said before a search and after it are separate paragraphs.
        """
        text = ""
        for part in self.parts:
            if isinstance(part, Text):
                text += part.text
            elif isinstance(part, Thought) and not part.is_reasoning and text and not text.endswith(PARAGRAPH):
                text += PARAGRAPH
        return tags.split_reasoning(text, opener_may_lack=False).answer


class Decoder(Protocol):
    """Puts one reply together."""

    ended: bool  # the terminal event has come

    def done(self) -> None:
        """The stream says "[DONE]". A gateway may say so whatever became of the reply behind it."""

    def event(self, event: Json) -> bool:
        """Take one event of a stream. True if it carried content, rather than just a sign of life."""

    def whole(self, body: Json) -> None:
        """Take a reply that was not streamed."""

    def completion(self) -> Completion: ...


class Wire(Encoder, Protocol):
    path: str
    streaming: Json  # the fields that ask for a stream

    def headers(self, key: str) -> dict[str, str]: ...

    def decoder(self, on_delta: OnDelta) -> Decoder: ...

    def output_limit(self, setup: Setup, tokens: int) -> int:
        """The limit to ask for, so that the reply may have that many tokens."""


class Common:
    """What most dialects do alike."""

    list_field: str

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def marker(self, long: bool) -> Json:
        return {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}

    def envelope(self, setup: Setup, options: Json, head_fields: Json) -> Json:
        fields = merged(merged(options, setup.style.fields), setup.fields)
        return {"model": setup.model, **fields, **head_fields, self.list_field: []}

    def output_limit(self, setup: Setup, tokens: int) -> int:
        # Claude refuses a limit that is within its thinking budget, behind a gateway too.
        thinking = setup.fields.get("thinking")
        budget: int = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
        return tokens if tokens > budget else budget + tokens


def tools_field(functions: list[Json], setup: Setup) -> Json:
    """The body's list of tools: ours, and then the provider's own."""
    tools = [function | setup.style.tool_fields for function in functions]
    if setup.style.search_tool:
        tools.append(setup.style.search_tool)
    return {"tools": tools} if tools else {}


def text_and_images(entry: User | Note) -> tuple[str, tuple[Image, ...]]:
    return (entry.tagged, ()) if isinstance(entry, Note) else (entry.text, entry.images)


def sources(citations: Iterable[Json]) -> tuple[FoundPage, ...]:
    """Each page once, in the order of its first mention."""
    titles: dict[str, str] = {}
    for citation in citations:
        if citation.get("url"):
            titles.setdefault(str(citation["url"]), str(citation.get("title") or ""))
    return tuple(FoundPage(url, title) for url, title in titles.items())


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def with_marker(block: Json, marker: Json | None) -> Json:
    return block | {"cache_control": marker} if marker else block


def text_block(text: str, marker: Json | None = None) -> Json:
    return with_marker({"type": "text", "text": text}, marker)


def system_text(head: Head) -> str:
    return "\n\n".join(filter(None, (head.static, head.session)))


def system(head: Head, setup: Setup, marks: Marks, marker: Json) -> str | list[Json]:
    """The system text: one string, or where markers are in use a block for each part."""
    if setup.markers == "none":
        return system_text(head)
    parts = (head.static, marks.static), (head.session, marks.session)
    return [text_block(text, marker if marked else None) for text, marked in parts if text.strip()]


def as_text(arguments: object) -> str:
    """Arguments that came as an object, with their keys in the order that they came."""
    return json.dumps(arguments, ensure_ascii=False)


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
