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
    uncached_cost: float | None  # with no cache, and so with no renewals of it
    on_plan: bool = False  # a subscription paid for some of it
    charged: float | None = 0  # the part of the cost that no subscription paid

    @classmethod
    def of(cls, exchanges: Iterable[Exchange]) -> "Bill":
        own = [exchange for exchange in exchanges if not exchange.inherited]
        done = [exchange for exchange in own if not exchange.interrupted]
        return cls(
            requests=len(done),
            interrupted=len(own) - len(done),
            usage=Usage.total(exchange.usage for exchange in done),
            cost=_sum([exchange.cost for exchange in done]),
            uncached_cost=_sum([exchange.uncached_cost for exchange in done if exchange.source != "keepalive"]),
            on_plan=any(exchange.on_plan for exchange in done),
            charged=_sum([exchange.cost for exchange in done if not exchange.on_plan]),
        )


def _sum(costs: list[float | None]) -> float | None:
    return None if None in costs else sum(cost or 0.0 for cost in costs)


def dollars(amount: float | None, on_plan: bool = False, charged: float | None = 0) -> str:
    """`charged` is the part of it that was not on the plan. It must not pass for free."""
    if amount is None:
        return "cost unknown"
    if on_plan and charged:
        return f"{dollars(charged)} charged, plan {dollars(amount - charged, on_plan=True)}"
    if on_plan:
        return f"{dollars(amount)} at API prices"
    if amount >= 1 or not amount:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def count(tokens: int | None) -> str:
    return "unknown" if tokens is None else f"{tokens:,}"


def percent(share: float | None) -> str:
    return "unmeasured" if share is None else f"{share:.1%}"
