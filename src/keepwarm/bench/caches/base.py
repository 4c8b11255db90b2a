"""What a cache simulator is given, and what it answers."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from keepwarm.wire.blocks import Block, Dialect, Json, compact, setting

Positive = Annotated[int, Meta(ge=1)]

MINUTE = 60.0
HOUR = 3600.0
LIFETIMES = {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}
# Where the dialects and providers put the reasoning level.
EFFORT = ("reasoning_effort", "reasoning.effort", "output_config.effort", "thinking", "enable_thinking")


class TokenCounts(Struct, frozen=True):
    """Token counts. `prompt` includes `read` and `written`, and `written` includes `written_long`."""

    prompt: int = 0
    read: int = 0
    written: int = 0
    written_long: int = 0
    output: int = 0

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        return TokenCounts(
            self.prompt + other.prompt,
            self.read + other.read,
            self.written + other.written,
            self.written_long + other.written_long,
            self.output + other.output,
        )


class ReceivedPrompt(Struct, frozen=True):
    """A request at the time of its arrival, in seconds. Simulators have no other clock."""

    dialect: Dialect
    body: Json
    blocks: Sequence[Block]
    time: float = 0.0
    headers: dict[str, str] = {}

    def setting(self, path: str) -> Any:
        return setting(self.body, path)

    def key(self, *paths: str) -> str:
        """Equal for two prompts that agree in these settings."""
        return compact([self.setting(path) for path in paths])


class Simulator(Protocol):
    """A provider's prompt cache. Not safe for threads."""

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        """Meter a request on arrival, without storing it."""

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        """Keep what the provider keeps of a request that it answered."""


def size(blocks: Iterable[Block]) -> int:
    return sum(block.tokens for block in blocks)


def floor(tokens: int, step: int) -> int:
    return tokens - tokens % step


def system_first(blocks: Sequence[Block]) -> list[Block]:
    """The order of templates that put the tools after the system text."""
    return sorted(blocks, key=lambda block: block.section != "system")
