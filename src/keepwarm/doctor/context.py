"""What fills the contexts: their largest blocks, and text that one of them holds twice. Tokens are estimates."""

import re
from collections.abc import Container, Sequence
from heapq import nlargest
from itertools import pairwise

from msgspec import Struct

from keepwarm.doctor.credentials import masked_text
from keepwarm.wire.blocks import Block
from keepwarm.wire.tokens import estimate

_LEAST = 64  # tokens; less is not worth naming
_MOST_NAMED = 20_000
_MOST_LINES = 200_000
_NUMBERING = re.compile(r"^[ \t]*\d+[\t:|→]", re.MULTILINE)
_KINDS = {"tool": "definition", "call": "call", "result": "result", "image": "image", "reasoning": "reasoning"}


class Tenant(Struct, gc=False):
    """A block that stayed in a context, and so paid rent."""

    kind: str
    about: str  # logged text
    path: str  # where it was first seen
    tokens: int
    requests: int = 0

    @property
    def weight(self) -> int:
        return self.tokens * self.requests


class ContextContents:
    def __init__(self) -> None:
        self.held = 0  # tokens of all prompts
        self.twice = 0  # tokens that entered a context which already had them
        self._tenants: dict[bytes, Tenant] = {}
        self._repeats: dict[bytes, Tenant] = {}
        self._lines: dict[int, bytes] = {}  # two lines in a row -> the digest of the block that brought them

    def hold(self, blocks: Sequence[Block], requests: int = 1) -> None:
        """Count blocks that were in so many requests."""
        for block in blocks:
            self.held += block.tokens * requests
            if requests and block.tokens >= _LEAST:
                _tenant(self._tenants, block, blocks, block.tokens).requests += requests

    def enter(self, block: Block, beside: Sequence[Block], chain: int, present: Container[bytes]) -> None:
        """Look for repeats in a new block. `present` has the digests of those before it, and `beside` its call."""
        if block.tokens < _LEAST or block.role == "assistant" or block.kind == "image":
            return
        if len(self._lines) > _MOST_LINES:
            self._lines.clear()
        lines = _NUMBERING.sub("", block.text).split("\n")
        repeated = []
        for previous, line in pairwise(["", *lines]):
            key = hash((chain, previous, line))
            if self._lines.get(key) in present:
                repeated.append(line)
            else:
                self._lines[key] = block.digest
        tokens = estimate("\n".join(repeated))
        if tokens >= _LEAST:
            self.twice += tokens
            _tenant(self._repeats, block, beside, tokens).requests += 1

    def largest(self, most: int = 8) -> list[Tenant]:
        return nlargest(most, self._tenants.values(), key=lambda tenant: tenant.weight)

    def repeated(self, most: int = 5) -> list[Tenant]:
        return nlargest(most, self._repeats.values(), key=lambda tenant: tenant.weight)


def _tenant(tenants: dict[bytes, Tenant], block: Block, beside: Sequence[Block], tokens: int) -> Tenant:
    if block.digest in tenants:
        return tenants[block.digest]
    if len(tenants) >= _MOST_NAMED:
        lightest_first = sorted(tenants, key=lambda digest: tenants[digest].weight)
        for digest in lightest_first[: _MOST_NAMED // 2]:
            del tenants[digest]
    tenants[block.digest] = Tenant(_kind(block), _about(block, beside), block.path, tokens)
    return tenants[block.digest]


def _kind(block: Block) -> str:
    if block.kind in _KINDS:
        return _KINDS[block.kind]
    return f"{block.role} text" if block.role in ("user", "assistant") else "system text"


def _about(block: Block, beside: Sequence[Block]) -> str:
    """A result is known by its call."""
    if block.kind == "result":
        calls = (other for other in reversed(beside) if other.kind == "call" and other.call_id == block.call_id)
        block = next(calls, block)
    text = "" if block.kind in ("tool", "image") else masked_text(block.text[:200])
    return " ".join(f"{block.name} {text}".split())[:60]
