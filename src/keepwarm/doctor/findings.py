"""What the doctor finds: a row for each request, and a miss on some of them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.doctor.tariffs import Tariff
from keepwarm.doctor.tool_use import ToolUse
from keepwarm.prompt.cost import Parts, Price, split
from keepwarm.prompt.usage import Usage

MissCause = Literal[
    "model",
    "settings",
    "tools",
    "system",
    "history",
    "markers",
    "lookback",
    "expiry",
    "declared",
    "provider",
    "unknown",
]
_UNEXPLAINED = ("provider", "unknown")


class Miss(Struct, frozen=True, kw_only=True):
    """A prefix that was paid for again."""

    request: int = 0  # its index within its session or log
    cause: MissCause
    path: str | None = None
    offset: int | None = None  # UTF-8 bytes within the value at `path`
    tokens: int = 0
    cost_usd: float | None = None  # over what reading them would have cost
    measured: bool = True  # by the provider's counts; otherwise predicted from the bodies
    parent: int | None = None
    time: float | None = None
    agent: str = ""
    session: str = ""
    culprit: str  # a key of culprits.EXPLANATIONS
    detail: str = ""  # never any logged text
    lead: str = ""  # the unchanged text just before the difference
    before: str = ""
    after: str = ""

    @property
    def explained(self) -> bool:
        return self.cause not in _UNEXPLAINED

    @property
    def avoidable(self) -> bool:
        """Whether it is known to be a fault of the client's."""
        return self.explained and self.cause not in ("expiry", "declared")


class Row(Struct, kw_only=True, gc=False):
    """One request that was answered. It prices itself and its miss, so that every kind of log is billed alike."""

    request: int
    cold: bool  # the first of its chain
    time: float | None
    model: str
    tariff: Tariff
    price: Price | None  # as charged at that time
    usage: Usage
    parts: Parts | None = None  # worked out from those two
    cost: float | None = None  # the sum of the parts, unless the session recorded it
    long: float = 0  # the share of its writes that asked for the long lifetime
    idle: float | None = None  # seconds since its prefix was last used
    miss: Miss | None = None
    opens_turn: bool = False
    source: str = "turn"
    agent: str = ""
    project: str = ""
    session: str = ""
    front_end: str = ""

    # What advice is worked out from.
    extends: int | None = None  # the request whose whole context this one holds
    results: Sequence[ToolUse] = ()  # the calls whose results it adds to that context
    head: int = 0  # tokens before the conversation; 0 if they are not known
    unused_tools: int = 0  # tokens of those that declare MCP tools which the session never called

    def __post_init__(self) -> None:
        miss = self.miss
        if self.price:
            self.parts = split(self.price, self.usage, miss.tokens if miss else 0, self.long)
        if self.parts is None:
            return
        if self.cost is None:
            self.cost = self.parts.total
        if miss and miss.measured:  # a predicted one comes with its price
            self.miss = replace(miss, cost_usd=round(self.parts.again, 9))
