"""A request body, prepared for comparison with others."""

from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from keepwarm.wire.blocks import Block, Dialect, Json, blocks, dialect_of, setting
from keepwarm.wire.fields import KEYED_SETTINGS, SETTING_DEFAULTS


class HeadKey(Struct, frozen=True, gc=False, cache_hash=True):
    """Stands for all that comes before the talk."""

    model: str
    tools: int
    system: int
    settings: int

    def differences(self, other: "HeadKey") -> int:
        return sum(1 for ours, theirs in zip(astuple(self), astuple(other), strict=True) if ours != theirs)


class LoggedPrompt:
    """Raises MalformedRequest. The `talk` is what follows the tools and the system text."""

    def __init__(self, body: Json, dialect: Dialect | None = None) -> None:
        self.body = body
        self.dialect = dialect or dialect_of(body)
        self.model = str(body.get("model") or "")
        self.blocks = blocks(body, self.dialect)
        self.tools = [block for block in self.blocks if block.section == "tools"]
        self.system = [block for block in self.blocks if block.section == "system"]
        self.talk = [block for block in self.blocks if block.section == "messages"]
        self.settings = {path: self.setting(path) for paths in KEYED_SETTINGS.values() for path in paths}
        self.head = HeadKey(self.model, _fingerprint(self.tools), _fingerprint(self.system), hash(repr(self.settings)))
        self.tokens = size(self.blocks)
        self.prefixes = [0]  # prefixes[n] stands for the first n blocks of the talk
        self.replies: list[int] = []  # the block with which each reply begins
        role = ""
        for index, block in enumerate(self.talk):
            self.prefixes.append(hash((self.prefixes[-1], block.digest)))
            if block.role == "assistant" and role != "assistant":
                self.replies.append(index)
            role = block.role

    @property
    def stem(self) -> int:
        """The length of the talk before the last reply: what the request that drew that reply held."""
        return self.replies[-1] if self.replies else 0

    @property
    def opens_turn(self) -> bool:
        return not any(block.kind == "result" for block in self.talk[self.stem :])

    @cached_property
    def texts(self) -> frozenset[str]:
        return frozenset(block.text for block in self.talk)

    @cached_property
    def markers(self) -> list[int]:
        """The blocks that carry `cache_control`."""
        return [index for index, block in enumerate(self.blocks) if block.marker == "cache_control"]

    def setting(self, path: str) -> Any:
        value = setting(self.body, path)
        if isinstance(value, dict):
            value = dict(sorted(value.items()))  # the order of a setting's own keys is not rendered
        return None if value in SETTING_DEFAULTS.get(path, ()) else value

    def tokens_to(self, length: int) -> int:
        """Estimated tokens of the head and that many blocks of the talk."""
        return self.tokens - size(self.talk[length:])


def size(some: list[Block]) -> int:
    return sum(block.tokens for block in some)


def _fingerprint(some: list[Block]) -> int:
    return hash(tuple(block.digest for block in some))
