"""Simulators of providers' prompt caches. A simulator's public fields are its assumptions."""

from collections.abc import Sequence

from msgspec import Struct, field

from keepwarm.bench.caches.automatic import Prefix
from keepwarm.bench.caches.base import Cache, Prompt, Usage
from keepwarm.bench.caches.marked import Anthropic
from keepwarm.wire.blocks import Block


class Natural(Struct):
    """Anthropic's rules for Messages and wherever there is a `cache_control`; else the longest common prefix."""

    _marked: Anthropic = field(default_factory=Anthropic)
    _automatic: Prefix = field(default_factory=Prefix)

    def read(self, prompt: Prompt) -> Usage:
        return self._choose(prompt).read(prompt)

    def store(self, prompt: Prompt, reply: Sequence[Block]) -> None:
        self._choose(prompt).store(prompt, reply)

    def _choose(self, prompt: Prompt) -> Cache:
        marked = prompt.dialect == "messages" or any(block.marker == "cache_control" for block in prompt.blocks)
        return self._marked if marked else self._automatic
