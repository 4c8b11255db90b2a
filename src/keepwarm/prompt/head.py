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
        text = self.static + msgspec.json.encode(self.tools).decode()
        blocks = len(self.tools) + 1
        return estimate(text) + FRAMING * blocks

    @cached_property
    def tokens(self) -> int:
        return self.shared_tokens + estimate(self.session)


class Style(Value, frozen=True):
    """How a session's requests are written, beyond what the user chose.

    It is settled when the session begins and kept until the model changes, so that a newer release or a changed
    profile cannot cost a stored session its cache.
    """

    fields: Json = {}  # noqa: RUF012  of the body, beneath the setup's own
    tool_fields: Json = {}  # noqa: RUF012  added to each of our tools
    search_tool: Json = {}  # noqa: RUF012  the provider's own web search
    system_as_message: bool = False  # even without markers, as the field for it is never cached
    alternate_roles: bool = False  # the server wants a reply between any two messages


class Setup(Value, frozen=True):
    """Who reads the prompt, and every setting that may be part of their cache key."""

    dialect: Dialect
    model: str
    markers: Markers = "none"
    provider: str = ""
    effort: str = ""
    fields: Json = {}  # noqa: RUF012  further fields of the body
    style: Style = msgspec.field(default_factory=Style)


def same_model(one: Setup, other: Setup) -> bool:
    return (one.provider, one.model, one.dialect) == (other.provider, other.model, other.dialect)


def continued(stored: Setup, wanted: Setup) -> Setup:
    """What a session that has run under `stored` goes on with, when its settings now come to `wanted`."""
    return msgspec.structs.replace(wanted, style=stored.style) if same_model(stored, wanted) else wanted
