"""Stored prompts as a tree of blocks, so that a request costs one look-up a block, whatever its length."""

import math
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from keepwarm.sequences import common_start
from keepwarm.wire.blocks import TURN_TOKENS, Block
from keepwarm.wire.tokens import estimate

_counted = lru_cache(maxsize=256)(estimate)  # siblings tend to part at the same few places


class StoredBlock(Struct, eq=False):
    """The prefix that ends with `block`."""

    block: Block
    end: int  # its length in tokens
    expires: float = -math.inf
    lifetime: float = 0.0  # what a renewal grants
    children: dict[bytes, "StoredBlock"] = {}

    def keep(self, now: float, lifetime: float) -> None:
        """Live for `lifetime` from now, unless already promised longer."""
        if now + lifetime >= self.expires:
            self.expires, self.lifetime = now + lifetime, lifetime


class Tree:
    def __init__(self) -> None:
        self._roots: dict[str, dict[bytes, StoredBlock]] = {}

    def find(self, namespace: str, blocks: Sequence[Block]) -> list[StoredBlock]:
        """The nodes of the leading blocks that were ever added, live or not."""
        children = self._roots.get(namespace, {})
        path = []
        for block in blocks:
            node = children.get(block.digest)
            if node is None:
                break
            path.append(node)
            children = node.children
        return path

    def add(self, namespace: str, blocks: Sequence[Block]) -> list[StoredBlock]:
        """A node for each block. New ones are not live until they are kept."""
        path = self.find(namespace, blocks)
        for block in blocks[len(path) :]:
            node = StoredBlock(block, (path[-1].end if path else 0) + block.tokens)
            self.after(namespace, path)[block.digest] = node
            path.append(node)
        return path

    def after(self, namespace: str, path: Sequence[StoredBlock]) -> dict[bytes, StoredBlock]:
        """The stored continuations of `path`."""
        return path[-1].children if path else self._roots.setdefault(namespace, {})

    def common(self, namespace: str, blocks: Sequence[Block], now: float) -> int:
        """Tokens in the longest prefix shared with a live sequence. It may end inside a block."""
        path = self.find(namespace, blocks)
        while path and path[-1].expires <= now:
            path.pop()
        tokens = path[-1].end if path else 0
        if len(path) == len(blocks):
            return tokens
        others = (node.block for node in self.after(namespace, path).values() if node.expires > now)
        return tokens + max((shared_tokens(blocks[len(path)], other) for other in others), default=0)


def shared_tokens(block: Block, other: Block) -> int:
    """Tokens that two differing blocks begin with alike: never the whole of either."""
    if (block.kind, block.role, block.opens) != (other.kind, other.role, other.opens) or block.kind == "image":
        return 0
    length = common_start(block.text, other.text)
    text = block.text[:length].removesuffix(" ")  # a last space belongs to the token that differs
    if not text:
        return 0
    framing = TURN_TOKENS if block.opens else 0
    return min(_counted(text) + framing, block.tokens - 1, other.tokens - 1)
