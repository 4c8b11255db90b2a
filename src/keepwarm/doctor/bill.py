"""The whole bill, added up as the requests come: breaks, intake, rent and output."""

from msgspec import Struct, field
from msgspec.structs import replace

from keepwarm.doctor.findings import Row
from keepwarm.doctor.rates import rates
from keepwarm.doctor.tariffs import if_read
from keepwarm.prompt.usage import Usage

PARTS = {
    "breaks": "sent before, paid for again",
    "intake": "new to the cache",
    "rent": "read from the cache",
    "output": "written by the model",
}


class Totals(Struct):
    """Sums over the requests that have counts. `counted` and `priced` say how many those are."""

    requests: int = 0
    turns: int = 0
    counted: int = 0
    priced: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None

    def add(self, row: Row) -> None:
        self.requests += 1
        self.turns += row.opens_turn
        if row.usage.prompt is not None:
            self.usage = Usage.total([self.usage, row.usage]) if self.counted else row.usage
            self.counted += 1
        if row.cost is not None:
            self.cost = (self.cost or 0) + row.cost
            self.priced += 1


class Bill:
    def __init__(self) -> None:
        self.totals = Totals()
        self.tokens: dict[str, int] = {}  # by part; empty until a request has cache counts
        self.costs: dict[str, float] = {}  # empty until one has a price as well
        self._switched = {"short": 0.0, "long": 0.0}  # the change in cost, had every request asked for it
        self._asked: set[str] = set()

    def add(self, row: Row) -> None:
        self.totals.add(row)
        usage, again = row.usage, row.miss.tokens if row.miss else 0
        if usage.prompt is None or usage.read is None:
            return
        tokens = again, max(usage.prompt - usage.read - again, 0), usage.read, usage.output or 0
        for part, count in zip(PARTS, tokens, strict=True):
            self.tokens[part] = self.tokens.get(part, 0) + count
        if row.cost and (listed := _cost(row, usage, row.long)):
            scale = row.cost / listed  # a session may have been billed at prices that have changed since
            for part, cost in zip(PARTS, _parts(row, listed, again), strict=True):
                self.costs[part] = self.costs.get(part, 0) + cost * scale
            self._switch(row, listed, scale)

    @property
    def other_lifetime(self) -> dict[str, float]:
        """The predicted total under each lifetime that was not used throughout."""
        others = [name for name in self._switched if self._asked - {name}]
        return {name: (self.totals.cost or 0) + self._switched[name] for name in others}

    def _switch(self, row: Row, listed: float, scale: float) -> None:
        profile, usage, idle = rates(row.model).profile, row.usage, row.idle or 0
        if not (profile.lifetime and profile.long_lifetime and usage.written is not None):
            return
        if usage.written:
            self._asked.add("long" if row.long else "short")
        rescued = row.miss.tokens if row.miss and row.miss.cause == "expiry" and idle <= profile.long_lifetime else 0
        lapsed = replace(usage, read=0, written=usage.written + (usage.read or 0))
        self._switched["long"] += (_cost(row, if_read(usage, rescued), 1) - listed) * scale
        self._switched["short"] += (_cost(row, lapsed if idle > profile.lifetime else usage, 0) - listed) * scale


def _parts(row: Row, listed: float, again: int) -> tuple[float, float, float, float]:
    """Breaks are the surcharge alone. What their tokens would have cost in any case is rent."""
    silent = replace(row.usage, output=0)
    prompt, unbroken = _cost(row, silent, row.long), _cost(row, if_read(silent, again), row.long)
    whole, held = silent.prompt or 0, (silent.read or 0) + again
    rent = _cost(row, Usage(whole, whole, 0, 0), 0) * held / max(whole, 1)
    return prompt - unbroken, unbroken - rent, rent, listed - prompt


def _cost(row: Row, usage: Usage, long: float) -> float:
    return row.tariff.cost(usage, long, row.time) or 0
