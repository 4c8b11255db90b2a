"""Keeping the cache alive: choosing how long it should live, and renewing it while the agent or the user waits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.turn import TurnFailed
from keepwarm.agent.views import Renewals
from keepwarm.agent.window import ContextWindow
from keepwarm.config.settings import CacheSettings
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import cost
from keepwarm.prompt.cost import RENEW_AT, Warming
from keepwarm.store import pauses

_PATIENCE = 5  # seconds for a renewal in flight to report its counts; it is paid for either way
_RENEWAL = "This only keeps the cache warm. Reply with a full stop."


class Attendance(Struct, frozen=True):
    """Whose pauses a session has."""

    pauses_file: Path | None  # None for a subagent, whose pauses are not the user's
    stays_open: bool  # a terminal or an editor, to which the user may come back
    clock: Callable[[], float]


class _Renewer:
    """One run of renewals."""

    def __init__(self, client: ModelClient, most: Callable[[], int], emit: Emit) -> None:
        self.done = 0
        self._client = client
        self._most = most
        self._emit = emit
        self._over = asyncio.Event()
        self._task = asyncio.create_task(self._renew())

    @property
    def running(self) -> bool:
        return not self._task.done()

    async def end(self) -> None:
        self._over.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task, _PATIENCE)

    def cancel(self) -> None:
        self._task.cancel()

    async def _renew(self) -> None:
        client = self._client
        while (lifetime := client.lifetime) is not None:
            warmed = client.warmed
            due_in = (client.cache.warm_for or 0) - lifetime * (1 - RENEW_AT)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), due_in)
            if self._over.is_set() or self._is_pointless():
                return
            if client.warmed != warmed:
                continue  # another request has renewed it meanwhile
            try:
                await client.fork("keepalive", _RENEWAL)
            except TurnFailed:  # the budget is spent, which the next turn will say
                return
            except KeepwarmError as error:
                self._emit(Notice(f"The cache could not be kept warm. {error}"))
                return
            self.done += 1
            if self.done >= self._most():
                return

    def _is_pointless(self) -> bool:
        """The wait is timed by a clock that stops while the machine sleeps. After a sleep, the cache has expired."""
        client = self._client
        too_small = client.in_use < client.endpoint.profile.least_cached
        will_break = client.last is None or client.session.history.declared_since(client.last.known) is not None
        return too_small or will_break or client.cache.expired or not self._most()


class Lifetime:
    def __init__(
        self, client: ModelClient, window: ContextWindow, settings: CacheSettings, attendance: Attendance, emit: Emit
    ) -> None:
        self._client = client
        self._window = window
        self._settings = settings
        self._attendance = attendance
        self._emit = emit
        self._idle_renewals = 0
        self._idle: _Renewer | None = None

    @property
    def renewals(self) -> Renewals | None:
        """Of the present pause between turns."""
        if self._idle is None:
            return None
        return Renewals(self._idle.done, self._idle_renewals, self._idle.running)

    def choose(self) -> None:
        """At the start of a turn: remember the pause before it, and plan for the next one."""
        self._remember_pause(returned=True)
        warming = self._best_warming()
        self._client.long = warming.long
        self._idle_renewals = warming.renewals

    @asynccontextmanager
    async def kept_warm(self) -> AsyncIterator[None]:
        """Renew the cache for as long as the block runs. A next request is certain then."""
        client = self._client
        if not self._may_renew:
            yield
            return
        renewer = _Renewer(client, lambda: cost.renewals(client.endpoint.ratios, client.long), self._emit)
        try:
            yield
            await renewer.end()
        finally:
            renewer.cancel()

    def begin_pause(self) -> None:
        """A turn has ended."""
        if self._idle_renewals and self._may_renew:
            self._idle = _Renewer(self._client, lambda: self._idle_renewals, self._emit)

    async def end_pause(self) -> None:
        idle, self._idle = self._idle, None
        if idle:
            await idle.end()

    async def close(self, has_worked: bool) -> None:
        """A pause that ends in leaving counts too: its renewals would have been wasted."""
        await self.end_pause()
        if has_worked and self._attendance.stays_open:
            self._remember_pause(returned=False)

    @property
    def _may_renew(self) -> bool:
        profile = self._client.endpoint.profile
        return self._settings.keepalive and profile.lifetime is not None and not profile.on_plan

    def _best_warming(self) -> Warming:
        """The cheapest that the settings allow, over this user's own pauses."""
        profile = self._client.endpoint.profile
        file = self._attendance.pauses_file
        allowed = [Warming(long, count) for long in self._lifetimes() for count in self._renewal_counts()]
        if len(allowed) == 1 or file is None or profile.lifetime is None:
            return allowed[0]
        past = pauses.recent(file)
        if len(past) < cost.LEAST_PAUSES:
            return allowed[0]
        lifetimes = cost.Lifetimes(profile.lifetime, profile.long_lifetime or profile.lifetime)
        return cost.cheapest(allowed, past, self._client.endpoint.ratios, lifetimes)

    def _lifetimes(self) -> list[bool]:
        """Whether to ask for the long one."""
        profile = self._client.endpoint.profile
        ttl = self._settings.ttl
        if ttl == "auto" and profile.long_lifetime:
            return [False, True]
        return [ttl == "1h" and profile.offers_long_lifetime]

    def _renewal_counts(self) -> range:
        wanted = self._settings.idle_renewals
        if not (self._attendance.stays_open and self._may_renew):
            return range(1)
        return range(cost.MOST_RENEWALS + 1) if wanted == "auto" else range(wanted, wanted + 1)

    def _remember_pause(self, returned: bool) -> None:
        client, file = self._client, self._attendance.pauses_file
        if file is None or client.last is None:
            return
        seconds = round(self._attendance.clock() - client.last.time, 1)
        pause = cost.Pause(seconds, client.in_use, self._written_in_last_turn(), returned=returned)
        if returned:
            requests = sum(1 for one in client.session.exchanges if one.is_step)
            pause = replace(pause, foldable=self._window.saved_if_cold(), requests=requests)
        pauses.remember(file, pause)

    def _written_in_last_turn(self) -> int:
        """Without what an expiry made it write again, since that depends on the lifetime that is being chosen."""
        last = self._client.last
        own = [one for one in self._client.session.exchanges if one.is_step and one.usage.prompt]
        written = 0
        for before, exchange in pairwise([None, *own]):
            if exchange is None or last is None or exchange.turn != last.turn:
                continue
            prompt = exchange.usage.prompt or 0
            begins_turn = before is not None and before.turn != exchange.turn
            held_before = (before.usage.prompt or 0) if before and begins_turn else 0
            written += max(prompt - max(exchange.usage.read or 0, held_before), 0)
        return written
