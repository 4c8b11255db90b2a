"""A session's line to its model: every request goes through the gate, is sent, and is accounted for."""

import asyncio
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from keepwarm.agent import drift
from keepwarm.agent.events import Emit, Notice, ReasoningDelta, Requested, Retrying, TextDelta
from keepwarm.agent.options import Options
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion, OnDelta
from keepwarm.prompt.entries import Entry, Json, Reply, Result
from keepwarm.prompt.gate import Gate, Request
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.transport import Http, Post
from keepwarm.store.records import Exchange, Source
from keepwarm.store.session import Session

_MARKED_LONG = 3600  # seconds that a long marker asks for


class Link:
    def __init__(
        self, session: Session, endpoint: Endpoint, options: Options, emit: Emit, stream: bool, retries: int | None
    ) -> None:
        self.session, self.endpoint = session, endpoint
        self.transport = options.transport or Http()
        self.on_exchange: Callable[[Exchange], None] = lambda exchange: None
        self.turn_id = 0
        self.learned_window: int | None = None  # from a server that turned out to hold less than its profile says
        self._options, self._emit, self._stream, self._retries = options, emit, stream, retries
        self._gate = Gate({**DIALECTS})
        own = [e for e in session.exchanges if not (e.agent or e.interrupted)]
        self.last = next((e for e in reversed(own) if not e.side), None)  # the parent of the next request
        self.warmed = own[-1].time if own else None  # a cache's lifetime runs from the start of a request
        self.long = bool(self.last and self.last.long)

    def resume(self) -> bool:
        """False if the last request of an earlier process would now be encoded differently."""
        last = self.last
        return last is None or self._gate.resume(self.session.history, last.leaf, last.known, last.hash)

    @property
    def window(self) -> int:
        return self.learned_window or self.endpoint.profile.window

    @property
    def max_output(self) -> int:
        """Some servers refuse a request unless the prompt and this together fit the window."""
        return min(self.endpoint.profile.max_output, self.window // (4 if self.learned_window else 2))

    @property
    def scale(self) -> float:
        """The provider's tokens for each one that we estimate."""
        last = self.last
        return (
            min(max(last.usage.prompt / last.estimate, 0.5), 2) if last and last.usage.prompt and last.estimate else 1
        )

    @property
    def in_use(self) -> int:
        """Tokens in the context: the last prompt and output as the provider counted them, and the rest estimated."""
        history, last = self.session.history, self.last
        if last is None or not last.usage.prompt or history.declared_since(last.known):
            return round(history.tokens * self.scale)
        newer = [entry for entry in history.entries[-200:] if entry.id > last.known]
        counted = last.usage.output is not None
        rest = sum(entry.tokens for entry in newer if not (counted and isinstance(entry, Reply)))
        return last.usage.prompt + (last.usage.output or 0) + round(rest * self.scale)

    @property
    def lifetime(self) -> float | None:
        profile = self.endpoint.profile
        if not (self.last and self.last.long):
            return profile.lifetime
        return profile.long_lifetime or (_MARKED_LONG if profile.markers in ("two", "four") else profile.lifetime)

    @property
    def warm_for(self) -> float | None:
        """Seconds until the cache is expected to expire, below 0 once it has. None if that is not known."""
        if self.lifetime is None or self.warmed is None:
            return None
        return self.warmed + self.lifetime - self._options.clock()

    @property
    def expired(self) -> bool:
        return (self.warm_for or 0) < 0

    def premium(self, tokens: float) -> float | None:
        """Dollars that these tokens cost more if they are written than if they are read."""
        price = prices.price_of(self.endpoint.profile, self.endpoint.setup.model)
        return tokens * (price.writing(self.long) - price.reading) / 1e6 if price else None

    async def step(self) -> Completion:
        """Ask for the next reply."""
        history = self.session.history
        request = self._gate.request(history, self._fields(self.max_output, self._stream), long=self.long)
        earlier = [e for e in self.session.exchanges[-8:] if not (e.side or e.agent or e.interrupted)]
        completion, exchange = await self._send(request, history, self._options.source, self._show, side=False)
        self._gate.answered()
        self.last = exchange
        for message in drift.explain(exchange, earlier, self.endpoint.profile):
            self._emit(Notice(message))
        return completion

    async def fork(self, source: Source, message: str) -> Completion:
        """Ask something on the side. It reads the cache of the last request, and leaves no trace in the history."""
        sent, forked = self._forked()
        forked.note(message)
        profile = self.endpoint.profile
        limit, stream = (profile.least_output, False) if source == "keepalive" else (self.max_output, self._stream)
        request = self._gate.fork(sent, forked, self._fields(limit, stream), long=self.long)
        completion, _ = await self._send(request, forked, source, lambda kind, text: None, side=True)
        return completion

    def _forked(self) -> tuple[History, History]:
        """The history of the last request, and that with its reply and a placeholder for each call's result."""
        history = self.session.history
        last = next((change for change in reversed(history.branch) if isinstance(change, Reply | Rewrite)), None)
        replied = isinstance(last, Reply) and not (self.last and self.last.leaf > last.id)
        node = last.id if last and replied else history.leaf
        sent, forked = history.at(history.parent(node) if replied else node), history.at(node)
        for call in forked.unanswered:
            forked.result(Result(call.id, "[Not shown in this side request.]"))
        return sent, forked

    def _fields(self, limit: int, stream: bool) -> Json:
        profile = self.endpoint.profile
        thinking = self.endpoint.setup.fields.get("thinking")
        # A provider refuses an output limit that is within the thinking budget.
        budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
        fields: Json = {profile.output_field: limit if limit > budget else budget + limit}
        return (
            fields | (DIALECTS[profile.dialect].streaming if stream else {}) | (profile.long_body if self.long else {})
        )

    def _show(self, kind: Literal["text", "reasoning"], text: str) -> None:
        shown = self.session.history.clean(text)  # half of a surrogate pair is mended only in the whole reply
        self._emit(TextDelta(shown) if kind == "text" else ReasoningDelta(shown))

    async def _send(
        self, request: Request, history: History, source: Source, on_delta: OnDelta, side: bool
    ) -> tuple[Completion, Exchange]:
        headers: dict[str, str] = {"x-cache-source": source}
        if request.broke:
            headers["x-cache-break"] = request.broke.cause
        exchange = self._planned(request, history, source, side)
        expired, retries = self.expired, 0 if source in ("keepalive", "suggestion") else self._retries
        prices.look_up_meanwhile(self.endpoint.profile, exchange.model)
        try:
            completion = await self.transport.send(
                Post(self.endpoint, request.body, headers, on_delta, self._retrying, retries)
            )
        except asyncio.CancelledError:
            self._record(replace(exchange, interrupted=True, latency=self._options.clock() - exchange.time))
            raise
        usage, profile, model = completion.usage, self.endpoint.profile, exchange.model
        exchange = replace(
            exchange,
            usage=usage,
            cost=prices.cost(profile, model, usage, long=self.long, at=exchange.time),
            uncached_cost=prices.cost(
                profile, model, Usage(usage.prompt, 0, 0, usage.output), long=False, at=exchange.time
            ),
            latency=round(self._options.clock() - exchange.time, 3),
            miss=drift.miss(exchange.predicted, usage, expired, profile),
        )
        self.warmed = exchange.time
        self._record(exchange)
        self._emit(Requested.of(exchange))
        return completion, exchange

    def _planned(self, request: Request, history: History, source: Source, side: bool) -> Exchange:
        now, setup, last = self._options.clock(), self.endpoint.setup, self.last
        predicted, break_cost = (last.usage.prompt if last else None), None
        if request.broke:
            predicted = round(_surviving(history, request.broke.index) * self.scale)
            break_cost = self.premium(max(history.tokens * self.scale - predicted, 0))
        return Exchange(
            time=now,
            source=source,
            front_end=self._options.front_end,
            provider=setup.provider,
            model=setup.model,
            turn=self.turn_id,
            usage=Usage(),
            predicted=predicted,
            idle=None if self.warmed is None else round(now - self.warmed, 3),
            long=self.long,
            broke=request.broke,
            break_cost=break_cost,
            side=side,
            leaf=request.leaf,
            known=self.session.history.next_id - 1,
            hash=request.hash,
            estimate=history.tokens,
        )

    def _retrying(self, attempt: int, wait: float, reason: str) -> None:
        self._emit(Retrying(attempt, round(wait, 2), self.session.history.clean(reason)))

    def _record(self, exchange: Exchange) -> None:
        self.session.record(exchange)
        self.on_exchange(exchange)


def _surviving(history: History, index: int) -> int:
    """Estimated tokens that the cache still has when the entry at `index` is the first to differ."""
    if index < 0:
        return 0
    before: list[Entry] = list(history.entries[:index])
    match history.setup.markers:
        case "none":
            return history.head.tokens + sum(entry.tokens for entry in before)
        case "four":
            anchor = next((i + 1 for i, entry in enumerate(before) if entry.id == history.cached_anchor), 0)
            return history.head.tokens + sum(entry.tokens for entry in before[:anchor])
        case _:
            return history.head.shared_tokens
