"""What fills the contexts: their largest tenants, and text that one of them holds twice. Tokens are estimates."""

import re
from bisect import bisect_right
from itertools import pairwise

from msgspec import Struct

from keepwarm.doctor.prompts import Prompt
from keepwarm.wire.blocks import Block
from keepwarm.wire.tokens import estimate

_LEAST = 64  # tokens; less is not worth naming
_MOST_NAMED, _MOST_LINES = 20_000, 200_000
_NUMBERING = re.compile(r"^[ \t]*\d+[\t:|→]", re.MULTILINE)
_KINDS = {"tool": "definition", "call": "call", "result": "result", "image": "image", "reasoning": "reasoning"}


class Tenant(Struct, gc=False):
    kind: str
    about: str  # logged text
    path: str  # where it was first seen
    tokens: int
    requests: int = 0

    @property
    def weight(self) -> int:
        return self.tokens * self.requests


class Context:
    def __init__(self) -> None:
        self.held = 0  # tokens of all prompts
        self.twice = 0  # tokens that entered a context which already had them
        self._tenants: dict[bytes, Tenant] = {}
        self._repeats: dict[bytes, Tenant] = {}
        self._lines: dict[int, tuple[int, bytes]] = {}  # two lines in a row -> the block that brought them

    def add(self, prompt: Prompt, chain: int, new_from: int, requests: int = 1) -> None:
        """Count the last of a run of `requests`, each of which added one reply. Talk from `new_from` on is new."""
        head = len(prompt.blocks) - len(prompt.talk)
        for index, block in enumerate(prompt.blocks):
            stay = min(requests, len(prompt.replies) - bisect_right(prompt.replies, index - head) + 1)
            self.held += block.tokens * stay
            if block.tokens < _LEAST:
                continue
            _lodge(self._tenants, block, prompt, block.tokens).requests += stay
            if index - head >= new_from and block.role != "assistant" and block.kind != "image":
                self._look_for_repeats(prompt, chain, index - head)

    def largest(self, most: int = 8) -> list[Tenant]:
        return _heaviest(self._tenants, most)

    def repeated(self, most: int = 5) -> list[Tenant]:
        return _heaviest(self._repeats, most)

    def _look_for_repeats(self, prompt: Prompt, chain: int, index: int) -> None:
        block, again = prompt.talk[index], []
        if len(self._lines) > _MOST_LINES:
            self._lines.clear()
        for pair in pairwise(["", *_NUMBERING.sub("", block.text).split("\n")]):
            key = hash((chain, pair))
            first, digest = self._lines.get(key, (index, b""))
            if first < index and prompt.talk[first].digest == digest:
                again.append(pair[1])
            else:
                self._lines[key] = index, block.digest
        if (tokens := estimate("\n".join(again))) >= _LEAST:
            self.twice += tokens
            _lodge(self._repeats, block, prompt, tokens).requests += 1


def _lodge(tenants: dict[bytes, Tenant], block: Block, prompt: Prompt, tokens: int) -> Tenant:
    if block.digest not in tenants:
        if len(tenants) >= _MOST_NAMED:
            for digest in sorted(tenants, key=lambda digest: tenants[digest].weight)[: _MOST_NAMED // 2]:
                del tenants[digest]
        kind = _KINDS.get(block.kind) or (block.role if block.role in ("user", "assistant") else "system") + " text"
        tenants[block.digest] = Tenant(kind, _about(block, prompt), block.path, tokens)
    return tenants[block.digest]


def _about(block: Block, prompt: Prompt) -> str:
    """A result is known by its call."""
    if block.kind == "result":
        block = next((b for b in reversed(prompt.talk) if b.kind == "call" and b.call_id == block.call_id), block)
    text = "" if block.kind in ("tool", "image") else block.text[:200]
    return " ".join(f"{block.name} {text}".split())[:60]


def _heaviest(tenants: dict[bytes, Tenant], most: int) -> list[Tenant]:
    return sorted(tenants.values(), key=lambda tenant: -tenant.weight)[:most]
