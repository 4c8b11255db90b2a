"""Self-hosted engines. They keep the reply too, always compute the last token, and forget when memory runs out."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct, field

from keepwarm.bench.caches.automatic import Prefix
from keepwarm.bench.caches.base import MINUTE, Positive, ReceivedPrompt, TokenCounts, size, system_first
from keepwarm.bench.caches.tree import StoredBlock, Tree
from keepwarm.wire.blocks import Block


class SGLang(Prefix, kw_only=True):
    """A radix tree that drops its least recently used leaves, a content block at a time."""

    lifetime: float = math.inf
    tools_first: bool = False
    capacity: int = 1_000_000  # tokens
    _recent: OrderedDict[StoredBlock, None] = field(default_factory=OrderedDict)
    _held: int = 0

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        # From the tail up, so that no block is older than one that continues it.
        for node in reversed(self._tree.add(self._namespace(prompt), [*self._order(prompt), *reply])):
            node.keep(prompt.time, self.lifetime)
            if node not in self._recent:
                self._recent[node] = None
                self._held += node.block.tokens
            self._recent.move_to_end(node)
        while self._held > self.capacity:
            oldest, _ = self._recent.popitem(last=False)
            oldest.expires = -math.inf
            self._held -= oldest.block.tokens

    def _most(self, tokens: int) -> int:
        return max(tokens - 1, 0)


class Vllm(SGLang, kw_only=True):
    """The same, in whole pages and apart for each `cache_salt`."""

    step: Positive = 16

    def _namespace(self, prompt: ReceivedPrompt) -> str:
        return prompt.key("model", "cache_salt")


class LlamaCpp(Struct, kw_only=True):
    """Each slot holds one sequence, which the next request in that slot replaces."""

    slots: Positive = 1
    similarity: float = 0.1  # a slot is chosen for holding this share of the prompt; else the idlest is taken
    lifetime: float = math.inf
    tools_first: bool = False
    _slots: list[Tree] = []  # idlest first

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        blocks = self._rendered(prompt)
        common = self._slot(prompt, blocks).common(prompt.key("model"), blocks, prompt.time)
        return TokenCounts(size(blocks), min(common, max(size(blocks) - 1, 0)))

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        blocks = self._rendered(prompt)
        self._slots.remove(self._slot(prompt, blocks))
        self._slots.append(Tree())
        for node in self._slots[-1].add(prompt.key("model"), [*blocks, *reply]):
            node.keep(prompt.time, self.lifetime)

    def _slot(self, prompt: ReceivedPrompt, blocks: Sequence[Block]) -> Tree:
        self._slots = self._slots or [Tree() for _ in range(self.slots)]
        common = {slot: slot.common(prompt.key("model"), blocks, prompt.time) for slot in self._slots}
        best = max(common, key=common.__getitem__)
        return best if common[best] > self.similarity * size(blocks) else self._slots[0]

    def _rendered(self, prompt: ReceivedPrompt) -> Sequence[Block]:
        return prompt.blocks if self.tools_first else system_first(prompt.blocks)


class Ollama(LlamaCpp, kw_only=True):
    """Unloads an idle model, and silently drops the oldest messages of a prompt that does not fit."""

    lifetime: float = 5 * MINUTE
    context: int = 4096

    def _rendered(self, prompt: ReceivedPrompt) -> Sequence[Block]:
        blocks = super()._rendered(prompt)
        head = [block for block in blocks if block.section != "messages"]
        history, excess = blocks[len(head) :], size(blocks) - self.context
        messages = [list(message) for _, message in groupby(history, key=lambda block: block.message)]
        while excess > 0 and len(messages) > 1:
            excess -= size(messages.pop(0))
        return [*head, *(block for message in messages for block in message)]
