"""What the same requests, with the same pauses, would have cost under the other cache lifetime."""

from collections.abc import Iterator

from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.advice.agents import settings_of
from keepwarm.doctor.findings import Row
from keepwarm.prompt import cost
from keepwarm.prompt.cost import Price


class LifetimeCosts:
    """For the requests that one setting governs."""

    def __init__(self, agent: str, subagents: bool) -> None:
        self.change: dict[str, float] = {}  # in the bill, for each lifetime that was not used throughout
        self._agent = agent
        self._subagents = subagents

    def add(self, row: Row, price: Price) -> None:
        profile = row.tariff.rules.profile
        if not (profile.lifetime and profile.long_lifetime) or row.usage.written is None:
            return
        idle = row.idle or 0
        listed = row.parts.total if row.parts else 0
        if row.long < 1:
            usage = row.usage
            if row.miss and row.miss.cause == "expiry" and idle <= profile.long_lifetime:
                usage = cost.with_reads(usage, row.miss.tokens)
            self._record("long", (price.cost(usage, long=True) or 0) - listed, row)
        if row.long > 0:
            usage = row.usage
            if idle > profile.lifetime:
                usage = cost.with_reads(usage, -(usage.read or 0))
            self._record("short", (price.cost(usage, long=False) or 0) - listed, row)

    def _record(self, lifetime: str, change: float, row: Row) -> None:
        if row.usage.written or lifetime in self.change:
            self.change[lifetime] = self.change.get(lifetime, 0) + change

    def advice(self) -> Iterator[Advice]:
        """The cheaper lifetime, if that is a change and the agent can make it."""
        if not self.change:
            return
        best = min(self.change, key=self.change.__getitem__)
        settings = settings_of(self._agent)
        if self._subagents:
            setting = settings.subagents_long if best == "long" else settings.subagents_short
        else:
            setting = settings.long if best == "long" else settings.short
        if setting:
            yield Advice(
                kind="lifetime",
                agent=self._agent,
                title=f"Ask for the {best} cache lifetime" + (" for subagents" if self._subagents else ""),
                saving_usd=-self.change[best],
                setting=setting,
                basis="The same requests and pauses, at that lifetime's prices.",
            )
