"""Our own sessions. The gate has vouched for every step, so only the requests around a break are built again."""

import json

from msgspec.structs import replace

from keepwarm.dialects import DIALECTS
from keepwarm.doctor.case import Case
from keepwarm.doctor.difference import carried, differences
from keepwarm.doctor.examine import owed_tokens
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.prompts import Prompt
from keepwarm.doctor.rates import rates
from keepwarm.doctor.tariffs import Tariff
from keepwarm.doctor.unchanged import span
from keepwarm.prompt.gate import Gate
from keepwarm.prompt.history import PrefixError
from keepwarm.store.log import StoreError
from keepwarm.store.records import Exchange
from keepwarm.store.session import Session


def examine_session(session: Session, case: Case) -> None:
    try:
        _Reading(session, case).run()
    except (PrefixError, LookupError) as error:
        raise StoreError(f"{session.path} records a request that its entries cannot give: {error}.") from None


class _Reading:
    def __init__(self, session: Session, case: Case) -> None:
        self._session, self._case = session, case
        self._last: dict[str, tuple[int | None, Exchange]] = {}  # by subagent: the request that the next extends
        self._run: list[Exchange] = []  # the session's own requests since its last break
        self._new_from = 0

    def run(self) -> None:
        exchanges = self._session.exchanges
        self._last = {exchange.agent: (None, exchange) for exchange in exchanges if exchange.inherited}
        turns = set()
        for request, exchange in enumerate(e for e in exchanges if not e.inherited):
            if exchange.interrupted:
                self._case.failed += self._case.covers(exchange.time)
                continue
            own_step = not (exchange.side or exchange.agent)
            cold = exchange.agent not in self._last or (exchange.idle is None and not exchange.broke)
            miss = None if cold else self._miss(exchange, own_step)
            if miss:
                parent, _ = self._last[exchange.agent]
                cost = _premium(exchange, miss, self._case.tariff(exchange.model))
                miss = replace(miss, request=request, parent=parent, cost_usd=cost)
            self._case.add(self._row(request, exchange, cold, miss, own_step and exchange.turn not in turns))
            if not exchange.side:
                self._last[exchange.agent] = request, exchange
            if own_step:
                turns.add(exchange.turn)
                self._extend_run(exchange)
        self._end_run()

    def _row(self, request: int, exchange: Exchange, cold: bool, miss: Miss | None, opens_turn: bool) -> Row:
        return Row(
            request=request,
            cold=cold,
            time=exchange.time,
            model=exchange.model,
            tariff=self._case.tariff(exchange.model),
            usage=exchange.usage,
            cost=exchange.cost,
            long=exchange.long,
            idle=exchange.idle,
            miss=miss,
            opens_turn=opens_turn,
            source=exchange.source,
            project=self._session.header.root,
            front_end=exchange.front_end,
        )

    def _miss(self, exchange: Exchange, own_step: bool) -> Miss | None:
        if exchange.broke:
            return self._declared(exchange, exchange.broke.cause, own_step)
        tokens, idle = (exchange.predicted or 0) - (exchange.usage.read or 0), span(exchange.idle or 0)
        if exchange.miss == "expiry":
            return Miss(cause="expiry", culprit="expiry", tokens=tokens, detail=f"idle for {idle}")
        if not exchange.miss:
            return None
        if self._session.history.setup.markers == "none" and rates(exchange.model).needs_markers:
            return Miss(cause="markers", culprit="unmarked", tokens=tokens, detail='cache.markers is "none"')
        return Miss(cause="provider", culprit="provider", tokens=tokens, detail=f"{idle} after the last use")

    def _declared(self, exchange: Exchange, cause: str, own_step: bool) -> Miss | None:
        (_, parent), usage = self._last[exchange.agent], exchange.usage
        miss = Miss(cause="declared", culprit="declared", detail=cause)
        counted, prompt = parent.usage.prompt or parent.estimate, usage.prompt or exchange.estimate
        owed = min(counted, prompt)
        if cause == "rewind":  # what follows the point that it went back to is new
            owed = min(owed, self._sent_before(exchange) if own_step else exchange.predicted or 0)
        if own_step:
            old, new = self._rebuilt(parent), self._rebuilt(exchange)
            owed = min(owed, owed_tokens(counted, old.tokens, carried(old, new), prompt) or 0)
            if change := next(differences(old, new), None):
                miss = replace(change.miss(), cause="declared", culprit="declared", detail=cause)
        read = (exchange.predicted or 0) if usage.read is None else usage.read
        return replace(miss, tokens=owed - read, measured=usage.read is not None) if owed > read else None

    def _sent_before(self, exchange: Exchange) -> int:
        """The prompt of the latest request on the way to this one."""
        branch = {change.id for change in self._session.history.at(exchange.leaf).branch}
        earlier = [e for e in self._session.exchanges if e.known < exchange.known and not (e.side or e.agent)]
        return next((e.usage.prompt or e.estimate for e in reversed(earlier) if e.leaf in branch), 0)

    def _extend_run(self, exchange: Exchange) -> None:
        if exchange.broke:
            self._end_run()
            self._new_from = len(self._rebuilt(exchange).talk)
        if self._case.covers(exchange.time):
            self._run.append(exchange)

    def _end_run(self) -> None:
        if self._run:
            chain = hash(self._session.id)
            self._case.context.add(self._rebuilt(self._run[-1]), chain, self._new_from, len(self._run))
        self._run = []

    def _rebuilt(self, exchange: Exchange) -> Prompt:
        history = self._session.history.at(exchange.leaf)
        return Prompt(json.loads(Gate({**DIALECTS}).request(history, {}).body), history.setup.dialect)


def _premium(exchange: Exchange, miss: Miss, tariff: Tariff) -> float | None:
    """At the prices that the session was billed at, which may have changed since."""
    if not miss.measured:
        return exchange.break_cost
    terms = exchange.long, exchange.time
    if exchange.cost is None:
        return None
    listed, premium = tariff.cost(exchange.usage, *terms), tariff.premium(exchange.usage, miss.tokens, *terms)
    return round(premium * exchange.cost / listed, 9) if listed and premium is not None else None
