"""Adding requests up, and putting figures into words."""

from collections.abc import Iterable

from msgspec import Struct

from keepwarm.prompt.usage import Usage
from keepwarm.store.records import Exchange


class Bill(Struct, frozen=True):
    """An interrupted request reports no counts, so it is counted apart and adds nothing."""

    requests: int
    interrupted: int
    usage: Usage
    cost: float | None
    uncached_cost: float | None

    @classmethod
    def of(cls, exchanges: Iterable[Exchange]) -> "Bill":
        own = [exchange for exchange in exchanges if not exchange.inherited]
        done = [exchange for exchange in own if not exchange.interrupted]
        costs, uncached = _sum([e.cost for e in done]), _sum([e.uncached_cost for e in done])
        return cls(len(done), len(own) - len(done), Usage.total(e.usage for e in done), costs, uncached)


def _sum(costs: list[float | None]) -> float | None:
    return None if None in costs else sum(cost or 0.0 for cost in costs)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "cost unknown"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def count(tokens: int | None) -> str:
    return "unknown" if tokens is None else f"{tokens:,}"


def percent(share: float | None) -> str:
    return "unmeasured" if share is None else f"{share:.1%}"
