"""A session's requests to its model: each goes through the gate, is sent, and is accounted for."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from keepwarm.agent import drift
from keepwarm.agent.budget import Budget
from keepwarm.agent.events import Emit, Notice, ReasoningDelta, Requested, Retrying, TextDelta
from keepwarm.agent.options import Options
from keepwarm.agent.views import CacheState
from keepwarm.config.settings import NetworkSettings
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion
from keepwarm.prompt import cost, markers, retract
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Note, Reply, Result
from keepwarm.prompt.gate import Break, Gate, Request
from keepwarm.prompt.head import same_model
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.transport import Http, Post
from keepwarm.store.records import Exchange, Source
from keepwarm.store.session import StoredSession

_MARKED_LONG = 3600  # seconds that a long marker asks for
_NOT_WORTH_A_RETRY = ("keepalive", "suggestion")
_DROPPED_REASONING = (
    "The provider dropped some of the model's earlier reasoning, which no longer fits the conversation. "
    "The messages and results are all still there."
)


class ModelClient:
    def __init__(
        self,
        session: StoredSession,
        endpoint: Endpoint,
        network: NetworkSettings,
        budget: Budget,
        options: Options,
        emit: Emit,
    ) -> None:
        self.session = session
        self.endpoint = endpoint
        self.transport = options.transport or Http()
        self.turn_id = 0  # of the user's message that requests are billed to
        self.learned_window: int | None = None  # from a server that turned out to hold less than its profile says
        self._network = network
        self._budget = budget
        self._options = options
        self._emit = emit
        self._gate = Gate({**DIALECTS})
        own = [exchange for exchange in session.exchanges if not (exchange.agent or exchange.interrupted)]
        # The parent of the next request.
        self.last = next((exchange for exchange in reversed(own) if not exchange.side), None)
        # The newest request whose count is that of one prompt. A reply with web searches adds up several.
        self._measured = next((one for one in reversed(own) if not (one.side or one.searches)), None)
        self.warmed = own[-1].time if own else None  # a cache's lifetime runs from the start of a request
        self.long = bool(self.last and self.last.long)  # whether requests ask for the long lifetime

    def resume(self) -> bool:
        """False if the last request of an earlier process would now be encoded differently."""
        last = self.last
        return last is None or self._gate.resume(self.session.history, last.leaf, last.known, last.hash)

    def require_price(self, endpoint: Endpoint) -> None:
        """Raises ConfigError if requests to it could not be counted against the budget."""
        self._budget.require_price(endpoint.setup.provider, endpoint.setup.model, endpoint.profile)

    def use(self, endpoint: Endpoint) -> None:
        """Send to this from now on. Raises as `require_price` does."""
        self.require_price(endpoint)
        if not same_model(self.endpoint.setup, endpoint.setup):
            self.learned_window = None
        self.long = self.long and endpoint.profile.offers_long_lifetime
        self.endpoint = endpoint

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
        last = self._measured
        if last is None or not last.usage.prompt or not last.estimate:
            return 1
        return min(max(last.usage.prompt / last.estimate, 0.5), 2)

    @property
    def cached_messages(self) -> int:
        """Tokens that the last request's prompt had after its head."""
        estimate = self.last.estimate - self.session.history.head.tokens if self.last else 0
        return round(max(estimate, 0) * self.scale)

    @property
    def in_use(self) -> int:
        """Tokens in the context: the last prompt and output as the provider counted them, and the rest estimated."""
        history, last = self.session.history, self.last
        if last is None or not last.usage.prompt or last.searches or history.declared_since(last.known):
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

    def price_of_change(self, rewrite: Rewrite) -> float | None:
        """What a rewrite that has just been made loses of the cache. Entries that were never sent lose nothing."""
        history = self.session.history
        if self._extends_last(history):
            return self.premium(0)
        changed = {entry.id for entry in rewrite.replaced}
        index = next((i for i, entry in enumerate(history.entries) if entry.id in changed), 0)
        return self.premium((history.tokens - self._surviving(history, index)) * self.scale)

    async def step(self, max_output: int | None = None) -> Completion:
        """Ask for the next reply."""
        self._budget.allow_request()
        history = self.session.history
        options = self.endpoint.options(max_output or self.max_output, stream=self._network.stream, long=self.long)
        request = self._gate.request(history, options, long=self.long)
        earlier = [one for one in self.session.exchanges[-8:] if one.is_step and not one.interrupted]
        planned = self._planned(request, history, self._options.source, side=False)
        completion, exchange = await self._send(request, planned)
        self._gate.answered()
        self.last = exchange
        if not exchange.searches:
            self._measured = exchange
        if exchange.dropped_reasoning and sum(1 for one in self.session.exchanges if one.dropped_reasoning) == 1:
            self._emit(Notice(_DROPPED_REASONING))
        for message in drift.explain(exchange, earlier, self.endpoint.profile):
            self._emit(Notice(message))
        return completion

    async def fork(self, source: Source, message: str) -> Completion:
        """Ask something on the side. It reads the cache of the last request, and leaves no trace in the history."""
        self._budget.allow_request()
        sent, forked = self._forked()
        forked.note(message)
        if source == "keepalive":
            options = self.endpoint.options(self.endpoint.profile.least_output, stream=False, long=self.long)
        else:
            options = self.endpoint.options(self.max_output, stream=self._network.stream, long=self.long)
        request = self._gate.fork(sent, forked, options, long=self.long)
        completion, _ = await self._send(request, self._planned(request, forked, source, side=True))
        return completion

    def _forked(self) -> tuple[History, History]:
        """The history of the last request, and that with its reply and a placeholder for each call's result."""
        history = self.session.history
        newest = next((change for change in reversed(history.branch) if isinstance(change, Reply | Rewrite)), None)
        sent_since = newest is not None and self.last is not None and self.last.leaf > newest.id
        if isinstance(newest, Reply) and not sent_since:
            sent = history.at(history.parent(newest.id))
            forked = history.at(newest.id)
        else:
            sent = history.at(history.leaf)
            forked = history.at(history.leaf)
        for call in forked.unanswered:
            forked.result(Result(call.id, "[Not shown in this side request.]"))
        return sent, forked

    def _headers(self, request: Request, source: Source) -> dict[str, str]:
        headers: dict[str, str] = {"x-cache-source": source}
        if request.broke:
            headers["x-cache-break"] = request.broke.cause
        for_effort = self.endpoint.profile.effort_headers
        if for_effort and any(isinstance(entry, Note) and entry.native for entry in self.session.history.entries):
            headers |= {name.lower(): value for name, value in for_effort.items()}
        return headers

    async def _send(self, request: Request, planned: Exchange) -> tuple[Completion, Exchange]:
        headers = self._headers(request, planned.source)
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
        exchange = self._accounted(planned, completion, expired)
        self.warmed = exchange.time
        self._record(exchange)
        self._emit(Requested.of(exchange))
        return completion, exchange

    def _planned(self, request: Request, history: History, source: Source, side: bool) -> Exchange:
        """What is known of a request before it is sent."""
        now, setup = self._options.clock(), self.endpoint.setup
        predicted = self.last.usage.prompt if self.last and not self.last.searches else None
        break_cost = None
        if request.broke and self._loses_nothing(request.broke, history):
            break_cost = self.premium(0)
        elif request.broke:
            predicted = round(self._surviving(history, request.broke.index) * self.scale)
            break_cost = self.premium(max(history.tokens * self.scale - predicted, 0))
        return Exchange(
            time=now,
            source=source,
            front_end=self._options.front_end,
            provider=setup.provider,
            model=setup.model,
            turn=self.turn_id,
            usage=Usage(),
            on_plan=self.endpoint.profile.on_plan,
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

    def _loses_nothing(self, broke: Break, history: History) -> bool:
        """A retraction may only take back what the provider refused, and so never cached."""
        return broke.cause == "retract" and self._extends_last(history)

    def _extends_last(self, history: History) -> bool:
        """Whether all of the last answered request is still the start of this history."""
        if self.last is None:
            return True
        sent = history.at(self.last.leaf)
        same_start = (sent.head, sent.setup) == (history.head, history.setup)
        same_entries = list(history.entries[: len(sent.entries)]) == list(sent.entries)
        return same_start and same_entries and not self._images_differ(history)

    def _images_differ(self, history: History) -> bool:
        """Whether the messages miss the cache for having gained their first image or lost their last."""
        if self.last is None or not self.endpoint.profile.images_reset_cache:
            return False
        return retract.has_images(history.entries) != retract.has_images(history.at(self.last.leaf).entries)

    def _surviving(self, history: History, index: int) -> int:
        """Estimated tokens that the cache still has when the entry at `index` is the first to differ."""
        if self._images_differ(history):
            index = min(index, 0)
        return markers.surviving(history, index)

    def _accounted(self, planned: Exchange, completion: Completion, expired: bool) -> Exchange:
        profile = self.endpoint.profile
        charge = prices.charge(profile, planned.model, completion, long=planned.long, at=planned.time)
        return replace(
            planned,
            usage=completion.usage,
            cost=charge.cost,
            uncached_cost=charge.uncached,
            latency=round(self._options.clock() - planned.time, 3),
            miss=drift.miss(planned.predicted, completion.usage, expired, profile),
            searches=completion.searches,
            dropped_reasoning=completion.dropped_reasoning,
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
