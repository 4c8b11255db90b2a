"""What the dialects have in common."""

import json
from collections.abc import Callable
from typing import Literal, Protocol

from keepwarm.prompt.entries import Image, Json, Part, Text, Value
from keepwarm.prompt.gate import Encoder
from keepwarm.prompt.head import Head
from keepwarm.prompt.markers import Marks
from keepwarm.prompt.usage import Usage

Stop = Literal["done", "length", "window", "refusal"]
OnDelta = Callable[[Literal["text", "reasoning"], str], None]


class StreamError(Exception):
    """The server reported a failure after it had begun to answer."""

    def __init__(self, payload: Json) -> None:
        self.payload = payload


class Completion(Value, frozen=True):
    parts: tuple[Part, ...]
    usage: Usage
    stop: Stop = "done"
    reported: Json | None = None  # the usage as it came, where that says more

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text)).strip()


class Decoder(Protocol):
    """Puts one reply together."""

    ended: bool  # the terminal event has come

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


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def with_marker(block: Json, marker: Json | None) -> Json:
    return block | {"cache_control": marker} if marker else block


def text_block(text: str, marker: Json | None = None) -> Json:
    return with_marker({"type": "text", "text": text}, marker)


def system_text(head: Head) -> str:
    return "\n\n".join(filter(None, (head.static, head.session)))


def system_blocks(head: Head, marks: Marks, marker: Json) -> list[Json]:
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
