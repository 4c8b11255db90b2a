"""Hosted caches that need no markers and match the longest common prefix."""

from collections.abc import Sequence

from msgspec import Struct, field

from keepwarm.bench.caches.base import (
    EFFORT,
    LIFETIMES,
    MINUTE,
    Positive,
    ReceivedPrompt,
    TokenCounts,
    floor,
    size,
    system_first,
)
from keepwarm.bench.caches.tree import Tree
from keepwarm.wire.blocks import Block


class Prefix(Struct, kw_only=True):
    """The longest common prefix with any live prompt."""

    step: Positive = 1  # reads are multiples of this
    minimum: int = 0  # a shorter read is 0
    lifetime: float = 5 * MINUTE
    tools_first: bool = True
    _tree: Tree = field(default_factory=Tree)

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        tokens = size(prompt.blocks)
        common = self._tree.common(self._namespace(prompt), self._order(prompt), prompt.time)
        read = floor(min(common, self._most(tokens)), self.step)
        return TokenCounts(tokens, read if read >= self.minimum else 0)

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        lifetime = self._lifetime(prompt)
        for node in self._tree.add(self._namespace(prompt), self._order(prompt)):
            node.keep(prompt.time, lifetime)

    def _order(self, prompt: ReceivedPrompt) -> Sequence[Block]:
        return prompt.blocks if self.tools_first else system_first(prompt.blocks)

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key("model")

    def _lifetime(self, prompt: ReceivedPrompt) -> float:
        return self.lifetime

    def _most(self, tokens: int) -> int:
        return tokens


class Glm(Prefix, kw_only=True):
    step: Positive = 128


class QwenImplicit(Glm, kw_only=True):
    minimum: int = 1024


class Gemini(Prefix, kw_only=True):
    """An upper bound, since the real cache is best-effort."""

    minimum: int = 4096
    tools_first: bool = False
    fresh_tail: int = 2050  # the end of a prompt that Gemini 4 always computes; 0 for earlier models

    def _most(self, tokens: int) -> int:
        return max(tokens - self.fresh_tail, 0)


class Kimi(Prefix, kw_only=True):
    """Whole chunks are read, and new whole chunks are billed as writes."""

    step: Positive = 256
    keyed_by_effort: bool = True

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        usage = super().read(prompt)
        written = floor(usage.prompt, self.step) - usage.read
        return TokenCounts(usage.prompt, usage.read, written, written if self._long(prompt) else 0)

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key("model", *(EFFORT if self.keyed_by_effort else ()))

    def _lifetime(self, prompt: ReceivedPrompt) -> float:
        return LIFETIMES["1h"] if self._long(prompt) else self.lifetime

    def _long(self, prompt: ReceivedPrompt) -> bool:
        return bool(prompt.setting("prompt_cache_options.ttl") == "1h")


OPENAI_KEY = ("model", "prompt_cache_key", "service_tier", "text", "verbosity", "response_format", *EFFORT)


class OpenAIAutomatic(Prefix, kw_only=True):
    """OpenAI before GPT-5.6. The step is 2,048 on GPT-5.5."""

    step: Positive = 128
    minimum: int = 1024
    retained_lifetime: float = 30 * MINUTE  # what `prompt_cache_retention: "24h"` usually gives

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key(*OPENAI_KEY)

    def _lifetime(self, prompt: ReceivedPrompt) -> float:
        return self.retained_lifetime if prompt.setting("prompt_cache_retention") == "24h" else self.lifetime
