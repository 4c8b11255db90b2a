"""A session's requests to its model: each goes through the gate, is sent, and is accounted for."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from keepwarm.agent import drift
from keepwarm.agent.events import Emit, Notice, ReasoningDelta, Requested, Retrying, TextDelta
from keepwarm.agent.options import Options
from keepwarm.agent.views import CacheState
from keepwarm.config.settings import Network
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion
from keepwarm.prompt import cost, markers
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Json, Reply, Result
from keepwarm.prompt.gate import Gate, Request
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.transport import Http, Post
from keepwarm.store.records import Exchange, Source
from keepwarm.store.session import Session

_MARKED_LONG = 3600  # seconds that a long marker asks for
_NOT_WORTH_A_RETRY = ("keepalive", "suggestion")


class ModelClient:
    def __init__(self, session: Session, endpoint: Endpoint, network: Network, options: Options, emit: Emit) -> None:
        self.session = session
        self.endpoint = endpoint
        self.transport = options.transport or Http()
        self.turn_id = 0  # of the user's message that requests are billed to
        self.learned_window: int | None = None  # from a server that turned out to hold less than its profile says
        self._network = network
        self._options = options
        self._emit = emit
        self._gate = Gate({**DIALECTS})
        own = [exchange for exchange in session.exchanges if not (exchange.agent or exchange.interrupted)]
        # The parent of the next request.
        self.last = next((exchange for exchange in reversed(own) if not exchange.side), None)
        self.warmed = own[-1].time if own else None  # a cache's lifetime runs from the start of a request
        self.long = bool(self.last and self.last.long)  # whether requests ask for the long lifetime

    def resume(self) -> bool:
        """False if the last request of an earlier process would now be encoded differently."""
        last = self.last
        return last is None or self._gate.resume(self.session.history, last.leaf, last.known, last.hash)

    async def close(self) -> None:
        if self._options.transport is None:
            await self.transport.close()

    @property
    def window(self) -> int:
        return self.learned_window or self.endpoint.profile.window

    @property
    def max_output(self) -> int:
        """Some servers refuse a request unless the prompt and this together fit the window."""
        share = self.window // 4 if self.learned_window else self.window // 2
        return min(self.endpoint.profile.max_output, share)

    @property
    def scale(self) -> float:
        """The provider's tokens for each one that we estimate."""
        last = self.last
        if last is None or not last.usage.prompt or not last.estimate:
            return 1
        return min(max(last.usage.prompt / last.estimate, 0.5), 2)

    @property
    def in_use(self) -> int:
        """Tokens in the context: the last prompt and output as the provider counted them, and the rest estimated."""
        history, last = self.session.history, self.last
        if last is None or not last.usage.prompt or history.declared_since(last.known):
            return round(history.tokens * self.scale)
        uncounted = [entry for entry in history.entries[-200:] if entry.id > last.known]
        if last.usage.output is not None:
            uncounted = [entry for entry in uncounted if not isinstance(entry, Reply)]
        estimated = sum(entry.tokens for entry in uncounted)
        return last.usage.prompt + (last.usage.output or 0) + round(estimated * self.scale)

    @property
    def lifetime(self) -> float | None:
        """Seconds that what the last request cached will live."""
        profile = self.endpoint.profile
        if not (self.last and self.last.long):
            return profile.lifetime
        if profile.long_lifetime:
            return profile.long_lifetime
        return _MARKED_LONG if profile.markers in ("two", "four") else profile.lifetime

    @property
    def cache(self) -> CacheState:
        warm_for = None
        if self.lifetime is not None and self.warmed is not None:
            warm_for = self.warmed + self.lifetime - self._options.clock()
        expired = warm_for is not None and warm_for < 0
        declared = self.session.history.declared_since(self.last.known) if self.last else None
        return CacheState(self.last, warm_for, expired, cold=expired or declared in ("reconfigure", "rebuild"))

    @property
    def price(self) -> Price | None:
        return prices.price_of(self.endpoint.profile, self.endpoint.setup.model)

    def premium(self, tokens: float) -> float | None:
        """The price of a break that loses these tokens. None for a model without a price."""
        price = self.price
        return cost.premium(price, tokens, self.long) if price else None

    async def step(self) -> Completion:
        """Ask for the next reply."""
        history = self.session.history
        request = self._gate.request(history, self._fields(self.max_output, self._network.stream), long=self.long)
        earlier = [one for one in self.session.exchanges[-8:] if not (one.side or one.agent or one.interrupted)]
        planned = self._planned(request, history, self._options.source, side=False)
        completion, exchange = await self._send(request, planned)
        self._gate.answered()
        self.last = exchange
        for message in drift.explain(exchange, earlier, self.endpoint.profile):
            self._emit(Notice(message))
        return completion

    async def fork(self, source: Source, message: str) -> Completion:
        """Ask something on the side. It reads the cache of the last request, and leaves no trace in the history."""
        sent, forked = self._forked()
        forked.note(message)
        if source == "keepalive":
            fields = self._fields(self.endpoint.profile.least_output, stream=False)
        else:
            fields = self._fields(self.max_output, self._network.stream)
        request = self._gate.fork(sent, forked, fields, long=self.long)
        completion, _ = await self._send(request, self._planned(request, forked, source, side=True))
        return completion

    def _forked(self) -> tuple[History, History]:
        """The history of the last request, and that with its reply and a placeholder for each call's result."""
        history = self.session.history
        newest = next((change for change in reversed(history.branch) if isinstance(change, Reply | Rewrite)), None)
        sent_since = newest is not None and self.last is not None and self.last.leaf > newest.id
        if isinstance(newest, Reply) and not sent_since:
            sent, forked = history.at(history.parent(newest.id)), history.at(newest.id)
        else:
            sent, forked = history.at(history.leaf), history.at(history.leaf)
        for call in forked.unanswered:
            forked.result(Result(call.id, "[Not shown in this side request.]"))
        return sent, forked

    def _fields(self, limit: int, stream: bool) -> Json:
        profile = self.endpoint.profile
        thinking = self.endpoint.setup.fields.get("thinking")
        # A provider refuses an output limit that is within the thinking budget.
        budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
        fields: Json = {profile.output_field: limit if limit > budget else budget + limit}
        if stream:
            fields |= DIALECTS[profile.dialect].streaming
        if self.long:
            fields |= profile.long_body
        return fields

    async def _send(self, request: Request, planned: Exchange) -> tuple[Completion, Exchange]:
        headers: dict[str, str] = {"x-cache-source": planned.source}
        if request.broke:
            headers["x-cache-break"] = request.broke.cause
        expired = self.cache.expired
        retries = 0 if planned.source in _NOT_WORTH_A_RETRY else self._network.retries
        on_delta = _ignore if planned.side else self._show
        prices.look_up_meanwhile(self.endpoint.profile, planned.model)
        post = Post(self.endpoint, request.body, headers, on_delta, self._retrying, retries)
        try:
            completion = await self.transport.send(post)
        except asyncio.CancelledError:
            self._record(replace(planned, interrupted=True, latency=self._options.clock() - planned.time))
            raise
        exchange = self._accounted(planned, completion.usage, expired)
        self.warmed = exchange.time
        self._record(exchange)
        self._emit(Requested.of(exchange))
        return completion, exchange

    def _planned(self, request: Request, history: History, source: Source, side: bool) -> Exchange:
        """What is known of a request before it is sent."""
        now, setup = self._options.clock(), self.endpoint.setup
        predicted = self.last.usage.prompt if self.last else None
        break_cost = None
        if request.broke:
            predicted = round(markers.surviving(history, request.broke.index) * self.scale)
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

    def _accounted(self, planned: Exchange, usage: Usage, expired: bool) -> Exchange:
        profile = self.endpoint.profile
        uncached = Usage(usage.prompt, 0, 0, usage.output)
        return replace(
            planned,
            usage=usage,
            cost=prices.cost(profile, planned.model, usage, long=self.long, at=planned.time),
            uncached_cost=prices.cost(profile, planned.model, uncached, long=False, at=planned.time),
            latency=round(self._options.clock() - planned.time, 3),
            miss=drift.miss(planned.predicted, usage, expired, profile),
        )

    def _show(self, kind: Literal["text", "reasoning"], text: str) -> None:
        shown = self.session.history.clean(text)  # half of a surrogate pair is mended only in the whole reply
        self._emit(TextDelta(shown) if kind == "text" else ReasoningDelta(shown))

    def _retrying(self, attempt: int, wait: float, reason: str) -> None:
        self._emit(Retrying(attempt, round(wait, 2), self.session.history.clean(reason)))

    def _record(self, exchange: Exchange) -> None:
        self.session.record(exchange)
        if self._options.on_exchange:
            self._options.on_exchange(exchange)


def _ignore(kind: str, text: str) -> None:
    pass
