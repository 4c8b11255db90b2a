"""Our own sessions. The gate has vouched for every step, so only the requests around a break are compared."""

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.stretches import SentChange, SentContext
from keepwarm.doctor.unchanged import span
from keepwarm.prompt.cost import Price
from keepwarm.prompt.history import History, PrefixError
from keepwarm.store.log import StoreError
from keepwarm.store.records import Exchange
from keepwarm.store.session import StoredSession

AGENT = "Keepwarm"


def examine_session(session: StoredSession, diagnosis: Diagnosis) -> None:
    try:
        _SessionExaminer(session, diagnosis).run()
    except (PrefixError, LookupError) as error:
        raise StoreError(f"{session.path} records a request that its entries cannot give: {error}.") from None
    diagnosis.end_session()


class _Parent(Struct, frozen=True):
    request: int | None  # None if it was made by the session that this one was forked from
    exchange: Exchange


class _SessionExaminer:
    def __init__(self, session: StoredSession, diagnosis: Diagnosis) -> None:
        header = session.header
        self._session = session
        self._diagnosis = diagnosis
        self._history = History(header.head, header.setup)  # as it stood at the request in hand
        contents = None if diagnosis.many else diagnosis.context
        self._sent = SentContext(header.head, header.setup, contents, hash(session.id))
        self._parents: dict[str, _Parent] = {}  # by subagent: the request that the next extends
        self._prompts: dict[int, int] = {}  # of the session's own requests, by the node that each was built from
        self._turns: set[int] = set()

    def run(self) -> None:
        for exchange in self._session.exchanges:
            if exchange.inherited:
                self._follow(exchange)
                self._parents[exchange.agent] = _Parent(None, exchange)
                self._prompts[exchange.leaf] = _prompt_tokens(exchange)
        paid = [exchange for exchange in self._session.exchanges if not exchange.inherited]
        for request, exchange in enumerate(paid):
            if not exchange.interrupted:
                self._examine(request, exchange)
            elif self._diagnosis.covers(exchange.time):
                self._diagnosis.failed += 1
        self._sent.close()

    def _examine(self, request: int, exchange: Exchange) -> None:
        is_own_step = not (exchange.side or exchange.agent)
        parent = self._parents.get(exchange.agent)
        if exchange.idle is None and not exchange.broke:
            parent = None
        change = self._follow(exchange) if is_own_step else None
        miss = self._miss(exchange, parent.exchange, change) if parent else None
        row = self._row(request, exchange, parent, miss)
        if is_own_step:
            row.opens_turn = exchange.turn not in self._turns
            row.head = self._history.head.tokens
            self._turns.add(exchange.turn)
            self._prompts[exchange.leaf] = _prompt_tokens(exchange)
            if self._diagnosis.covers(exchange.time):
                self._sent.requests += 1
        if exchange.on_plan and self._diagnosis.covers(exchange.time):
            self._diagnosis.note("Some requests were on a plan. Their dollars are what the API would have cost.")
        self._diagnosis.add(row)
        if not exchange.side:
            self._parents[exchange.agent] = _Parent(request, exchange)

    def _follow(self, exchange: Exchange) -> SentChange | None:
        """Bring the history up to a request of the session's own."""
        before = self._history.next_id - 1
        for number in range(before + 1, max(exchange.known, exchange.leaf) + 1):
            node = self._session.history.node(number)
            if node is None:
                raise PrefixError(f"entry {number} is not there")
            self._history.replay(node)
        if exchange.broke or self._history.declared_since(before):
            return self._sent.change(self._history)
        self._sent.extend(self._history)
        return None

    def _row(self, request: int, exchange: Exchange, parent: _Parent | None, miss: Miss | None) -> Row:
        tariff = self._diagnosis.tariff(exchange.model)
        if miss and parent:
            miss = replace(miss, parent=parent.request, cost_usd=None if miss.measured else exchange.break_cost)
        return Row(
            request=request,
            cold=parent is None,
            time=exchange.time,
            model=exchange.model,
            tariff=tariff,
            price=_as_billed(tariff.price(exchange.time), exchange),
            usage=exchange.usage,
            cost=exchange.cost,
            long=exchange.long,
            idle=exchange.idle,
            miss=miss,
            source=exchange.source,
            agent=AGENT,
            project=self._session.header.root,
            session=self._session.id,
            front_end=exchange.front_end,
        )

    def _miss(self, exchange: Exchange, parent: Exchange, change: SentChange | None) -> Miss | None:
        if exchange.broke:
            return self._declared(exchange, exchange.broke.cause, parent, change)
        if not exchange.miss:
            return None
        tokens = (exchange.predicted or 0) - (exchange.usage.read or 0)
        idle = span(exchange.idle or 0)
        if exchange.miss == "expiry":
            return Miss(cause="expiry", culprit="expiry", tokens=tokens, detail=f"idle for {idle}")
        if self._history.setup.markers == "none" and self._diagnosis.tariff(exchange.model).rules.needs_markers:
            return Miss(cause="markers", culprit="unmarked", tokens=tokens, detail='cache.markers is "none"')
        return Miss(cause="provider", culprit="provider", tokens=tokens, detail=f"{idle} after the last use")

    def _declared(self, exchange: Exchange, cause: str, parent: Exchange, change: SentChange | None) -> Miss | None:
        """`change` is known only for the session's own steps: a subagent's history is in another log."""
        prompt = _prompt_tokens(exchange)
        owed = min(_prompt_tokens(parent), prompt)
        if cause == "rewind":  # what follows the point that it went back to is new
            owed = min(owed, self._sent_before() if change else (exchange.predicted or 0))
        miss = Miss(cause="declared", culprit="declared")
        if change:
            owed = min(owed, round(prompt * (1 - change.added)))
            miss = change.miss or miss
        is_measured = exchange.usage.read is not None
        read = exchange.usage.read if is_measured else exchange.predicted
        tokens = owed - (read or 0)
        if tokens <= 0:
            return None
        return replace(miss, cause="declared", culprit="declared", detail=cause, tokens=tokens, measured=is_measured)

    def _sent_before(self) -> int:
        """The prompt of the latest request on the way to the one in hand."""
        for node in reversed(self._history.branch):
            if node.id in self._prompts:
                return self._prompts[node.id]
        return 0


def _prompt_tokens(exchange: Exchange) -> int:
    return exchange.usage.prompt or exchange.estimate


def _as_billed(price: Price | None, exchange: Exchange) -> Price | None:
    """Prices may have changed since. The session's own record of the cost settles their level."""
    listed = price.cost(exchange.usage, exchange.long) if price else None
    if price is None or not listed or exchange.cost is None:
        return None
    return price if listed == exchange.cost else price.scaled(exchange.cost / listed)
