"""Savings that can be told from one request at a time: pauses, changes of model, faults and the head."""

from collections import defaultdict
from collections.abc import Iterator

from keepwarm.display import counted
from keepwarm.doctor.advice.advice import Advice, AdviceKind
from keepwarm.doctor.advice.agents import settings_of
from keepwarm.doctor.culprits import EXPLANATIONS
from keepwarm.doctor.findings import Miss, Row
from keepwarm.prompt import cost
from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage

_SUMMARY = 4_000  # tokens
_READ_AGAIN = 20_000  # tokens that a model fetches anew once it has only a summary


class HabitCosts:
    """For one agent."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._settings = settings_of(agent)
        self._pauses = 0
        self._pause_saving = 0.0
        self._by_culprit: defaultdict[str, list[float]] = defaultdict(list)  # the price of each miss
        self._head_saving = 0.0
        self._largest_head = 0
        self._tools_saving = 0.0

    def add(self, row: Row, price: Price) -> None:
        if row.miss:
            self._add_miss(row, row.miss, price)
        if row.head > self._settings.stock_head:
            self._head_saving += _cost_in_head(row, price, row.head - self._settings.stock_head)
            if row.head > self._largest_head:
                self._largest_head = row.head

    def add_unused_tools(self, rows: list[Row]) -> None:
        """Which tools a conversation never called is known only at its end."""
        unused = rows[-1].unused_tools
        for row in rows if unused else ():
            if row.price:
                self._tools_saving += _cost_in_head(row, row.price, unused)

    def _add_miss(self, row: Row, miss: Miss, price: Price) -> None:
        if miss.avoidable or miss.cause == "unknown":
            self._by_culprit[miss.culprit].append(miss.cost_usd or 0)
        if miss.cause != "expiry" or row.source != "turn":
            return
        prompt = row.usage.prompt or 0
        kept = max(row.head or self._settings.stock_head, row.usage.read or 0) + _SUMMARY + _READ_AGAIN
        summary = price.cost(Usage(prompt=prompt, read=prompt, written=0, output=_SUMMARY)) or 0
        saving = cost.cold_start(price.at(prompt), prompt - kept, long=row.long > 0.5) - summary
        if saving > 0:
            self._pauses += 1
            self._pause_saving += saving

    def advice(self) -> Iterator[Advice]:
        settings = self._settings
        yield self._advice(
            "pauses",
            "Compact or start afresh before a long pause",
            self._pause_saving,
            f"{settings.compact}, before you leave a large context.",
            f"Pauses at which it would have paid: {self._pauses:,}. It counts a summary of {_SUMMARY:,} tokens and "
            f"{_READ_AGAIN:,} tokens read again, and only the first request after each. A summary loses detail.",
        )
        for culprit, prices in self._by_culprit.items():
            yield from self._for_misses(culprit, prices)
        yield self._advice(
            "head",
            "Send less ahead of the conversation",
            self._head_saving,
            settings.head,
            f"Instructions and tools took up to {self._largest_head:,} tokens of each request, where about "
            f"{settings.stock_head:,} are usual for a new installation. The price is that of all the excess.",
            at_most=True,
        )
        yield self._advice(
            "unused_tools",
            "Stop declaring MCP tools that are never called",
            self._tools_saving,
            settings.unused_tools,
            "The price of their definitions, in the conversations that called none of them.",
        )

    def _for_misses(self, culprit: str, prices: list[float]) -> Iterator[Advice]:
        basis = f"The price of {counted(len(prices), 'miss', 'misses')}."
        if culprit == "model":
            setting = f"{self._settings.new_session} before you change the model. Each model has its own cache."
            yield self._advice("model", "Do not change the model in mid-session", sum(prices), setting, basis)
        elif culprit != "unknown":
            explanation = EXPLANATIONS[culprit]
            yield self._advice("fault", f"Mend this: {explanation.finding}", sum(prices), explanation.remedy, basis)
        elif self._settings.watch:
            setting = f"Record a session, and the doctor names the byte: {self._settings.watch}"
            basis += " Some may be the provider's own, which you cannot mend."
            title = "Find the cause of the unexplained misses"
            yield self._advice("unexplained", title, sum(prices), setting, basis, at_most=True)

    def _advice(
        self, kind: AdviceKind, title: str, saving: float, setting: str, basis: str, at_most: bool = False
    ) -> Advice:
        return Advice(
            kind=kind, agent=self._agent, title=title, saving_usd=saving, at_most=at_most, setting=setting, basis=basis
        )


def _cost_in_head(row: Row, price: Price, tokens: int) -> float:
    """What a request paid for the last so many tokens of its head."""
    rate = price.at(row.usage.prompt or 0)
    unread = row.head - (row.usage.read or 0)
    if unread <= 0:
        return cost.rent(rate, tokens)
    unread = min(unread, tokens)
    return cost.rent(rate, tokens - unread) + cost.cold_start(rate, unread, long=row.long > 0.5)
