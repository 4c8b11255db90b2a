"""Keeping the cache alive: choosing how long it should live, and renewing it while the agent waits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice
from keepwarm.config.settings import Cache
from keepwarm.prompt import cost
from keepwarm.providers.failures import ProviderError
from keepwarm.store import pauses

_RENEW_AT = 0.8  # of the lifetime
_PATIENCE = 5  # seconds for a renewal in flight to report its counts; it is paid for either way
_RENEWAL = "This only keeps the cache warm. Reply with a full stop."


class Lifetime:
    def __init__(
        self, client: ModelClient, settings: Cache, pauses_file: Path | None, clock: Callable[[], float], emit: Emit
    ) -> None:
        """A subagent has no `pauses_file`: its pauses are not the user's."""
        self._client = client
        self._settings = settings
        self._pauses_file = pauses_file
        self._clock = clock
        self._emit = emit

    def choose(self) -> None:
        """At the start of a turn: remember the pause before it, and pick the lifetime for its requests."""
        client, profile = self._client, self._client.endpoint.profile
        client.long = self._settings.ttl == "1h" and profile.offers_long_lifetime
        if self._pauses_file is None:
            return
        if pause := self._last_pause():
            pauses.remember(self._pauses_file, pause)
        if self._settings.ttl == "auto" and profile.lifetime and profile.long_lifetime:
            past = pauses.recent(self._pauses_file)
            client.long = cost.long_pays(past, client.endpoint.ratios, profile.lifetime, profile.long_lifetime)

    @asynccontextmanager
    async def kept_warm(self) -> AsyncIterator[None]:
        """Renew the cache for as long as the block runs."""
        lifetime = self._client.lifetime
        if not self._settings.keepalive or lifetime is None or self._client.endpoint.profile.on_plan:
            yield
            return
        over = asyncio.Event()
        task = asyncio.create_task(self._renew(over, lifetime))
        try:
            yield
            over.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(task, _PATIENCE)
        finally:
            task.cancel()

    def _last_pause(self) -> cost.Pause | None:
        client = self._client
        if not (client.last and client.warmed):
            return None
        turn = [one.usage for one in client.session.exchanges if one.turn == client.last.turn and not one.agent]
        added = sum(usage.prompt - (usage.read or 0) for usage in turn if usage.prompt)
        return cost.Pause(round(self._clock() - client.warmed, 1), client.in_use, added)

    async def _renew(self, over: asyncio.Event, lifetime: float) -> None:
        client, done = self._client, 0
        while True:
            due_in = (client.cache.warm_for or 0) - lifetime * (1 - _RENEW_AT)
            with suppress(TimeoutError):
                await asyncio.wait_for(over.wait(), due_in)
            if over.is_set():
                return
            worthless = client.in_use < client.endpoint.profile.least_cached or client.cache.expired
            if worthless or done >= cost.renewals(client.endpoint.ratios, client.long):
                return
            done += 1
            try:
                await client.fork("keepalive", _RENEWAL)
            except ProviderError as error:
                self._emit(Notice(f"The cache could not be kept warm. {error}"))
                return
