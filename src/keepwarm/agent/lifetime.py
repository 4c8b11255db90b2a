"""Keeping the cache alive: renewing it while the agent waits, and choosing how long it should live."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.link import Link
from keepwarm.prompt.cost import Pause, long_pays, renewals
from keepwarm.providers.failures import ProviderError
from keepwarm.store import pauses

_RENEW_AT = 0.8  # of the lifetime
_FEWEST_RENEWALS, _MOST_RENEWALS = 3, 12
_ODDS = 0.5  # that the wait ends before the next renewal is due
_LEAST_PAUSES = 3
_PATIENCE = 5  # seconds for a renewal in flight to report its counts; it is paid for either way


def choose(link: Link, ttl: str, kept: Path, now: float) -> None:
    """At the start of a turn: add the pause before it to those `kept`, and pick the lifetime for its requests."""
    if link.last and link.warmed:
        turn = [e.usage for e in link.session.exchanges if e.turn == link.last.turn and not e.agent]
        added = sum(usage.prompt - (usage.read or 0) for usage in turn if usage.prompt)
        pauses.remember(kept, Pause(round(now - link.warmed, 1), link.in_use, added))
    short, long = link.endpoint.profile.lifetime, link.endpoint.profile.long_lifetime
    link.long = ttl == "1h"
    if ttl == "auto" and short and long:
        link.long = long_pays(pauses.recent(kept), link.endpoint.ratios, short, long)


@asynccontextmanager
async def kept_warm(link: Link, emit: Emit, enabled: bool) -> AsyncIterator[None]:
    """Renew the cache for as long as the block runs. Never between turns: only here is a next request certain."""
    if not enabled or link.lifetime is None:
        yield
        return
    over = asyncio.Event()
    task = asyncio.create_task(_renew(link, emit, over, link.lifetime))
    try:
        yield
        over.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(task, _PATIENCE)
    finally:
        task.cancel()


async def _renew(link: Link, emit: Emit, over: asyncio.Event, lifetime: float) -> None:
    done = 0
    while not over.is_set():
        try:
            await asyncio.wait_for(over.wait(), (link.warm_for or 0) - lifetime * (1 - _RENEW_AT))
        except TimeoutError:
            worthless = link.in_use < link.endpoint.profile.least_cached or link.expired
            if over.is_set() or worthless or done >= renewals(link.endpoint.ratios, link.long):
                return
            done += 1
            try:
                await link.fork("keepalive", "This only keeps the cache warm. Reply with a full stop.")
            except ProviderError as error:
                emit(Notice(f"The cache could not be kept warm. {error}"))
                return
