"""What comes before the history. Changing any of it starts the cache again."""

from functools import cached_property
from typing import Literal

import msgspec

from keepwarm.prompt.entries import Json, Value
from keepwarm.prompt.tokens import FRAMING, estimate

Dialect = Literal["chat", "messages", "responses"]
Markers = Literal["none", "one", "two", "four"]
Replay = Literal["never", "tool", "always"]


class ToolSpec(Value, frozen=True):
    name: str
    description: str
    parameters: Json


class Head(Value, frozen=True, dict=True):
    """The start of every prompt, ordered by who shares it. It is built once and stored."""

    static: str  # the same for every user and project
    session: str = ""
    tools: tuple[ToolSpec, ...] = ()
    facts: dict[str, str] = {}  # noqa: RUF012  topic -> the value that the text above states

    @cached_property
    def shared_tokens(self) -> int:
        return estimate(self.static + msgspec.json.encode(self.tools).decode()) + FRAMING * (len(self.tools) + 1)

    @cached_property
    def tokens(self) -> int:
        return self.shared_tokens + estimate(self.session)


class Setup(Value, frozen=True):
    """Who reads the prompt, and every setting that may be part of their cache key."""

    dialect: Dialect
    model: str
    markers: Markers = "none"
    provider: str = ""
    effort: str = ""
    fields: Json = {}  # noqa: RUF012  further fields of the body
