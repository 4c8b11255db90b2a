"""OpenRouter: several endpoints serve a model, and each has a cache of its own."""

import math
from collections.abc import Callable, Sequence
from random import Random

from msgspec import Struct

from keepwarm.bench.caches.base import MINUTE, Positive, ReceivedPrompt, Simulator, TokenCounts
from keepwarm.wire.blocks import Block


class Placement(Struct, frozen=True):
    endpoint: int = 0
    last_used: float = -math.inf


class OpenRouter(Struct, kw_only=True):
    """A conversation stays with its endpoint until it has been idle; then it goes to a random one."""

    _upstream: Callable[[], Simulator]
    endpoints: Positive = 4
    stickiness: float = 10 * MINUTE
    seed: int = 0
    _caches: dict[object, Simulator] = {}
    _placements: dict[str, Placement] = {}  # by conversation
    _draws: int = 0

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        return self._endpoint(prompt).read(prompt)

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        self._endpoint(prompt).store(prompt, reply)

    def _endpoint(self, prompt: ReceivedPrompt) -> Simulator:
        name = prompt.key("provider.order") if prompt.setting("provider.order") else self._route(prompt)
        if name not in self._caches:
            self._caches[name] = self._upstream()
        return self._caches[name]

    def _route(self, prompt: ReceivedPrompt) -> int:
        conversation = _conversation(prompt)
        placed = self._placements.get(conversation, Placement())
        endpoint = placed.endpoint
        if prompt.time > placed.last_used + self.stickiness:
            self._draws += 1
            endpoint = Random(f"{self.seed}/{self._draws}").randrange(self.endpoints)
        self._placements[conversation] = Placement(endpoint, max(placed.last_used, prompt.time))
        return endpoint


def _conversation(prompt: ReceivedPrompt) -> str:
    named = prompt.setting("session_id") or prompt.headers.get("x-session-id") or prompt.setting("prompt_cache_key")
    system = [block.digest for block in prompt.blocks if block.section == "system"]
    opening = next((block.digest for block in prompt.blocks if block.section == "messages"), b"")
    return str(named or (system, opening))
