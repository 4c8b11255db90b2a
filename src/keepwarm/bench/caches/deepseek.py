"""DeepSeek's cache, where a hit needs a whole stored unit and a common prefix is not enough."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from keepwarm.bench.caches.base import EFFORT, HOUR, Positive, ReceivedPrompt, TokenCounts, floor, size, system_first
from keepwarm.bench.caches.tree import StoredBlock, Tree, shared_tokens
from keepwarm.wire.blocks import Block


class CacheUnit(Struct, frozen=True):
    last_block: StoredBlock  # it may end inside this
    tokens: int


class DeepSeek(Struct, kw_only=True):
    """Stores a unit at the end of the input, at the end of the output, and where two requests part."""

    step: Positive = 128
    lifetime: float = 2 * HOUR
    interval: int = 0  # a further unit every so many tokens; 0 for none
    _tree: Tree = field(default_factory=Tree)
    _units: dict[StoredBlock, dict[int, float]] = {}  # by the block in which they end: their lengths and expiry times

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        namespace, blocks = _namespace(prompt), _rendered(prompt)
        read = max((unit.tokens for unit in self._matches(namespace, blocks, prompt.time)), default=0)
        if self.interval:
            read = max(read, floor(self._tree.common(namespace, blocks, prompt.time), self.interval))
        return TokenCounts(size(blocks), floor(read, self.step))

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        namespace, blocks = _namespace(prompt), _rendered(prompt)
        common = self._tree.common(namespace, blocks, prompt.time)
        units = list(self._matches(namespace, blocks, prompt.time))
        path = self._tree.add(namespace, [*blocks, *reply])
        for length in {common, size(blocks), size(blocks) + size(reply)} - {0}:
            last_block = next(node for node in path if node.end >= length)
            units.append(CacheUnit(last_block, length))
        for unit in units:
            self._units.setdefault(unit.last_block, {})[unit.tokens] = prompt.time + self.lifetime
        for node in path:
            node.keep(prompt.time, self.lifetime)

    def _matches(self, namespace: str, blocks: Sequence[Block], now: float) -> Iterator[CacheUnit]:
        """The live units that are wholly a prefix of `blocks`."""
        stored, start = self._tree.after(namespace, []), 0
        for block in blocks:
            same = stored.get(block.digest)
            for node in stored.values():
                live = [length for length, expires in self._units.get(node, {}).items() if expires > now]
                if live:
                    reach = node.end if node is same else start + shared_tokens(block, node.block)
                    yield from (CacheUnit(node, length) for length in live if length <= reach)
            if same is None:
                return
            stored, start = same.children, same.end


def _namespace(prompt: ReceivedPrompt) -> str:
    return prompt.key("model", "user_id", *EFFORT)


def _rendered(prompt: ReceivedPrompt) -> list[Block]:
    """Without usable tools, the template leaves out earlier reasoning as well."""
    blocks = system_first(prompt.blocks)
    if prompt.setting("tools") and prompt.setting("tool_choice") != "none":
        return blocks
    return [block for block in blocks if block.kind not in ("tool", "reasoning")]
